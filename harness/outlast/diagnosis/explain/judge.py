"""Weighing each request against the one before it, with a cache that never fails to ask."""

import json
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

from outlast.diagnosis.explain import shortfalls
from outlast.diagnosis.explain.accounting import CacheState, PricedRequest, RequestProvider
from outlast.diagnosis.explain.breaks import BreakCandidate, suspects
from outlast.diagnosis.explain.findings import Finding
from outlast.llm.prompt.hashes import hashes_of
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator
from outlast.llm.traffic.continuation import RequestOutline
from outlast.llm.traffic.exchange import Exchange

_WINDOW = 2_000_000


@dataclass(frozen=True)
class RequestCheck:
    size: int
    cached: int | None
    """As reported."""
    cost: float | None
    warm: CacheState
    suspects: list[BreakCandidate]
    """Its differences, the first of which that the provider does not overlook is its break."""
    overlooked: set[Hashable]
    """The kinds of difference that its usage shows to be harmless."""
    beside_a_break: list[Finding]
    without_a_break: list[Finding]

    def findings(self, overlooked: Collection[Hashable]) -> list[Finding]:
        broke = next((each.broke for each in self.suspects if each.kind not in overlooked), None)
        return [broke, *self.beside_a_break] if broke else self.without_a_break


class RequestChecker:
    """For the requests that share one cache, in order."""

    def __init__(self, provider: Provider) -> None:
        perfect = {"ttl": None, "miss_rate": 0, "minimum": 0, "capacity": None}
        rule = provider.cache.model_copy(update={**perfect, "last_prompt_only": False})
        self._simulator = Simulator(provider.model_copy(update={"cache": rule}), _WINDOW)
        self.counter = self._simulator.counter
        self._reports_hits = False
        self._put_off: dict[int, tuple[Exchange, int]] = {}
        self._openings: set[str] = set()

    def weigh(
        self, exchange: Exchange, terms: RequestProvider, warm: CacheState | None
    ) -> RequestCheck:
        """`warm` is from the judgement of the request that this one continues."""
        provider = terms.provider
        if provider.cache.rule == "block" and not exchange.breaks:
            local = self._size_for_now(exchange)
            simulated = local
        else:
            for earlier, _ in self._put_off.values():
                self._simulate(earlier)
            self._put_off.clear()
            local, simulated = self._simulate(exchange)
        usage = exchange.response.usage
        self._reports_hits |= bool(usage.cached_tokens) or not terms.inferred
        if provider.quirks.silent_on_miss and self._reports_hits and usage.cached_tokens is None:
            usage = replace(usage, cached_tokens=0)
        call = PricedRequest(exchange, usage, terms, local, simulated, warm or CacheState())
        figures = call.size, call.cached, call.bill, call.left()
        if warm is None:
            opening = hashes_of(exchange.request).prefix_hash
            found = shortfalls.of_first(call, opening_seen=opening in self._openings)
            self._openings.add(opening)
            return RequestCheck(*figures, [], set(), [], found)
        listed, overlooked = suspects(call)
        if exchange.follows_gap:
            listed = [each for each in listed if not _paid_earlier(call, each)]
            if exchange.breaks or _skips_a_turn(exchange, warm):
                # The lost request may have been this conversation's, and what it left is unknown.
                return RequestCheck(*figures, listed, overlooked, [], [])
        beside = shortfalls.of_break(call) if listed else []
        return RequestCheck(*figures, listed, overlooked, beside, shortfalls.of_append(call))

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


def _paid_earlier(call: PricedRequest, suspect: BreakCandidate) -> bool:
    """Whether the hit reaches past the difference, so that a lost request must have made it."""
    beyond = (call.cached or 0) - call.simulated
    return beyond > max(suspect.broke.reread_tokens, call.rule.block)


def _skips_a_turn(exchange: Exchange, warm: CacheState) -> bool:
    """Whether the model has answered more than once since the request that this one extends."""
    outline = RequestOutline(exchange.request)
    return sum(turn >= warm.messages - len(outline.opening) for turn in outline.turns) > 1
