"""Renders a report as one self-contained HTML page, or a single chart as SVG."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import accumulate

import vl_convert

from outlast.bench.analysis.arm_totals import arm_totals
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis
from outlast.bench.report.charts import Charts
from outlast.bench.report.columns import noted_once
from outlast.bench.report.layout import ReportLayout
from outlast.bench.report.trend import trend_blocks
from outlast.bench.report.viewer.money import money_figure
from outlast.bench.report.viewer.prompt_chart import PromptCharts
from outlast.bench.report.viewer.section import prompt_figure, viewer_assets, viewer_names
from outlast.errors import InputError
from outlast.io.write.charts import Spec
from outlast.io.write.formatting import listed, plural
from outlast.io.write.page import html_blocks, html_figure, html_lines, html_page, html_section
from outlast.io.write.terminal import printable

_TITLES = {
    "prompt": "What filled the prompt",
    "growth": "Context growth against the limit",
    "cost": "Cumulative cost",
    "ratio": "Prompt size against the baseline's",
    "loss": "Cost against loss",
}
_MAX_CHARTED = 12
# No further comparison is charted once the page has this many calls, so that it stays small.
_MAX_CALLS_CHARTED = 25_000
_MAX_SCENARIOS_IN_TITLE = 3


def as_html(analyses: Sequence[RunAnalysis], per_turn: bool) -> str:
    """Return a page with one run's verdict, charts and tables, or with the trend of several."""
    if len(analyses) > 1:
        trend = html_blocks(noted_once(trend_blocks(analyses, per_turn)))
        return html_page(f"Trend over {plural(len(analyses), 'run')}", trend, [])
    layout = ReportLayout(analyses[0], per_turn, brief=False)
    main_tables, other_tables = layout.main_and_other_tables()
    specs: list[Spec] = []
    body = [
        html_section("verdict", layout.verdict()),
        html_section("caveats", layout.caveats()),
        *html_blocks(main_tables),
        *_figures(layout, specs),
        *html_blocks(other_tables),
        viewer_names(),
    ]
    title = listed(list(analyses[0].run.manifest.scenarios), _MAX_SCENARIOS_IN_TITLE)
    return html_page(title, body, specs, *viewer_assets())


def as_svg(analysis: RunAnalysis, chart: str) -> str:
    """Return the named chart as SVG. The run must have one scenario and one provider."""
    if len(analysis.comparisons) != 1:
        raise InputError(
            "--chart draws one scenario on one provider, and this run has "
            f"{len(analysis.comparisons)} such pairs. Use --format html for them all."
        )
    spec = _standalone_chart(analysis, chart)
    if spec is None:
        raise InputError(f"--chart {chart}: this run lacks the figures for it. Choose another.")
    subtitle = ReportLayout(analysis, per_turn=False, brief=True).title(analysis.comparisons)
    title = {
        "text": _TITLES[chart],
        "subtitle": printable(subtitle),
        "anchor": "start",
        "offset": 14,
    }
    return vl_convert.vegalite_to_svg({**spec, "title": title, "padding": 16})


def _standalone_chart(analysis: RunAnalysis, chart: str) -> Spec | None:
    """Return the named chart with a size and a legend of its own, if its figures are known."""
    compared = analysis.comparisons[0]
    if chart == "prompt":
        prompts = PromptCharts(analysis, compared)
        return prompts.side_by_side() if prompts.pictures else None
    if spec := Charts(compared).spec(chart):
        spec["config"]["legend"]["orient"] = "right"
        return spec | {"width": 560, "height": 260}
    return None


def _figures(layout: ReportLayout, specs: list[Spec]) -> Iterator[str]:
    """Yield the HTML of the run's figures, and append its charts to `specs`."""
    analysis = layout.analysis
    comparisons = analysis.comparisons
    if not comparisons:
        return
    yield "<h2>Charts</h2>"
    if len(comparisons) == 1:
        yield from _comparison_figures(analysis, comparisons[0], specs)
        return
    for total in analysis.totals:
        if money := list(money_figure(total)):
            yield from _fold(layout.title([total]), money, is_open=True)
    charted = _costliest_that_fit(comparisons)
    for compared in charted:
        figures = _comparison_figures(analysis, compared, specs)
        yield from _fold(layout.title([compared]), figures, is_open=compared is charted[0])
    if len(charted) < len(comparisons):
        yield html_lines([f"Of {len(comparisons)}, the {len(charted)} most expensive are charted."])


def _costliest_that_fit(comparisons: Sequence[ArmComparison]) -> list[ArmComparison]:
    """Return the comparisons to chart, the most expensive first."""

    def cost(compared: ArmComparison) -> float:
        return sum(arm.total("cost") or 0 for arm in arm_totals(compared))

    costliest = sorted(comparisons, key=cost, reverse=True)[:_MAX_CHARTED]
    calls = (sum(arm.total("calls") or 0 for arm in arm_totals(each)) for each in costliest)
    fitting = sum(so_far <= _MAX_CALLS_CHARTED for so_far in accumulate(calls))
    return costliest[: max(1, fitting)]


def _fold(title: str, content: Iterable[str], *, is_open: bool) -> Iterator[str]:
    yield f'<details class="fold"{" open" * is_open}><summary>{escape(title)}</summary>'
    yield from content
    yield "</details>"


def _comparison_figures(
    analysis: RunAnalysis, compared: ArmComparison, specs: list[Spec]
) -> Iterator[str]:
    """Yield the HTML of one comparison's figures, and append its charts to `specs`."""
    yield '<div class="figures">'
    if len(compared.arms[compared.baseline]) > 1:
        yield '<p class="note wide">Charts by call, turn or step show the first repeat.</p>'
    prompts = PromptCharts(analysis, compared)
    if prompts.pictures:
        yield from prompt_figure(analysis, prompts, specs)
    yield from money_figure(compared)

    names = ["cost", "ratio"]
    # The pictures show the growth too, but a run of an earlier release has none.
    if len(prompts.pictures) < len(compared.arms):
        names.insert(0, "growth")
    if any((arm.kept or 0) < 1 or arm.total("lost") for arm in arm_totals(compared)):
        names.append("loss")
    charts = Charts(compared)
    for name in names:
        if spec := charts.spec(name):
            specs.append(spec)
            yield html_figure(_TITLES[name])
    yield "</div>"
