"""Turns a trial into a series, with a point for each turn or step that it completed."""

from typing import NamedTuple

from outlast.bench.analysis.arithmetic import minus, share
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.summary import TrialResult


class TimelinePoint(NamedTuple):
    """The figures of one turn, or of one step."""

    turn: int
    step: int
    context_tokens: int | None
    """The prompt of the point's last call. The figures below cover all of its calls."""
    prompt_tokens: int | None
    cached_tokens: int | None
    breaks: int
    cumulative_cost: float | None
    cumulative_dropped_tokens: int

    def ratio_to(self, base: "TimelinePoint | None") -> float | None:
        """This point's context size divided by that of `base`, if both are known."""
        return share(self.context_tokens, base.context_tokens if base else None)


def timeline(result: TrialResult, by_step: bool) -> dict[int, TimelinePoint]:
    """The trial's points, by the number of their turn, or of their step if `by_step`."""
    points = {}
    before = RunningTotals()
    for step in result.steps:
        if by_step or step.ends_turn:
            spent = step.spent
            points[step.step if by_step else step.turn] = TimelinePoint(
                turn=step.turn,
                step=step.step,
                context_tokens=step.context,
                prompt_tokens=minus(spent.prompt_tokens, before.prompt_tokens),
                cached_tokens=minus(spent.cached_tokens, before.cached_tokens),
                breaks=spent.breaks - before.breaks,
                cumulative_cost=spent.cost,
                cumulative_dropped_tokens=spent.dropped_tokens,
            )
            before = spent
    return points
