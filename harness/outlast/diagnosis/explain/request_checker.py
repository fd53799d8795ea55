"""Checks each request against the one that it continues, for breaks and misses.

The requests also go through a simulated cache that never expires or fails. Its hit is the most that
the real cache could have given.
"""

import json
from collections.abc import Collection, Hashable
from dataclasses import dataclass, replace

from outlast.diagnosis.explain import shortfalls
from outlast.diagnosis.explain.accounting import CacheState, PricedRequest, RequestProvider
from outlast.diagnosis.explain.breaks import BreakCandidate, break_candidates
from outlast.diagnosis.explain.findings import Finding
from outlast.llm.prompt.hashes import hashes_of
from outlast.llm.prompt.messages import Request
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.attachments import with_attachments_as_text
from outlast.llm.simulator.cache import Simulator
from outlast.llm.traffic.exchange import Exchange
from outlast.llm.traffic.outline import RequestOutline

_SIMULATED_WINDOW = 2_000_000


@dataclass(frozen=True)
class RequestCheck:
    """The figures and the possible findings of one request.

    Which findings hold is decided last, because a later request may show that the provider
    ignores a kind of difference.
    """

    size: int
    cached: int | None
    """The cache hit that the provider reported."""
    cost: float | None
    cache_after: CacheState
    candidates: list[BreakCandidate]
    """The request's differences. The first that the provider does not ignore is the break."""
    ignored_kinds: set[Hashable]
    """The kinds of difference that the request's usage shows to be harmless."""
    beside_a_break: list[Finding]
    without_a_break: list[Finding]

    def findings(self, ignored_kinds: Collection[Hashable]) -> list[Finding]:
        """Returns the findings that hold if the provider ignores these kinds of difference."""
        for candidate in self.candidates:
            if candidate.kind not in ignored_kinds:
                return [candidate.finding, *self.beside_a_break]
        return self.without_a_break


class RequestChecker:
    """Checks the requests that share one cache, in the order in which they were sent."""

    def __init__(self, provider: Provider) -> None:
        perfect = {"ttl": None, "miss_rate": 0, "minimum": 0, "capacity": None}
        rule = provider.cache.model_copy(update={**perfect, "last_prompt_only": False})
        self._simulator = Simulator(provider.model_copy(update={"cache": rule}), _SIMULATED_WINDOW)
        self.counter = self._simulator.counter
        self._reports_hits = False
        self._deferred: dict[int, tuple[Exchange, int]] = {}
        self._openings: set[str] = set()

    def check(
        self, exchange: Exchange, profile: RequestProvider, cache_before: CacheState | None
    ) -> RequestCheck:
        """Returns a request's figures and possible findings.

        `cache_before` is what the request that it continues left in the cache, or None if it
        continues no request.
        """
        provider = profile.provider
        if provider.cache.rule == "block" and not exchange.breaks:
            own_size = self._defer_simulation(exchange)
            simulated = own_size
        else:
            for earlier, _ in self._deferred.values():
                self._simulate(earlier)
            self._deferred.clear()
            own_size, simulated = self._simulate(exchange)
        usage = exchange.response.usage
        self._reports_hits |= bool(usage.cached_tokens) or not profile.inferred
        if provider.quirks.silent_on_miss and self._reports_hits and usage.cached_tokens is None:
            usage = replace(usage, cached_tokens=0)
        call = PricedRequest(
            exchange, usage, profile, own_size, simulated, cache_before or CacheState()
        )
        figures = call.size, call.cached, call.cost, call.cache_after()
        if cache_before is None:
            opening = hashes_of(exchange.request).prefix_hash
            findings = shortfalls.findings_for_first(call, opening_seen=opening in self._openings)
            self._openings.add(opening)
            return RequestCheck(*figures, [], set(), [], findings)
        candidates, ignored_kinds = break_candidates(call)
        if exchange.follows_gap:
            candidates = [
                candidate
                for candidate in candidates
                if not _broke_in_missing_request(call, candidate)
            ]
            if exchange.breaks or _skips_a_turn(exchange, cache_before):
                # The missing request may belong to this conversation, and left an unknown cache.
                return RequestCheck(*figures, candidates, ignored_kinds, [], [])
        beside = shortfalls.findings_beside_break(call) if candidates else []
        return RequestCheck(
            *figures, candidates, ignored_kinds, beside, shortfalls.findings_for_append(call)
        )

    def _defer_simulation(self, exchange: Exchange) -> int:
        """Returns a request's size, and puts off simulating it until a break comes.

        Under the block rule an append caches all that it extends, and only a break needs the
        simulated cache. So only the newest in a series of appends is ever simulated.
        """
        request = exchange.request
        previous_index = exchange.link.index if exchange.link else -1
        if previous_index in self._deferred:
            earlier, size = self._deferred[previous_index]
            added = replace(request, messages=request.messages[len(earlier.request.messages) :])
            size += sum(self.counter.message(m).size for m in self._countable(added).messages)
        else:
            size = self.counter.size(self._countable(request))
        if not exchange.response.failed:
            self._deferred.pop(previous_index, None)
            self._deferred[exchange.index] = exchange, size
        return size

    def _simulate(self, exchange: Exchange) -> tuple[int, int]:
        """Returns a request's size and its simulated hit, and adds the request to the cache.

        Each set of cache parameters has its own cache, so it is simulated as a separate model.
        """
        request, response = self._countable(exchange.request), exchange.response
        params = {**request.params, "model": json.dumps(request.cache_params, sort_keys=True)}
        forecast = self._simulator.read(replace(request, params=params), 0)
        if not response.failed:
            self._simulator.write(forecast, response.message, 0)
        return forecast.prompt_tokens, forecast.cached_tokens

    def _countable(self, request: Request) -> Request:
        return with_attachments_as_text(request, self.counter.model.scale)


def _broke_in_missing_request(call: PricedRequest, candidate: BreakCandidate) -> bool:
    """Returns whether the hit reaches past the difference.

    If so, a request that is missing from the trace must have made the change and paid for it.
    """
    beyond = (call.cached or 0) - call.simulated
    return beyond > max(candidate.finding.reread_tokens, call.rule.block)


def _skips_a_turn(exchange: Exchange, cache_before: CacheState) -> bool:
    """Whether the model has answered more than once since the request that this one extends."""
    outline = RequestOutline(exchange.request)
    return sum(turn >= cache_before.messages - len(outline.opening) for turn in outline.turns) > 1
