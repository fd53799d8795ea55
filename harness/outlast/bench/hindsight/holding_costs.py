"""Prices a token at each call of a conversation, and a piece over a stretch of calls."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple, Self

from outlast.bench.hindsight.timeline import CallInfo, Piece
from outlast.llm.providers.prices import Prices

# A profile without prices still gets a schedule, planned with these typical ratios.
_ASSUMED_PRICES = Prices(input=1, cached=0.1, cache_write=1, output=4)


class TokenPrices(NamedTuple):
    """The dollars that one token costs at one call."""

    read: float
    """The price of input that is read from the cache."""
    plain: float
    """The price of input that is neither read from the cache nor written to it."""
    write: float
    """The price of input that is written to the cache."""
    output: float

    @classmethod
    def at(cls, info: CallInfo) -> Self:
        """Return the call's prices, taking the lowest of each over all price tiers."""
        prices = info.provider.prices or _ASSUMED_PRICES
        cache = info.provider.cache
        bills_writes = cache.rule == "breakpoint" and cache.bills_writes
        tiers = (prices, *prices.tiers)
        plain = min(rates.input for rates in tiers)
        write = min(rates.cache_write for rates in tiers) if bills_writes else plain
        read = plain if cache.rule == "none" else min(rates.cached for rates in tiers)
        output = min(rates.output for rates in tiers)
        per_token = info.scale / 1e6
        # The planning relies on read <= plain <= write, and lower prices keep the bound valid.
        plain = min(plain, write)
        read = min(read, plain)
        return cls(read * per_token, plain * per_token, write * per_token, output / 1e6)


class HoldingCosts:
    """The least that keeping tokens in the prompt can cost, if no removal ever uncaches them.

    A token pays the cached price at every call that sends it. It pays an entry cost on top
    whenever it is not in the cache: when it first arrives, and at each cold call.
    """

    def __init__(
        self,
        prices: Sequence[TokenPrices],
        cold: Sequence[bool],
        penalties: Mapping[int, float] | None = None,
    ) -> None:
        """`penalties` adds to a token's price at some calls, to steer a plan away from them."""
        self.prices = prices
        self.cold = cold
        penalties = penalties or {}
        read_costs = (price.read + penalties.get(call, 0) for call, price in enumerate(prices))
        self.read_cost_before = [0.0, *accumulate(read_costs)]
        """For each call, what a token that is always cached has cost at all earlier calls."""
        self.write_premium = max(price.write - price.plain for price in prices)
        self._entry_if_sent_once = [price.plain - price.read for price in prices]
        self._entry_if_kept = [self._entry_to_keep(call) for call in range(len(prices))]
        reentries = (cost if cold[call] else 0 for call, cost in enumerate(self._entry_if_kept))
        self._reentry_cost_before = [0.0, *accumulate(reentries)]

    def entry_cost(self, call: int, *, stays: bool) -> float:
        """Return what an uncached token costs above the cached price.

        `stays` says whether the next call sends the token too.
        """
        return self._entry_if_kept[call] if stays else self._entry_if_sent_once[call]

    def holding_cost(self, piece: Piece, last: int) -> float:
        """Return the cost of sending the piece at every call from its arrival to `last`."""
        first = piece.arrival
        if last < first:
            return 0
        size = piece.min_size
        cached_on_arrival = piece.always_cached
        if not self.cold[first]:
            cached_on_arrival = max(cached_on_arrival, piece.seen_tokens)
        cost = size * (self.read_cost_before[last + 1] - self.read_cost_before[first])
        cost += max(0, size - cached_on_arrival) * self.entry_cost(first, stays=last > first)
        if last > first:
            reentries = self._reentry_cost_before[last] - self._reentry_cost_before[first + 1]
            if self.cold[last]:
                reentries += self._entry_if_sent_once[last]
            cost += (size - piece.always_cached) * reentries
        return cost

    def _entry_to_keep(self, call: int) -> float:
        """Return the entry cost of a token that the next call sends too."""
        sent_once = self._entry_if_sent_once
        if call + 1 == len(self.prices) or self.cold[call + 1]:
            return sent_once[call]
        # The token is written to the cache, unless paying the plain price twice costs less.
        price = self.prices[call]
        return min(price.write - price.read, sent_once[call] + sent_once[call + 1])
