"""Renders blocks and Vega-Lite charts as one self-contained HTML page."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from string import Template

import vl_convert

from outlast.io.write.charts import Spec
from outlast.io.write.document import Block, Heading, Lines, Preformatted, Table
from outlast.io.write.text import unfolded


def html_page(
    title: str, body: Iterable[str], specs: Sequence[Spec], style: str = "", script: str = ""
) -> str:
    """Return the whole page. `body` is HTML, with a placeholder for each of `specs`, in order.

    `style` and `script` are the page's own CSS and JavaScript. A chart's placeholder sends the
    event `drawn`, with its Vega view.
    """
    return Template((files("outlast.io.write") / "page.html").read_text("utf-8")).substitute(
        title=escape(title),
        body="\n".join(body),
        library=_vega_script() if specs else "",
        specs=_script_json(specs),
        style=style,
        script=script,
    )


def html_data(css_class: str, data: object) -> str:
    """Return an unseen element that holds `data` as JSON, for the page's script to read."""
    return f'<script type="application/json" class="{css_class}">{_script_json(data)}</script>'


def html_legend(colours: Mapping[str, str], shapes: Mapping[str, str] | None = None) -> str:
    """Return a legend with a square for each name, or with the shape that `shapes` gives it."""
    entries = (
        f'<li><i class="{(shapes or {}).get(name, "")}" style="background:{colour}"></i>'
        f"{escape(name)}</li>"
        for name, colour in colours.items()
    )
    return f'<ul class="legend">{"".join(entries)}</ul>'


def html_figure(caption: str, *, wide: bool = False) -> str:
    """Return a captioned figure with a placeholder, in which the page's script draws a chart."""
    return (
        f'<figure class="{"wide" if wide else ""}">'
        f'<figcaption>{escape(caption)}</figcaption><div class="chart"></div></figure>'
    )


def html_section(css_class: str, lines: Iterable[str]) -> str:
    """Return the lines as paragraphs, in a section with the given CSS class."""
    return f'<section class="{css_class}">{html_lines(lines)}</section>'


def html_blocks(blocks: Iterable[Block]) -> Iterator[str]:
    """Yield the HTML of each block, with its text escaped."""
    for block in blocks:
        match block:
            case Heading(text):
                yield f"<h2>{escape(text)}</h2>"
            case Lines(lines):
                yield html_lines(lines)
            case Preformatted(text, caption):
                yield f"{html_lines([caption])}<pre>{escape(text)}</pre>"
            case Table(caption=caption, notes=notes):
                yield html_lines([caption] if caption else [])
                yield from _html_tables(block)
                yield f'<div class="note">{html_lines(notes)}</div>'


def html_lines(lines: Iterable[str]) -> str:
    """Return each line as an escaped paragraph."""
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def _html_tables(table: Table) -> Iterator[str]:
    """Yield a table's HTML. Tables that a terminal sets side by side become separate ones."""
    starts = [0, *table.more_labels]
    for start, end in zip(starts, [*starts[1:], len(table.headers)], strict=True):
        alignments = table.alignment[start:end]
        head = _html_row("th", [*map(unfolded, table.headers[start:end])], alignments)
        rows = (row[start:end] for row in table.rows)
        body = "\n".join(_html_row("td", row, alignments) for row in rows if any(row))
        yield f'<div class="table" data-splits="{json.dumps([*table.splits])}">'
        yield f"<table><thead>{head}</thead><tbody>{body}</tbody></table></div>"


def _html_row(tag: str, cells: Sequence[str], alignments: Sequence[str]) -> str:
    elements = (
        f'<{tag} class="label"><span>{escape(cell)}</span></{tag}>'
        if alignment == "left"
        else f"<{tag}>{escape(cell)}</{tag}>"
        for alignment, cell in zip(alignments, cells, strict=True)
    )
    return f"<tr>{''.join(elements)}</tr>"


def _script_json(data: object) -> str:
    """Return JSON in which nothing looks like the end of a script element."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


@cache
def _vega_script() -> str:
    """Return Vega's JavaScript, which the page embeds so that it needs no network."""
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    # Nothing in a script element may look like its end.
    return re.sub(r"<(?=/script|!--)", r"\\x3c", bundle, flags=re.I)
