"""Lists the arms and settings that `tune` tries."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from outlast.bench.analysis.eligibility import YARDSTICK, is_yardstick
from outlast.bench.plugins.arm_settings import settings_of
from outlast.bench.plugins.arm_source import ArmSource
from outlast.bench.plugins.arm_spec import (
    ALIASES,
    ArmSpec,
    installed_arm,
    installed_arms,
    with_settings,
)
from outlast.bench.plugins.built_in.agent_tool_results import AGENTS
from outlast.errors import InputError
from outlast.io.write.terminal import warn

BASELINE = "prefix"
MAX_GRID_POINTS = 2_000
"""The most combinations of settings that one arm's `search` grid may have."""


def families(named: Sequence[ArmSpec]) -> dict[str, list[ArmSpec]]:
    """Return the variants of each arm to try, by the arm's name, with the simplest first.

    Naming an installed arm narrows the search to the named arms. If only the user's own arms are
    named, they are tried along with the installed ones.
    """
    for arm in named:
        if is_yardstick(arm.name):
            raise InputError(
                f"--arm {arm.name}: this arm sees the script in advance, so no real agent could "
                "use it. Leave it out."
            )
        if arm.agent:
            raise InputError(
                f"--arm {arm.name}: tune chains arms and plays them many times, which an agent "
                "cannot do. Compare its settings with `outlast run`, one --arm for each."
            )
    rivals = [arm for arm in named if ALIASES.get(arm.name, arm.name) != BASELINE]
    variants = {arm.name: _variants(arm) for arm in rivals}
    if not any(map(_is_installed, named)):
        for name in sorted(installed_arms().keys() - {BASELINE, YARDSTICK, *AGENTS}):
            try:
                # A provider's own edits are tried only if named, as most providers have none.
                if not (arm := installed_arm(name)).parts[0].edits_at_server:
                    variants[name] = _variants(arm)
            except InputError as error:
                warn(f"leaving out an installed arm: {error}")
    return variants


def complexity(arm: ArmSpec) -> tuple[int, int]:
    """Count the arm's parts and settings. Of two arms that tie, the simpler is easier to ship."""
    return len(arm.parts), sum(len(part.settings) for part in arm.parts)


def _is_installed(arm: ArmSpec) -> bool:
    """Whether every part of the arm is installed, even if it was named by its file's path."""
    shipped = {path.resolve() for path in installed_arms().values() if isinstance(path, Path)}
    return all(
        part.installed
        or (
            isinstance(part.origin, ArmSource)
            and (part.origin.folder / part.origin.files[0][0]).resolve() in shipped
        )
        for part in arm.parts
    )


def _variants(arm: ArmSpec) -> list[ArmSpec]:
    """Return the arm at every point of its `search` grid, simplest first.

    Settings that the user gave stay fixed. A chain of arms is not varied.
    """
    if len(arm.parts) > 1:
        return [arm]
    [part] = arm.parts
    definition, fixed = part.definition(), dict(part.settings)
    grid = _grid(arm.name, getattr(definition, "search", {}))
    defaults = {name: setting.default for name, setting in settings_of(definition).items()}
    searched = {name: values for name, values in grid.items() if name not in fixed}
    if (size := math.prod(map(len, searched.values()))) > MAX_GRID_POINTS:
        raise InputError(
            f"--arm {arm.name}: its `search` has {size:,} points, over the limit of "
            f"{MAX_GRID_POINTS:,}. List fewer values, or give a setting one value with --arm "
            "NAME:KEY=VALUE."
        )
    variants = {arm.name: arm}
    for point in product(*searched.values()):
        changed = {
            name: value
            for name, value in zip(searched, point, strict=True)
            if name not in defaults or value != defaults[name]
        }
        variant = with_settings(arm, changed, "`search` gives")
        variants[variant.name] = variant
    return sorted(variants.values(), key=complexity)


def _grid(arm: str, search: object) -> Mapping[str, Sequence[object]]:
    """Validate an arm's `search` attribute, and return the values to try for each setting."""
    if isinstance(search, Mapping) and all(
        isinstance(values, list | tuple | range) for values in search.values()
    ):
        return {name: values for name, values in search.items() if values}
    raise InputError(f'--arm {arm}: write its `search` as lists, like {{"keep": [3, 10]}}.')
