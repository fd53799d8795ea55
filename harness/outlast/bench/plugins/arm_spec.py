"""Builds the `ArmSpec` that stands for an arm everywhere in a run.

`resolve_arm` reads the text that follows `--arm`. Code that has an arm's name and settings, or the
arm itself, uses `installed_arm`, `object_arm`, `with_settings` and `chained`, and writes no text.
"""

import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from outlast import bundled
from outlast.bench.external.program_file import SUFFIXES, Program
from outlast.bench.plugins.arm_errors import describe_exception, let_signals_pass
from outlast.bench.plugins.arm_part import ArmObject, ArmPart
from outlast.bench.plugins.arm_settings import (
    NEXT_SETTING,
    checked_settings,
    parse_settings,
    setting_text,
    settings_of,
)
from outlast.bench.plugins.arm_source import ArmSource, module_file, package_of
from outlast.bench.plugins.arm_text import NEXT_ARM, is_path, name_and_settings, split_chain
from outlast.bench.plugins.built_in.server_arm import ServerArm
from outlast.bench.plugins.isolation.model_guard import OwnModelCall
from outlast.bench.plugins.isolation.redirect_stdout import arms_print_to_stderr
from outlast.errors import InputError, suggest
from outlast.llm.prompt.messages import digest

DEFAULT_ARMS = (
    "prefix", "drop-clean-reads", "dedupe-reads", "reminder-inline", "reminder-in-own-message",
    "clear-tool-results", "summarise", "cache-aware",
)  # fmt: skip
LOG_ARMS = (
    "truncate-outputs:max_tokens=2000",
    "mask-observations:keep=10,every=20",
    "hindsight",
)
"""The further default arms of a simulated log, whose long turns are mostly tool output."""
ALIASES = {"full-prefix": "prefix"}
ENTRY_POINTS = "outlast.arms"
_DOTTED_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"


@dataclass(frozen=True)
class ArmSpec:
    """An arm, or an A+B chain of arms, that has been found and had its settings checked."""

    name: str
    """What reports and stored runs call it: the text that `--arm` takes, or an object's name."""
    parts: tuple[ArmPart, ...]
    digest: str
    """A hash of its code, by which a resumed run notices an edit."""

    @property
    def agent(self) -> Program | None:
        """The program file, if this arm is an agent, which is never part of a chain."""
        return self.parts[0].agent


def installed_arms() -> dict[str, Path | str]:
    """Return the built-in arms and other packages' entry points, by name."""
    return {**_entry_points(), **bundled.arms()}


def names_in_chain(text: str) -> list[str]:
    """Return the name of each arm of a chain, without its settings."""
    names = (name_and_settings(link)[0] for link in split_chain(text))
    return [ALIASES.get(name, name) for name in names]


def is_built_in(arm: str) -> bool:
    """Return whether every arm of the chain `arm` is built in."""
    return all(name in bundled.arms() for name in names_in_chain(arm))


def resolve_arm(
    text: str,
    place: str = "--arm",
    *,
    installed_only: bool = False,
    objects: Mapping[str, object] | None = None,
) -> ArmSpec:
    """Load the arm and check its settings, so that a mistake shows before any call.

    `installed_only` is for a name from a scenario, which is not trusted to choose code.
    `objects` are the arms from Python that the text may name, as in `mine+dedupe-reads`.
    """
    with _reporting_faults(place, text):
        parts = [_resolve_part(link, installed_only, objects or {}) for link in split_chain(text)]
        return _build_spec(text, parts)


def installed_arm(name: str) -> ArmSpec:
    """Return the built-in arm or entry point of this name, with its default settings."""
    with _reporting_faults("--arm", name):
        if (part := _installed_part(name)) is None:
            raise _unknown_arm_error(name)
        return _build_spec(name, [_configured(part)])


def object_arm(name: str, arm: object) -> ArmSpec:
    """Return a function, an `Arm` or an adapted object from Python, as the arm of this name."""
    with _reporting_faults("--arm", name):
        return _build_spec(name, [_configured(ArmPart(ArmObject(arm)))])


def with_settings(arm: ArmSpec, values: Mapping[str, object], place: str = "--arm") -> ArmSpec:
    """Return the arm, which is not a chain, with these settings added to it and to its name."""
    if not values:
        return arm
    [part] = arm.parts
    pairs = [f"{key}={setting_text(value)}" for key, value in values.items()]
    name = f"{arm.name}{',' if part.settings else ':'}{','.join(pairs)}"
    with _reporting_faults(place, name), part.loading():
        for pair in pairs:
            if NEXT_SETTING.search(pair) or NEXT_ARM.search(pair):
                raise InputError(f"--arm could not read {pair} as one setting. Use another value.")
        added = checked_settings(values, part.load())
        part = replace(part, settings=(*part.settings, *added.items()))
        _try_settings(part)
    return replace(arm, name=name, parts=(part,))


def chained(arms: Sequence[ArmSpec]) -> ArmSpec:
    """Return the chain that applies these arms in turn."""
    name = "+".join(arm.name for arm in arms)
    with _reporting_faults("--arm", name):
        return _build_spec(name, [part for arm in arms for part in arm.parts])


def is_installed(text: str) -> bool:
    """Return whether every arm of the chain is built in or an entry point. No code is loaded."""
    return all(name in installed_arms() for name in names_in_chain(text))


@contextmanager
def _reporting_faults(place: str, name: str) -> Iterator[None]:
    """Turn whatever an arm's code raises while it loads into an error that names the arm."""
    try:
        with arms_print_to_stderr():
            yield
    except OwnModelCall as call:
        raise InputError(f"{place} {name}: as it loads, it {call}.") from None
    except InputError as error:
        raise InputError(f"{place} {name}: {error}") from None
    except BaseException as error:
        let_signals_pass(error)
        raise InputError(
            f"{place} {name}: cannot load it: {describe_exception(error)}. Fix that error."
        ) from None


def _build_spec(name: str, parts: Sequence[ArmPart]) -> ArmSpec:
    if len(parts) > 1 and any(part.agent for part in parts):
        raise InputError(
            "an agent makes its own calls, so it cannot be chained. Give it an --arm of its own."
        )
    return ArmSpec(name, tuple(parts), digest("+".join(part.digest for part in parts).encode()))


@cache
def _entry_points() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}


def _resolve_part(text: str, installed_only: bool, objects: Mapping[str, object]) -> ArmPart:
    """Find and configure one arm of a chain: a given object, an installed arm or a user's code."""
    name, settings_text = name_and_settings(text)
    if name in objects:
        return _configured(ArmPart(ArmObject(objects[name])), settings_text)
    if part := _installed_part(name):
        return _configured(part, settings_text)
    real_agent = bundled.agents().get(name)
    if real_agent or name.endswith(SUFFIXES):
        if installed_only:
            starts = "a real agent runs" if real_agent else "a program starts"
            raise InputError(f"{starts} only if the user names it. Give it with --arm.")
        program = Program.read(real_agent or _existing_file(name))
        return _configured(ArmPart(program), settings_text)
    if installed_only:
        raise _unknown_arm_error(name)

    # In FILE.py:NAME:KEY=VALUE, the arm's name in its file comes before the settings.
    named = re.fullmatch(rf"\s*({_DOTTED_NAME})\s*(?:[:,](.*))?", settings_text, re.S)
    member, settings_text = (named[1], named[2] or "") if named else ("", settings_text)
    return _configured(ArmPart(_locate(name, member), member=member), settings_text)


def _installed_part(name: str) -> ArmPart | None:
    origin = bundled.arms().get(ALIASES.get(name, name)) or _entry_points().get(name)
    if not origin:
        return None
    return ArmPart(ArmSource.read(origin) if isinstance(origin, Path) else origin, installed=True)


def _configured(part: ArmPart, settings_text: str = "") -> ArmPart:
    """Return the part with the settings that were typed, which are checked."""
    with part.loading():
        definition = part.load()
        kind = definition if isinstance(definition, type) else type(definition)
        settings = tuple(parse_settings(settings_text, definition).items())
        part = replace(part, settings=settings, edits_at_server=issubclass(kind, ServerArm))
        _try_settings(part)
    return part


def _try_settings(part: ArmPart) -> None:
    """Show any mistake in the settings now, by making one instance. No program is started."""
    if part.program:
        part.program.values(dict(part.settings))
        _check_bundled_agent(part.program, dict(part.settings))
    else:
        part.create()


def _check_bundled_agent(program: Program, settings: Mapping[str, object]) -> None:
    """Check a bundled agent's settings by the types of the built-in arm that models it.

    The real agent might ignore a bad value without a word.
    """
    name = program.path.stem
    if bundled.agents().get(name) != program.path:
        return
    if model := _installed_part(name.removeprefix("real-")):
        definition = model.load()
        shared = settings.keys() & settings_of(definition)
        checked_settings({key: settings[key] for key in shared}, definition)


def _unknown_arm_error(name: str) -> InputError:
    choices = bundled.agents() if name.startswith("real") else installed_arms()
    return InputError(f"unknown arm {name!r}. {suggest(name, choices)}")


def _existing_file(name: str) -> Path:
    file = Path(os.path.normpath(Path(name).expanduser().absolute()))
    if not file.is_file():
        raise InputError(f"{name}: no such file. Check the path.")
    return file


def _locate(name: str, member: str) -> ArmSource | str:
    """Return the source of a file or local module, or the name of an installed module."""
    cwd = Path.cwd()
    if is_path(name):
        file = _existing_file(name)
        root, package = package_of(file)
        source = ArmSource.read(file, [*dict.fromkeys([file.parent, root, cwd])], package)
        if member:
            return source
        # Stored runs know a bare FILE.py by that file and the modules beside it.
        return replace(source, digest=ArmSource.read(file, [file.parent]).digest)
    if not re.fullmatch(_DOTTED_NAME, name) or not (member or "." in name):
        raise _unknown_arm_error(name)
    if module := module_file(name, cwd):
        return ArmSource.read(module, [cwd], ".".join(module.parent.relative_to(cwd).parts))
    if (top := name.partition(".")[0]) not in sys.modules and not find_spec(top):
        raise InputError(
            f"{name!r} is neither a known arm nor a module that is installed or under the working "
            f"directory. {suggest(name, installed_arms())}"
        )
    return name
