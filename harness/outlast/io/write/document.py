"""Defines the blocks that every report is made of: headings, lines, tables and verbatim text.

Blocks hold plain text. Each output format escapes them and lays them out in its own way.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
BLANK = "-"
"""The cell for a figure that does not apply."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Lines:
    """Sentences, each on a line of its own."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of formatted cells, with a caption above them and notes below."""

    headers: Sequence[str]
    """A newline in a header marks where a terminal should wrap it."""
    rows: Sequence[Sequence[str]]
    labels: int = 1
    """How many leading columns name the row. The others hold figures."""
    caption: str = ""
    notes: Sequence[str] = ()
    splits: Sequence[int] = ()
    """The columns at which the table may be continued below, if it is too wide for a terminal."""
    more_labels: Sequence[int] = ()
    """Later columns that hold words, where two tables stand side by side."""

    @property
    def alignment(self) -> list[str]:
        """The alignment of each column: "left" for labels, and "right" for figures."""
        label_columns = (*range(self.labels), *self.more_labels)
        return ["left" if index in label_columns else "right" for index in range(len(self.headers))]


@dataclass(frozen=True)
class Preformatted:
    """Text that keeps its spacing and line breaks, under a caption."""

    text: str
    caption: str


Block = Heading | Lines | Table | Preformatted
Column = tuple[str, Callable[[T], str]]
"""A header, and the function that gives an item's cell under that header."""


def cells(columns: Sequence[Column[T]], items: Sequence[T]) -> tuple[list[str], list[list[str]]]:
    """Return a table's headers and a row for each item, without the columns that are all blank."""
    filled = [(header, [cell(item) for item in items]) for header, cell in columns]
    shown = [(header, column) for header, column in filled if set(column) != {BLANK}]
    rows = zip(*(column for _, column in shown), strict=True)
    return [header for header, _ in shown], [list(row) for row in rows]
