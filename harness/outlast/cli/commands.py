"""A function of the API as a command: its parameters are the arguments and the flags."""

import inspect
import re
from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import Any

import click

from outlast.api.calling import CommandFunction, one_value
from outlast.api.keywords import RENAMED, keyword
from outlast.api.overwriting import refuse_to_replace
from outlast.cli.formats import format_for
from outlast.cli.help import GroupedFlags
from outlast.display.destination import check_writable
from outlast.display.terminal import emit, note
from outlast.inputs.paths import expand_home


def as_command(
    name: str, function: Callable[..., None] | CommandFunction[...], *formats: str
) -> click.Command:
    """With `formats`, the first of which is the default, it prints the function's result."""
    parameters = dict(inspect.signature(function).parameters)
    speaks = {"say": emit} if parameters.pop("say", None) else {}
    many = next((key for key, each in parameters.items() if each.kind == each.VAR_POSITIONAL), "")

    def invoke(**typed: Any) -> int | None:
        given = {key: None if value == () else value for key, value in typed.items()}
        if not isinstance(function, CommandFunction):
            return function(**given, **speaks)
        files = [Path(expand_home(each)) for each in given.pop("output") or ()]
        output = one_value("output", files) if files else None
        if chosen := given.pop("format"):
            format = one_value("format", chosen)
        else:
            format = format_for(output, formats, chart=bool(given.get("chart")))
        if output is not None:
            check_writable(output)
            values = (value if isinstance(value, tuple) else [value] for value in given.values())
            refuse_to_replace(output, chain.from_iterable(values))
        result = function.result(*given.pop(many, None) or (), **given)
        emit(result.render(format), output, private=result.private)
        if output and result.conclusion:
            note(result.conclusion)
        return result.finish()

    params = [_parameter(function.__name__, each) for each in parameters.values()]
    if formats:
        choice, where = click.Choice(formats), keyword(name, "output")[2]
        usual = f"Default: as the suffix of --output says, or else {formats[0]}."
        params += [click.Option(["--format"], type=choice, multiple=True, help=usual)]
        params += [click.Option(["--output"], metavar="FILE", multiple=True, help=where)]
    about = re.split("\n\n(From Python|Keywords)", inspect.getdoc(function) or "")[0]
    return GroupedFlags(name, callback=invoke, params=params, help=about)


def _parameter(function: str, parameter: inspect.Parameter) -> click.Parameter:
    """Values pass as typed, every one of a repeated flag too: the function reads them."""
    name, required = parameter.name, parameter.default is parameter.empty
    if parameter.kind == parameter.VAR_POSITIONAL:
        return click.Argument([name], nargs=-1, metavar=f"{name.removesuffix('s').upper()}...")
    if parameter.kind != parameter.KEYWORD_ONLY:
        return click.Argument([name], required=required)
    flag, (_, value, help_) = name.replace("_", "-"), keyword(function, name)
    if not value and parameter.default is False:
        return click.Option([f"--{flag}"], is_flag=True, default=None, help=help_)
    if not value:
        return click.Option([f"--{flag}/--no-{flag}"], multiple=True, default=(), help=help_)
    return click.Option(
        [f"--{flag}"],
        metavar=value,
        required=required,
        multiple=True,
        hidden=name in RENAMED,
        help=help_,
    )
