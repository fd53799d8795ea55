"""Blocks for a terminal, and as Markdown. Rows as CSV."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import tabulate

from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.terminal import printable

WIDTH = 120
_NARROWEST_LABEL = 12
_FORMULA_OPENINGS = ("=", "+", "-", "@")
_MARKUP = re.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])")
# Where a backslash stops a line from being a heading, a quote, a list or a rule.
_BLOCK_MARK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[#>]|[-+](?: |$)|--))|(?<= )(?=#+$)")
_TAG_OR_ENTITY = re.compile(r"<(?!\d[^>]*$)|&(?=#?\w+;)")


def as_terminal(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        match block:
            case Heading(text):
                parts.append(_wrapped([text]))
            case Lines(lines):
                parts.append(_wrapped(lines))
            case Preformatted(text, caption):
                parts.append(f"{_wrapped([caption])}\n{printable(text)}")
            case Table():
                pieces = _wrapped([block.caption]), "\n\n".join(_panels(block))
                parts.append("\n".join(filter(None, (*pieces, _wrapped(block.notes)))))
    return "\n\n".join(filter(None, parts))


def as_markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        match block:
            case Heading(text):
                parts.append(f"## {_paragraph(text)}")
            case Lines(lines):
                parts.append("\n".join(f"- {_paragraph(line)}" for line in lines))
            case Preformatted(text, caption):
                fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
                parts += [_paragraph(caption), f"{fence}\n{printable(text)}\n{fence}"]
            case Table(headers, rows, _, caption, notes):
                grid = tabulate.tabulate(
                    [[_escaped(cell) for cell in row] for row in rows],
                    [_escaped(unfolded(header)) for header in headers],
                    "pipe",
                    disable_numparse=True,
                    colalign=block.alignment,
                )
                parts += [_paragraph(caption), grid, _paragraph(" ".join(notes))]
    return "\n\n".join(filter(None, parts))


def unfolded(header: str) -> str:
    return header.replace("-\n", "-").replace("\n", " ")


def folded(text: str, width: int) -> list[str]:
    """Lines of at most `width`, broken where the name of an arm has a joint."""
    if max(map(len, text.split("\n"))) <= width:
        return text.split("\n")
    lines = [""]
    for piece in re.findall(rf"[^-+:,/ ]{{1,{width - 1}}}[-+:,/ ]?|.", text):
        if len((lines[-1] + piece).rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return lines


def _one_line(text: str) -> str:
    return printable(re.sub(r"[\t\r\n]+", " ", text))


def _escaped(text: str) -> str:
    plain = _MARKUP.sub(r"\\\g<0>", _one_line(text))
    return _TAG_OR_ENTITY.sub(lambda found: "&lt;" if found[0] == "<" else "&amp;", plain)


def _paragraph(text: str) -> str:
    return _BLOCK_MARK.sub(r"\g<0>\\", _escaped(text).strip())


def _wrapped(lines: Iterable[str]) -> str:
    fill = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_on_hyphens=False).fill
    return "\n".join(fill(_one_line(line)) for line in lines)


def _panels(table: Table) -> Iterator[str]:
    """The table, in as many parts as it takes to fit."""
    headers = ["\n".join(map(_one_line, header.split("\n"))) for header in table.headers]
    rows = [[_one_line(cell) for cell in row] for row in table.rows]
    widths = [
        max(*map(len, header.split("\n")), *(len(row[index]) for row in rows), 1)
        for index, header in enumerate(headers)
    ]
    labels = list(range(table.labels))
    panels: list[list[int]] = [[]]
    starts = sorted({table.labels, *table.splits})
    for start, end in zip(starts, [*starts[1:], len(headers)], strict=True):
        widened = (*labels, *panels[-1], *range(start, end))
        if panels[-1] and sum(widths[index] + 1 for index in widened) - 1 > WIDTH:
            panels.append([])
        panels[-1] += range(start, end)
    for panel in panels:
        shown = labels + panel
        picked = [[row[index] for index in shown] for row in (headers, *rows)]
        sides = [table.alignment[index] for index in shown]
        yield _grid(picked[0], picked[1:], [widths[index] for index in shown], table.labels, sides)


def _grid(
    headers: list[str], rows: list[list[str]], widths: list[int], labels: int, sides: list[str]
) -> str:
    """Columns move closer before a name is folded."""
    gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= WIDTH else 1
    while sum(widths) + gap * (len(widths) - 1) > WIDTH and max(widths[:labels]) > _NARROWEST_LABEL:
        widths[widths.index(max(widths[:labels]))] -= 1
    if gap == 1:
        for index in range(labels, len(widths))[: max(0, WIDTH + 1 - sum(widths) - len(widths))]:
            widths[index] += 1
    height = max(header.count("\n") for header in headers)
    lowered = ["\n" * (height - header.count("\n")) + header for header in headers]
    # Headers go in as rows, since tabulate would widen every column by two for them.
    lines = [
        line
        for row in (lowered, ["-" * width for width in widths], *rows)
        for line in zip_longest(*map(folded, row, widths), fillvalue="")
    ]
    spaced = tabulate.DataRow("", " " * gap, "")
    return tabulate.tabulate(
        lines,
        tablefmt=tabulate.TableFormat(None, None, None, None, spaced, spaced, 0, None),
        disable_numparse=True,
        colalign=sides,
    )


def csv_of(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def _inert(value: Any) -> Any:
    """A spreadsheet runs a cell that opens like a formula, unless a quote comes first."""
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_OPENINGS) or value[:1] == "\t"
    ):
        return f"'{value}"
    return value
