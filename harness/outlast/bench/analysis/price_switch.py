"""At which price of cached tokens another arm would be the cheaper."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from outlast.bench.analysis.comparison import TIE, equal_work
from outlast.bench.analysis.steps import RunningTotals
from outlast.bench.analysis.verdict import Arms, Verdict
from outlast.llm.providers.prices import Prices


@dataclass(frozen=True)
class PriceSwitch:
    cached_price: float
    """US dollars per million cached tokens."""
    above: bool
    arm: str
    """The cheaper one above, or else below, that price."""


def price_switch(arms: Arms, verdict: Verdict, prices: Prices | None) -> PriceSwitch | None:
    """The nearest price of cached tokens, from free to full price, at which the winner changes.

    An arm that reads the prices would act otherwise at another, so nothing is claimed of it.
    """
    if not (prices and verdict.winner and verdict.measure == "work_cost") or prices.tiers:
        return None
    steady = {
        a for a in verdict.contenders if not any(t.summary.read_prices for t in arms[a].values())
    }
    switches = []
    for rival in steady - set(verdict.cheapest) if verdict.winner in steady else ():
        work = [(theirs, ours) for _, theirs, ours in equal_work(arms[rival], arms[verdict.winner])]
        if any(spent.cached_tokens is None for pair in work for spent in pair):
            return None
        theirs, ours = (_CostLine.of(side, prices) for side in zip(*work, strict=True))
        ends = (0, prices.input)
        if any(theirs.at(price) < ours.at(price) * (1 - TIE) for price in ends):
            price = (theirs.rest - ours.rest) / (ours.cached - theirs.cached)
            switches.append(PriceSwitch(price, theirs.cached < ours.cached, rival))
    return min(switches, key=lambda s: (abs(s.cached_price - prices.cached), s.arm), default=None)


class _CostLine(NamedTuple):
    """An arm's cost as the price of cached tokens varies."""

    cached: float
    """Millions of tokens."""
    rest: float

    @classmethod
    def of(cls, spent: Sequence[RunningTotals], prices: Prices) -> "_CostLine":
        cached = sum(each.cached_tokens or 0 for each in spent) / 1e6
        return cls(cached, sum(each.work_cost or 0 for each in spent) - cached * prices.cached)

    def at(self, price: float) -> float:
        return self.rest + self.cached * price
