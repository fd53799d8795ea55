"""Options of the commands that build on `outlast run`: check, nightly and tune."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from outlast.cli import run
from outlast.cli.options import F
from outlast.inputs.numbers import parse_amount

if TYPE_CHECKING:
    from outlast.runner.settings import Settings


class Share(click.ParamType[float]):
    """5%, or 0.05. A bare 5 could be either, and a gate that took it for 500% would never fail."""

    name = "share"

    def __init__(self, *, of_whole: bool = False) -> None:
        self.of_whole = of_whole

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text = str(value).strip()
        try:
            share = parse_amount(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            self.fail(f"{text!r} is not a share. Write it like 5% or 0.05.", param, ctx)
        if not text.endswith("%") and (share > 1 or (share == 1 and not self.of_whole)):
            self.fail(f"{text} is ambiguous. For per cent, write {text}%.", param, ctx)
        if self.of_whole and share > 1:
            self.fail(f"{text} is more than all. Use 100% or less.", param, ctx)
        return share


def as_in_run(names: str) -> Callable[[F], F]:
    """The options of `outlast run` that have these Python names."""
    options = {option.name: option for option in run.command.params}

    def add(command: F) -> F:
        # Where click.option keeps them, last first, until click.command collects them.
        waiting = vars(command).setdefault("__click_params__", [])
        waiting += [options[name] for name in reversed(names.split())]
        return command

    return add


def stated(options: Mapping[str, Any]) -> "Settings":
    from outlast.runner.settings import Settings

    return Settings(**{name: value for name, value in options.items() if value is not None})
