"""Which copy should meet each demand: one that is held, one that arrives, or one fetched again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outlast.bench.hindsight.timeline import Demand, Piece, Timeline

_MOST_EDITS = 32  # older ones go uncharged, which bounds the search and keeps a floor a floor


class MetDemand(NamedTuple):
    demand: Demand
    copy: Piece
    earlier: "MetDemand | None"


@dataclass(slots=True)
class _Candidate:
    copy: Piece
    before: float
    """What the demands before its own cost, and fetching it."""
    served: MetDemand | None
    cost: float = 0
    tokens: int = 0


@dataclass
class CopyChooser:
    """Lot sizing: the demands of a family are split into runs, each served by one copy."""

    timeline: Timeline
    holding: Callable[[Piece, int], float]
    """The cost of a piece, from its arrival to a call."""
    taking: Callable[[Piece, Demand], float | None]
    """What else it costs to start on a copy. None if that is not to be."""
    premium: float
    """The most that a token which has been paid for may still owe for being written."""

    def cheapest(
        self, copies: Sequence[Piece], demands: Sequence[Demand]
    ) -> tuple[float, MetDemand | None]:
        candidates: list[_Candidate] = []
        cost, served, arrived = 0.0, None, 0
        for demand in demands:
            new = []
            while arrived < len(copies) and copies[arrived].arrival <= demand.call:
                new.append(copies[arrived])
                arrived += 1
            candidates = [each for each in candidates if self._serves(each, demand)]
            if not candidates and demand.newest not in new:
                new.append(demand.newest)
            for copy in [*new, demand.fetch] if demand.fetch else new:
                if (extra := self.taking(copy, demand)) is not None:
                    candidate = _Candidate(copy, cost + extra, served)
                    candidates += [candidate] * self._serves(candidate, demand)
            if candidates:
                best = min(candidates, key=lambda each: each.cost)
                cost, served = best.cost, best.served
                candidates = self._undominated(candidates)
        return cost, served

    def _serves(self, candidate: _Candidate, demand: Demand) -> bool:
        """Extend its run to this demand, if it can meet it."""
        copy = candidate.copy
        if copy.expires <= demand.call:
            return False
        cost, tokens = candidate.before + self.holding(copy, demand.call), copy.least
        for version in edits_since(copy, demand)[-_MOST_EDITS:]:
            if not (edit := self.timeline.edits.get((demand.path, version))):
                return False
            cost += (charged := self.holding(edit, demand.call))
            tokens += edit.least if charged else 0
        candidate.cost, candidate.tokens = cost, tokens
        candidate.served = MetDemand(demand, copy, candidate.served)
        return True

    def _undominated(self, candidates: list[_Candidate]) -> list[_Candidate]:
        kept: list[_Candidate] = []
        for each in sorted(candidates, key=lambda each: each.cost):
            if not any(self._beats(better, each) for better in kept):
                kept.append(each)
        return kept

    def _beats(self, one: _Candidate, other: _Candidate) -> bool:
        """Whether it will cost no more, whatever follows."""
        return (
            one.tokens <= other.tokens
            and one.cost + self.premium * one.tokens <= other.cost
            and one.copy.expires >= other.copy.expires
            and one.copy.version >= other.copy.version
        )


def edits_since(copy: Piece, demand: Demand) -> range:
    """The versions whose edits the copy needs. One that reads as the newest does is as new."""
    newest = demand.newest
    since = max(copy.version, newest.version) if copy.text == newest.text else copy.version
    return range(since + 1, demand.version + 1)


def backwards(served: MetDemand | None) -> Iterator[MetDemand]:
    while served:
        yield served
        served = served.earlier
