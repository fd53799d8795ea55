"""Reads an arm's parameters, and converts the settings that a user gives to their types.

The runner fills an arm's inputs, such as `messages`. Every other parameter is a setting.
"""

import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from outlast.bench.context.arm import Arm
from outlast.bench.external.program_file import Program
from outlast.bench.plugins.messages.messages_arm import AdaptedArm, DecoratedFunction
from outlast.errors import InputError, suggest
from outlast.io.read.models import describe
from outlast.io.read.numbers import parse_count
from outlast.io.read.yaml_files import Unquoted, as_json

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_SCALAR_TYPES = (str, int, float, bool, type(None))
_COUNT = r"\d[\d,_.]*[kKM]?"
_PERCENTAGE = r"(100|\d?\d(\.\d+)?)%"
# A comma starts a new setting only before a name, so 100,000 stays whole.
NEXT_SETTING = re.compile(r",\s*(?=[^\W\d])")


@dataclass(frozen=True)
class _DeferredSetting:
    """A setting that each conversation converts for itself.

    Its value is one that can change, such as a list, or is of a class that each conversation
    imports anew, such as the user's own enum.
    """

    text: str


def settings_of(definition: Any) -> dict[str, inspect.Parameter]:
    """Return the parameters of an arm that a user may set, by name."""
    if isinstance(definition, AdaptedArm):
        return {}
    if isinstance(definition, Program):
        return {
            name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            for name, default in definition.file.settings.items()
        }
    if isinstance(definition, Arm):
        settings = settings_of(type(definition)).items()
        return {name: p.replace(default=getattr(definition, name, None)) for name, p in settings}
    inputs = [] if inspect.isclass(definition) else inputs_of(definition)
    return {
        name: parameter
        for name, parameter in inspect.signature(definition).parameters.items()
        if name not in inputs and parameter.kind not in _VARIADIC
    }


def inputs_of(arm: Any) -> list[str]:
    """Return the names of the parameters that the runner fills.

    They take one of three forms: (messages), (messages, llm) or (context, env).
    """
    parameters = inspect.signature(arm).parameters
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    positional = [parameter for parameter in parameters.values() if parameter.kind in kinds]
    if not positional:
        raise InputError("the arm takes no argument. Give it (messages) or (context, env).")
    first, *rest = positional
    if rest and rest[0].name != "llm" and carry_of(arm) is None:
        second = rest[0]
        needs_two = first.name != "messages" and second.default is second.empty
        if needs_two or second.name == "env":
            return [first.name, second.name]
    # With a default of its own, such as a model's name, `llm` is a setting like any other.
    takes_llm = "llm" in parameters and parameters["llm"].default in (None, first.empty)
    return [first.name, "llm"] if takes_llm else [first.name]


def carry_of(arm: Any) -> bool | None:
    """Return the `carry` that `@messages_arm` gave the arm, or None if it is not decorated.

    The decorator is found under any other wrappers.
    """
    for layer in (arm, inspect.getattr_static(type(arm), "__call__", None)):
        if isinstance(layer, DecoratedFunction):
            return layer.carry
    inner = arm.func if isinstance(arm, partial) else getattr(arm, "__wrapped__", None)
    return None if inner is None else carry_of(inner)


def parse_settings(text: str, definition: Any) -> dict[str, Any]:
    """Return the settings in text such as `keep=10,every=20`, checked against the arm."""
    known = settings_of(definition)
    values = {}
    for pair in NEXT_SETTING.split(text) if text else ():
        key, equals, value = (piece.strip() for piece in pair.partition("="))
        key = _known_parameter(key, known)
        if not equals or key in values:
            raise InputError(f"give {key!r} one value, as in {key}=VALUE.")
        values[key] = value
    settings = checked_settings(values, definition)
    for key, parameter in known.items():
        if key not in settings and parameter.default is parameter.empty:
            raise InputError(f"the setting {key!r} has no default. Add :{key}=VALUE.")
    return settings


def checked_settings(values: Mapping[str, object], definition: Any) -> dict[str, Any]:
    """Return the values, each converted to the type of the arm's parameter of that name."""
    known = settings_of(definition)
    settings = {}
    for key, value in values.items():
        name = _known_parameter(key, known)
        converted = _convert(value, definition, known[name])
        settings[name] = (
            converted if type(converted) in _SCALAR_TYPES else _DeferredSetting(setting_text(value))
        )
    return settings


def setting_text(value: object) -> str:
    """Return a setting's value as it appears in an arm's name."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def size_in_tokens(size: float, window: int) -> int:
    """Return a size setting in tokens. Up to 1 is a share of the window, and more is a count."""
    return int(size * window if size <= 1 else size)


def arguments_from(settings: Iterable[tuple[str, Any]], definition: Any) -> dict[str, Any]:
    """Return the keyword arguments of one conversation's arm, from what `parse_settings` gave."""
    return {
        key: _convert(value.text, definition, settings_of(definition)[key])
        if isinstance(value, _DeferredSetting)
        else value
        for key, value in settings
    }


def parameter_of(key: str) -> str:
    """Return the parameter that a typed key names. Agents nest theirs, as in compaction.prune."""
    return key.rpartition(".")[2].replace("-", "_")


def _known_parameter(key: str, known: Mapping[str, inspect.Parameter]) -> str:
    name = parameter_of(key)
    if name not in known:
        fix = suggest(name, known) if known else "This arm has no settings."
        raise InputError(f"unknown setting {name!r}. {fix}")
    return name


def _type_of(parameter: inspect.Parameter, definition: Any) -> Any:
    """Return the parameter's annotated type, or else that of its default, or else None."""
    annotated = type(definition) if isinstance(definition, Arm) else inspect.unwrap(definition)
    try:
        hints = get_type_hints(annotated, include_extras=True)
        value_type = None if isinstance(definition, Program) else hints.get(parameter.name)
    except (NameError, TypeError):
        value_type = None
    if value_type is None and parameter.default not in (None, parameter.empty):
        return type(parameter.default)
    return value_type


def _convert(value: Any, definition: Any, parameter: inspect.Parameter) -> Any:
    """Convert a value to its parameter's type. All but a number, a bool or None is read as text."""
    value_type = _type_of(parameter, definition)
    if value_type is str:
        return setting_text(value)
    if type(value) not in (int, float, bool, type(None)):
        text = str(value)
        value = None if text.lower() in ("none", "null") else as_json(Unquoted(text))
    try:
        if isinstance(value, str) and re.fullmatch(_COUNT, value):
            value = parse_count(value)
        elif isinstance(value, str) and re.fullmatch(_PERCENTAGE, value):
            value = float(value[:-1]) / 100
        adapter = TypeAdapter(value_type or Any, config=ConfigDict(arbitrary_types_allowed=True))
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InputError(f"{parameter.name}: {describe(error.errors()[0])}") from None
    except ValueError as error:
        raise InputError(f"{parameter.name}: {error}.") from None
