"""The commands as Python functions.

Each takes its command's arguments, and its flags as keywords: `max_cost=2` for `--max-cost 2`, a
list for a flag that repeats, and True or False for a switch. It returns what `--format json`
prints, and raises OutlastError where the command would print an error.
"""

import json
import tempfile
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import click

from outlast.cli import outlast
from outlast.errors import CheckFailed, InputError, suggest

Name = str | PathLike[str]


def run(*scenarios: Name, **flags: Any) -> dict[str, Any]:
    """A trial that was cut short does not raise: read each trial's `status`."""
    return _result("run", scenarios, flags)


def report(*runs: Name, **flags: Any) -> dict[str, Any]:
    return _result("report", runs, flags)


def check(run: Name, **flags: Any) -> dict[str, Any]:
    """A failed check does not raise: read `passed`."""
    return _result("check", [run], flags)


def tune(*scenarios: Name, **flags: Any) -> dict[str, Any]:
    return _result("tune", scenarios, flags)


def explain(trace: Name, **flags: Any) -> dict[str, Any]:
    return _result("explain", [trace], flags)


def compare(**flags: Any) -> dict[str, Any]:
    return _result("compare", [], flags)


def prompts(folder: Name, **flags: Any) -> dict[str, Any]:
    return _result("prompts", [folder], flags)


def import_log(log: Name, *, output: Name, **flags: Any) -> None:
    """Write the scenario to `output`."""
    _invoke("import", [log], {**flags, "output": output})


def calibrate(*, output: Name, **flags: Any) -> None:
    """Write the profile to `output`."""
    _invoke("calibrate", [], {**flags, "output": output})


def _result(name: str, arguments: Any, flags: dict[str, Any]) -> dict[str, Any]:
    if {"format", "output"} & set(flags):
        raise InputError(f"outlast.{name} returns its result. Leave out `format` and `output`.")
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "result.json"
        try:
            _invoke(name, arguments, {**flags, "format": "json", "output": saved})
        except CheckFailed:
            if not saved.exists():
                raise
        result: dict[str, Any] = json.loads(saved.read_text(encoding="utf-8"))
    return result


def _invoke(name: str, arguments: Any, flags: dict[str, Any]) -> None:
    command = outlast.get_command(click.Context(outlast), name)
    assert command is not None
    words = [*_words(command, flags), "--", *map(str, arguments)]
    try:
        with command.make_context(name, words) as context:
            command.invoke(context)
    except click.ClickException as error:
        raise InputError(error.format_message()) from None
    except click.exceptions.Exit:
        pass


def _words(command: click.Command, flags: dict[str, Any]) -> Iterator[str]:
    options = {
        flag[2:].replace("-", "_"): option
        for option in command.params
        if isinstance(option, click.Option)
        for flag in option.opts
    }
    for key, value in flags.items():
        if not (option := options.get(key)):
            raise InputError(f"unknown keyword {key!r}. {suggest(key, options)}")
        if option.is_flag and value is not None:
            yield from option.opts[:1] if value else option.secondary_opts[:1]
        elif value is not None:
            values = value if isinstance(value, list | tuple) else [value]
            yield from (f"{option.opts[0]}={each}" for each in values)
