"""One request in the provider's own terms: its size, hit and rates, and what it leaves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.explain.findings import timestamp
from outlast.diagnosis.explain.markers import RequestMarkers, read_marks
from outlast.io.read.fields import as_str, at
from outlast.llm.prompt.counting import TokenCounter, counter_for
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import Provider
from outlast.llm.traffic.exchange import Exchange

SHORTEST_LIFETIME = 300
"""Seconds. Where a profile states no lifetime, a miss after a longer pause is taken for expiry."""
_HOUR = 3_600
_ASKED_LIFETIMES = {"in_memory": SHORTEST_LIFETIME, "1h": _HOUR, "12h": 12 * _HOUR}


class RequestProvider(NamedTuple):
    provider: Provider
    hourly: Provider
    """The same, at the prices of the one-hour cache."""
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
        usage = self.usage
        cost = self.provider.cost(usage)
        if cost is None or usage.billed_cost is not None:
            return cost
        return cost + self._hourly_share * ((self.terms.hourly.cost(usage) or cost) - cost)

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
        time, lifetime = self.exchange.time, self._lifetime
        sent = self.size, len(self.exchange.request.messages)
        return CacheState(tokens, time, lifetime, stored, self.marks, self.settings, line, *sent)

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
        hourly = (self.terms.hourly.prices or self.provider.prices).at(self.size)
        write = rates.cache_write + self._hourly_share * (hourly.cache_write - rates.cache_write)
        share = float(written and self.rule.rule == "breakpoint")
        if self.cached is not None:
            share = min(1, (self.usage.cache_write_tokens or 0) / max(1, self.size - self.cached))
        return tokens * (rates.input + share * (write - rates.input) - rates.cached) / 1e6

    @property
    def _hourly_share(self) -> float:
        """Of what it writes."""
        hourly, written = self.exchange.response.served.hourly_tokens, self.usage.cache_write_tokens
        if hourly is not None and written:
            return min(1, hourly / written)
        return float(bool(self.marks and self.marks.hourly))

    @property
    def _lifetime(self) -> float | None:
        params, ttl = self.exchange.request.params, self.rule.ttl
        asked = at(params.get("prompt_cache_options"), "ttl") or params.get(
            "prompt_cache_retention"
        )
        if self._hourly_share > 0.5:
            return _HOUR
        if self.terms.inferred and "ttl" in self.rule.assumed:
            ttl = ttl and min(ttl, SHORTEST_LIFETIME)
        return _ASKED_LIFETIMES.get(as_str(asked), ttl)
