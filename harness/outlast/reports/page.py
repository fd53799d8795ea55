"""One self-contained HTML page, and single charts as SVG."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from html import escape
from importlib.resources import files
from string import Template

import vl_convert

from outlast.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.display.document import Block, Heading, Lines, Table
from outlast.display.figures import listed, plural
from outlast.display.terminal import printable
from outlast.display.text import unfolded
from outlast.errors import InputError
from outlast.reports.charts import Charts, Spec
from outlast.reports.layout import Layout
from outlast.reports.trend import trend_blocks

_TITLES = {
    "growth": "Context growth against the limit",
    "cost": "Cumulative cost",
    "cache": "Cached and uncached tokens, with breaks marked",
    "ratio": "Ratio to the baseline",
    "loss": "Cost against loss",
}
_MOST_CHARTED = 12


def as_html(analyses: Sequence[RunAnalysis], per_turn: bool) -> str:
    specs: list[Spec] = []
    if len(analyses) > 1:
        title = f"Trend over {plural(len(analyses), 'run')}"
        body = list(_blocks(trend_blocks(analyses, per_turn)))
    else:
        layout = Layout(analyses[0], per_turn, brief=False)
        title = listed(list(analyses[0].run.manifest.scenarios), 3)
        body = [
            f'<section class="verdict">{_lines(layout.verdict())}</section>',
            f'<section class="caveats">{_lines(layout.caveats())}</section>',
        ]
        comparisons = analyses[0].comparisons
        for compared in comparisons[:_MOST_CHARTED]:
            body += _figures(layout.title([compared]), compared, specs)
        if len(comparisons) > _MOST_CHARTED:
            body.append(_lines([f"The first {_MOST_CHARTED} of {len(comparisons)} are charted."]))
        body += _blocks(layout.figures())
    return Template((files("outlast.reports") / "page.html").read_text("utf-8")).substitute(
        title=escape(title),
        body="\n".join(body),
        library=_library() if specs else "",
        specs=json.dumps(specs, separators=(",", ":")).replace("<", "\\u003c"),
    )


def as_svg(analysis: RunAnalysis, chart: str) -> str:
    if len(analysis.comparisons) != 1:
        raise InputError(
            "--chart draws one scenario on one provider, and this run has "
            f"{len(analysis.comparisons)} such pairs. Use --format html for them all."
        )
    specs = Charts(analysis.comparisons[0]).specs(chart)
    if not specs:
        raise InputError(f"--chart {chart}: this run lacks the figures for it. Choose another.")
    spec = specs[0]
    spec["config"]["legend"]["orient"] = "right"
    subtitle = Layout(analysis, per_turn=False, brief=True).title(analysis.comparisons)
    title = {
        "text": _TITLES[chart],
        "subtitle": printable(subtitle),
        "anchor": "start",
        "offset": 14,
    }
    return vl_convert.vegalite_to_svg(
        {**spec, "title": title, "width": 560, "height": 260, "padding": 16}
    )


@cache
def _library() -> str:
    bundle = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    # Nothing in a script element may look like its end.
    return re.sub(r"<(?=/script|!--)", r"\\x3c", bundle, flags=re.I)


def _figures(title: str, compared: ArmComparison, specs: list[Spec]) -> Iterator[str]:
    """A place for each of a comparison's charts, whose specifications join `specs`."""
    charts = Charts(compared)
    yield f'<h2>Charts: {escape(title)}</h2><div class="figures">'
    if len(compared.arms[compared.baseline]) > 1:
        yield '<p class="note wide">Charts by turn or step show the first repeat.</p>'
    for name, caption in _TITLES.items():
        if drawn := charts.specs(name):
            specs += drawn
            places = '<div class="chart"></div>' * len(drawn)
            yield (
                f'<figure class="{"wide" if name == "cache" else ""}">'
                f'<figcaption>{caption}</figcaption><div class="charts">{places}</div></figure>'
            )
    yield "</div>"


def _blocks(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        match block:
            case Heading(text):
                yield f"<h2>{escape(text)}</h2>"
            case Lines(lines):
                yield _lines(lines)
            case Table(headers, rows, labels, caption, notes):
                head = _row("th", [unfolded(header) for header in headers], labels)
                body = "\n".join(_row("td", row, labels) for row in rows)
                yield _lines([caption] if caption else [])
                yield f'<div class="scroll"><table><thead>{head}</thead>'
                yield f"<tbody>{body}</tbody></table></div>"
                yield f'<div class="note">{_lines(notes)}</div>'


def _row(tag: str, cells: Sequence[str], labels: int) -> str:
    kinds = ["label"] * labels + ["figure"] * (len(cells) - labels)
    written = (f'<{tag} class="{k}">{escape(c)}</{tag}>' for k, c in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(written)}</tr>"


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)
