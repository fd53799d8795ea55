"""Chooses the copy that meets each demand: one that is held, one that arrives, or a new fetch.

This is the lot-sizing problem, solved by dynamic programming. A family's demands are split into
runs, and one copy serves each run. The search keeps a candidate for each copy that could be serving
the latest run, and discards the candidates that can no longer become the cheapest.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outlast.bench.hindsight.timeline import Demand, Piece, Timeline

# Older edits are left uncharged. That limits the search, and can only lower the bound.
_MAX_EDITS_CHARGED = 32


class MetDemand(NamedTuple):
    """A demand and the copy that meets it, linked to the demand before."""

    demand: Demand
    copy: Piece
    earlier: "MetDemand | None"


@dataclass(slots=True)
class _Candidate:
    """A way to meet the demands so far, in which `copy` serves the latest run."""

    copy: Piece
    cost_before: float
    """The cost of the earlier runs, and of switching to this copy."""
    last_met: MetDemand | None
    cost: float = 0
    """The total up to the latest demand."""
    tokens: int = 0
    """The size of the copy and of the edits that it is charged for."""


@dataclass
class CopyChooser:
    """Finds the cheapest copies for one family's demands, under the costs that it is given."""

    timeline: Timeline
    holding_cost: Callable[[Piece, int], float]
    """Returns the cost of keeping a piece from its arrival up to a call."""
    switching_cost: Callable[[Piece, Demand], float | None]
    """Returns the further cost of starting a run on a copy, or None if that is not allowed."""
    write_premium: float
    """The most that a token which has been paid for may still owe for a cache write."""

    def cheapest(
        self, copies: Sequence[Piece], demands: Sequence[Demand]
    ) -> tuple[float, MetDemand | None]:
        """Return the least cost of meeting the demands, and the last link of that solution."""
        candidates: list[_Candidate] = []
        best_cost = 0.0
        last_met = None
        arrived = 0
        for demand in demands:
            new_copies = []
            while arrived < len(copies) and copies[arrived].arrival <= demand.call:
                new_copies.append(copies[arrived])
                arrived += 1
            candidates = [candidate for candidate in candidates if self._extend(candidate, demand)]
            if not candidates and demand.newest not in new_copies:
                new_copies.append(demand.newest)
            if demand.fetch:
                new_copies.append(demand.fetch)
            for copy in new_copies:
                switching_cost = self.switching_cost(copy, demand)
                if switching_cost is None:
                    continue
                candidate = _Candidate(copy, best_cost + switching_cost, last_met)
                if self._extend(candidate, demand):
                    candidates.append(candidate)
            if candidates:
                best = min(candidates, key=lambda candidate: candidate.cost)
                best_cost, last_met = best.cost, best.last_met
                candidates = self._undominated(candidates)
        return best_cost, last_met

    def _extend(self, candidate: _Candidate, demand: Demand) -> bool:
        """Extend the candidate's run to this demand. Return False if its copy cannot meet it."""
        copy = candidate.copy
        if copy.expires <= demand.call:
            return False
        cost = candidate.cost_before + self.holding_cost(copy, demand.call)
        tokens = copy.min_size
        for version in edits_since(copy, demand)[-_MAX_EDITS_CHARGED:]:
            edit = self.timeline.edits.get((demand.path, version))
            if edit is None:
                return False
            edit_cost = self.holding_cost(edit, demand.call)
            if edit_cost:
                cost += edit_cost
                tokens += edit.min_size
        candidate.cost = cost
        candidate.tokens = tokens
        candidate.last_met = MetDemand(demand, copy, candidate.last_met)
        return True

    def _undominated(self, candidates: list[_Candidate]) -> list[_Candidate]:
        """Return the candidates that may still turn out cheapest."""
        kept: list[_Candidate] = []
        for candidate in sorted(candidates, key=lambda candidate: candidate.cost):
            if not any(self._dominates(better, candidate) for better in kept):
                kept.append(candidate)
        return kept

    def _dominates(self, one: _Candidate, other: _Candidate) -> bool:
        """Return whether `one` will cost no more than `other`, whatever demands follow."""
        return (
            one.tokens <= other.tokens
            and one.cost + self.write_premium * one.tokens <= other.cost
            and one.copy.expires >= other.copy.expires
            and one.copy.version >= other.copy.version
        )


def edits_since(copy: Piece, demand: Demand) -> range:
    """Return the versions whose edits must be held beside the copy to meet the demand.

    A copy with the same text as the newest copy counts as being just as new.
    """
    newest = demand.newest
    known_version = (
        max(copy.version, newest.version) if copy.text_hash == newest.text_hash else copy.version
    )
    return range(known_version + 1, demand.version + 1)


def newest_first(last_met: MetDemand | None) -> Iterator[MetDemand]:
    """Yield the met demands, from the last to the first."""
    while last_met:
        yield last_met
        last_met = last_met.earlier
