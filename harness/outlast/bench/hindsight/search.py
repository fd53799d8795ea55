"""Tries a fixed number of schedules for a conversation, and keeps the cheapest that fits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from outlast.bench.hindsight.eviction_planner import batched, polished
from outlast.bench.hindsight.eviction_problem import Cuts, EvictionProblem, Stack
from outlast.bench.hindsight.holding_costs import HoldingCosts, TokenPrices
from outlast.bench.hindsight.lifetimes import Lifetimes, lifetimes_of
from outlast.bench.hindsight.timeline import NEVER, Timeline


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


_RELUCTANCES = (1, 1.5, 2.5, 5, 50)
_LONG, _SHORT = range(8, NEVER), range(8)
# Pieces that were needed about as long lie about as deep, so each such class is cut together.
_PASSES: Sequence[Sequence[range]] = (
    (_LONG, _SHORT),
    (_SHORT, _LONG),
    (range(NEVER),),
    (range(32, NEVER), range(4, 32), range(4)),
    (range(3), range(3, 12), range(12, NEVER)),
    (),
)
_POLISHINGS = 3
_TOLLS = (0.1, 1, 10, 1e3, 1e5, 1e7)  # times the input price, at calls that do not fit


class Schedule(NamedTuple):
    rehearsed: ScheduleCost
    course: EvictionProblem
    cuts: Cuts


def cheapest_schedule(timeline: Timeline) -> Schedule:
    prices = [TokenPrices.at(moment) for moment in timeline.moments]
    tariff = HoldingCosts(prices, [moment.cold for moment in timeline.moments])
    courses: list[EvictionProblem] = []
    for reluctance in _RELUCTANCES:
        course = _fitting(timeline, tariff, reluctance)
        if all(course.lives != other.lives for other in courses):
            courses.append(course)
    best = _best(found for course in courses for found in _schedules(course, _PASSES[0]))
    course = best.course
    at_once = course.tightened([0] * len(course.calls))
    others = [found for passes in _PASSES[1:] for found in _schedules(course, passes)]
    return _best([best, *others, Schedule(estimate_cost(course, at_once), course, at_once)])


def _best(schedules: Iterable[Schedule]) -> Schedule:
    return min(schedules, key=lambda schedule: schedule.rehearsed)


def _schedules(course: EvictionProblem, passes: Sequence[range]) -> Iterator[Schedule]:
    cuts = [NEVER] * len(course.calls)
    for lived in passes:
        cuts = batched(course, cuts, lived)
    for polishing in range(_POLISHINGS):
        before, cuts = cuts, polished(course, cuts)
        if polishing and cuts == before:
            return
        yield Schedule(estimate_cost(course, cuts), course, cuts)


def _fitting(timeline: Timeline, tariff: HoldingCosts, reluctance: float) -> EvictionProblem:
    """Where what is needed overflows, holding a file is made dearer, until it is fetched again."""
    lives, tolls = lifetimes_of(timeline, tariff, reluctance), dict[int, float]()
    for toll in _TOLLS:
        if not (full := _overfull(timeline, lives)):
            break
        tolls |= {call: toll * reluctance * (tariff.prices[call].plain or 1) for call in full}
        lives = lifetimes_of(timeline, HoldingCosts(tariff.prices, tariff.cold, tolls), reluctance)
    return EvictionProblem(timeline, tariff, lives)


def _overfull(timeline: Timeline, lives: Lifetimes) -> list[int]:
    changes = [0] * (len(timeline.moments) + 1)
    for piece, last in lives.last.items():
        changes[piece.arrival] += piece.size
        changes[last + 1] -= piece.size
    sizes = zip(accumulate(changes), timeline.moments, strict=False)
    return [call for call, (size, moment) in enumerate(sizes) if size > moment.room]
