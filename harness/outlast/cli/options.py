"""Options and output that several commands share."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from outlast.display.terminal import printable
from outlast.errors import InputError
from outlast.inputs.numbers import parse_amount, parse_count, parse_seconds

F = TypeVar("F", bound=Callable[..., Any])

# The files of a run folder and of a recording.
_RECORDS = (
    *("run.json", "usage.jsonl", "trials.jsonl", "trace.jsonl"),
    *("recording.json", "requests.jsonl", "responses.jsonl"),
)


class _Number(click.ParamType[Any]):
    def __init__(self, name: str, parse: Callable[[object], float], least: int = 0) -> None:
        self.name, self.parse, self.least = name, parse, least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            number = self.parse(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)
        if number < self.least:
            self.fail(f"{value} is too small. Use {self.least} or more.", param, ctx)
        return number


COUNT = _Number("n", parse_count)
POSITIVE = _Number("n", parse_count, least=1)
AMOUNT = _Number("number", parse_amount)
SECONDS = _Number("time", parse_seconds)
PATH = click.Path(path_type=Path)


def writable(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    """A callback that refuses a bad destination before any work is done."""
    if path is not None:
        nearest = next(
            place for place in (path, *path.absolute().parents) if os.access(place, os.F_OK)
        )
        if path.is_dir():
            raise InputError(f"{param.opts[0]} {path}: this is a folder. Name a file.")
        if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
            raise InputError(f"{param.opts[0]} {path}: cannot write to {nearest}. Choose another.")
    return path


def port_option(default: int) -> Callable[[F], F]:
    ports, advice = click.IntRange(0, 65535), "0 takes any free port."
    return click.option("--port", type=ports, default=default, show_default=True, help=advice)


def output_options(*formats: str) -> Callable[[F], F]:
    """`--format`, whose default is the first of `formats`, and `--output`."""
    choose = click.option(
        "--format", "format_", type=click.Choice(formats), default=formats[0], show_default=True
    )
    where = click.option(
        "--output", type=PATH, metavar="FILE", callback=writable, help="Write here, not to stdout."
    )

    def add(command: F) -> F:
        @wraps(command)
        def sparing(*arguments: Any, **options: Any) -> Any:
            _spare_inputs(**options)
            return command(*arguments, **options)

        return choose(where(cast(F, sparing)))

    return add


def _spare_inputs(output: Path | None, **options: Any) -> None:
    """Refuse an --output that is another of the command's files, or the record in its folder."""
    if output is None:
        return
    target = os.path.realpath(output)
    holder, name = os.path.split(target)
    for value in options.values():
        for given in value if isinstance(value, tuple) else [value]:
            path = os.path.realpath(given) if isinstance(given, str | Path) else None
            is_input = path == target and os.access(target, os.F_OK)
            if is_input or (path == holder and name in _RECORDS):
                raise InputError(f"--output {output}: this is an input. Choose another file.")


def emit(result: str, output: Path | None = None) -> None:
    """Print a result, or save it."""
    text = printable(result.rstrip("\n")) + "\n"
    if output is None:
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--output {output}: {error.strerror}. Choose another place.") from None
