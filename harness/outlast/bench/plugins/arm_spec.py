"""Builds the `ArmSpec` that stands for an arm everywhere in a run.

`resolve_arm` reads the text that follows `--arm`. Code that has an arm's name and settings, or the
arm itself, uses `installed_arm`, `object_arm`, `with_settings` and `chained`, and writes no text.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from outlast import bundled
from outlast.bench.external.program_file import SUFFIXES, Program
from outlast.bench.plugins.arm_errors import describe_exception, let_signals_pass
from outlast.bench.plugins.arm_part import ArmObject
from outlast.bench.plugins.arm_part import ArmPart as ArmPart
from outlast.bench.plugins.arm_part import Transform as Transform
from outlast.bench.plugins.arm_settings import (
    NEXT_SETTING,
    checked_settings,
    parse_settings,
    setting_text,
)
from outlast.bench.plugins.arm_settings import settings_of as settings_of
from outlast.bench.plugins.arm_source import ArmSource, module_file, package_of
from outlast.bench.plugins.model_guard import OwnModelCall
from outlast.bench.plugins.redirect_stdout import arms_print_to_stderr
from outlast.bench.plugins.server_arm import ServerArm
from outlast.errors import InputError, suggest
from outlast.io.read.paths import expand_home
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
"""The arms added to the defaults for a simulated log, whose long turns are mostly output."""
ALIASES = {"full-prefix": "prefix"}
ENTRY_POINTS = "outlast.arms"
_DOTTED_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"
# A `+` before a digit belongs to a number, such as 1e+5.
_NEXT_ARM = re.compile(r"\+(?!\d)")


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
        program = self.parts[0].program
        return program if program and program.file.kind == "agent" else None


def installed_arms() -> dict[str, Path | str]:
    """Built-in arms and other packages' entry points, by name."""
    return {**_entry_points(), **bundled.arms()}


def names_in_chain(arm: str) -> list[str]:
    """Return the name of each arm of a chain, without its settings."""
    names = (link.partition(":")[0].strip() for link in _NEXT_ARM.split(arm))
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
        parts = [_resolve_part(link, installed_only, objects or {}) for link in _split_chain(text)]
        return _build_spec(text, parts)


def installed_arm(name: str) -> ArmSpec:
    """The built-in arm or entry point of this name, with its default settings."""
    with _reporting_faults("--arm", name):
        if (part := _installed_part(name)) is None:
            raise _unknown_arm_error(name)
        return _build_spec(name, [_configured(part)])


def object_arm(name: str, arm: object) -> ArmSpec:
    """A function, an `Arm` or an adapted object from Python, as the arm of this name."""
    with _reporting_faults("--arm", name):
        return _build_spec(name, [_configured(ArmPart(ArmObject(arm)))])


def with_settings(arm: ArmSpec, values: Mapping[str, object], place: str = "--arm") -> ArmSpec:
    """The arm, which is not a chain, with these settings added to it and to its name."""
    if not values:
        return arm
    [part] = arm.parts
    pairs = [f"{key}={setting_text(value)}" for key, value in values.items()]
    name = f"{arm.name}{',' if part.settings else ':'}{','.join(pairs)}"
    with _reporting_faults(place, name), part.loading():
        for pair in pairs:
            if NEXT_SETTING.search(pair) or _NEXT_ARM.search(pair):
                raise InputError(f"--arm could not read {pair} as one setting. Use another value.")
        added = checked_settings(values, part.load())
        part = replace(part, settings=(*part.settings, *added.items()))
        _try_settings(part)
    return replace(arm, name=name, parts=(part,))


def chained(arms: Sequence[ArmSpec]) -> ArmSpec:
    """The chain that applies these arms in turn."""
    name = "+".join(arm.name for arm in arms)
    with _reporting_faults("--arm", name):
        return _build_spec(name, [part for arm in arms for part in arm.parts])


def is_installed(text: str) -> bool:
    """Whether every arm of the chain is built in or an entry point. No code is loaded."""
    names = (_name_and_settings(link)[0] for link in _split_chain(text))
    return all(ALIASES.get(name, name) in installed_arms() for name in names)


def with_paths(text: str, change: Callable[[str], str]) -> str:
    """The same chain of arms, with `change` applied to the path of each file in it."""
    links = []
    for link in _split_chain(text):
        name, _ = _name_and_settings(link)
        links.append(link.replace(name, change(name), 1) if _is_path(name) else link)
    return "+".join(links)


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
    is_agent = (part.program and part.program.file.kind == "agent" for part in parts)
    if len(parts) > 1 and any(is_agent):
        raise InputError(
            "an agent makes its own calls, so it cannot be chained. Give it an --arm of its own."
        )
    return ArmSpec(name, tuple(parts), digest("+".join(part.digest for part in parts).encode()))


def _is_path(name: str) -> bool:
    return name.endswith((".py", *SUFFIXES)) or bool(re.search(r"[/\\]", name))


@cache
def _entry_points() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}


def _split_chain(text: str) -> list[str]:
    """Split a chain into its arms. A `+` in a file's name or in a number, as in 1e+5, stays."""
    pieces = _NEXT_ARM.split(text)
    for end in range(2, len(pieces) + 1):
        name = _name_and_settings(link := "+".join(pieces[:end]))[0]
        if name.count("+") >= end - 1 and os.access(expand_home(name), os.F_OK):
            break
    else:
        link, end = pieces[0], 1
    return [link, *(_split_chain("+".join(pieces[end:])) if pieces[end:] else [])]


def _name_and_settings(text: str) -> tuple[str, str]:
    """Split an arm's text at its first colon, other than that of a Windows drive."""
    name, *settings = re.split(r":(?![/\\])", text.strip(), maxsplit=1)
    return name, "".join(settings)


def _resolve_part(text: str, installed_only: bool, objects: Mapping[str, object]) -> ArmPart:
    """Find and configure one arm of a chain: a given object, an installed arm or a user's code."""
    name, settings_text = _name_and_settings(text)
    if name in objects:
        return _configured(ArmPart(ArmObject(objects[name])), settings_text)
    if part := _installed_part(name):
        return _configured(part, settings_text)
    if name in bundled.agents():
        if installed_only:
            raise InputError("a real agent runs only if the user names it. Give it with --arm.")
        return _configured(ArmPart(Program.read(bundled.agents()[name])), settings_text)
    if installed_only and name.endswith(SUFFIXES):
        raise InputError("a program starts only if the user names it. Give it with --arm.")
    if installed_only:
        raise _unknown_arm_error(name)
    if name.endswith(SUFFIXES):
        return _configured(ArmPart(Program.read(_existing_file(name))), settings_text)
    named = re.fullmatch(rf"\s*({_DOTTED_NAME})\s*(?:[:,](.*))?", settings_text, re.S)
    member, settings_text = (named[1], named[2] or "") if named else ("", settings_text)
    return _configured(ArmPart(_locate(name, member), member=member), settings_text)


def _installed_part(name: str) -> ArmPart | None:
    origin = bundled.arms().get(ALIASES.get(name, name)) or _entry_points().get(name)
    if not origin:
        return None
    return ArmPart(ArmSource.read(origin) if isinstance(origin, Path) else origin, installed=True)


def _configured(part: ArmPart, settings_text: str = "") -> ArmPart:
    """The part with the settings that were typed, which are checked."""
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
        _check_as_modelled(part.program, dict(part.settings))
    else:
        part.create()


def _check_as_modelled(program: Program, settings: Mapping[str, object]) -> None:
    """Check a bundled agent's settings by the types of its model, since it may ignore a bad one."""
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
    if _is_path(name):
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
