"""A report as blocks of plain text, which each format escapes and lays out in its own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
BLANK = "-"


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Lines:
    """Sentences, each on a line of its own."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    """A newline marks where a terminal should fold one."""
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns name the row. The others hold figures."""
    caption: str = ""
    notes: Sequence[str] = ()
    splits: Sequence[int] = ()
    """The columns at which it may be continued below, if it is too wide for a terminal."""
    more_labels: Sequence[int] = ()
    """Later columns that hold words, where two tables stand side by side."""

    @property
    def alignment(self) -> list[str]:
        words = (*range(self.labels), *self.more_labels)
        return ["left" if index in words else "right" for index in range(len(self.headers))]


@dataclass(frozen=True)
class Preformatted:
    text: str
    caption: str


Block = Heading | Lines | Table | Preformatted
Column = tuple[str, Callable[[T], str]]


def cells(columns: Sequence[Column[T]], items: Sequence[T]) -> tuple[list[str], list[list[str]]]:
    """The headers and rows of a table, without the columns that have nothing to say."""
    filled = [(header, [cell(item) for item in items]) for header, cell in columns]
    shown = [(header, column) for header, column in filled if set(column) != {BLANK}]
    rows = zip(*(column for _, column in shown), strict=True)
    return [header for header, _ in shown], [list(row) for row in rows]
