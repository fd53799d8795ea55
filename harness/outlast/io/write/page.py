"""Blocks and Vega-Lite charts as one self-contained HTML page."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from string import Template

import vl_convert

from outlast.io.write.charts import Spec
from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.text import unfolded


def html_page(title: str, body: Iterable[str], specs: Sequence[Spec]) -> str:
    """`body` is HTML, with a place for each of `specs` in turn."""
    return Template((files("outlast.io.write") / "page.html").read_text("utf-8")).substitute(
        title=escape(title),
        body="\n".join(body),
        library=_library() if specs else "",
        specs=json.dumps(specs, separators=(",", ":")).replace("<", "\\u003c"),
    )


def html_figure(caption: str, charts: int = 1, *, wide: bool = False) -> str:
    places = '<div class="chart"></div>' * charts
    return (
        f'<figure class="{"wide" if wide else ""}">'
        f'<figcaption>{escape(caption)}</figcaption><div class="charts">{places}</div></figure>'
    )


def html_section(kind: str, lines: Iterable[str]) -> str:
    return f'<section class="{kind}">{html_lines(lines)}</section>'


def html_blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Heading(text):
                yield f"<h2>{escape(text)}</h2>"
            case Lines(lines):
                yield html_lines(lines)
            case Preformatted(text, caption):
                yield f"{html_lines([caption])}<pre>{escape(text)}</pre>"
            case Table(_, _, _, caption, notes):
                yield html_lines([caption] if caption else [])
                yield from _tables(block)
                yield f'<div class="note">{html_lines(notes)}</div>'


def _tables(table: Table) -> Iterator[str]:
    """Two that a terminal sets side by side are written apart."""
    starts = [0, *table.more_labels]
    for start, end in zip(starts, [*starts[1:], len(table.headers)], strict=True):
        sides = table.alignment[start:end]
        head = _row("th", [*map(unfolded, table.headers[start:end])], sides)
        rows = (row[start:end] for row in table.rows)
        body = "\n".join(_row("td", row, sides) for row in rows if any(row))
        yield f'<div class="table" data-splits="{json.dumps([*table.splits])}">'
        yield f"<table><thead>{head}</thead><tbody>{body}</tbody></table></div>"


def _row(tag: str, cells: Sequence[str], sides: Sequence[str]) -> str:
    written = (
        f'<{tag} class="label"><span>{escape(cell)}</span></{tag}>'
        if side == "left"
        else f"<{tag}>{escape(cell)}</{tag}>"
        for side, cell in zip(sides, cells, strict=True)
    )
    return f"<tr>{''.join(written)}</tr>"


def html_lines(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


@cache
def _library() -> str:
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    # Nothing in a script element may look like its end.
    return re.sub(r"<(?=/script|!--)", r"\\x3c", bundle, flags=re.I)
