"""Plans at which calls to cut dead pieces from the prompt, and how deep.

A cut gains the cached price of its pieces at the calls that no longer send them. It loses the cost
of writing the live pieces behind it to the cache again. Each call looks at a bounded number of
choices, so that long conversations stay quick to plan.
"""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterator

from outlast.bench.hindsight.eviction_problem import (
    Cuts,
    EvictionProblem,
    PromptPieces,
    position_of,
)
from outlast.bench.hindsight.timeline import NEVER, Piece

# One planned cut collects the pieces that died at no more than this many calls.
_MAX_BATCHED_CALLS = 48
# Refining a cut looks through this many dead pieces, unless the cut must go deeper.
_MAX_PIECES_WEIGHED = 128


def add_batched_cuts(problem: EvictionProblem, cuts: Cuts, lifespans: range) -> Cuts:
    """Return `cuts` plus the best cuts for the pieces whose lifespan, in calls, is in the range.

    This is Wagner and Whitin's dynamic programme. The best plan up to a call either makes no cut
    there, or cuts all that has died since some earlier call and follows the best plan before that.
    """
    removal_calls = problem.removal_calls(cuts)
    live = PromptPieces()
    # Each entry is a call, and the pieces that died at it.
    waiting: deque[tuple[int, list[Piece]]] = deque(maxlen=_MAX_BATCHED_CALLS)
    best_gains: list[float] = []
    # Each entry is the position of a call's cut, and the earliest call whose dead it collects.
    best_cuts: list[tuple[int, int] | None] = []
    for call in problem.calls:
        price = problem.costs.prices[call]
        newly_dead = problem.newly_dead[call]
        live.remove(newly_dead)
        if in_range := [piece for piece in newly_dead if call - piece.arrival in lifespans]:
            waiting.append((call, in_range))
        while waiting and all(removal_calls[piece] <= call for piece in waiting[0][1]):
            waiting.popleft()

        best_gain = best_gains[-1] if best_gains else 0.0
        best_cut = None
        gain = 0.0
        position = min(cuts[call], problem.free_cuts[call])
        may_cut = bool(newly_dead) or position < NEVER
        for died_at, pieces in reversed(waiting) if may_cut else ():
            for piece in pieces:
                if removal_calls[piece] <= call:
                    continue
                gain += _saving(problem, piece, call, removal_calls[piece])
                if piece.break_position < position:
                    uncached = live.tokens_before(position) - live.tokens_before(
                        piece.break_position
                    )
                    gain -= uncached * (price.write - price.read)
                    position = piece.break_position
            if best_gains[died_at - 1] + gain > best_gain:
                best_gain = best_gains[died_at - 1] + gain
                best_cut = (position, died_at)
        best_gains.append(best_gain)
        best_cuts.append(best_cut)
        live.add(problem.arrivals[call])
    return problem.tighten(_trace_back(cuts, best_cuts))


def _trace_back(cuts: Cuts, best_cuts: list[tuple[int, int] | None]) -> Cuts:
    """Return `cuts` with those of the best plan written in, from the last call backwards."""
    cuts = [*cuts]
    call = len(cuts) - 1
    while call > 0:
        if best_cut := best_cuts[call]:
            position, died_at = best_cut
            cuts[call] = position
            call = died_at
        call -= 1
    return cuts


def refine_cuts(problem: EvictionProblem, cuts: Cuts) -> Cuts:
    """Return the cuts with each chosen anew, given the later ones.

    This also adds the cuts that are forced by a full window, or by the fetch of a newer copy.
    """
    cuts = [*map(min, cuts, problem.free_cuts)]
    next_deeper = _next_deeper(cuts)
    live = PromptPieces()
    dead: list[Piece] = []
    dead_tokens = 0
    must_go = defaultdict(list)
    for piece, call in problem.lifetimes.deadlines.items():
        must_go[call].append(piece)
    for call in problem.calls:
        live.remove(problem.newly_dead[call])
        for piece in problem.newly_dead[call]:
            insort(dead, piece, key=position_of)
            dead_tokens += piece.size
        arriving_tokens = sum(piece.size for piece in problem.arrivals[call])
        room = problem.timeline.call_infos[call].room
        excess = live.tokens + dead_tokens + arriving_tokens - room
        overdue = [piece.break_position for piece in must_go[call] if _contains(dead, piece)]
        forced_cut = min([problem.free_cuts[call], *overdue])
        planned_cut = min(forced_cut, cuts[call])
        if problem.newly_dead[call] or excess > 0 or planned_cut < NEVER:
            must_reach = 0 if excess > 0 else planned_cut
            later_cuts = _later_cuts(cuts, next_deeper, call)
            must_free = min(excess, dead_tokens)
            allowed = [
                (gain, position)
                for gain, position, freed_tokens in _cut_options(
                    problem, call, dead, live, later_cuts, must_reach
                )
                if position <= forced_cut and freed_tokens >= must_free
            ]
            _, cuts[call] = max(allowed, default=(0, forced_cut))
            first_removed = bisect_left(dead, cuts[call], key=position_of)
            dead_tokens -= sum(piece.size for piece in dead[first_removed:])
            del dead[first_removed:]
        live.add(problem.arrivals[call])
    return problem.tighten(cuts)


def _cut_options(
    problem: EvictionProblem,
    call: int,
    dead: list[Piece],
    live: PromptPieces,
    later_cuts: Iterator[tuple[int, int]],
    must_reach: int,
) -> Iterator[tuple[float, int, int]]:
    """Yield the cuts that the call could make, from the shallowest to at least `must_reach`.

    Each is its gain, its position and the tokens that it frees.
    """
    price = problem.costs.prices[call]
    rewrite_price = price.write - price.read
    position = problem.free_cuts[call]
    cached = live.tokens_before(position)
    gain = 0.0
    freed_tokens = 0
    later_call, later_position = next(later_cuts)
    for count, piece in enumerate(reversed(dead)):
        if piece.position < position:
            yield gain, position, freed_tokens
            if count >= _MAX_PIECES_WEIGHED and piece.position < must_reach:
                return
            position = piece.break_position
            was_cached, cached = cached, live.tokens_before(position)
            gain -= (was_cached - cached) * rewrite_price
        # If the piece stays now, the first later cut that is deep enough removes it.
        while later_position > piece.position:
            later_call, later_position = next(later_cuts)
        gain += _saving(problem, piece, call, later_call)
        freed_tokens += piece.size
    yield gain, position, freed_tokens


def _saving(problem: EvictionProblem, piece: Piece, call: int, later_call: int) -> float:
    """Return what is saved by removing the piece at `call` instead of at `later_call`."""
    costs = problem.costs
    per_token = costs.read_cost_before[later_call] - costs.read_cost_before[call]
    if call == piece.arrival + 1:
        # A piece that is sent only once need not be written to the cache.
        price = costs.prices[piece.arrival]
        per_token += price.write - price.plain
    return piece.size * per_token


def _next_deeper(cuts: Cuts) -> list[int]:
    """Return, for each call, the next call that cuts deeper."""
    deeper = [len(cuts)] * len(cuts)
    waiting: list[int] = []
    for call, cut in enumerate(cuts):
        while waiting and cuts[waiting[-1]] > cut:
            deeper[waiting.pop()] = call
        waiting.append(call)
    return deeper


def _later_cuts(cuts: Cuts, deeper: list[int], call: int) -> Iterator[tuple[int, int]]:
    """Yield each later call that cuts deeper than those before it, with its cut.

    The last entry is the end of the conversation, which removes everything.
    """
    call += 1
    while call < len(cuts):
        yield call, cuts[call]
        call = deeper[call]
    yield call, 0


def _contains(pieces: list[Piece], piece: Piece) -> bool:
    """Return whether the piece is in a list that is sorted by position."""
    index = bisect_left(pieces, piece.position, key=position_of)
    return pieces[index : index + 1] == [piece]
