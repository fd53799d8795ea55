"""Finds the price of cached tokens at which another arm would be cheaper than the winner.

An arm's cost is a straight line in that price, so the answer is where two such lines cross.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outlast.bench.analysis.comparison import TIE, Trials, equal_work
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.verdict import Arms, Verdict
from outlast.llm.providers.prices import MILLION, Prices


@dataclass(frozen=True)
class PriceSwitch:
    """A price of cached tokens at which the winner changes."""

    cached_price: float
    """US dollars per million cached tokens."""
    above: bool
    """Whether `arm` is the cheaper above that price. If not, it is the cheaper below."""
    arm: str


def price_switch(arms: Arms, verdict: Verdict, prices: Prices | None) -> PriceSwitch | None:
    """The nearest price of cached tokens, from free to full price, at which the winner changes.

    An arm that reads the prices would act differently at another price, so it is left out.
    """
    winner = verdict.winner
    if not prices or prices.tiers or not winner or verdict.measure != "work_cost":
        return None
    if _reads_prices(arms[winner]):
        return None
    switches = []
    for rival in verdict.contenders:
        if rival in verdict.cheapest or _reads_prices(arms[rival]):
            continue
        work = list(equal_work(arms[rival], arms[winner]))
        rival_spent = [spent for _, spent, _ in work]
        winner_spent = [spent for _, _, spent in work]
        if any(spent.cached_tokens is None for spent in rival_spent + winner_spent):
            return None
        rival_line = _CostLine.of(rival_spent, prices)
        winner_line = _CostLine.of(winner_spent, prices)
        if rival_line.at(prices.cached) <= winner_line.at(prices.cached):
            continue  # It already costs no more, and lost a tie, so no price is what bars it.
        extremes = (0, prices.input)
        if any(rival_line.at(price) < winner_line.at(price) * (1 - TIE) for price in extremes):
            above = rival_line.cached_millions < winner_line.cached_millions
            switches.append(PriceSwitch(rival_line.crossing(winner_line), above, rival))
    return min(
        switches,
        key=lambda switch: (abs(switch.cached_price - prices.cached), switch.arm),
        default=None,
    )


def _reads_prices(trials: Trials) -> bool:
    return any(trial.summary.read_prices for trial in trials.values())


class _CostLine(NamedTuple):
    """An arm's cost as the price of cached tokens varies."""

    cached_millions: float
    other_cost: float
    """The dollars spent on everything but cached tokens."""

    @classmethod
    def of(cls, totals: Sequence[RunningTotals], prices: Prices) -> "_CostLine":
        cached_millions = sum(spent.cached_tokens or 0 for spent in totals) / MILLION
        cost = sum(spent.work_cost or 0 for spent in totals)
        return cls(cached_millions, cost - cached_millions * prices.cached)

    def at(self, price: float) -> float:
        return self.other_cost + self.cached_millions * price

    def crossing(self, other: "_CostLine") -> float:
        """The price at which both arms cost the same."""
        return (self.other_cost - other.other_cost) / (other.cached_millions - self.cached_millions)
