"""All that the `hindsight` arm knows of one trial."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import partial

from outlast.bench.hindsight.copies import CopyChooser
from outlast.bench.hindsight.holding_costs import HoldingCosts, TokenPrices
from outlast.bench.hindsight.player import SchedulePlayer
from outlast.bench.hindsight.script_reader import read_script
from outlast.bench.hindsight.search import cheapest_schedule
from outlast.bench.hindsight.size_estimator import TrialConditions
from outlast.bench.hindsight.timeline import Demand, Piece, Timeline
from outlast.bench.scenario.script import Round

CANNOT_FIT = (
    "hindsight cannot fit this window: the replies, the user's messages and what the steps need "
    "or quote take more. Raise --context-limit to have a yardstick"
)


class Foresight:
    def __init__(self, rounds: Iterable[Round], terms: TrialConditions) -> None:
        self._timelines = read_script(rounds, terms)

    def player(self, conversation: str) -> SchedulePlayer:
        return SchedulePlayer(cheapest_schedule(self._timelines[conversation]))

    def bound(self) -> float | None:
        """None if a price is unknown."""
        timelines = self._timelines.values()
        priced = all(moment.provider.prices for each in timelines for moment in each.moments)
        return sum(map(floor_of, timelines)) if priced else None


def floor_of(timeline: Timeline) -> float:
    """In dollars, output included."""
    moments = timeline.moments
    prices = [TokenPrices.at(moment) for moment in moments]
    tariff = HoldingCosts(prices, [moment.surely_cold for moment in moments])
    cost = sum(tariff.holding(piece, timeline.last_call(piece)) for piece in timeline.compulsory)
    for call, (moment, price) in enumerate(zip(moments, prices, strict=True)):
        cost += moment.output * price.output + moment.opening * price.read
        cost += (moment.opening - moment.opening_cached) * tariff.entering(call, stays=True)
    return cost + _demands(timeline, tariff)


def _demands(timeline: Timeline, tariff: HoldingCosts) -> float:
    prompts, edits = timeline.compulsory_sizes(), set(timeline.edits.values())
    sharers = Counter(d.call for demands in timeline.certain.values() for d in demands if d.fetch)
    payers: dict[Piece, Hashable] = {}

    def holding(family: Hashable, piece: Piece, last: int) -> float:
        # An edit may serve several families, but is sent only once.
        if piece in edits and payers.setdefault(piece, family) != family:
            return 0
        return tariff.holding(piece, last)

    def taking(copy: Piece, demand: Demand) -> float:
        if copy is not demand.fetch or timeline.inline:
            return 0
        price, share = tariff.prices[demand.call], prompts[demand.call] / sharers[demand.call]
        return demand.fetch_output * price.output + share * price.read

    cost = 0.0
    for family, demands in timeline.certain.items():
        chooser = CopyChooser(timeline, partial(holding, family), taking, tariff.premium)
        cost += chooser.cheapest(timeline.copies[family], demands)[0]
    return cost
