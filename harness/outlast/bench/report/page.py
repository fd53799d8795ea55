"""Renders a report as one self-contained HTML page, or a single chart as SVG."""

from collections.abc import Iterator, Sequence
from html import escape

import vl_convert

from outlast.bench.analysis.arm_totals import arm_totals
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.bench.report.charts import Charts
from outlast.bench.report.columns import noted_once
from outlast.bench.report.layout import ReportLayout
from outlast.bench.report.trend import trend_blocks
from outlast.errors import InputError
from outlast.io.write.charts import Spec
from outlast.io.write.formatting import listed, plural
from outlast.io.write.page import html_blocks, html_figure, html_lines, html_page, html_section
from outlast.io.write.terminal import printable

_TITLES = {
    "growth": "Context growth against the limit",
    "cost": "Cumulative cost",
    "cache": "Cached and uncached tokens, with breaks marked",
    "ratio": "Prompt size against the baseline's",
    "loss": "Cost against loss",
}
_MAX_CHARTED = 12
_MAX_SCENARIOS_IN_TITLE = 3


def as_html(analyses: Sequence[RunAnalysis], per_turn: bool) -> str:
    """Return a page with one run's verdict, charts and tables, or with the trend of several."""
    specs: list[Spec] = []
    if len(analyses) > 1:
        title = f"Trend over {plural(len(analyses), 'run')}"
        body = list(html_blocks(noted_once(trend_blocks(analyses, per_turn))))
    else:
        layout = ReportLayout(analyses[0], per_turn, brief=False)
        title = listed(list(analyses[0].run.manifest.scenarios), _MAX_SCENARIOS_IN_TITLE)
        body = [
            html_section("verdict", layout.verdict()),
            html_section("caveats", layout.caveats()),
        ]
        comparisons = analyses[0].comparisons
        for compared in comparisons[:_MAX_CHARTED]:
            body += _chart_placeholders(layout.title([compared]), compared, specs)
        if len(comparisons) > _MAX_CHARTED:
            body.append(
                html_lines([f"The first {_MAX_CHARTED} of {len(comparisons)} are charted."])
            )
        body += html_blocks(layout.tables())
    return html_page(title, body, specs)


def as_svg(analysis: RunAnalysis, chart: str) -> str:
    """Return the named chart as SVG. The run must have one scenario and one provider."""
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
    subtitle = ReportLayout(analysis, per_turn=False, brief=True).title(analysis.comparisons)
    title = {
        "text": _TITLES[chart],
        "subtitle": printable(subtitle),
        "anchor": "start",
        "offset": 14,
    }
    return vl_convert.vegalite_to_svg(
        {**spec, "title": title, "width": 560, "height": 260, "padding": 16}
    )


def _chart_placeholders(title: str, compared: ArmComparison, specs: list[Spec]) -> Iterator[str]:
    """Yield HTML placeholders for a comparison's charts, and append the charts to `specs`."""
    charts = Charts(compared)
    some_arm_loses = any((arm.kept or 0) < 1 or arm.total("lost") for arm in arm_totals(compared))
    yield f'<h2>Charts: {escape(title)}</h2><div class="figures">'
    if len(compared.arms[compared.baseline]) > 1:
        yield '<p class="note wide">Charts by turn or step show the first repeat.</p>'
    for name, caption in _TITLES.items():
        if name == "loss" and not some_arm_loses:
            continue
        if chart_specs := charts.specs(name):
            specs += chart_specs
            yield html_figure(caption, len(chart_specs), wide=name == "cache")
    yield "</div>"
