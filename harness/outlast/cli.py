"""The command line. Each command calls its function of the API, and prints the result."""

import atexit
import gc
import inspect
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import click

from outlast.commands import (
    catalogue,
    diagnosing,
    files,
    gating,
    reporting,
    running,
    serving,
    spending,
)
from outlast.commands.calling import CommandFunction, one_value
from outlast.commands.flags import RENAMED, keyword
from outlast.commands.overwriting import refuse_to_replace
from outlast.errors import CutShort, InputError, OutlastError
from outlast.io.read.paths import expand_home
from outlast.io.write.saving import DISK_FAULTS, check_writable
from outlast.io.write.terminal import (
    PIPE_CLOSED,
    complain,
    discard,
    emit,
    note,
    printing,
    use_utf8_when_redirected,
)

JOBS = {
    "Choose a strategy": "run report show tune list init",
    "Cut your agent's bill, from its logs": "spend advise import",
    "Find out why a cache broke": "explain record compare prompts",
    "Guard against regressions in CI": "check nightly",
    "Stand in for an endpoint, or measure one": "serve calibrate",
}
_FLAG_SECTIONS = {
    "A real endpoint": """live base_url model api api_key_env stream replies real_time probe
        allow_outside_files max_cost max_total_tokens retries timeout""",
    "What may get worse": """cost_tolerance endurance_tolerance cached_tolerance kept_tolerance
        break_tolerance loss_tolerance max_drift""",
    "The report": "per_turn baseline min_kept max_missing format output",
}
_FEW_FLAGS = 20
_LONGEST_SUMMARY = 80


class GroupedCommands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    (name.ljust(width), self.commands[name].get_short_help_str(_LONGEST_SUMMARY))
                    for name in names.split()
                )


class GroupedFlags(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = _FLAG_SECTIONS if len(self.params) > _FEW_FLAGS else {}
        titles = {name: title for title, names in sections.items() for name in names.split()}
        records: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *sections)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                records[titles.get(str(parameter.name), "Options")].append(record)
        for title, rows in records.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=24)


_BY_SUFFIX = {
    ".html": "html",
    ".htm": "html",
    ".json": "json",
    ".csv": "csv",
    ".md": "markdown",
    ".markdown": "markdown",
    ".xml": "junit",
    # No --format gives these, and a table under such a name would not open.
    ".svg": "svg",
    ".pdf": "pdf",
    ".png": "png",
    ".xlsx": "xlsx",
}
_MAY_HOLD_SVG = (".svg", ".html", ".htm", ".xml", ".md", ".markdown")


def format_for(output: Path | None, formats: Sequence[str], *, chart: bool) -> str:
    """The format that the file's suffix stands for, or else the first of the command's formats."""
    suffix = output.suffix.lower() if output else ""
    if suffix not in _BY_SUFFIX or (chart and suffix in _MAY_HOLD_SVG):
        return formats[0]
    if chart:
        raise InputError(f"--output {output}: --chart draws SVG. Name a .svg file.")
    if _BY_SUFFIX[suffix] not in formats:
        usable = ", ".join(each for each, format in _BY_SUFFIX.items() if format in formats)
        raise InputError(
            f"--output {output}: this report cannot be written as {suffix}. End the name with "
            f"{usable} or .txt, or choose with --format {'|'.join(formats)}."
        )
    return _BY_SUFFIX[suffix]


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


_USUAL = ("table", "markdown", "json")
_COMMANDS = [
    as_command("run", running.run, *_USUAL, "csv", "html"),
    as_command("report", reporting.report, *_USUAL, "csv", "html"),
    as_command("show", reporting.show, *_USUAL),
    as_command("check", gating.check, *_USUAL, "junit"),
    as_command("tune", running.tune, *_USUAL),
    as_command("spend", spending.spend, *_USUAL, "csv", "html"),
    as_command("advise", spending.advise, *_USUAL, "csv", "html"),
    as_command("import", files.import_log),
    as_command("explain", diagnosing.explain, *_USUAL),
    as_command("record", serving.record_command),
    as_command("compare", diagnosing.compare, "markdown", "json", "table"),
    as_command("prompts", diagnosing.prompts, *_USUAL),
    as_command("serve", serving.serve_command),
    as_command("calibrate", files.calibrate),
    as_command("nightly", gating.nightly, *_USUAL),
    as_command("list", catalogue.catalogue, *_USUAL),
    as_command("init", files.init),
]
INTERRUPTED = 130
# Python's 700 spends a tenth of a short run looking for cycles that are not there.
_ALLOCATIONS_PER_COLLECTION = 100_000
_LARGE_BLOCK = 8_000_000


@contextmanager
def _reader_may_leave() -> Iterator[None]:
    """Click answers a closed pipe with 1, which is the exit code of a failed check."""
    try:
        yield
    except BrokenPipeError:
        discard(sys.stdout)
        note(PIPE_CLOSED)
        raise click.exceptions.Exit from None


class _Commands(GroupedCommands):
    make_context = _reader_may_leave()(GroupedCommands.make_context)
    invoke = _reader_may_leave()(GroupedCommands.invoke)


@click.group(
    cls=_Commands,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="outlast")
def outlast() -> None:
    """Which way of handling context should your agent ship?

    Start with `outlast run review`, which plays one conversation through several strategies,
    called arms. It is simulated: free, and needs no key. For your own bill, `outlast spend`.
    """


@printing()
def main(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit code."""
    if arguments is None:
        _tune_process()
    try:
        use_utf8_when_redirected()
        return int(outlast.main(arguments, "outlast", standalone_mode=False) or 0)
    except OutlastError as error:
        complain(str(error))
        return error.exit_code
    except click.ClickException as error:
        try:
            error.show()
        except OSError:
            discard(sys.stderr)
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        note("Interrupted.")
        return INTERRUPTED
    except OSError as error:  # as when help is printed, or a temporary file is written
        if error.errno not in DISK_FAULTS:
            raise
        discard(sys.stdout)
        complain(f"cannot write: {error.strerror}. Make room, and try again.")
        return CutShort.exit_code
    finally:
        if arguments is None:  # an arm may print from an exit hook, and this one runs before those
            atexit.register(os.dup2, 2, 1)


def _tune_process() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # the collections at exit are slow, and we leave nothing to close
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle ones spin, and our sums are tiny
    bytes(_LARGE_BLOCK)  # once it has freed such a block, glibc reuses memory for smaller ones
