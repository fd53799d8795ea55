"""Turns a command's Python function into a Click command, with a flag for each keyword."""

import inspect
import re
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import Any

import click

from outlast.commands.common.decorators import CommandFunction, one_value
from outlast.commands.common.flag_types import HelpSection
from outlast.commands.common.flags import flag_for
from outlast.commands.common.output_format import format_for
from outlast.errors import CheckFailed
from outlast.io.read.paths import expand_home
from outlast.io.write.saving import check_writable
from outlast.io.write.terminal import emit, note

# The --help of a command with no more parameters than this is one list, without sections.
_FEW_FLAGS = 20
_SLEEP_SECONDS = 3_600


def as_command(
    name: str, function: Callable[..., None] | CommandFunction[...], *formats: str
) -> click.Command:
    """The Click command that calls the function.

    A function that returns a report needs `formats`, the first of which is the default.
    """
    parameters = dict(inspect.signature(function).parameters)
    printer = {"say": emit} if parameters.pop("say", None) else {}
    variadic = next(
        (
            key
            for key, parameter in parameters.items()
            if parameter.kind == parameter.VAR_POSITIONAL
        ),
        "",
    )

    def invoke(**typed: Any) -> int | None:
        arguments = {key: None if value == () else value for key, value in typed.items()}
        if isinstance(function, CommandFunction):
            return _print_report(function, arguments, variadic, formats)
        return function(**arguments, **printer)

    params = [_parameter(function.__name__, parameter) for parameter in parameters.values()]
    if formats:
        params += _report_options(function.__name__, formats)
    description = re.split("\n\n(From Python|Keywords)", inspect.getdoc(function) or "")[0]
    # Click rewraps each paragraph that does not start with \b, which would join the examples.
    description = description.replace("\n\n    ", "\n\n\b\n    ")
    return _SectionedCommand(name, callback=invoke, params=params, help=description)


def until_interrupted(function: Callable[..., AbstractContextManager[str]]) -> Callable[..., None]:
    """Make a command that keeps a server running, by default on the port that --help names."""
    default_port = flag_for(function.__name__, "port").default

    @wraps(function)
    def command(*, port: str | None = None, **flags: Any) -> None:
        # A script stops it with `kill`, and what is still queued must reach the disk then too.
        previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with function(port=default_port if port is None else port, **flags):
                note("Ctrl-C stops.")
                while True:
                    time.sleep(_SLEEP_SECONDS)
        finally:
            signal.signal(signal.SIGTERM, previous_handler)

    return command


class _Option(click.Option):
    """An option that knows its section of --help."""

    def __init__(self, declaration: str, section: HelpSection, **attributes: Any) -> None:
        super().__init__([declaration], **attributes)
        self.section = section


class _SectionedCommand(click.Command):
    """A command whose --help lists its flags in sections, if it has many."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        has_sections = len(self.params) > _FEW_FLAGS
        rows: dict[HelpSection, list[tuple[str, str]]] = {section: [] for section in HelpSection}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                if has_sections and isinstance(parameter, _Option):
                    rows[parameter.section].append(row)
                else:
                    rows[HelpSection.OPTIONS].append(row)
        for section in HelpSection:
            if rows[section]:
                with formatter.section(section.value):
                    formatter.write_dl(rows[section], col_max=24)


def _print_report(
    function: CommandFunction[...], arguments: dict[str, Any], variadic: str, formats: Sequence[str]
) -> int:
    """Call the function, write its report where --output says, and return the exit code."""
    files = [Path(expand_home(file)) for file in arguments.pop("output") or ()]
    output = one_value("output", files) if files else None
    if chosen := arguments.pop("format"):
        format = one_value("format", chosen)
    else:
        format = format_for(output, formats, chart=bool(arguments.get("chart")))
    if output is not None:
        from outlast.commands.common.overwriting import refuse_to_replace, refuse_to_replace_prompt

        check_writable(output)
        values = (value if isinstance(value, tuple) else [value] for value in arguments.values())
        refuse_to_replace(output, chain.from_iterable(values))
        if function.__name__ == "prompts":
            refuse_to_replace_prompt(output, arguments["folder"])
    try:
        result = function.result(*arguments.pop(variadic, None) or (), **arguments)
    except CheckFailed as difference:
        # Only a replay raises this. Without a new file, CI would show none, or an earlier pass.
        if output is not None:
            from outlast.bench.report.replay_difference import difference_report

            report = difference_report(str(difference))
            emit(report.render(format), output, private=report.private)
        raise
    emit(result.render(format), output, private=result.private)
    if output and result.conclusion:
        note(result.conclusion)
    return result.finish()


def _parameter(function: str, parameter: inspect.Parameter) -> click.Parameter:
    """The argument or flag for a function's parameter.

    Click passes on every value as it was typed, even of a repeated flag. The function parses them.
    """
    name, required = parameter.name, parameter.default is parameter.empty
    if parameter.kind == parameter.VAR_POSITIONAL:
        return click.Argument([name], nargs=-1, metavar=f"{name.removesuffix('s').upper()}...")
    if parameter.kind != parameter.KEYWORD_ONLY:
        return click.Argument([name], required=required)
    word, flag = name.replace("_", "-"), flag_for(function, name)
    if flag.metavar:
        return _Option(
            f"--{word}",
            flag.section,
            metavar=flag.metavar,
            required=required,
            multiple=True,
            help=flag.help,
        )
    if parameter.default is False:
        return _Option(f"--{word}", flag.section, is_flag=True, default=None, help=flag.help)
    return _Option(f"--{word}/--no-{word}", flag.section, multiple=True, default=(), help=flag.help)


def _report_options(function: str, formats: Sequence[str]) -> list[click.Parameter]:
    """--format and --output, which the Python function does not take."""
    format, output = flag_for(function, "format"), flag_for(function, "output")
    format_help, choice = format.help.format(first=formats[0]), click.Choice(formats)
    return [
        _Option("--format", format.section, type=choice, multiple=True, help=format_help),
        _Option(
            "--output", output.section, metavar=output.metavar, multiple=True, help=output.help
        ),
    ]
