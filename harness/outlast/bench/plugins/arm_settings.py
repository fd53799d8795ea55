"""An arm's parameters: those that the runner fills, and the rest, which are its settings."""

import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError

from outlast.bench.context.arm import Arm
from outlast.bench.plugins.messages_arm import AdaptedArm, DecoratedFunction
from outlast.errors import InputError, suggest
from outlast.io.read.models import describe
from outlast.io.read.numbers import parse_count
from outlast.io.read.yaml_files import Unquoted, as_json

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_SIMPLE = (str, int, float, bool, type(None))
# A comma starts a new setting only before a name, so 100,000 stays whole.
NEXT_SETTING = re.compile(r",\s*(?=[^\W\d])")


@dataclass(frozen=True)
class _Written:
    """A setting that each conversation converts for itself.

    Its value is one that can change, such as a list, or is of a class that each conversation
    imports anew, such as the user's own enum.
    """

    text: str


def settings_of(definition: Any) -> dict[str, inspect.Parameter]:
    if isinstance(definition, AdaptedArm):
        return {}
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
    """The parameters that the runner fills: (messages), (messages, llm) or (context, env)."""
    parameters = inspect.signature(arm).parameters
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    positional = [parameter for parameter in parameters.values() if parameter.kind in kinds]
    if not positional:
        raise InputError("the arm takes no argument. Give it (messages) or (context, env).")
    first, *rest = positional
    if rest and rest[0].name != "llm" and carry_of(arm) is None:
        unnamed = first.name != "messages" and rest[0].default is rest[0].empty
        if unnamed or rest[0].name == "env":
            return [first.name, rest[0].name]
    # With a default of its own, such as a model's name, `llm` is a setting like any other.
    takes_llm = "llm" in parameters and parameters["llm"].default in (None, first.empty)
    return [first.name, "llm"] if takes_llm else [first.name]


def carry_of(arm: Any) -> bool | None:
    """What `messages_arm` says of it, under any other wrappers."""
    for layer in (arm, inspect.getattr_static(type(arm), "__call__", None)):
        if isinstance(layer, DecoratedFunction):
            return layer.carry
    inner = arm.func if isinstance(arm, partial) else getattr(arm, "__wrapped__", None)
    return None if inner is None else carry_of(inner)


def parse_settings(written: str, definition: Any) -> dict[str, Any]:
    """The settings in text such as `keep=10,every=20`, checked against the arm's parameters."""
    known, values = settings_of(definition), {}
    for pair in NEXT_SETTING.split(written) if written else ():
        key, equals, value = (piece.strip() for piece in pair.partition("="))
        key = _parameter_name(key, known)
        if not equals or key in values:
            raise InputError(f"give {key!r} one value, as in {key}=VALUE.")
        values[key] = value
    settings = checked_settings(values, definition)
    for key, parameter in known.items():
        if key not in settings and parameter.default is parameter.empty:
            raise InputError(f"the setting {key!r} has no default. Add :{key}=VALUE.")
    return settings


def checked_settings(values: Mapping[str, object], definition: Any) -> dict[str, Any]:
    """The values, each converted to the type of the arm's parameter of that name."""
    known, settings = settings_of(definition), {}
    for key, value in values.items():
        name = _parameter_name(key, known)
        typed = _typed(name, value, definition, known[name])
        settings[name] = typed if type(typed) in _SIMPLE else _Written(setting_text(value))
    return settings


def setting_text(value: object) -> str:
    """A setting's value as it appears in an arm's name."""
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def arguments_from(settings: Iterable[tuple[str, Any]], definition: Any) -> dict[str, Any]:
    """The keyword arguments of one conversation's arm, from what `parse_settings` gave."""
    return {
        key: _typed(key, value.text, definition, settings_of(definition)[key])
        if isinstance(value, _Written)
        else value
        for key, value in settings
    }


def _parameter_name(key: str, known: Mapping[str, inspect.Parameter]) -> str:
    name = key.rpartition(".")[2].replace("-", "_")  # Agents nest their keys: compaction.prune.
    if name not in known:
        fix = suggest(name, known) if known else "This arm has no settings."
        raise InputError(f"unknown setting {name!r}. {fix}")
    return name


def _typed(key: str, value: Any, definition: Any, parameter: inspect.Parameter) -> Any:
    """The value as the parameter's type. Anything but a number, a bool or None is read as text."""
    annotated = type(definition) if isinstance(definition, Arm) else inspect.unwrap(definition)
    try:
        kind = get_type_hints(annotated, include_extras=True).get(key)
    except (NameError, TypeError):
        kind = None
    if kind is None and parameter.default not in (None, parameter.empty):
        kind = type(parameter.default)
    if kind is str:
        return setting_text(value)
    if type(value) not in (int, float, bool, type(None)):
        text = str(value)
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
