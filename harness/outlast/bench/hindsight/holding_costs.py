"""What a token costs at each call of a conversation."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

from outlast.bench.hindsight.timeline import CallInfo, Piece
from outlast.llm.providers.prices import Prices

_ASSUMED = Prices(input=1, cached=0.1, cache_write=1, output=4)


class TokenPrices(NamedTuple):
    """In dollars."""

    read: float
    plain: float
    write: float
    output: float

    @classmethod
    def at(cls, moment: CallInfo) -> Self:
        """The least of each over all tiers."""
        prices, cache = moment.provider.prices or _ASSUMED, moment.provider.cache
        bills_writes = cache.rule == "breakpoint" and cache.bills_writes
        tiers = (prices, *prices.tiers)
        plain = min(rates.input for rates in tiers)
        write = min(rates.cache_write for rates in tiers) if bills_writes else plain
        read = plain if cache.rule == "none" else min(rates.cached for rates in tiers)
        output = min(rates.output for rates in tiers)
        each = moment.scale / 1e6
        read, plain = min(read, plain, write), min(plain, write)
        return cls(read * each, plain * each, write * each, output / 1e6)


class HoldingCosts:
    """The least that holding a token can cost, if no edit ever uncaches it."""

    def __init__(
        self,
        prices: Sequence[TokenPrices],
        cold: Sequence[bool],
        tolls: Mapping[int, float] | None = None,
    ) -> None:
        self.prices, self.cold = prices, cold
        rents = (each.read + (tolls or {}).get(call, 0) for call, each in enumerate(prices))
        self.rent = [0.0, *accumulate(rents)]
        """What a token that is always cached has cost before each call."""
        self.premium = max(each.write - each.plain for each in prices)
        self._once = [each.plain - each.read for each in prices]
        # To be read by the next call it must be written, unless paying in full twice costs less.
        self._kept = [
            once if ends else min(each.write - each.read, once + again)
            for each, once, again, ends in zip(
                prices, self._once, [*self._once[1:], 0], [*cold[1:], True], strict=True
            )
        ]
        self._rewrites = [0.0, *accumulate(k * c for k, c in zip(self._kept, cold, strict=True))]

    def entering(self, call: int, *, stays: bool) -> float:
        """Beyond its rent, for a token that is not cached."""
        return self._kept[call] if stays else self._once[call]

    def holding(self, piece: Piece, last: int) -> float:
        first, size = piece.arrival, piece.least
        if last < first:
            return 0
        found = piece.lasting if self.cold[first] else max(piece.lasting, piece.echo)
        cost = size * (self.rent[last + 1] - self.rent[first])
        cost += max(0, size - found) * self.entering(first, stays=last > first)
        if last > first:
            rewrites = self._rewrites[last] - self._rewrites[first + 1]
            cost += (size - piece.lasting) * (rewrites + self.cold[last] * self._once[last])
        return cost
