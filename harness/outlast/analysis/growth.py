"""How fast a context grows, and when it would fill the window."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from outlast.analysis.arithmetic import minus, share
from outlast.analysis.steps import CompletedStep


def growth_per_turn(steps: Sequence[CompletedStep]) -> float | None:
    ends = [step for step in steps if step.ends_turn]
    if not ends:
        return None
    return share(minus(ends[-1].context, ends[0].context), ends[-1].turn - ends[0].turn)


def growth_per_step(steps: Sequence[CompletedStep]) -> float | None:
    own = [step for step in steps if step.main]
    if not own:
        return None
    return share(minus(own[-1].context, own[0].context), own[-1].step - own[0].step)


def projected_exhaustion(
    steps: Sequence[CompletedStep], limit: int, *, by_step: bool
) -> int | None:
    """The turn, or step, that would pass `limit` if the work went on as it has.

    None unless the peak rose steadily to the end: a context that has levelled off, or that is
    cut back now and then, may never fill the window.
    """
    needs: dict[int, int] = {}
    for step in steps:
        if step.main and step.context is not None:
            at = step.step if by_step else step.turn
            needs[at] = max(needs.get(at, 0), step.context + step.allowance)
    if len(needs) < 4:
        return None
    peaks = list(zip(needs, accumulate(needs.values(), max), strict=True))
    quarters = [peaks[len(peaks) * quarter // 4 - 1] for quarter in (1, 2, 3, 4)]
    rates = [(high - low) / (end - start) for (start, low), (end, high) in pairwise(quarters)]
    (start, low), (end, high) = quarters[0], quarters[-1]
    rate = (high - low) / (end - start)
    cut_back = needs[end] < high / 2
    if rate <= 0 or min(rates) < rate / 2 or cut_back:
        return None
    return end + int(max(0, limit - high) // rate) + 1
