"""Weighing one request against the one before it: an append, a break or a miss, and its price."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from outlast.diagnosis.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.causes.change import describe_change
from outlast.diagnosis.findings import Break, Miss
from outlast.providers.profile import Provider
from outlast.simulator.cache import Simulator
from outlast.traces.continuation import Outline, new_turn
from outlast.traces.exchange import Exchange, sent_index
from outlast.wire.difference import common_prefix, first_difference, is_miss
from outlast.wire.messages import Request
from outlast.wire.tokenizers import WIDTH

SHORTEST_LIFETIME = 300
"""Seconds. Where a profile states no lifetime, a miss after a longer pause is taken for expiry."""
_WINDOW = 2_000_000


class Warm(NamedTuple):
    """What a conversation is known to have left in the provider's cache, and when."""

    tokens: int
    time: float | None


@dataclass(frozen=True)
class Judgement:
    size: int
    cached: int | None
    """As reported."""
    warm: Warm
    broke: Break | None = None
    missed: Miss | None = None


class Judge:
    """For the requests that share one cache, in order."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        # A cache that never fails, so that what it loses is the client's doing.
        perfect = {"ttl": None, "miss_rate": 0, "minimum": 0, "capacity": None}
        rule = provider.cache.model_copy(update={**perfect, "last_prompt_only": False})
        self._simulator = Simulator(provider.model_copy(update={"cache": rule}), _WINDOW)
        self.counter = self._simulator.counter
        self._put_off: dict[int, tuple[Exchange, int]] = {}

    def weigh(self, exchange: Exchange, warm: Warm | None) -> Judgement:
        """`warm` is from the verdict on the request that this one continues."""
        response = exchange.response
        if self.provider.cache.rule == "block" and not exchange.breaks:
            local, simulated = self._size_for_now(exchange), 0
        else:
            for earlier, _ in self._put_off.values():
                self._simulate(earlier)
            self._put_off.clear()
            local, simulated = self._simulate(exchange)
        call = _Call(self, exchange, local, simulated, warm or Warm(0, None))
        broke = missed = None
        if exchange.link is not None:
            missed = call.miss()
            if exchange.link.broken is not None:
                broke = call.break_with(exchange.link.broken, exchange.link.places, missed)
        # A call with no usage may never have been answered.
        held = call.size if response.usage.prompt_tokens else call.expected
        left = Warm(held, call.warm.time if response.failed else exchange.time)
        return Judgement(call.size, call.cached, left, broke, missed)

    def _size_for_now(self, exchange: Exchange) -> int:
        """Under the block rule an append covers what it extends, and only a break asks the cache.

        So only the newest of a line of appends is simulated, once a break comes.
        """
        request, extended = exchange.request, exchange.link.index if exchange.link else -1
        if extended in self._put_off:
            earlier, size = self._put_off[extended]
            added = request.messages[len(earlier.request.messages) :]
            size += sum(self.counter.message(message).size for message in added)
        else:
            size = self.counter.size(request)
        if not exchange.response.failed:
            self._put_off.pop(extended, None)
            self._put_off[exchange.index] = exchange, size
        return size

    def _simulate(self, exchange: Exchange) -> tuple[int, int]:
        """Its size and what it would find cached. Each set of cache parameters is a model apart."""
        request, response = exchange.request, exchange.response
        scope = {**request.params, "model": json.dumps(request.cache_params, sort_keys=True)}
        forecast = self._simulator.read(replace(request, params=scope), 0)
        if not response.failed:
            self._simulator.write(forecast, response.message, 0)
        return forecast.prompt_tokens, forecast.cached_tokens


class _Call:
    def __init__(
        self, judge: Judge, exchange: Exchange, local: int, simulated: int, warm: Warm
    ) -> None:
        self.provider, self.counter = judge.provider, judge.counter
        self.exchange, self.warm = exchange, warm
        usage = exchange.response.usage
        self.size = usage.prompt_tokens or local
        self.cached = usage.cached_tokens if usage.prompt_tokens else None
        if usage.prompt_tokens and self.provider.quirks.silent_on_miss:
            self.cached = self.cached or 0
        self.scale = self.size / max(1, local)
        self.simulated = self._cacheable(round(simulated * self.scale))
        self.idle = None
        if exchange.time is not None and warm.time is not None:
            self.idle = max(0, exchange.time - warm.time)

    @property
    def expected(self) -> int:
        """What the provider could have read, going by its own earlier count."""
        held = self._cacheable(min(self.warm.tokens, self.size))
        if self.provider.cache.rule == "block" and not self.exchange.breaks:
            return held - held % self.provider.cache.block
        return min(held, self.simulated)

    def miss(self) -> Miss | None:
        if (cached := self.cached) is None:
            return None
        short = self.expected - cached
        missed = is_miss(cached, self.expected, self.provider.cache.block, forecast=False)
        expired = self._outlived(self.provider.cache.ttl or SHORTEST_LIFETIME)
        # How much an edit loses depends on the provider's rule, so only a pause excuses a break.
        if not (missed if cached else short > 0) or (self.exchange.breaks and not expired):
            return None
        cause = Cause.EXPIRY if expired else Cause.PROVIDER
        common = self._finding(cause, short, short)
        return Miss(**common, cached_tokens=cached, idle_seconds=self.idle)

    def break_with(
        self, before: Request, places: Sequence[int | None], missed: Miss | None
    ) -> Break:
        exchange, request = self.exchange, self.exchange.request
        difference = first_difference(before, request)
        assert difference is not None
        change = describe_change(before, request, difference)
        tools_first = self.provider.cache.first == "tools"
        old, new = (
            self.counter.prompt(side, tools_first=tools_first) for side in (before, request)
        )
        shared = common_prefix(old.tokens, new.tokens) // WIDTH
        later = Outline(request)
        turn = later.history[new_turn(Outline(before), later) :]
        fresh = sum(self.counter.message(message).size for message in turn)
        resent = round(min(old.size, new.size - fresh) * self.scale)
        reported = None if missed else self.cached
        reread = max(0, resent - (self.simulated if reported is None else reported))
        cold = missed or (reported is None and self._outlived(self.provider.cache.ttl))
        paid = 0 if cold or not self._cacheable(resent) else reread
        return Break(
            **self._finding(change.cause, reread, paid),
            section=difference.section,
            message=sent_index(difference.message, places, exchange.places),
            position=0 if difference.section == "params" else min(1, shared / max(1, new.size)),
            before=change.before,
            after=change.after,
            predicted=reported is None,
        )

    def _outlived(self, lifetime: float | None) -> bool:
        return lifetime is not None and self.idle is not None and self.idle > lifetime

    def _cacheable(self, tokens: int) -> int:
        rule = self.provider.cache
        return tokens if rule.rule != "none" and tokens >= rule.minimum else 0

    def _finding(self, cause: Cause, reread: int, paid: int) -> dict[str, Any]:
        """`paid` is the part of `reread` that would otherwise have come from the cache."""
        exchange, prices, cost = self.exchange, self.provider.prices, None
        assert exchange.link is not None
        if prices is not None:
            rates = prices.at(self.size)
            full = rates.cache_write if self.provider.cache.rule == "breakpoint" else rates.input
            cost = paid * (full - rates.cached) / 1e6
        trial, call = exchange.call or (None, None)
        return {
            "request": exchange.index,
            "previous": exchange.link.index,
            "cause": cause,
            "prompt_tokens": self.size,
            "reread_tokens": reread,
            "cost": cost,
            "advice": ADVICE[cause],
            "trial": trial and str(trial),
            "call": call,
        }
