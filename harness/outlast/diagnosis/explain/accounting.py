"""One request in the provider's own terms: its size, hit and rates, and what it leaves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.explain.findings import timestamp
from outlast.diagnosis.explain.markers import RequestMarkers, read_marks
from outlast.io.read.fields import as_str, at
from outlast.llm.prompt.counting import TokenCounter, counter_for
from outlast.llm.prompt.usage import CacheLifetime, Usage, cache_lifetime
from outlast.llm.providers.prices import MILLION
from outlast.llm.providers.profile import HOUR, Provider
from outlast.llm.traffic.exchange import Exchange

SHORTEST_LIFETIME = 300
"""Seconds. Where a profile states no lifetime, a miss after a longer pause is taken for expiry."""
_ASKED_LIFETIMES = {"in_memory": SHORTEST_LIFETIME, "1h": HOUR, "12h": 12 * HOUR}


class RequestProvider(NamedTuple):
    provider: Provider
    inferred: bool = False
    """Whether the profile comes from the model's name, and so may not be that of its host."""


class CacheState(NamedTuple):
    """What a conversation is known to have left in the provider's cache, and when."""

    tokens: int = 0
    """The prompt that was last read."""
    time: float | None = None
    lifetime: float | None = None
    stored: int | None = None
    """How much of it was cached or written, if the provider said."""
    marks: RequestMarkers | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    """What is no part of the prompt, and still breaks some providers' caches."""
    billing_line: str = ""
    sent: int = 0
    """The size of the last prompt, even if no usage shows that it was read."""
    messages: int = 0
    """How many the last prompt had."""
    last_write: CacheLifetime | None = None
    """The lifetime of the last call that wrote to the cache."""


@dataclass
class PricedRequest:
    exchange: Exchange
    usage: Usage
    terms: RequestProvider
    local: int
    """Its size by our count."""
    local_hit: int
    """What a cache that never fails would have read, by our count."""
    warm: CacheState

    def __post_init__(self) -> None:
        self.provider, self.rule = self.terms.provider, self.terms.provider.cache
        self.counter: TokenCounter = counter_for(self.provider.tokens)
        self.size = self.usage.context_tokens or self.local
        hit = self.usage.cached_tokens if self.usage.prompt_tokens else None
        self.cached = hit and min(hit, self.size)
        self.scale = self.size / max(1, self.local)
        self.simulated = self.cacheable(round(self.local_hit * self.scale))
        now, then = self.exchange.time, self.warm.time
        self.idle = None if now is None or then is None else max(0, now - then)

    @cached_property
    def marks(self) -> RequestMarkers | None:
        marked = self.rule.rule == "breakpoint"
        return read_marks(self.exchange.request, self.provider, self.counter) if marked else None

    @cached_property
    def settings(self) -> tuple[tuple[str, Any], ...]:
        params = self.exchange.request.params
        choice = params.get("tool_choice")
        usual = choice in (None, "auto", {"type": "auto"}, {"mode": "AUTO"})
        speed = "fast" if params.get("speed") == "fast" else None
        return ("tool_choice", "auto" if usual else choice), ("speed", speed)

    @cached_property
    def held(self) -> int:
        """What it could read if it only appended, going by the provider's own earlier count."""
        held = self.cacheable(min(self.warm.tokens, self.size))
        return held - held % self.rule.block

    @cached_property
    def opening(self) -> int:
        """The tools and the system prompt."""
        request = self.exchange.request
        history = request.messages[request.system_length :]
        sizes = sum(self.counter.message(message).size for message in history)
        return round((self.local - sizes - self.counter.priming) * self.scale)

    @property
    def expired(self) -> bool:
        return (self.idle or 0) > (self.warm.lifetime or SHORTEST_LIFETIME)

    @property
    def bill(self) -> float | None:
        return self.provider.cost(self._usage_by_lifetime)

    def cacheable(self, tokens: int) -> int:
        return tokens if self.rule.rule != "none" and tokens >= self.rule.minimum else 0

    def left(self) -> CacheState:
        """What the next request of its conversation will find."""
        warm, usage, line = self.warm, self.usage, self.exchange.billing_line
        counted = bool(usage.prompt_tokens)
        # A call with no usage may never have been answered.
        kept = min(self.held, self.simulated) if self.exchange.breaks else self.held
        if self.exchange.response.failed:
            return warm._replace(
                tokens=kept, stored=None, settings=self.settings, billing_line=line
            )
        written = usage.cache_write_tokens if counted else None
        stored = None if written is None else (self.cached or 0) + written
        tokens = self.size if counted else kept
        return CacheState(
            tokens=tokens,
            time=self.exchange.time,
            lifetime=self._lifetime,
            stored=stored,
            marks=self.marks,
            settings=self.settings,
            billing_line=line,
            sent=self.size,
            messages=len(self.exchange.request.messages),
            last_write=cache_lifetime(self._usage_by_lifetime, warm.last_write),
        )

    def finding(self, cause: Cause, reread: int, paid: int, *, written: bool) -> dict[str, Any]:
        """What all findings have. `paid` is the part of `reread` that could have been a hit.

        `written` says whether those tokens go into the cache, should the usage not tell.
        """
        exchange = self.exchange
        trial, call = exchange.call or (None, None)
        return {
            "request": exchange.index,
            "previous": exchange.link.index if exchange.link else None,
            "cause": cause,
            "prompt_tokens": self.size,
            "reread_tokens": reread,
            "cost": self._extra(paid, written),
            "advice": ADVICE[cause],
            "trial": trial and str(trial),
            "call": call,
            "model": self.provider.model or as_str(exchange.request.params.get("model")),
            "time": timestamp(exchange.time),
        }

    def _extra(self, tokens: int, written: bool) -> float | None:
        """What they cost above cached ones, at the mean rate of this call's uncached tokens."""
        if self.provider.prices is None:
            return None
        rates = self.provider.prices.at(self.size)
        usage = self._usage_by_lifetime
        written_share = float(written and self.rule.rule == "breakpoint")
        if self.cached is not None:
            uncached = max(1, self.size - self.cached)
            written_share = min(1, (usage.cache_write_tokens or 0) / uncached)
        if usage.cache_write_tokens:
            one_hour_share = (usage.cache_write_1h_tokens or 0) / usage.cache_write_tokens
        else:
            one_hour_share = float(self._marked_lifetime == "1h")
        mean_rate = rates.microdollars(
            fresh=1 - written_share,
            written=written_share,
            written_1h=written_share * one_hour_share,
        )
        return tokens * (mean_rate - rates.cached) / MILLION

    @property
    def _marked_lifetime(self) -> CacheLifetime | None:
        return self.marks.lifetime if self.marks else None

    @cached_property
    def _usage_by_lifetime(self) -> Usage:
        """The usage, in which the markers decide the lifetime of writes that it does not split."""
        usage = self.usage
        if usage.cache_write_1h_tokens is None and self._marked_lifetime == "1h":
            return replace(usage, cache_write_1h_tokens=usage.cache_write_tokens)
        return usage

    @property
    def _lifetime(self) -> float | None:
        params, ttl = self.exchange.request.params, self.rule.ttl
        asked = at(params.get("prompt_cache_options"), "ttl") or params.get(
            "prompt_cache_retention"
        )
        usage = self._usage_by_lifetime
        # Only a call that reports its writes is known to have written nothing.
        previous = None if usage.cache_write_tokens is None else self.warm.last_write
        if cache_lifetime(usage, previous or self._marked_lifetime) == "1h":
            return HOUR
        if self.terms.inferred and "ttl" in self.rule.assumed:
            ttl = ttl and min(ttl, SHORTEST_LIFETIME)
        return _ASKED_LIFETIMES.get(as_str(asked), ttl)
