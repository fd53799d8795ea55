"""Several runs: how each arm has fared over time."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from outlast.bench.analysis.run_analysis import RunAnalysis
from outlast.bench.analysis.trend import Trend, TrendPoint, trends
from outlast.bench.report.caveats import caveats
from outlast.bench.report.columns import readable
from outlast.bench.report.summary import exhaustion
from outlast.bench.report.turns import turn_table
from outlast.bench.report.verdict import verdict_lines
from outlast.io.write.document import BLANK, Block, Heading, Lines, Table
from outlast.io.write.figures import change, count, dollars, listed, percent, plural


def trend_blocks(analyses: Sequence[RunAnalysis], per_turn: bool) -> Iterator[Block]:
    found = sorted(trends(analyses), key=lambda trend: (trend.scenario, trend.provider))
    for (scenario, provider), group in groupby(found, lambda t: (t.scenario, t.provider)):
        arms = list(group)
        points = (point for trend in arms for point in trend.points)
        latest = max(points, key=lambda point: point.order)
        runs = max(len(trend.points) for trend in arms)
        yield Heading(f"{scenario} on {provider}: {plural(runs, 'run')}")
        yield _table(arms, latest.totals.compared.unit)
        compared = latest.totals.compared
        if per_turn:
            yield turn_table(latest.analysis, compared)
        yield Lines(
            [
                f"In the latest run, {latest.analysis.name}:",
                *caveats([compared]),
                *verdict_lines(compared),
            ]
        )


def _table(arms: Sequence[Trend], unit: str) -> Table:
    rows = [_row(arm.arm, point, point is arm.points[0]) for arm in arms for point in arm.points]
    notes = ["change: in cost since the run above, over the model calls that both completed."]
    points = [point for trend in arms for point in trend.points]
    if any(point.change is not None and point.measure != "work_cost" for point in points):
        notes.append("Where there are no prices, it is in uncached tokens.")
    differing = {point.analysis.name: point.differs for point in points if point.differs}
    notes += [
        f"{run} is not compared with the run before: its settings differ, in {listed(settings)}."
        for run, settings in differing.items()
    ]
    headers = ["arm", "run", "date", f"{unit}s", "exhausted", "cached", "breaks"]
    headers += ["lost", "forgot", "kept", "cost", "change"]
    return readable(Table(headers, rows, 2, notes=notes))


def _row(name: str, point: TrendPoint, first: bool) -> list[str]:
    arm = point.totals
    return [
        name,
        point.analysis.name,
        point.analysis.run.manifest.created[:10],
        count(arm.length),
        exhaustion(arm),
        percent(arm.cached_share),
        *(count(arm.total(figure)) for figure in ("breaks", "lost", "forgotten")),
        percent(arm.kept),
        dollars(arm.total("cost")),
        BLANK if first else "differs" if point.differs else change(point.change),
    ]
