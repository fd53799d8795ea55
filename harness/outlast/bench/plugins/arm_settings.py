"""An arm's parameters: those that the runner fills, and the rest, which are its settings."""

import inspect
import re
from collections.abc import Iterable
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
    known, settings = settings_of(definition), {}
    # A comma starts a new setting only before a name, so 100,000 stays whole.
    for pair in re.split(r",\s*(?=[^\W\d])", written) if written else ():
        key, equals, value = (piece.strip() for piece in pair.partition("="))
        key = key.rpartition(".")[2].replace("-", "_")  # agents nest theirs: compaction.prune
        if key not in known:
            fix = suggest(key, known) if known else "This arm has no settings."
            raise InputError(f"unknown setting {key!r}. {fix}")
        if not equals or key in settings:
            raise InputError(f"give {key!r} one value, as in {key}=VALUE.")
        typed = _typed(key, value, definition, known[key])
        settings[key] = typed if type(typed) in _SIMPLE else _Written(value)
    for key, parameter in known.items():
        if key not in settings and parameter.default is parameter.empty:
            raise InputError(f"the setting {key!r} has no default. Add :{key}=VALUE.")
    return settings


def arguments_from(settings: Iterable[tuple[str, Any]], definition: Any) -> dict[str, Any]:
    """The keyword arguments of one conversation's arm, from what `parse_settings` gave."""
    return {
        key: _typed(key, value.text, definition, settings_of(definition)[key])
        if isinstance(value, _Written)
        else value
        for key, value in settings
    }


def _typed(key: str, text: str, definition: Any, parameter: inspect.Parameter) -> Any:
    annotated = type(definition) if isinstance(definition, Arm) else inspect.unwrap(definition)
    try:
        kind = get_type_hints(annotated, include_extras=True).get(key)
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
