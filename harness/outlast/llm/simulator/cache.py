"""Forecasts what a provider's prompt cache would read and write for each request.

One `Simulator` is one cache, shared by every request that it is shown. The profile's rule decides
which prefix hits (see `rules`). This module then applies what all rules have in common: the
shortfall, whole blocks, the minimum size, random misses, expiry and capacity.
"""

import heapq
import itertools
import json
import random
from collections.abc import Mapping
from math import inf
from typing import Any, NamedTuple

from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.messages import OUTPUT_LIMITS, Message, Request
from outlast.llm.prompt.prompt import Prompt, TokenSequence
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import DEFAULT_LIMIT, Provider
from outlast.llm.simulator.rules import RULES, CacheDecision
from outlast.llm.simulator.shared import SharedPrefix
from outlast.llm.simulator.tree import PrefixTree

WINDOWS_HELD = 4
"""How many context windows a cache holds, if its profile gives no capacity."""
_THINKING_PARAMS = ("thinking", "output_config", "reasoning", "reasoning_effort")
# These keep caches apart only on a server whose profile names one as its `isolation_field`.
_ISOLATION_PARAMS = ("cache_salt", "prompt_cache_isolation_key")
_sorted_json = json.JSONEncoder(sort_keys=True).encode


class Forecast(NamedTuple):
    """What the provider would report for one request."""

    prompt_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    reusable_tokens: int
    """The prefix shared with earlier calls: what a perfect cache would have read."""
    ttft_ms: float | None
    """The modelled time to the first token. It is None if the profile has no prefill speed."""
    scope: bytes
    """Requests share a cache only if their scopes are equal."""
    tokens: TokenSequence
    decision: CacheDecision

    def usage(self, output: int | None) -> Usage:
        """Returns the forecast as the usage of a call whose reply had `output` tokens."""
        return Usage(self.prompt_tokens, self.cached_tokens, self.cache_write_tokens, output)


class CacheHints(NamedTuple):
    """What a log or a scenario says about the cache in one call, which no rule could predict."""

    scale: float = 1
    """The provider's count of this prompt, for each token of ours."""
    found: int = 0
    """Tokens that traffic outside the log had cached. The tools and system prompt stay cached."""
    holds: int | None = None
    """The most tokens that the call may read from the cache."""
    shared: SharedPrefix | None = None
    unmarked: bool = False
    """Whether the request has no marker on purpose, so that it neither reads nor writes."""


NO_HINTS = CacheHints()


class Simulator:
    """A provider's prompt cache.

    Call `read` when a request arrives, and `write` with the time at which its answer starts. Times
    are seconds on any one clock. Reads must come in order of time.
    """

    def __init__(self, provider: Provider, limit: int | None = None, seed: object = 0) -> None:
        self.provider = provider
        self.counter = counter_for(provider.tokens)
        self._default_capacity = WINDOWS_HELD * (limit or provider.context_limit or DEFAULT_LIMIT)
        self._prompt = Prompt(self.counter, tools_first=provider.cache.first == "tools")
        self._cache = PrefixTree()
        self._every_prompt = PrefixTree()
        """What a perfect cache would hold. It never expires."""
        self._warm_openings = PrefixTree()
        """The tools and system prompts that traffic outside a log keeps cached."""
        self._random = random.Random(str(seed))
        self._pending_writes: list[tuple[float, int, Forecast, Message | None]] = []
        """A heap, ordered by the time at which each write becomes readable."""
        self._order = itertools.count()
        self._keyed_params: Mapping[str, Any] | None = None
        self._keys = (b"", "")
        """The `_cache_keys` of those parameters, which seldom change between calls."""

    def read(self, request: Request, now: float, hints: CacheHints = NO_HINTS) -> Forecast:
        """Returns what the provider would report for a request that arrives at `now`."""
        settings = self.provider.cache
        self._apply_pending_writes(now)
        self._expire(now)
        params = {name: request.params[name] for name in request.params.keys() - OUTPUT_LIMITS}
        if params != self._keyed_params:
            self._keyed_params, self._keys = params, self._cache_keys(request)
        scope, history_settings = self._keys
        prompt = self._prompt.show(request, history_settings)
        match = self._cache.match(scope, prompt.tokens)
        decision = RULES["none" if hints.unmarked else settings.rule](
            settings, request, prompt, match
        )

        scale = hints.scale
        size = round(prompt.size * scale)
        shared_hit = hints.shared.hit(settings, request, prompt) if hints.shared else 0
        rule_hit = max(decision.hit, shared_hit) * scale - settings.shortfall
        hit = max(rule_hit, self._warm_tokens(scope, prompt, hints))
        cached = min(size, max(self._cacheable(round(hit)), hints.found))
        cached = int(min(cached, inf if hints.holds is None else hints.holds))
        if settings.miss_rate and self._random.random() < settings.miss_rate:
            cached = 0
        stored = self._cacheable(round(decision.stored * scale))
        written = max(0, stored - cached) if decision.bills_writes else 0

        reusable = round(max(self._note_prompt(scope, prompt, now), shared_hit) * scale)

        speed = self.provider.prefill_speed
        ttft_ms = (size - cached) / speed * 1000 if speed else None
        return Forecast(size, cached, written, reusable, ttft_ms, scope, prompt.tokens, decision)

    def write(self, forecast: Forecast, reply: Message | None, answered: float) -> None:
        """Makes what a call stored readable from the time `answered` on."""
        heapq.heappush(self._pending_writes, (answered, next(self._order), forecast, reply))

    def adopt(self, request: Request, now: float) -> None:
        """Caches a request at once, because the same model cached it under another lifetime."""
        self._store(self.read(request, now), None, now)

    def _apply_pending_writes(self, now: float) -> None:
        while self._pending_writes and self._pending_writes[0][0] <= now:
            answered, _, forecast, reply = heapq.heappop(self._pending_writes)
            self._store(forecast, reply, answered)

    def _note_prompt(self, scope: bytes, prompt: Prompt, now: float) -> int:
        """Adds a prompt to the perfect cache, and returns how much of it was there already."""
        perfect, capacity = self._every_prompt, self.provider.cache.capacity or 0
        size_before = perfect.size
        perfect.store(scope, prompt.tokens, now)
        new_tokens = perfect.size - size_before
        perfect.shrink(max(self._default_capacity, capacity, prompt.size))
        return prompt.size - new_tokens

    def _warm_tokens(self, scope: bytes, prompt: Prompt, hints: CacheHints) -> float:
        """Returns how much of the tools and system prompt other traffic keeps cached."""
        if hints.found:
            length = min(round(hints.found / hints.scale), prompt.opening_size)
            self._warm_openings.store(scope, prompt.tokens.first(length), now=0)
        if self._warm_openings.size == 0:
            return 0
        return self._warm_openings.match(scope, prompt.tokens).length * hints.scale

    def _store(self, forecast: Forecast, reply: Message | None, now: float) -> None:
        settings = self.provider.cache
        prompt, decision = forecast.tokens, forecast.decision
        tokens = prompt.first(decision.stored)
        entries = decision.entries
        messages_end = prompt.size - self.counter.priming
        if settings.output and reply is not None and decision.stored >= messages_end:
            # This provider also caches the reply that it generated.
            tokens = prompt.first(messages_end).then(self.counter.message(reply).tokens)
            entries = (*entries, tokens.size) if entries else ()
        self._expire(now)
        if settings.last_prompt_only:
            self._cache = PrefixTree()
        self._cache.store(forecast.scope, tokens, now, entries)
        self._cache.shrink(settings.capacity or self._default_capacity)

    def _expire(self, now: float) -> None:
        self._cache.expire(now - self.provider.cache.lifetime)

    def _cacheable(self, tokens: int) -> int:
        """Rounds tokens down to whole blocks, or to 0 if they are below the minimum."""
        settings = self.provider.cache
        whole_blocks = tokens - tokens % settings.block
        return whole_blocks if whole_blocks >= settings.minimum else 0

    def _cache_keys(self, request: Request) -> tuple[bytes, str]:
        """Returns the parameters whose change loses all of the cache, and those for its history.

        Claude keeps the tools and the system prompt when its thinking or `tool_choice` changes.
        """
        params = request.params
        given = request.cache_params
        whole = {name: given[name] for name in given if name not in _ISOLATION_PARAMS}
        history = {}
        if self.provider.api == "anthropic" or "claude" in str(params.get("model")):
            history = {name: whole.pop(name) for name in _THINKING_PARAMS if name in whole}
            if params.get("tool_choice") not in (None, "auto", {"type": "auto"}):
                history["tool_choice"] = params["tool_choice"]
            whole["fast"] = params.get("speed") == "fast"
        whole["isolation"] = params.get(self.provider.cache.isolation_field or "")
        return _sorted_json(whole).encode(), _sorted_json(history) if history else ""
