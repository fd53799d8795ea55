"""Gives the runner a trial's hindsight schedules, and the lower bound on its cost.

The bound pretends that a removal uncaches nothing and that the window is endless. Pieces then do
not affect each other, so the least cost of each family can be found alone, and the results added.
"""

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
    """What the `hindsight` arm knows of one trial, from reading its whole script."""

    def __init__(self, rounds: Iterable[Round], conditions: TrialConditions) -> None:
        self._timelines = read_script(rounds, conditions)

    def player(self, conversation: str) -> SchedulePlayer:
        """Search for the conversation's cheapest schedule, and return a player of it."""
        return SchedulePlayer(cheapest_schedule(self._timelines[conversation]))

    def bound(self) -> float | None:
        """Return the trial's lower bound in dollars, or None if a price is unknown."""
        timelines = self._timelines.values()
        priced = all(info.provider.prices for timeline in timelines for info in timeline.call_infos)
        return sum(map(lower_bound, timelines)) if priced else None


def lower_bound(timeline: Timeline) -> float:
    """Return the dollars, output included, that any schedule of the conversation must cost."""
    call_infos = timeline.call_infos
    prices = [TokenPrices.at(info) for info in call_infos]
    costs = HoldingCosts(prices, [info.surely_cold for info in call_infos])
    cost = sum(costs.holding_cost(piece, timeline.last_call(piece)) for piece in timeline.mandatory)
    for call, (info, price) in enumerate(zip(call_infos, prices, strict=True)):
        cost += info.output * price.output + info.opening * price.read
        cost += (info.opening - info.opening_cached) * costs.entry_cost(call, stays=True)
    return cost + _cost_of_demands(timeline, costs)


def _cost_of_demands(timeline: Timeline, costs: HoldingCosts) -> float:
    """Return the least cost of meeting the demands that no schedule can avoid."""
    prompt_sizes = timeline.mandatory_sizes()
    edits = set(timeline.edits.values())
    fetches_at = Counter(
        demand.call
        for demands in timeline.unavoidable_demands.values()
        for demand in demands
        if demand.fetch
    )
    paying_family: dict[Piece, Hashable] = {}

    def holding_cost(family: Hashable, piece: Piece, last: int) -> float:
        # An edit may serve several families, but is sent only once.
        if piece in edits and paying_family.setdefault(piece, family) != family:
            return 0
        return costs.holding_cost(piece, last)

    def switching_cost(copy: Piece, demand: Demand) -> float:
        if copy is not demand.fetch or timeline.inline:
            return 0
        price = costs.prices[demand.call]
        # One extra call can fetch several things, so they share the cost of its prompt.
        share = prompt_sizes[demand.call] / fetches_at[demand.call]
        return demand.fetch_output_tokens * price.output + share * price.read

    cost = 0.0
    for family, demands in timeline.unavoidable_demands.items():
        chooser = CopyChooser(
            timeline, partial(holding_cost, family), switching_cost, costs.write_premium
        )
        family_cost, _ = chooser.cheapest(timeline.copies[family], demands)
        cost += family_cost
    return cost
