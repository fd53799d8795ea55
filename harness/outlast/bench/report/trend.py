"""Builds the report of several runs, which shows how each arm's figures changed over time."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from outlast.bench.analysis.run_analysis import RunAnalysis
from outlast.bench.analysis.trend import Trend, TrendPoint, trends
from outlast.bench.report.arm_tables import exhaustion_cell
from outlast.bench.report.caveats import caveats
from outlast.bench.report.columns import with_useful_columns
from outlast.bench.report.turns import turn_table
from outlast.bench.report.verdict import verdict_lines
from outlast.io.write.document import BLANK, Block, Heading, Lines, Table
from outlast.io.write.formatting import change, count, dollars, listed, percent, plural


def trend_blocks(analyses: Sequence[RunAnalysis], per_turn: bool) -> Iterator[Block]:
    """Yield, for each scenario and provider, a table of its runs and the latest run's verdict."""
    scenario_and_provider = attrgetter("scenario", "provider")
    ordered = sorted(trends(analyses), key=scenario_and_provider)
    for (scenario, provider), group in groupby(ordered, scenario_and_provider):
        arm_trends = list(group)
        points = (point for trend in arm_trends for point in trend.points)
        latest = max(points, key=lambda point: point.order)
        runs = max(len(trend.points) for trend in arm_trends)
        yield Heading(f"{scenario} on {provider}: {plural(runs, 'run')}")
        compared = latest.totals.compared
        yield _trend_table(arm_trends, compared.unit)
        if per_turn:
            yield turn_table(latest.analysis, compared)
        yield Lines(
            [
                f"In the latest run, {latest.analysis.name}:",
                *caveats([compared]),
                *verdict_lines(compared),
            ]
        )


def _trend_table(arm_trends: Sequence[Trend], unit: str) -> Table:
    rows = [_row(trend, point) for trend in arm_trends for point in trend.points]
    notes = ["change: in cost since the run above, over the model calls that both completed."]
    points = [point for trend in arm_trends for point in trend.points]
    if any(point.change is not None and point.measure != "work_cost" for point in points):
        notes.append("Where there are no prices, it is in uncached tokens.")
    differing = {point.analysis.name: point.differs for point in points if point.differs}
    notes += [
        f"{run} is not compared with the run before: its settings differ, in {listed(settings)}."
        for run, settings in differing.items()
    ]
    headers = ["arm", "run", "date", f"{unit}s", "exhausted", "cached", "breaks"]
    headers += ["lost", "forgot", "kept", "cost", "change"]
    return with_useful_columns(Table(headers, rows, labels=2, notes=notes))


def _row(trend: Trend, point: TrendPoint) -> list[str]:
    arm = point.totals
    if point is trend.points[0]:
        cost_change = BLANK
    else:
        cost_change = "differs" if point.differs else change(point.change)
    return [
        trend.arm,
        point.analysis.name,
        point.analysis.run.manifest.created[: len("YYYY-MM-DD")],
        count(arm.length),
        exhaustion_cell(arm),
        percent(arm.cached_share),
        *(count(arm.total(figure)) for figure in ("breaks", "lost", "forgotten")),
        percent(arm.kept),
        dollars(arm.total("cost")),
        cost_change,
    ]
