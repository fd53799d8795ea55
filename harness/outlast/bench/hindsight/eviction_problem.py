"""States the problem of when to remove pieces, once their lifetimes are settled.

A piece is *live* until the last call that needs it, and *dead* afterwards. A dead piece costs the
cached price at every call, but removing it uncaches all that follows it. So pieces are removed in
batches, by cuts. A *cut* is a position: at its call, every dead piece from there on is removed. The
earlier that position, the *deeper* the cut.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator
from operator import attrgetter

from outlast.bench.hindsight.holding_costs import HoldingCosts
from outlast.bench.hindsight.lifetimes import Lifetimes
from outlast.bench.hindsight.timeline import NEVER, Piece, Timeline

Cuts = list[int]
"""The position of the cut at each call. NEVER means that the call makes no cut."""
position_of = attrgetter("position")
_BLOCK = 64


class EvictionProblem:
    """The pieces that arrive and die at each call, and what a list of cuts does to them."""

    def __init__(self, timeline: Timeline, costs: HoldingCosts, lifetimes: Lifetimes) -> None:
        self.timeline = timeline
        self.costs = costs
        self.lifetimes = lifetimes
        self.calls = range(len(timeline.call_infos))
        self.arrivals: list[list[Piece]] = [[] for _ in self.calls]
        self.newly_dead: list[list[Piece]] = [[] for _ in self.calls]
        """For each call, the pieces that the call before was the last to need."""
        self.free_cuts: Cuts = [0 if info.cold else NEVER for info in timeline.call_infos]
        """For each call, the position from which the cache is lost anyway, so a cut is free."""
        for piece in sorted(lifetimes.last_needed, key=position_of):
            self.arrivals[piece.arrival].append(piece)
            first_unneeded = lifetimes.last_needed[piece] + 1
            if first_unneeded in self.calls:
                self.newly_dead[first_unneeded].append(piece)
            if piece.expires in self.calls:
                self.free_cuts[piece.expires] = min(
                    self.free_cuts[piece.expires], piece.break_position
                )

    def removals(self, cuts: Cuts) -> Iterator[list[Piece]]:
        """Yield the pieces that each call removes."""
        dead: list[Piece] = []
        for newly_dead, cut, free_cut in zip(self.newly_dead, cuts, self.free_cuts, strict=True):
            for piece in newly_dead:
                insort(dead, piece, key=position_of)
            first = bisect_left(dead, min(cut, free_cut), key=position_of)
            yield dead[first:]
            del dead[first:]

    def removal_calls(self, cuts: Cuts) -> dict[Piece, int]:
        """Return, for each piece, the first call that does not send it."""
        removal_calls = dict.fromkeys(self.lifetimes.last_needed, len(self.calls))
        for call, removed in enumerate(self.removals(cuts)):
            removal_calls |= dict.fromkeys(removed, call)
        return removal_calls

    def tighten(self, cuts: Cuts) -> Cuts:
        """Return the cuts, each moved to where its removals really break the cache."""
        return [
            min((piece.break_position for piece in removed), default=NEVER)
            for removed in self.removals(cuts)
        ]


class PromptPieces:
    """The sizes of a set of pieces, by their positions in the prompt.

    Ranges are added up far more often than pieces change, so running totals are kept. Positions are
    grouped in blocks, so that a change rewrites only a few of those totals.
    """

    def __init__(self) -> None:
        self.tokens = 0
        self._before_block: list[int] = []
        self._within_block: list[list[int]] = []
        """For each position, the size of the pieces before it in its own block."""

    def add(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            while len(self._before_block) <= piece.position // _BLOCK:
                self._before_block.append(self.tokens)
                self._within_block.append([0] * _BLOCK)
            self._change(piece.position, piece.size)

    def remove(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self._change(piece.position, -piece.size)

    def tokens_before(self, position: int) -> int:
        """Return the size of the pieces at all earlier positions."""
        block = position // _BLOCK
        if block >= len(self._before_block):
            return self.tokens
        return self._before_block[block] + self._within_block[block][position % _BLOCK]

    def _change(self, position: int, tokens: int) -> None:
        block, offset = divmod(position, _BLOCK)
        for totals, start in ((self._within_block[block], offset), (self._before_block, block)):
            totals[start + 1 :] = [total + tokens for total in totals[start + 1 :]]
        self.tokens += tokens
