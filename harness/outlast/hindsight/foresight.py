"""All that the `hindsight` arm knows of one trial."""

from collections.abc import Iterable

from outlast.hindsight.floor import floor_of
from outlast.hindsight.measuring import TrialConditions
from outlast.hindsight.player import SchedulePlayer
from outlast.hindsight.reading import read_script
from outlast.hindsight.search import cheapest_schedule
from outlast.scenario.script import Round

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
