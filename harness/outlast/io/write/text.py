"""Renders blocks as terminal text or Markdown, and rows as CSV.

Cells and sentences may quote users' logs, so each format escapes whatever it would otherwise treat
as markup, a control character or a formula.
"""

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

LINE_WIDTH = 120
_NARROWEST_LABEL = 12
_FORMULA_OPENINGS = ("=", "+", "-", "@")
# An underscore inside a word is not emphasis, so it needs no escape.
_MARKUP = re.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])")
# This matches where a backslash must go to stop a line from being a heading, quote, list or rule.
_BLOCK_MARK = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[#>]|[-+](?: |$)|--))|(?<= )(?=#+$)")
_TAG_OR_ENTITY = re.compile(r"<(?!\d[^>]*$)|&(?=#?\w+;)")


def as_terminal(blocks: Iterable[Block]) -> str:
    """Return the blocks as plain text, wrapped to `LINE_WIDTH` columns."""
    parts = []
    for block in blocks:
        match block:
            case Heading(text):
                parts.append(_wrap([text]))
            case Lines(lines):
                parts.append(_wrap(lines))
            case Preformatted(text, caption):
                parts.append(f"{_wrap([caption])}\n{printable(text)}")
            case Table():
                grids = "\n\n".join(_panels(block))
                pieces = _wrap([block.caption]), grids, _wrap(block.notes)
                parts.append("\n".join(filter(None, pieces)))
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
                # The fence must be longer than any run of backticks in the text.
                longest_run = max(map(len, re.findall("`+", text)), default=0)
                fence = "`" * max(3, longest_run + 1)
                parts += [_paragraph(caption), f"{fence}\n{printable(text)}\n{fence}"]
            case Table(headers, rows, caption=caption, notes=notes):
                grid = tabulate.tabulate(
                    [[_escape_markdown(cell) for cell in row] for row in rows],
                    [_escape_markdown(unfolded(header)) for header in headers],
                    tablefmt="pipe",
                    disable_numparse=True,
                    colalign=block.alignment,
                )
                parts += [_paragraph(caption), grid, _paragraph(" ".join(notes))]
    return "\n\n".join(filter(None, parts))


def csv_of(rows: Sequence[Mapping[str, Any]]) -> str:
    """Return the rows as CSV, with a column for every key that any row has."""
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.DictWriter(text, names, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _escape_formula(value) for name, value in row.items()} for row in rows)
    return text.getvalue()


def unfolded(header: str) -> str:
    """Return a header on one line, without the line breaks that are meant for a terminal."""
    return header.replace("-\n", "-").replace("\n", " ")


def folded(text: str, width: int) -> list[str]:
    """Split `text` into lines of at most `width`, at spaces or an arm name's punctuation."""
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


def _escape_markdown(text: str) -> str:
    plain = _MARKUP.sub(r"\\\g<0>", _one_line(text))
    return _TAG_OR_ENTITY.sub(lambda match: "&lt;" if match[0] == "<" else "&amp;", plain)


def _paragraph(text: str) -> str:
    """Return `text` escaped for Markdown, so that it cannot start a block of another kind."""
    return _BLOCK_MARK.sub(r"\g<0>\\", _escape_markdown(text).strip())


def _wrap(lines: Iterable[str]) -> str:
    fill = textwrap.TextWrapper(LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False).fill
    return "\n".join(fill(_one_line(line)) for line in lines)


def _panels(table: Table) -> Iterator[str]:
    """Yield the table as one grid, or as several that each repeat its labels if it is too wide."""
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
        candidate = (*labels, *panels[-1], *range(start, end))
        if panels[-1] and _total_width([widths[index] for index in candidate], gap=1) > LINE_WIDTH:
            panels.append([])
        panels[-1] += range(start, end)
    for panel in panels:
        shown = labels + panel
        yield _grid(
            headers=[headers[index] for index in shown],
            rows=[[row[index] for index in shown] for row in rows],
            widths=[widths[index] for index in shown],
            labels=table.labels,
            alignments=[table.alignment[index] for index in shown],
        )


def _grid(
    headers: list[str], rows: list[list[str]], widths: list[int], labels: int, alignments: list[str]
) -> str:
    """Return the headers, a rule and the rows as aligned text."""
    widths, gap = _fit_columns(widths, labels)
    height = max(header.count("\n") for header in headers)
    bottom_aligned = ["\n" * (height - header.count("\n")) + header for header in headers]
    rule = ["-" * width for width in widths]
    # Headers go in as rows, since tabulate would widen every column by two for them.
    lines = [
        line
        for row in (bottom_aligned, rule, *rows)
        for line in zip_longest(*map(folded, row, widths), fillvalue="")
    ]
    row_format = tabulate.DataRow(begin="", sep=" " * gap, end="")
    borderless = tabulate.TableFormat(
        lineabove=None,
        linebelowheader=None,
        linebetweenrows=None,
        linebelow=None,
        headerrow=row_format,
        datarow=row_format,
        padding=0,
        with_header_hide=None,
    )
    return tabulate.tabulate(lines, tablefmt=borderless, disable_numparse=True, colalign=alignments)


def _fit_columns(natural_widths: list[int], labels: int) -> tuple[list[int], int]:
    """Return the column widths, and the gap between columns, that fit a grid into `LINE_WIDTH`.

    The gap shrinks first. Only then do the label columns narrow, which wraps the names in them.
    """
    widths = list(natural_widths)
    if _total_width(widths, gap=2) <= LINE_WIDTH:
        return widths, 2
    while _total_width(widths, gap=1) > LINE_WIDTH and max(widths[:labels]) > _NARROWEST_LABEL:
        widest_label = widths.index(max(widths[:labels]))
        widths[widest_label] -= 1
    # Any room that is left over goes to the columns of figures, one space each.
    spare = max(0, LINE_WIDTH - _total_width(widths, gap=1))
    for index in range(labels, len(widths))[:spare]:
        widths[index] += 1
    return widths, 1


def _total_width(widths: Sequence[int], gap: int) -> int:
    return sum(widths) + gap * (len(widths) - 1)


def _escape_formula(value: Any) -> Any:
    """Put a quote before text that opens like a formula, so that a spreadsheet will not run it."""
    if isinstance(value, str) and (
        value.lstrip().startswith(_FORMULA_OPENINGS) or value[:1] == "\t"
    ):
        return f"'{value}"
    return value
