"""The simulator: one cache, shared by every request that it is shown."""

import heapq
import itertools
import random
from math import inf
from typing import NamedTuple

from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.messages import Message, Request, json_bytes
from outlast.llm.prompt.prompt import Prompt, TokenSequence
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import DEFAULT_LIMIT, Provider
from outlast.llm.simulator.rules import RULES, CacheDecision
from outlast.llm.simulator.tree import PrefixTree

WINDOWS_HELD = 4


class Forecast(NamedTuple):
    """What the provider would report for one request."""

    prompt_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    reusable_tokens: int
    """The prefix shared with earlier calls: what a perfect cache would have read."""
    ttft_ms: float | None
    """Modelled, if the profile has a prefill speed."""
    scope: bytes
    tokens: TokenSequence
    ruling: CacheDecision

    def usage(self, output: int | None) -> Usage:
        return Usage(self.prompt_tokens, self.cached_tokens, self.cache_write_tokens, output)


class CacheHints(NamedTuple):
    """What a log shows of one call, and no rule could know."""

    scale: float = 1
    """The provider's count of this prompt, for each token of ours."""
    found: int = 0
    """Tokens that were cached from elsewhere. Those of the tools and system prompt stay so."""
    holds: int | None = None
    """It read no more than this."""


NO_HINTS = CacheHints()


class Simulator:
    """Call `read` when a request arrives, and `write` with the time at which its answer starts.

    Times are seconds on any one clock. Reads must come in order of time.
    """

    def __init__(self, provider: Provider, limit: int | None = None, seed: object = 0) -> None:
        self.provider = provider
        self.counter = counter_for(provider.tokens)
        self._windows = WINDOWS_HELD * (limit or provider.context_limit or DEFAULT_LIMIT)
        self._prompt = Prompt(self.counter, tools_first=provider.cache.first == "tools")
        self._held = PrefixTree()
        self._seen = PrefixTree()
        self._lasting = PrefixTree()
        self._chance = random.Random(str(seed))
        self._unanswered: list[tuple[float, int, Forecast, Message | None]] = []
        self._order = itertools.count()

    def read(self, request: Request, now: float, logged: CacheHints = NO_HINTS) -> Forecast:
        settings = self.provider.cache
        while self._unanswered and self._unanswered[0][0] <= now:
            answered, _, forecast, reply = heapq.heappop(self._unanswered)
            self._store(forecast, reply, answered)
        self._expire(now)
        prompt = self._prompt.show(request)
        scope = self._scope(request)
        ruling = RULES[settings.rule](
            settings, request, prompt, self._held.match(scope, prompt.tokens)
        )
        scale, size = logged.scale, round(prompt.size * logged.scale)
        hit = max(ruling.hit * scale - settings.shortfall, self._kept_warm(scope, prompt, logged))
        cached = min(size, max(self._rounded(round(hit)), logged.found))
        cached = int(min(cached, inf if logged.holds is None else logged.holds))
        if settings.miss_rate and self._chance.random() < settings.miss_rate:
            cached = 0
        stored = self._rounded(round(ruling.stored * scale))
        written = max(0, stored - cached) if ruling.bills_writes else 0
        reusable = round(self._seen.match(scope, prompt.tokens).length * scale)
        self._seen.store(scope, prompt.tokens, now)
        self._seen.shrink(max(self._windows, settings.capacity or 0, prompt.size))
        speed = self.provider.prefill_speed
        ttft_ms = (size - cached) / speed * 1000 if speed else None
        return Forecast(size, cached, written, reusable, ttft_ms, scope, prompt.tokens, ruling)

    def write(self, forecast: Forecast, reply: Message | None, answered: float) -> None:
        """Make what the call stored readable from the time `answered` on."""
        heapq.heappush(self._unanswered, (answered, next(self._order), forecast, reply))

    def adopt(self, request: Request, now: float) -> None:
        """Hold what the same model cached under another lifetime."""
        self._store(self.read(request, now), None, now)

    def _kept_warm(self, scope: bytes, prompt: Prompt, logged: CacheHints) -> float:
        if logged.found:
            length = min(round(logged.found / logged.scale), prompt.opening_size)
            self._lasting.store(scope, prompt.tokens.first(length), 0)
        is_used = self._lasting.size > 0
        return self._lasting.match(scope, prompt.tokens).length * logged.scale if is_used else 0

    def _store(self, forecast: Forecast, reply: Message | None, now: float) -> None:
        settings, prompt, ruling = self.provider.cache, forecast.tokens, forecast.ruling
        tokens, entries = prompt.first(ruling.stored), ruling.entries
        messages_end = prompt.size - self.counter.priming
        if settings.output and reply is not None and ruling.stored >= messages_end:
            tokens = prompt.first(messages_end).then(self.counter.message(reply).tokens)
            entries = (*entries, tokens.size) if entries else ()
        self._expire(now)
        if settings.last_prompt_only:
            self._held = PrefixTree()
        self._held.store(forecast.scope, tokens, now, entries)
        self._held.shrink(settings.capacity or self._windows)

    def _expire(self, now: float) -> None:
        self._held.expire(now - self.provider.cache.lifetime)

    def _rounded(self, tokens: int) -> int:
        settings = self.provider.cache
        whole_blocks = tokens - tokens % settings.block
        return whole_blocks if whole_blocks >= settings.minimum else 0

    def _scope(self, request: Request) -> bytes:
        fields = ("model", self.provider.cache.isolation_field or "")
        return json_bytes([request.params.get(name) for name in fields])
