"""Blocks and Vega-Lite charts as one self-contained HTML page."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import vl_convert

from outlast.display.document import Block, Heading, Lines, Preformatted, Table
from outlast.display.terminal import printable
from outlast.display.text import unfolded

_MOST_BARS = 10
DOLLARS = {"field": "cost", "type": "quantitative", "title": None, "axis": {"format": "$,~f"}}


def html_page(title: str, body: Iterable[str], specs: Sequence[dict[str, Any]]) -> str:
    """`body` is HTML, with a place for each of `specs` in turn."""
    return Template((files("outlast.display") / "page.html").read_text("utf-8")).substitute(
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
            case Table(headers, rows, _, caption, notes):
                head = _row("th", [unfolded(header) for header in headers], block.alignment)
                body = "\n".join(_row("td", row, block.alignment) for row in rows)
                yield html_lines([caption] if caption else [])
                yield f'<div class="scroll"><table><thead>{head}</thead>'
                yield f"<tbody>{body}</tbody></table></div>"
                yield f'<div class="note">{html_lines(notes)}</div>'


def bar_chart(parts: Mapping[str, float]) -> dict[str, Any]:
    dearest = sorted((part for part in parts.items() if part[1]), key=lambda part: -part[1])
    if len(dearest) > _MOST_BARS:
        rest = dearest[_MOST_BARS - 1 :]
        dearest[_MOST_BARS - 1 :] = [(f"{len(rest)} others", sum(cost for _, cost in rest))]
    names = {"field": "name", "title": None, "sort": None, "axis": {"labelLimit": 170}}
    return dollar_chart(dict(dearest), {"x": DOLLARS, "y": names}) | {"height": {"step": 24}}


def dollar_chart(parts: Mapping[str, float], axes: dict[str, Any]) -> dict[str, Any]:
    return {
        "data": {
            "values": [{"name": printable(name), "cost": cost} for name, cost in parts.items()]
        },
        "mark": {"type": "bar", "color": "#0072b2"},
        "encoding": {**axes, "tooltip": [{"field": "name"}, {"field": "cost", "format": "$,.2f"}]},
        "config": {"view": {"stroke": None}, "axis": {"gridColor": "#eceff3", "labelFontSize": 12}},
    }


def _row(tag: str, cells: Sequence[str], sides: Sequence[str]) -> str:
    kinds = ["label" if side == "left" else "figure" for side in sides]
    written = (f'<{tag} class="{k}">{escape(c)}</{tag}>' for k, c in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(written)}</tr>"


def html_lines(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


@cache
def _library() -> str:
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    # Nothing in a script element may look like its end.
    return re.sub(r"<(?=/script|!--)", r"\\x3c", bundle, flags=re.I)
