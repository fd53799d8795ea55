"""The arms and settings to try, each written as `--arm` takes it."""

import math
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

from outlast.bench.analysis.eligibility import YARDSTICK, is_yardstick
from outlast.bench.plugins.agent_parts import AGENTS
from outlast.bench.plugins.arm_source import ArmSource
from outlast.bench.plugins.arm_spec import ALIASES, installed_arms, resolve_arm, settings_of
from outlast.errors import InputError
from outlast.io.write.terminal import warn

BASELINE = "prefix"
MOST_SETTINGS = 2_000
"""In one arm's grid."""


def families(named: Sequence[str]) -> dict[str, list[str]]:
    """Each arm with its variants, the plainest first.

    Naming an installed arm narrows the search to the arms named. Files alone join the installed.
    """
    for name in filter(is_yardstick, named):
        raise InputError(f"--arm {name}: it sees the script, so nobody can ship it. Leave it out.")
    found = {name: _variants(name) for name in named if ALIASES.get(name, name) != BASELINE}
    if not any(_is_installed(name) for name in named):
        for name in sorted(installed_arms().keys() - {BASELINE, YARDSTICK, *AGENTS}):
            try:
                found[name] = _variants(name)
            except InputError as error:
                warn(f"leaving out an installed arm: {error}")
    return found


def _is_installed(text: str) -> bool:
    shipped = {path.resolve() for path in installed_arms().values() if isinstance(path, Path)}
    return all(
        part.installed
        or (
            isinstance(part.origin, ArmSource)
            and (part.origin.folder / part.origin.files[0][0]).resolve() in shipped
        )
        for part in resolve_arm(text).parts
    )


def _variants(text: str) -> list[str]:
    """`text` at every point of its `search` grid. Its own settings stay; so does a chain."""
    part, *chained = resolve_arm(text).parts
    if chained:
        return [text]
    definition, fixed = part.definition(), dict(part.settings)
    grid = _grid(text, getattr(definition, "search", {}))
    defaults = {name: setting.default for name, setting in settings_of(definition).items()}
    searched = {name: values for name, values in grid.items() if name not in fixed}
    if (size := math.prod(map(len, searched.values()))) > MOST_SETTINGS:
        raise InputError(
            f"--arm {text}: its `search` has {size:,} points, over the limit of "
            f"{MOST_SETTINGS:,}. List fewer values, or fix a setting."
        )
    variants = [text]
    for point in product(*searched.values()):
        changed = [
            f"{name}={_written(value)}"
            for name, value in zip(searched, point, strict=True)
            if name not in defaults or value != defaults[name]
        ]
        if changed:
            variants.append(f"{text}{',' if fixed else ':'}{','.join(changed)}")
    for variant in variants:
        resolve_arm(variant, "`search` gives")
    return sorted(dict.fromkeys(variants), key=complexity)


def can_be_written(chain: str) -> bool:
    """Not if a later part opens with a digit: that `+` is read as part of a number."""
    try:
        resolve_arm(chain)
    except InputError:
        return False
    return True


def complexity(arm: str) -> tuple[int, int]:
    """Of two arms that tie, the one with fewer parts and settings is the easier to ship."""
    return arm.count("+"), arm.count("=")


def _grid(text: str, search: object) -> Mapping[str, Sequence[object]]:
    if isinstance(search, Mapping) and all(
        isinstance(values, list | tuple | range) for values in search.values()
    ):
        return {name: values for name, values in search.items() if values}
    raise InputError(f'--arm {text}: write its `search` as lists, like {{"keep": [3, 10]}}.')


def _written(value: object) -> str:
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
