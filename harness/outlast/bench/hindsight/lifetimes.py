"""Decides which pieces our schedule sends, and the last call that needs each."""

from dataclasses import dataclass, field

from outlast.bench.hindsight.copies import CopyChooser, MetDemand, edits_since, newest_first
from outlast.bench.hindsight.holding_costs import HoldingCosts
from outlast.bench.hindsight.timeline import Demand, Piece, Timeline


@dataclass
class Lifetimes:
    """How long each piece is needed. When it is really removed is decided afterwards."""

    last_needed: dict[Piece, int] = field(default_factory=dict)
    """The last call that needs each piece. A piece that is not here is never sent."""
    fetches: list[Demand] = field(default_factory=list)
    """The demands that are met by fetching a new copy."""
    deadlines: dict[Piece, int] = field(default_factory=dict)
    """The call by which a copy must be gone, so that the agent fetches a newer one there."""

    def hold(self, piece: Piece, call: int) -> None:
        """Record that the piece is needed at least until this call."""
        self.last_needed[piece] = max(call, self.last_needed.get(piece, call))


def plan_lifetimes(timeline: Timeline, costs: HoldingCosts, new_copy_factor: float) -> Lifetimes:
    """Return the lifetimes that meet all of the timeline's needs cheaply.

    `new_copy_factor` multiplies the cost of switching to a new copy. It stands in for what `costs`
    leaves out: removing the old copy breaks the cache.
    """
    chosen = _choose_alternatives(timeline, costs)
    lifetimes = Lifetimes(dict(chosen.last_needed))
    prompt_sizes = timeline.mandatory_sizes()

    def holding_cost(piece: Piece, last: int) -> float:
        return _added_cost(chosen, costs, piece, last)

    def switching_cost(copy: Piece, demand: Demand) -> float | None:
        price = costs.prices[demand.call]
        is_held_anyway = copy in chosen.last_needed
        surcharge = 0 if is_held_anyway else (new_copy_factor - 1) * copy.min_size * price.write
        if copy is not demand.fetch:
            return surcharge
        if chosen.last_needed.get(demand.newest, -1) >= demand.call:
            return None  # The agent does not fetch what the prompt still holds.
        if timeline.inline:
            return surcharge  # An inline result is pasted in without an extra call.
        output = max(demand.fetch_output_tokens, timeline.refetch_tokens)
        extra_call = prompt_sizes[demand.call] * price.read + output * price.output
        return surcharge + new_copy_factor * extra_call

    chooser = CopyChooser(timeline, holding_cost, switching_cost, costs.write_premium)
    for family, demands in timeline.planned_demands.items():
        _, last_met = chooser.cheapest(timeline.copies[family], demands)
        _record_copies(lifetimes, timeline, last_met)
    for piece in timeline.mandatory:
        if piece.arrival < piece.expires:
            lifetimes.hold(piece, timeline.last_call(piece))
    return lifetimes


def _choose_alternatives(timeline: Timeline, costs: HoldingCosts) -> Lifetimes:
    """Return lifetimes that hold one piece from each set of alternatives.

    Sets of one piece come first. Each other set then takes the piece that adds the least cost.
    """
    lifetimes = Lifetimes()
    for call, pieces in sorted(timeline.alternatives, key=lambda choice: len(choice[1]) > 1):
        added_costs = [_added_cost(lifetimes, costs, piece, call) for piece in pieces]
        lifetimes.hold(pieces[added_costs.index(min(added_costs))], call)
    return lifetimes


def _added_cost(lifetimes: Lifetimes, costs: HoldingCosts, piece: Piece, last: int) -> float:
    """Return the cost of keeping the piece until `last`, beyond the time that it is held anyway."""
    held_until = lifetimes.last_needed.get(piece)
    if held_until is None:
        return costs.holding_cost(piece, last)
    if last <= held_until:
        return 0
    return costs.holding_cost(piece, last) - costs.holding_cost(piece, held_until)


def _record_copies(lifetimes: Lifetimes, timeline: Timeline, last_met: MetDemand | None) -> None:
    """Add to `lifetimes` the copies, edits and fetches that were chosen for one family."""
    run = None
    next_fetch = None
    for demand, copy, _ in newest_first(last_met):
        versions = edits_since(copy, demand)
        if run != (copy, versions.start):
            # Going backwards, this is the last demand of its run.
            run = copy, versions.start
            lifetimes.hold(copy, demand.call)
            for version in versions:
                if edit := timeline.edits.get((demand.path, version)):
                    lifetimes.hold(edit, demand.call)
            if next_fetch is not None:
                lifetimes.deadlines[copy] = next_fetch
        if copy is demand.fetch:
            lifetimes.fetches.append(demand)
            next_fetch = demand.call
