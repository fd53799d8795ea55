"""What a schedule would cost, from sizes alone. It serves only to choose among schedules."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from outlast.hindsight.course import Cuts, EvictionProblem, Stack
from outlast.hindsight.timeline import NEVER


class ScheduleCost(NamedTuple):
    """The lesser is the better."""

    overflow: int
    """Tokens beyond the window, over all calls."""
    cost: float


def estimate_cost(course: EvictionProblem, cuts: Cuts) -> ScheduleCost:
    moments, prices = course.timeline.moments, course.tariff.prices
    overflow, outputs = 0, Counter[int]()
    for demand in () if course.timeline.inline else course.lives.fetches:
        outputs[demand.call] += demand.fetch_output
    least = course.timeline.refetch_tokens
    cost = sum(max(least, tokens) * prices[call].output for call, tokens in outputs.items())
    for (call, size, hit), (_, _, next_hit) in pairwise([*_prompts(course, cuts), (0, 0, 0)]):
        price, written = prices[call], max(0, next_hit - hit)
        cost += hit * price.read + written * price.write + (size - hit - written) * price.plain
        overflow += max(0, size - moments[call].opening - moments[call].room)
    return ScheduleCost(overflow, cost)


def _prompts(course: EvictionProblem, cuts: Cuts) -> Iterator[tuple[int, int, int]]:
    """Each request's call, its size and its cached tokens."""
    held, fetched = Stack(), Counter[int]()
    for demand in () if course.timeline.inline else course.lives.fetches:
        fetched[demand.call] += demand.fetch.size if demand.fetch else 0
    entries = [0]
    for call, removed in enumerate(course.removals(cuts)):
        moment = course.timeline.moments[call]
        rule = moment.provider.cache
        cut = min((piece.anchor for piece in removed), default=NEVER)
        shared = moment.opening + held.tokens - held.between(cut, NEVER)
        shared = moment.opening_cached if moment.cold else shared
        held.remove(removed)
        held.add(course.arrivals[call])
        whole = moment.opening + held.tokens
        for size in [whole - fetched[call], whole] if fetched[call] else [whole]:
            while entries[-1] > shared:
                entries.pop()
            hit = entries[-1] if rule.rule == "unit" else shared
            hit -= hit % rule.block
            yield call, size, hit if hit >= rule.minimum else 0
            entries += [shared, size]
            shared = size
