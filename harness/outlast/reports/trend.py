"""Several runs: how each arm has fared over time."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from outlast.analysis.study import Study
from outlast.analysis.trend import Night, Trend, trends
from outlast.reports.document import BLANK, Block, Heading, Lines, Table
from outlast.reports.figures import change, count, dollars, listed, percent, plural
from outlast.reports.flags import flags
from outlast.reports.summary import exhaustion
from outlast.reports.turns import turn_table
from outlast.reports.verdict import verdict_lines


def trend_blocks(studies: Sequence[Study], per_turn: bool) -> Iterator[Block]:
    found = sorted(trends(studies), key=lambda trend: (trend.scenario, trend.provider))
    for (scenario, provider), group in groupby(found, lambda t: (t.scenario, t.provider)):
        arms = list(group)
        nights = (night for trend in arms for night in trend.nights)
        latest = max(nights, key=lambda night: night.order)
        runs = max(len(trend.nights) for trend in arms)
        yield Heading(f"{scenario} on {provider}: {plural(runs, 'run')}")
        yield _table(arms, latest.standing.contest.unit)
        contest = latest.standing.contest
        if per_turn:
            yield turn_table(latest.study, contest)
        yield Lines(
            [
                f"In the latest run, {latest.study.name}:",
                *flags([contest]),
                *verdict_lines(contest),
            ]
        )


def _table(arms: Sequence[Trend], unit: str) -> Table:
    rows = [
        _row(trend.arm, night, night is trend.nights[0]) for trend in arms for night in trend.nights
    ]
    notes = ["Change: since the run above, in cost over the steps that both completed."]
    nights = [night for trend in arms for night in trend.nights]
    if any(night.change is not None and night.measure != "work_cost" for night in nights):
        notes.append("Where there are no prices, it is in uncached tokens.")
    differing = {night.study.name: night.differs for night in nights if night.differs}
    notes += [
        f"{run} is not compared with the run before: its settings differ, in {listed(settings)}."
        for run, settings in differing.items()
    ]
    headers = ["arm", "run", "date", f"{unit}s", "exhausted", "cached", "breaks"]
    return Table([*headers, "lost", "forgot", "kept", "cost", "change"], rows, 2, notes=notes)


def _row(name: str, night: Night, first: bool) -> list[str]:
    arm = night.standing
    return [
        name,
        night.study.name,
        night.study.run.manifest.created[:10],
        count(arm.length),
        exhaustion(arm),
        percent(arm.cached_share),
        *(count(arm.total(figure)) for figure in ("breaks", "lost", "forgotten")),
        percent(arm.kept),
        dollars(arm.total("cost")),
        BLANK if first else "differs" if night.differs else change(night.change),
    ]
