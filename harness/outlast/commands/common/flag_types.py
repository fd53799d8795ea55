"""Defines the `Flag` record, and the parsers for the kinds of value that flags take."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from os import PathLike, fspath
from typing import Any

from outlast.io.read.numbers import parse_count
from outlast.io.read.paths import expand_home


class HelpSection(Enum):
    """The headings in the --help of a command that has many flags, in order."""

    OPTIONS = "Options"
    ENDPOINT = "A real endpoint"
    TOLERANCES = "What may get worse"
    REPORT = "The report"


@dataclass(frozen=True)
class Flag:
    """How one flag is parsed, and what --help says about it."""

    parse: Callable[[Any], Any]
    metavar: str
    """What --help calls the value, such as N. A switch has none."""
    summary: str
    default: str | None = None
    """The value that holds if the flag is left out, as it would be typed."""
    if_absent: str | None = None
    """What happens if the flag is left out, in words, where that is no single value."""
    section: HelpSection = HelpSection.OPTIONS

    @property
    def help(self) -> str:
        default = self.default or self.if_absent
        return f"{self.summary} Default: {default}.".lstrip() if default else self.summary


def text(value: object) -> str:
    """Convert a path or any other value to a string."""
    return str(fspath(value) if isinstance(value, PathLike) else value)


def expand_if_path(value: Any) -> Any:
    """Expand `~` if the value is a path. Return any other value unchanged."""
    return expand_home(value) if isinstance(value, str | PathLike) else value


def parse_arm(value: object) -> object:
    """Convert an arm's name or path to a string. Return a Python object unchanged."""
    return text(value) if isinstance(value, str | PathLike) else value


def parse_assignment(value: object) -> object:
    """Return a dict of values by name unchanged, and anything else as text."""
    return value if isinstance(value, Mapping) else text(value)


def switch(summary: str) -> Flag:
    return Flag(bool, "", summary)


def choice(choices: str, summary: str, default: str | None = None) -> Flag:
    """Make a flag that accepts one of the `choices`, which are separated by `|`."""

    def chosen(value: object) -> str:
        if str(value) not in choices.split("|"):
            raise ValueError(f"{value!r} is not one of {choices.replace('|', ', ')}")
        return str(value)

    return Flag(chosen, f"[{choices}]", summary, default)


def parse_port(value: object) -> int:
    if (number := parse_count(value)) > 65_535:
        raise ValueError(f"{value} is not a port. Use 0 to 65535")
    return number


def parse_integer(value: object) -> int:
    with suppress(ValueError):
        return int(str(value))
    return parse_count(value)
