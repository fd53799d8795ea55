"""Measures how fast a trial's prompt grew, and projects when it would fill the window."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from outlast.bench.analysis.arithmetic import minus, share
from outlast.bench.analysis.steps import CompletedStep

# A projection compares the four quarters of a trial, so it needs at least as many points.
_QUARTERS = 4


def growth_per_turn(steps: Sequence[CompletedStep]) -> float | None:
    """The mean tokens by which the prompt grew from the end of one turn to the end of the next."""
    return _mean_growth([(step.turn, step.context) for step in steps if step.ends_turn])


def growth_per_step(steps: Sequence[CompletedStep]) -> float | None:
    """The mean tokens by which the main agent's prompt grew in each step."""
    return _mean_growth([(step.step, step.context) for step in steps if step.main])


def _mean_growth(sizes: Sequence[tuple[int, int | None]]) -> float | None:
    """The slope from the first to the last of these pairs of a position and a prompt's size."""
    if not sizes:
        return None
    (start, first_size), (end, last_size) = sizes[0], sizes[-1]
    return share(minus(last_size, first_size), end - start)


class _Peak(NamedTuple):
    """The most tokens that any call had needed by a certain turn or step."""

    position: int
    tokens: int

    def growth_since(self, earlier: "_Peak") -> float:
        return (self.tokens - earlier.tokens) / (self.position - earlier.position)


def projected_exhaustion(
    steps: Sequence[CompletedStep], limit: int, *, by_step: bool
) -> int | None:
    """The turn, or step, that would pass `limit` if the work went on as it has.

    The result is None unless the peak rose steadily to the end: a context that has levelled off,
    or that is cut back now and then, may never fill the window.
    """
    # A fan-out numbers turns and steps across its conversations, but each has a window of its own.
    own_turns = dict.fromkeys(step.turn for step in steps if step.main)
    turn_numbers = {turn: number for number, turn in enumerate(own_turns, 1)}
    needed: dict[int, int] = {}
    for step_number, step in enumerate((step for step in steps if step.turn in own_turns), 1):
        if step.main and step.context is not None:
            position = step_number if by_step else turn_numbers[step.turn]
            needed[position] = max(needed.get(position, 0), step.context + step.allowance)
    if len(needed) < _QUARTERS:
        return None
    peaks = list(zip(needed, accumulate(needed.values(), max), strict=True))
    quarter_ends = [
        _Peak(*peaks[len(peaks) * quarter // _QUARTERS - 1]) for quarter in range(1, _QUARTERS + 1)
    ]
    last = quarter_ends[-1]
    rate = last.growth_since(quarter_ends[0])
    slowest_rate = min(later.growth_since(earlier) for earlier, later in pairwise(quarter_ends))
    was_cut_back = needed[last.position] < last.tokens / 2
    if rate <= 0 or slowest_rate < rate / 2 or was_cut_back:
        return None
    return last.position + int(max(0, limit - last.tokens) // rate) + 1
