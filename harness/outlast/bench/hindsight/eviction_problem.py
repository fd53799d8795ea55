"""Who comes and goes at each call, once lifetimes are settled, and what a list of cuts does.

A cut is a place. At its call, every piece from there on that is no longer needed is removed.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from outlast.bench.hindsight.holding_costs import HoldingCosts
from outlast.bench.hindsight.lifetimes import Lifetimes
from outlast.bench.hindsight.timeline import NEVER, Piece, Timeline

Cuts = list[int]
"""For each call. NEVER is no cut."""
place_of = attrgetter("place")


class EvictionProblem:
    def __init__(self, timeline: Timeline, tariff: HoldingCosts, lives: Lifetimes) -> None:
        self.timeline, self.tariff, self.lives = timeline, tariff, lives
        self.calls = range(len(timeline.moments))
        self.arrivals: list[list[Piece]] = [[] for _ in self.calls]
        self.deaths: list[list[Piece]] = [[] for _ in self.calls]
        """The pieces that the call before was the last to need."""
        self.free: Cuts = [0 if moment.cold else NEVER for moment in timeline.moments]
        """Where the cache is lost anyway."""
        for piece in sorted(lives.last, key=place_of):
            self.arrivals[piece.arrival].append(piece)
            if (death := lives.last[piece] + 1) in self.calls:
                self.deaths[death].append(piece)
            if piece.expires in self.calls:
                self.free[piece.expires] = min(self.free[piece.expires], piece.anchor)

    def removals(self, cuts: Cuts) -> Iterator[list[Piece]]:
        """What each call removes."""
        dead: list[Piece] = []
        for deaths, cut, free in zip(self.deaths, cuts, self.free, strict=True):
            for piece in deaths:
                insort(dead, piece, key=place_of)
            first = bisect_left(dead, min(cut, free), key=place_of)
            yield dead[first:]
            del dead[first:]

    def dues(self, cuts: Cuts) -> dict[Piece, int]:
        """The first call that does not send each piece."""
        dues = dict.fromkeys(self.lives.last, len(self.calls))
        for call, removed in enumerate(self.removals(cuts)):
            dues |= dict.fromkeys(removed, call)
        return dues

    def tightened(self, cuts: Cuts) -> Cuts:
        return [min((p.anchor for p in gone), default=NEVER) for gone in self.removals(cuts)]


class Stack:
    """Pieces in the order of a prompt."""

    def __init__(self) -> None:
        self.tokens = 0
        self._places: list[int] = []
        self._sizes: list[int] = []

    def add(self, pieces: Sequence[Piece]) -> None:
        for piece in pieces:
            self._places.append(piece.place)
            self._sizes.append(piece.size)
            self.tokens += piece.size

    def remove(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            at = bisect_left(self._places, piece.place)
            del self._places[at], self._sizes[at]
            self.tokens -= piece.size

    def between(self, start: int, end: int) -> int:
        """The tokens from one place up to another."""
        return sum(self._sizes[bisect_left(self._places, start) : bisect_left(self._places, end)])
