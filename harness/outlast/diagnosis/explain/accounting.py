"""Works out one request's size, cache hit and cost, and what it leaves in the cache.

Our tokenizer and the provider's disagree, so our counts are scaled to the prompt size that the
provider reported.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from outlast.diagnosis.explain.causes.catalogue import ADVICE, Cause
from outlast.diagnosis.explain.causes.change import OUTPUT_SCHEMA
from outlast.diagnosis.explain.findings import timestamp
from outlast.diagnosis.explain.markers import RequestMarkers, read_markers
from outlast.io.read.fields import as_str, at
from outlast.llm.prompt.counting import TokenCounter, counter_for
from outlast.llm.prompt.difference import SHORTEST_LIFETIME
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.usage import CacheLifetime, Usage, cache_lifetime
from outlast.llm.providers.prices import MILLION
from outlast.llm.providers.profile import HOUR, Provider
from outlast.llm.simulator.attachments import with_attachments_as_text
from outlast.llm.traffic.exchange import Exchange

_REQUESTED_LIFETIMES = {"in_memory": SHORTEST_LIFETIME, "1h": HOUR, "12h": 12 * HOUR}
_GEMINI_SCHEMAS = (
    "responseSchema",
    "responseJsonSchema",
    "response_schema",
    "response_json_schema",
)
_SCHEMA_PATHS = (
    "response_format.json_schema",
    "text.format.schema",
    "output_format",
    "outputConfig.textFormat",
    *(f"{holder}{name}" for holder in ("generationConfig.", "") for name in _GEMINI_SCHEMAS),
)


class RequestProvider(NamedTuple):
    """The provider profile that applies to a request."""

    provider: Provider
    inferred: bool = False
    """Whether the profile comes from the model's name, and so may not be that of its host."""
    charged: float | None = None
    """What a run charged for the request, which then stands in place of its price."""


class CacheState(NamedTuple):
    """What a conversation is known to have left in the provider's cache, and when."""

    tokens: int = 0
    """The size of the last prompt that the provider is known to have read."""
    time: float | None = None
    lifetime: float | None = None
    stored: int | None = None
    """How much of that prompt was cached or written, if the provider said."""
    markers: RequestMarkers | None = None
    settings: tuple[tuple[str, Any], ...] = ()
    """The parameters outside the prompt whose change breaks some providers' caches."""
    billing_line: str = ""
    sent: int = 0
    """The size of the last prompt, even if no usage shows that it was read."""
    messages: int = 0
    """How many messages the last prompt had."""
    last_write: CacheLifetime | None = None
    """The lifetime of the last call that wrote to the cache."""


@dataclass
class PricedRequest:
    """A request with its usage, its provider's rules and the cache state that it met."""

    exchange: Exchange
    usage: Usage
    profile: RequestProvider
    own_size: int
    """The prompt's size by our count."""
    own_hit: int
    """What a cache that never fails would have read, by our count."""
    cache_before: CacheState

    def __post_init__(self) -> None:
        self.provider = self.profile.provider
        self.rule = self.provider.cache
        self.counter: TokenCounter = counter_for(self.provider.tokens)
        self.size = self.usage.context_tokens or self.own_size
        reported_hit = self.usage.cached_tokens if self.usage.prompt_tokens else None
        self.cached = None if reported_hit is None else min(reported_hit, self.size)
        # This factor turns our token counts into the provider's.
        self.scale = self.size / max(1, self.own_size)
        self.simulated = self.cacheable(round(self.own_hit * self.scale))
        now, last_used = self.exchange.time, self.cache_before.time
        self.idle = None if now is None or last_used is None else max(0, now - last_used)

    def countable(self, request: Request) -> Request:
        """Returns a request in the form that is counted, with text for its images and documents."""
        return with_attachments_as_text(request, self.counter.model.scale)

    @cached_property
    def markers(self) -> RequestMarkers | None:
        """The request's cache markers, or None if the provider's cache does not use markers."""
        if self.rule.rule != "breakpoint":
            return None
        return read_markers(self.countable(self.exchange.request), self.provider, self.counter)

    @cached_property
    def settings(self) -> tuple[tuple[str, Any], ...]:
        """The parameters outside the prompt whose change breaks some providers' caches."""
        params = self.exchange.request.params
        choice = params.get("tool_choice")
        is_default = choice in (None, "auto", {"type": "auto"}, {"mode": "AUTO"})
        speed = "fast" if params.get("speed") == "fast" else None
        return (
            (OUTPUT_SCHEMA, _output_schema(dict(params))),
            ("tool_choice", "auto" if is_default else choice),
            ("speed", speed),
        )

    @cached_property
    def expected_hit(self) -> int:
        """The hit to expect if the request only appended, by the provider's earlier count."""
        tokens = self.cacheable(min(self.cache_before.tokens, self.size))
        return tokens - tokens % self.rule.block

    @cached_property
    def opening(self) -> int:
        """The tokens of the tools and the system prompt."""
        request = self.countable(self.exchange.request)
        history = request.messages[request.system_length :]
        history_tokens = sum(self.counter.message(message).size for message in history)
        return round((self.own_size - history_tokens - self.counter.priming) * self.scale)

    @property
    def resent(self) -> int:
        """The most tokens of this prompt that the request before it can have sent."""
        return min(self.cache_before.sent, self.size)

    @property
    def expired(self) -> bool:
        """Whether the pause before this request was longer than the cache's lifetime."""
        return (self.idle or 0) > (self.cache_before.lifetime or SHORTEST_LIFETIME)

    @property
    def cost(self) -> float | None:
        if self.profile.charged is not None:
            return self.profile.charged
        return self.provider.cost(self._usage_by_lifetime)

    def cacheable(self, tokens: int) -> int:
        """Returns `tokens`, or 0 if the provider would not cache a prefix of that size."""
        return tokens if self.rule.rule != "none" and tokens >= self.rule.minimum else 0

    def cache_after(self) -> CacheState:
        """Returns the cache state that the next request of this conversation will meet."""
        before, usage, billing_line = self.cache_before, self.usage, self.exchange.billing_line
        has_usage = bool(usage.prompt_tokens)
        # A call with no usage may never have been answered.
        kept = min(self.expected_hit, self.simulated) if self.exchange.breaks else self.expected_hit
        if self.exchange.response.failed:
            return before._replace(
                tokens=kept, stored=None, settings=self.settings, billing_line=billing_line
            )
        written = usage.cache_write_tokens if has_usage else None
        stored = None if written is None else (self.cached or 0) + written
        tokens = self.size if has_usage else kept
        return CacheState(
            tokens=tokens,
            time=self.exchange.time,
            lifetime=self._lifetime,
            stored=stored,
            markers=self.markers,
            settings=self.settings,
            billing_line=billing_line,
            sent=self.size,
            messages=len(self.exchange.request.messages),
            last_write=cache_lifetime(self._usage_by_lifetime, before.last_write),
        )

    def finding_fields(
        self, cause: Cause, reread: int, paid: int, *, written: bool
    ) -> dict[str, Any]:
        """Returns the fields that all kinds of finding share.

        `reread` is the tokens that were processed again, and `paid` is the part of them that could
        have been a hit. `written` says whether those tokens go into the cache, in case the usage
        does not tell.
        """
        exchange = self.exchange
        trial, call = exchange.call or (None, None)
        return {
            "request": exchange.index,
            "previous": exchange.link.index if exchange.link else None,
            "cause": cause,
            "prompt_tokens": self.size,
            "reread_tokens": reread,
            "cost": self._extra_cost(paid, written),
            "advice": ADVICE[cause],
            "trial": trial and str(trial),
            "call": call,
            "model": self.provider.model or as_str(exchange.request.params.get("model")),
            "time": timestamp(exchange.time),
        }

    def _extra_cost(self, tokens: int, written: bool) -> float | None:
        """Returns how many dollars more these tokens cost than a cache hit would have.

        They are priced at the mean rate of this call's uncached tokens.
        """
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
        return self.markers.lifetime if self.markers else None

    @cached_property
    def _usage_by_lifetime(self) -> Usage:
        """The usage, in which the markers decide the lifetime of writes that it does not split."""
        usage = self.usage
        if usage.cache_write_1h_tokens is None and self._marked_lifetime == "1h":
            return replace(usage, cache_write_1h_tokens=usage.cache_write_tokens)
        return usage

    @property
    def _lifetime(self) -> float | None:
        """The seconds for which this prompt stays cached, or None if no limit is known."""
        params = self.exchange.request.params
        ttl = self.rule.ttl
        requested_ttl = at(params.get("prompt_cache_options"), "ttl")
        requested = requested_ttl or params.get("prompt_cache_retention")
        usage = self._usage_by_lifetime
        # Only a call that reports its writes is known to have written nothing.
        previous = None if usage.cache_write_tokens is None else self.cache_before.last_write
        if cache_lifetime(usage, previous or self._marked_lifetime) == "1h":
            return HOUR
        if self.profile.inferred and "ttl" in self.rule.assumed:
            ttl = ttl and min(ttl, SHORTEST_LIFETIME)
        return _REQUESTED_LIFETIMES.get(as_str(requested), ttl)


def _output_schema(params: dict[str, Any]) -> Any:
    """Returns the schema that a request of any API gives for its reply, or None."""
    return next(filter(None, (at(params, path) for path in _SCHEMA_PATHS)), None)
