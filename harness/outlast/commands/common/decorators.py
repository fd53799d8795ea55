"""Provides the decorators and parameter types that the command functions share.

`parsing` reads a function's keywords as the command line reads its flags. `command` does that too,
and returns the function's report to a Python caller as plain data.
"""

import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, Union, cast, runtime_checkable

from outlast.commands.common.flag_types import expand_if_path
from outlast.commands.common.flags import flag_for
from outlast.errors import InputError, suggest
from outlast.io.write.result import CommandResult

if TYPE_CHECKING:
    from outlast.bench.plugins.messages.messages_arm import AdaptedArm

P = ParamSpec("P")
R = TypeVar("R")
Name = str | PathLike[str]
Names = Name | Sequence[Name]
ScenarioData = Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""What a scenario's file holds, or the records of a trace or a log."""
AnyArm = Union[Name, Callable[..., Any], "AdaptedArm"]
Assignments = str | Sequence[str] | Mapping[str, object]
"""One NAME=VALUE, a list of them, or a dict of values by name."""
Count = int | str
"""A whole number, such as 128000 or "128k"."""
Amount = float | str
"""Dollars, seconds or a share: a number, or text such as "$2", "5m" or "5%"."""


@runtime_checkable
class CommandFunction(Protocol[P]):
    """A function decorated with `command`. Calling it returns its report as a dict."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> dict[str, Any]: ...

    def result(self, *args: P.args, **kwargs: P.kwargs) -> CommandResult:
        """Run the command, and return a report that the command line can render in any format."""


def command(function: Callable[P, CommandResult]) -> CommandFunction[P]:
    """Wrap a command's function so that it parses its keywords and returns its JSON report."""
    parsed_function = parsing(function)

    @wraps(parsed_function)
    def as_data(*args: P.args, **kwargs: P.kwargs) -> Any:
        if {"format", "output"} & set(kwargs):
            name = function.__name__
            raise InputError(f"outlast.{name} returns its result. Leave out `format` and `output`.")
        result = parsed_function(*args, **kwargs)
        data = json.loads(result.render("json"))
        result.finish()
        return data

    signature = inspect.signature(function).replace(return_annotation=dict[str, Any])
    as_data.__annotations__ = {**function.__annotations__, "return": dict[str, Any]}
    vars(as_data).update(result=parsed_function, __signature__=signature)
    return cast(CommandFunction[P], as_data)


def one_value(name: str, values: Sequence[R]) -> R:
    """The value of a keyword that takes one, which may have been given several times.

    The refusal quotes no value, because an address or a mistyped variable's name may hold a key.
    """
    if any(value != values[0] for value in values):
        raise InputError(
            f"--{name.replace('_', '-')} takes one value, and was given more than once with "
            "different values. Keep one."
        )
    return values[0]


def parsing(function: Callable[P, R]) -> Callable[P, R]:
    """Wrap a function so that each keyword is parsed as its flag is. None counts as left out.

    The help of each flag is also added to the function's docstring.
    """
    parameters = inspect.signature(function).parameters
    names = (
        name for name, parameter in parameters.items() if parameter.kind != parameter.VAR_POSITIONAL
    )
    flags = {name: flag_for(function.__name__, name) for name in names}

    @wraps(function)
    def parsed(*args: Any, **kwargs: Any) -> R:
        keywords: dict[str, Any] = {}
        for name, value in kwargs.items():
            if value is None:
                continue
            if name not in flags:
                raise InputError(f"unknown keyword {name!r}. {suggest(name, flags)}")
            flag = name.replace("_", "-")
            parse = flags[name].parse
            is_list = isinstance(value, list | tuple) and parse is not expand_if_path
            try:
                values = tuple(map(parse, value if is_list else [value]))
            except ValueError as error:
                raise InputError(f"Invalid value for '--{flag}': {error}.") from None
            if values:
                # A parameter whose default is () stands for a flag that may be repeated.
                keywords[name] = (
                    values if parameters[name].default == () else one_value(name, values)
                )
        return function(*map(expand_if_path, args), **keywords)

    helps = [f"    {name}: {flag.help}" for name, flag in flags.items() if flag.help]
    parsed.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Keywords:", *helps])
    return parsed
