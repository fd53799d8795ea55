"""Tries a fixed number of schedules for a conversation, and keeps the cheapest that fits."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from outlast.bench.hindsight.eviction_planner import add_batched_cuts, refine_cuts
from outlast.bench.hindsight.eviction_problem import Cuts, EvictionProblem, PromptPieces
from outlast.bench.hindsight.holding_costs import HoldingCosts, TokenPrices
from outlast.bench.hindsight.lifetimes import Lifetimes, plan_lifetimes
from outlast.bench.hindsight.timeline import NEVER, Demand, Timeline

# Lifetimes are planned with each of these. See `plan_lifetimes`.
_NEW_COPY_FACTORS = (1, 1.5, 2.5, 5, 50)
# Pieces with similar lifespans lie about as deep in the prompt, so they are cut together. Each
# entry of _PASSES is an order in which to plan cuts for such ranges of lifespans, in calls.
_LONG = range(8, NEVER)
_SHORT = range(8)
_PASSES: Sequence[Sequence[range]] = (
    (_LONG, _SHORT),
    (_SHORT, _LONG),
    (range(NEVER),),
    (range(32, NEVER), range(4, 32), range(4)),
    (range(3), range(3, 12), range(12, NEVER)),
    (),
)
_MAX_REFINEMENTS = 3
# These multiples of the input price are tried in turn at the calls that overflow the window.
_OVERFLOW_PENALTIES = (0.1, 1, 10, 1e3, 1e5, 1e7)


class ScheduleCost(NamedTuple):
    """A schedule's estimated cost. In a comparison, fitting the window comes before dollars."""

    overflow: int
    """The tokens beyond the window, summed over all calls."""
    cost: float


class Schedule(NamedTuple):
    """A full plan for a conversation: the lifetimes, which are in `problem`, and the cuts."""

    estimate: ScheduleCost
    problem: EvictionProblem
    cuts: Cuts


def cheapest_schedule(timeline: Timeline) -> Schedule:
    """Return the best schedule found.

    One order of passes picks the best lifetimes. The other orders are tried on those alone.
    """
    prices = [TokenPrices.at(info) for info in timeline.call_infos]
    costs = HoldingCosts(prices, [info.cold for info in timeline.call_infos])
    problems: list[EvictionProblem] = []
    for new_copy_factor in _NEW_COPY_FACTORS:
        problem = _problem_that_fits(timeline, costs, new_copy_factor)
        if all(problem.lifetimes != other.lifetimes for other in problems):
            problems.append(problem)
    best = _cheapest(
        schedule for problem in problems for schedule in _schedules(problem, _PASSES[0])
    )
    problem = best.problem
    # One more candidate removes every piece as soon as it is dead.
    at_once = problem.tighten([0] * len(problem.calls))
    others = [schedule for passes in _PASSES[1:] for schedule in _schedules(problem, passes)]
    return _cheapest([best, *others, Schedule(estimate_cost(problem, at_once), problem, at_once)])


def _cheapest(schedules: Iterable[Schedule]) -> Schedule:
    return min(schedules, key=lambda schedule: schedule.estimate)


def _schedules(problem: EvictionProblem, passes: Sequence[range]) -> Iterator[Schedule]:
    """Yield the schedule that these passes plan, after each round of refinement."""
    cuts = [NEVER] * len(problem.calls)
    for lifespans in passes:
        cuts = add_batched_cuts(problem, cuts, lifespans)
    for refinement in range(_MAX_REFINEMENTS):
        before, cuts = cuts, refine_cuts(problem, cuts)
        if refinement > 0 and cuts == before:
            return
        yield Schedule(estimate_cost(problem, cuts), problem, cuts)


def _problem_that_fits(
    timeline: Timeline, costs: HoldingCosts, new_copy_factor: float
) -> EvictionProblem:
    """Return an eviction problem whose live pieces fit the window, if that can be done.

    Holding a piece through a call that overflows is made ever dearer, until fetching it again wins.
    """
    lifetimes = plan_lifetimes(timeline, costs, new_copy_factor)
    penalties: dict[int, float] = {}
    for penalty in _OVERFLOW_PENALTIES:
        overfull = _overfull_calls(timeline, lifetimes)
        if not overfull:
            break
        penalties |= {
            call: penalty * new_copy_factor * (costs.prices[call].plain or 1) for call in overfull
        }
        lifetimes = plan_lifetimes(
            timeline, HoldingCosts(costs.prices, costs.cold, penalties), new_copy_factor
        )
    return EvictionProblem(timeline, costs, lifetimes)


def _overfull_calls(timeline: Timeline, lifetimes: Lifetimes) -> list[int]:
    """Return the calls at which the live pieces alone overflow the window."""
    changes = [0] * (len(timeline.call_infos) + 1)
    for piece, last in lifetimes.last_needed.items():
        changes[piece.arrival] += piece.size
        changes[last + 1] -= piece.size
    sizes = zip(accumulate(changes), timeline.call_infos, strict=False)
    return [call for call, (size, info) in enumerate(sizes) if size > info.room]


def estimate_cost(problem: EvictionProblem, cuts: Cuts) -> ScheduleCost:
    """Estimate the overflow and the dollars of these cuts, under the provider's cache rule.

    The script's own output is left out, since it is the same for every schedule.
    """
    call_infos = problem.timeline.call_infos
    prices = problem.costs.prices
    overflow = 0
    outputs = Counter[int]()
    for demand in _fetches_by_extra_call(problem):
        outputs[demand.call] += demand.fetch_output_tokens
    min_output = problem.timeline.refetch_tokens
    cost = sum(max(min_output, tokens) * prices[call].output for call, tokens in outputs.items())
    no_request = (0, 0, 0)
    requests = [*_requests(problem, cuts), no_request]
    for (call, size, hit), (_, _, next_hit) in pairwise(requests):
        price = prices[call]
        # Only what the next request reads is written to the cache.
        written = max(0, next_hit - hit)
        cost += hit * price.read + written * price.write + (size - hit - written) * price.plain
        overflow += max(0, size - call_infos[call].opening - call_infos[call].room)
    return ScheduleCost(overflow, cost)


def _requests(problem: EvictionProblem, cuts: Cuts) -> Iterator[tuple[int, int, int]]:
    """Yield each request's call, size and cached tokens. A call that fetches makes two."""
    held = PromptPieces()
    fetched = Counter[int]()
    for demand in _fetches_by_extra_call(problem):
        fetched[demand.call] += demand.fetch.size if demand.fetch else 0
    cached_prefixes = [0]
    for call, removed in enumerate(problem.removals(cuts)):
        info = problem.timeline.call_infos[call]
        cache = info.provider.cache
        cut = min((piece.break_position for piece in removed), default=NEVER)
        if info.cold:
            unchanged_tokens = info.opening_cached
        else:
            unchanged_tokens = info.opening + held.tokens_before(cut)
        held.remove(removed)
        held.add(problem.arrivals[call])
        whole = info.opening + held.tokens
        sizes = [whole - fetched[call], whole] if fetched[call] else [whole]
        for size in sizes:
            while cached_prefixes[-1] > unchanged_tokens:
                cached_prefixes.pop()
            # A unit cache hits only at the lengths that earlier requests stored.
            hit = cached_prefixes[-1] if cache.rule == "unit" else unchanged_tokens
            hit -= hit % cache.block
            yield call, size, hit if hit >= cache.minimum else 0
            cached_prefixes += [unchanged_tokens, size]
            unchanged_tokens = size


def _fetches_by_extra_call(problem: EvictionProblem) -> Sequence[Demand]:
    """Return the fetches that take an extra request, which inline results never do."""
    return () if problem.timeline.inline else problem.lifetimes.fetches
