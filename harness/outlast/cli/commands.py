"""A function of the API as a command: its parameters are the arguments and the flags."""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from outlast.api.calling import Command
from outlast.api.keywords import RENAMED, keyword
from outlast.cli.help import GroupedFlags
from outlast.display.destination import check_writable, spare_inputs
from outlast.display.terminal import emit, note


def as_command(
    name: str, function: Callable[..., None] | Command[...], *formats: str
) -> click.Command:
    """With `formats`, the first of which is the default, it prints the function's result."""
    parameters = dict(inspect.signature(function).parameters)
    speaks = {"say": emit} if parameters.pop("say", None) else {}
    many = next((key for key, each in parameters.items() if each.kind == each.VAR_POSITIONAL), "")

    def invoke(**given: Any) -> int | None:
        if not isinstance(function, Command):
            return function(**given, **speaks)
        format, output = given.pop("format"), given.pop("output")
        if output is not None:
            check_writable(output)
            spare_inputs(output, given)
        result = function.result(*given.pop(many, ()), **given)
        emit(result.render(format), output)
        if output and result.conclusion:
            note(result.conclusion)
        return result.finish()

    params = [_parameter(function.__name__, each) for each in parameters.values()]
    if formats:
        choice, where = click.Choice(formats), keyword(name, "output")[2]
        params += [click.Option(["--format"], type=choice, default=formats[0], show_default=True)]
        params += [click.Option(["--output"], type=Path, metavar="FILE", help=where)]
    about = re.split("\n\n(From Python|Keywords)", inspect.getdoc(function) or "")[0]
    return GroupedFlags(name, callback=invoke, params=params, help=about)


def _parameter(function: str, parameter: inspect.Parameter) -> click.Parameter:
    """Values pass as typed, and one that is not given as None: the function reads them."""
    name, required = parameter.name, parameter.default is parameter.empty
    if parameter.kind == parameter.VAR_POSITIONAL:
        return click.Argument([name], nargs=-1, metavar=f"{name.removesuffix('s').upper()}...")
    if parameter.kind != parameter.KEYWORD_ONLY:
        return click.Argument([name], required=required)
    flag, (_, value, help_) = name.replace("_", "-"), keyword(function, name)
    if not value:
        negative = "" if parameter.default is False else f"/--no-{flag}"
        return click.Option([f"--{flag}{negative}"], is_flag=True, default=None, help=help_)
    return click.Option(
        [f"--{flag}"],
        metavar=value,
        required=required,
        multiple=parameter.default == (),
        hidden=name in RENAMED,
        help=help_,
    )
