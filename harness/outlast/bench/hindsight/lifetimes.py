"""The last call at which our schedule needs each piece."""

from dataclasses import dataclass, field

from outlast.bench.hindsight.copies import CopyChooser, MetDemand, backwards, edits_since
from outlast.bench.hindsight.holding_costs import HoldingCosts
from outlast.bench.hindsight.timeline import Demand, Piece, Timeline


@dataclass
class Lifetimes:
    last: dict[Piece, int] = field(default_factory=dict)
    """A piece that is not here is never sent."""
    fetches: list[Demand] = field(default_factory=list)
    deadlines: dict[Piece, int] = field(default_factory=dict)
    """A copy must be gone by the call that is to fetch a newer one."""

    def hold(self, piece: Piece, call: int) -> None:
        self.last[piece] = max(call, self.last.get(piece, call))


def lifetimes_of(timeline: Timeline, tariff: HoldingCosts, reluctance: float) -> Lifetimes:
    """`reluctance` makes a new copy so many times dearer, since dropping the old one costs too."""
    chosen = _chosen(timeline, tariff)
    lives, prompts = Lifetimes(dict(chosen.last)), timeline.compulsory_sizes()

    def holding(piece: Piece, last: int) -> float:
        return _beyond(chosen, tariff, piece, last)

    def taking(copy: Piece, demand: Demand) -> float | None:
        price = tariff.prices[demand.call]
        extra = (reluctance - 1) * copy.least * price.write * (copy not in chosen.last)
        if copy is not demand.fetch:
            return extra
        if chosen.last.get(demand.newest, -1) >= demand.call:
            return None
        output = max(demand.fetch_output, timeline.refetch_tokens)
        call = prompts[demand.call] * price.read + output * price.output
        return extra + reluctance * call * (not timeline.inline)

    chooser = CopyChooser(timeline, holding, taking, tariff.premium)
    for family, demands in timeline.wanted.items():
        _serve(lives, timeline, chooser.cheapest(timeline.copies[family], demands)[1])
    for piece in timeline.compulsory:
        if piece.arrival < piece.expires:
            lives.hold(piece, timeline.last_call(piece))
    return lives


def _chosen(timeline: Timeline, tariff: HoldingCosts) -> Lifetimes:
    """First where there is no choice. Then whichever piece adds least to what is held anyway."""
    lives = Lifetimes()
    for call, pieces in sorted(timeline.choices, key=lambda choice: len(choice[1]) > 1):
        costs = [_beyond(lives, tariff, piece, call) for piece in pieces]
        lives.hold(pieces[costs.index(min(costs))], call)
    return lives


def _beyond(lives: Lifetimes, tariff: HoldingCosts, piece: Piece, last: int) -> float:
    if (held := lives.last.get(piece)) is None:
        return tariff.holding(piece, last)
    return 0 if last <= held else tariff.holding(piece, last) - tariff.holding(piece, held)


def _serve(lives: Lifetimes, timeline: Timeline, final: MetDemand | None) -> None:
    run, next_fetch = None, None
    for demand, copy, _ in backwards(final):
        versions = edits_since(copy, demand)
        if run != (copy, versions.start):
            run = copy, versions.start
            lives.hold(copy, demand.call)
            for version in versions:
                if edit := timeline.edits.get((demand.path, version)):
                    lives.hold(edit, demand.call)
            if next_fetch is not None:
                lives.deadlines[copy] = next_fetch
        if copy is demand.fetch:
            lives.fetches.append(demand)
            next_fetch = demand.call
