"""A trial as a series: a point for each turn, or each step, that it completed."""

from typing import NamedTuple

from outlast.bench.analysis.arithmetic import minus, share
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.summary import TrialResult


class TimelinePoint(NamedTuple):
    turn: int
    step: int
    context_tokens: int | None
    """The prompt of its last call. The figures below cover all of its calls."""
    prompt_tokens: int | None
    cached_tokens: int | None
    breaks: int
    cumulative_cost: float | None
    cumulative_dropped_tokens: int

    def ratio_to(self, base: "TimelinePoint | None") -> float | None:
        return share(self.context_tokens, base.context_tokens if base else None)


def timeline(result: TrialResult, by_step: bool) -> dict[int, TimelinePoint]:
    points, before = {}, RunningTotals()
    for step in result.steps:
        if by_step or step.ends_turn:
            spent = step.spent
            points[step.step if by_step else step.turn] = TimelinePoint(
                step.turn,
                step.step,
                step.context,
                minus(spent.prompt_tokens, before.prompt_tokens),
                minus(spent.cached_tokens, before.cached_tokens),
                spent.breaks - before.breaks,
                spent.cost,
                spent.dropped_tokens,
            )
            before = spent
    return points
