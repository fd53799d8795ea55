"""When to cut, and how deep. Each call looks at a bounded number of choices."""

from bisect import bisect_left, insort
from collections import defaultdict, deque
from collections.abc import Iterator

from outlast.bench.hindsight.eviction_problem import Cuts, EvictionProblem, Stack, place_of
from outlast.bench.hindsight.timeline import NEVER, Piece

_MOST_BATCHED = 48  # calls whose dead one planned cut may wait for
_MOST_WEIGHED = 128  # dead pieces that polishing looks through, unless it must go deeper


def batched(course: EvictionProblem, cuts: Cuts, lived: range) -> Cuts:
    """Add the best cuts for the pieces that were needed for so many calls (Wagner-Whitin)."""
    dues, rent, live = course.dues(cuts), course.tariff.rent, Stack()
    waiting: deque[tuple[int, list[Piece]]] = deque(maxlen=_MOST_BATCHED)
    gains: list[float] = []
    last_cut: list[tuple[int, int] | None] = []  # its place, and the first death that it serves
    for call in course.calls:
        price, deaths = course.tariff.prices[call], course.deaths[call]
        live.remove(deaths)
        if ours := [piece for piece in deaths if call - piece.arrival in lived]:
            waiting.append((call, ours))
        while waiting and all(dues[piece] <= call for piece in waiting[0][1]):
            waiting.popleft()
        best, choice = gains[-1] if gains else 0.0, None
        gain, place = 0.0, min(cuts[call], course.free[call])
        for died, pieces in reversed(waiting) if deaths or place < NEVER else ():
            for piece in pieces:
                if (due := dues[piece]) > call:
                    gain += piece.size * (rent[due] - rent[call] + _unwritten(course, piece, call))
                    if piece.anchor < place:
                        gain -= live.between(piece.anchor, place) * (price.write - price.read)
                        place = piece.anchor
            if gains[died - 1] + gain > best:
                best, choice = gains[died - 1] + gain, (place, died)
        gains.append(best)
        last_cut.append(choice)
        live.add(course.arrivals[call])
    cuts, call = [*cuts], len(cuts) - 1
    while call > 0:
        if choice := last_cut[call]:
            cuts[call], call = choice
        call -= 1
    return course.tightened(cuts)


def polished(course: EvictionProblem, cuts: Cuts) -> Cuts:
    """Choose each cut anew, given the later ones. Make those that the window or a fetch forces."""
    cuts = [*map(min, cuts, course.free)]
    deeper, live = _next_deeper(cuts), Stack()
    dead: list[Piece] = []
    dead_tokens = 0
    overdue = defaultdict(list)
    for piece, call in course.lives.deadlines.items():
        overdue[call].append(piece)
    for call in course.calls:
        live.remove(course.deaths[call])
        for piece in course.deaths[call]:
            insort(dead, piece, key=place_of)
            dead_tokens += piece.size
        coming = sum(piece.size for piece in course.arrivals[call])
        excess = live.tokens + dead_tokens + coming - course.timeline.moments[call].room
        forced = min([course.free[call], *(p.anchor for p in overdue[call] if _has(dead, p))])
        if course.deaths[call] or excess > 0 or min(forced, cuts[call]) < NEVER:
            reach = 0 if excess > 0 else min(forced, cuts[call])
            options = _options(course, call, dead, live, _later(cuts, deeper, call), reach)
            allowed = [
                (gain, place)
                for gain, place, freed in options
                if place <= forced and freed >= min(excess, dead_tokens)
            ]
            cuts[call] = max(allowed, default=(0, forced))[1]
            first = bisect_left(dead, cuts[call], key=place_of)
            dead_tokens -= sum(piece.size for piece in dead[first:])
            del dead[first:]
        live.add(course.arrivals[call])
    return course.tightened(cuts)


def _options(
    course: EvictionProblem,
    call: int,
    dead: list[Piece],
    live: Stack,
    later: Iterator[tuple[int, int]],
    reach: int,
) -> Iterator[tuple[float, int, int]]:
    """What each cut gains, its place and the tokens that it frees, from the shallowest on."""
    rent, price, place = course.tariff.rent, course.tariff.prices[call], course.free[call]
    gain, freed, (due, depth) = 0.0, 0, next(later)
    for count, piece in enumerate(reversed(dead)):
        if piece.place < place:
            yield gain, place, freed
            if count >= _MOST_WEIGHED and piece.place < reach:
                return
            gain -= live.between(piece.anchor, place) * (price.write - price.read)
            place = piece.anchor
        while depth > piece.place:
            due, depth = next(later)
        gain += piece.size * (rent[due] - rent[call] + _unwritten(course, piece, call))
        freed += piece.size
    yield gain, place, freed


def _unwritten(course: EvictionProblem, piece: Piece, call: int) -> float:
    """What goes after one call need not be written to the cache."""
    price = course.tariff.prices[piece.arrival]
    return price.write - price.plain if call == piece.arrival + 1 else 0


def _next_deeper(cuts: Cuts) -> list[int]:
    """For each call, the next that cuts deeper."""
    deeper, unanswered = [len(cuts)] * len(cuts), list[int]()
    for call, cut in enumerate(cuts):
        while unanswered and cuts[unanswered[-1]] > cut:
            deeper[unanswered.pop()] = call
        unanswered.append(call)
    return deeper


def _later(cuts: Cuts, deeper: list[int], call: int) -> Iterator[tuple[int, int]]:
    """The calls after this one that cut ever deeper, with their cuts. Then the end."""
    call += 1
    while call < len(cuts):
        yield call, cuts[call]
        call = deeper[call]
    yield call, 0


def _has(pieces: list[Piece], piece: Piece) -> bool:
    at = bisect_left(pieces, piece.place, key=place_of)
    return pieces[at : at + 1] == [piece]
