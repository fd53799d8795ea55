"""From what follows `--arm` to something that makes instances of that arm."""

import inspect
import os
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from outlast import bundled
from outlast.context.arm import Arm, Env
from outlast.context.context import Context
from outlast.errors import InputError, suggest
from outlast.inputs.models import describe
from outlast.inputs.numbers import parse_count
from outlast.inputs.yaml_files import Unquoted, as_json
from outlast.plugins.arm_source import ArmSource
from outlast.plugins.plain import PlainArm
from outlast.wire.messages import digest

DEFAULT_ARMS = (
    "prefix", "drop-clean-reads", "dedupe-reads", "reminder-inline", "reminder-in-own-message",
)  # fmt: skip
ALIASES = {"full-prefix": "prefix"}
ENTRY_POINTS = "outlast.arms"

Transform = Callable[[Context, Env], Context]


@dataclass(frozen=True)
class ArmPart:
    """One arm of an A+B chain."""

    origin: ArmSource | str
    """Its file, or the target of its entry point."""
    settings: tuple[tuple[str, Any], ...] = ()

    def definition(self) -> Any:
        """The class or function."""
        if isinstance(self.origin, ArmSource):
            found: Any = self.origin.execute()
        else:
            found = EntryPoint("arm", self.origin, ENTRY_POINTS).load()
        return _arm_in(found) if inspect.ismodule(found) else found

    def create(self) -> Transform:
        definition, settings = self.definition(), dict(self.settings)
        make = definition if inspect.isclass(definition) else partial(partial, definition)
        arm: Any = make(**settings)
        return arm if len(_inputs(arm)) == 2 else PlainArm(arm)

    @property
    def digest(self) -> str:
        if isinstance(self.origin, ArmSource):
            return self.origin.digest
        module = inspect.getmodule(self.definition())
        return digest(Path(module.__file__).read_bytes()) if module and module.__file__ else ""


@dataclass(frozen=True)
class ArmSpec:
    name: str
    """As typed."""
    parts: tuple[ArmPart, ...]
    digest: str


def installed_arms() -> dict[str, Path | str]:
    """Built-in arms and other packages' entry points, by name."""
    return {**_entry_points(), **bundled.arms()}


def resolve_arm(text: str, place: str = "--arm") -> ArmSpec:
    """Load the arm and check its settings, so that a mistake shows before any call."""
    try:
        parts = tuple(map(_resolve_part, _links(text)))
    except InputError as error:
        raise InputError(f"{place} {text}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{place} {text}: cannot load it: {blame(error)}. Mend that.") from None
    return ArmSpec(text, parts, digest("+".join(part.digest for part in parts).encode()))


def settings_of(definition: Any) -> dict[str, inspect.Parameter]:
    inputs = [] if inspect.isclass(definition) else _inputs(definition)
    return {
        name: parameter
        for name, parameter in inspect.signature(definition).parameters.items()
        if name not in inputs and parameter.kind not in _VARIADIC
    }


def blame(error: BaseException) -> str:
    """An exception from an arm, in one line, with the place in the arm's own code."""
    if isinstance(error, SyntaxError):
        return f"{Path(error.filename or '').name}:{error.lineno}: {error.msg}"
    lines = [
        f" at {Path(frame.f_code.co_filename).name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").startswith("outlast_arm_")
    ]
    return f"{type(error).__name__}{lines[-1] if lines else ''}: {error}".rstrip(".: ")


_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@cache
def _entry_points() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=ENTRY_POINTS)}


def _links(text: str) -> list[str]:
    """The arms of a chain. A `+` inside a file's name, or a number such as 1e+5, joins nothing."""
    pieces = re.split(r"\+(?!\d)", text)
    for end in range(2, len(pieces) + 1):
        name = _split(link := "+".join(pieces[:end]))[0]
        if name.count("+") >= end - 1 and os.access(name, os.F_OK):
            break
    else:
        link, end = pieces[0], 1
    return [link, *(_links("+".join(pieces[end:])) if pieces[end:] else [])]


def _split(text: str) -> tuple[str, str]:
    """The name and the settings. The colon of a Windows drive is part of the name."""
    name, *settings = re.split(r":(?![/\\])", text.strip(), maxsplit=1)
    return name, "".join(settings)


def _resolve_part(text: str) -> ArmPart:
    name, written = _split(text)
    name = ALIASES.get(name, name)
    is_path = name.endswith(".py") or re.search(r"[/\\]", name)
    origin = (
        Path(name).expanduser()
        if is_path
        else bundled.arms().get(name) or _entry_points().get(name)
    )
    if origin is None:
        raise InputError(f"unknown arm {name!r}. {suggest(name, installed_arms())}")
    if isinstance(origin, Path) and not origin.is_file():
        raise InputError(f"{name}: no such file. Check the path.")
    part = ArmPart(ArmSource.read(origin) if isinstance(origin, Path) else origin)
    part = replace(part, settings=tuple(_parse_settings(written, part.definition()).items()))
    part.create()
    return part


def _arm_in(module: Any) -> Any:
    if callable(getattr(module, "arm", None)):
        return module.arm
    classes = [
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, Arm) and value.__module__ == module.__name__
    ]
    if len(classes) != 1:
        raise InputError(
            "no arm in it. Define `def arm(messages)`, `def arm(context, env)` or one Arm class."
        )
    return classes[0]


def _inputs(arm: Any) -> list[str]:
    """The parameters that the runner fills: (messages), or (context, env)."""
    parameters = list(inspect.signature(arm).parameters.values())
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if not positional:
        raise InputError("the arm takes no argument. Give it (messages) or (context, env).")
    first, *rest = positional
    takes_env = rest and (
        rest[0].name == "env" or (first.name != "messages" and rest[0].default is rest[0].empty)
    )
    return [first.name, rest[0].name] if takes_env else [first.name]


def _parse_settings(written: str, definition: Any) -> dict[str, Any]:
    known, settings = settings_of(definition), {}
    # A comma starts a new setting only before a name, so 100,000 stays whole.
    for pair in re.split(r",\s*(?=[^\W\d])", written) if written else ():
        key, equals, value = (piece.strip() for piece in pair.partition("="))
        key = key.replace("-", "_")
        if key not in known:
            fix = suggest(key, known) if known else "This arm has no settings."
            raise InputError(f"unknown setting {key!r}. {fix}")
        if not equals or key in settings:
            raise InputError(f"give {key!r} one value, as in {key}=VALUE.")
        settings[key] = _typed(key, value, definition, known[key])
    for key, parameter in known.items():
        if key not in settings and parameter.default is parameter.empty:
            raise InputError(f"the setting {key!r} has no default. Add :{key}=VALUE.")
    return settings


def _typed(key: str, text: str, definition: Any, parameter: inspect.Parameter) -> Any:
    try:
        kind = get_type_hints(definition, include_extras=True).get(key)
    except (NameError, TypeError):
        kind = None
    if kind is None and parameter.default not in (None, parameter.empty):
        kind = type(parameter.default)
    if kind is str:
        return text
    value = None if text.lower() in ("none", "null") else as_json(Unquoted(text))
    try:
        if isinstance(value, str) and re.fullmatch(r"\d[\d,_.]*[kKM]?", value):
            value = parse_count(value)
        elif isinstance(value, str) and re.fullmatch(r"(100|\d?\d(\.\d+)?)%", value):
            value = float(value[:-1]) / 100
        adapter = TypeAdapter(kind or Any, config=ConfigDict(arbitrary_types_allowed=True))
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InputError(f"{key}: {describe(error.errors()[0])}") from None
    except ValueError as error:
        raise InputError(f"{key}: {error}.") from None
