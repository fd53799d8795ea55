"""Defines and validates a provider profile, in which every key is optional.

A profile says where a model is served, what it costs, how its prompt cache behaves and what its
requests need. The functions at the end derive a profile's variant for another cache lifetime.
"""

import re
from math import inf
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from outlast.io.read.models import Amount, Count, JsonObject, Positive, Seconds, StrictModel
from outlast.llm.prompt.counting import TokenModel
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.address import clean_base_url
from outlast.llm.providers.assumptions import EditAssumptions
from outlast.llm.providers.prices import Prices, Rates

DEFAULT_LIMIT = 128_000
"""The context window of a profile that gives none."""
FORMAT = 1
FIVE_MINUTES = 300
HOUR = 3_600
WRITE_PREMIUMS = {FIVE_MINUTES: 1.25, HOUR: 2.0}
"""Anthropic's price of a cache write at each lifetime, as a multiple of the input price."""

_SHORTEST_KEY = 24
_USUAL_TIERS = ("", "auto", "default", "standard", "standard_only", "on_demand")

# Outlast writes these body fields itself. Each comes with the advice for a profile that sets it.
_RESERVED_BODY_FIELDS = {
    "model": "Set `model` at the top of the profile",
    "messages": "The scenario writes it. Remove it",
    "tools": "The scenario writes it. Remove it",
    "stream": "Use --stream or --no-stream",
    "max_tokens": "Each call asks for its scripted reply's length. Remove it",
    "max_completion_tokens": "Each call asks for its scripted reply's length. Remove it",
}


def variable_name(text: str) -> str:
    """Checks that `text` names an environment variable, and returns the name.

    The error never quotes the text, as that may be the key itself.
    """
    name = text.strip()
    key_like = len(name) >= _SHORTEST_KEY and re.search("[a-z]", name) and re.search(r"\d", name)
    if key_like or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of a variable, such as OPENAI_API_KEY, not the key itself")
    return name


def _check_header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise ValueError("a header's name holds only letters, digits and hyphens. Correct it")
    if name.lower() in ("content-length", "transfer-encoding"):
        raise ValueError("this header is set for each request. Remove it")
    return name


def _check_header_value(text: str) -> str:
    if not (text.isascii() and text.strip().isprintable()):
        raise ValueError("a header's value must be one line of ASCII. Correct it")
    if re.search(r"\$(\{\w+\}|[A-Z_]{4,})", text):
        raise ValueError("variables are not expanded here. For a bearer key, use `api_key_env`")
    return text.strip()


def _check_body_fields(body: dict[str, Any]) -> dict[str, Any]:
    for name, fix in _RESERVED_BODY_FIELDS.items():
        if name in body:
            raise ValueError(f"`{name}` cannot be set here. {fix}")
    return body


HeaderName = Annotated[str, AfterValidator(_check_header_name)]
HeaderValue = Annotated[str, AfterValidator(_check_header_value)]


class CacheRule(StrictModel):
    rule: Literal["block", "breakpoint", "unit", "none"] = "block"
    block: Positive = 64
    """Hits are rounded down to a multiple of this. Default: 64, or 1 for `breakpoint`."""
    minimum: Count = 0
    """A shorter prefix never hits."""
    shortfall: Count = 0
    """So many tokens at the end of a hit are usually not read."""
    ttl: Seconds | None = None
    """How long an entry lives after its last use. Default: for ever."""
    grace: Seconds = 0
    """How much longer it is seen to live."""
    capacity: Positive | None = None
    """Tokens held; the least recently used go first. Default: four windows."""
    last_prompt_only: bool = False
    """Each call replaces the cache, as in a llama.cpp server with one slot."""
    lookback: Positive = 20
    """For `breakpoint`: how many positions each marker searches, counting its own."""
    bills_writes: bool = True
    """For `breakpoint`: whether written tokens are reported, and so charged as such."""
    first: Literal["tools", "system"] = "tools"
    """Which of the two opens the prompt."""
    output: bool = False
    """Whether generated tokens are cached too."""
    isolation_field: str | None = None
    """The body field whose value keeps caches apart. Each trial sends an id of its own in it."""
    miss_rate: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of calls that find nothing, drawn from the seed."""
    source: str | None = None
    """Where the rule comes from, and when."""
    assumed: tuple[str, ...] = ()
    """The keys that are guesses, not documented or measured."""

    @property
    def lifetime(self) -> float:
        """The seconds for which an unused entry can still be read, grace included."""
        return inf if self.ttl is None else self.ttl + self.grace

    @property
    def is_one_hour(self) -> bool:
        """Whether this is the one-hour cache, which markers must ask for and which costs more."""
        return self.rule == "breakpoint" and self.ttl == HOUR

    @model_validator(mode="before")
    @classmethod
    def _default_block_for_breakpoints(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("rule") == "breakpoint":
            return {"block": 1, **data}
        return data


class Quirks(StrictModel):
    """What this provider needs in a request, or leaves out of a reply."""

    output_limit: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    temperature: Amount | None = None
    """Sent only if given."""
    assistant_fields: JsonObject = Field(default_factory=dict)
    """Added to each scripted assistant message that lacks them."""
    tool_call_fields: JsonObject = Field(default_factory=dict)
    """Added to each scripted tool call."""
    reasoning_field: Literal["reasoning_content", "reasoning", "none"] = "reasoning_content"
    """Where an earlier reply's reasoning goes in Chat Completions. `none` leaves it out."""
    reasoning_reserve: Count = 0
    """Tokens that a cap sets aside for each call, if the output limit does not bound reasoning."""
    cache_control: bool = False
    """Mark the system prompt and the newest message, unless the arm places markers itself."""
    markers: Literal["cache_control", "prompt_cache_breakpoint", "none"] = "cache_control"
    """How cache markers are written. With `none`, an arm's markers are left out."""
    session_field: str | None = None
    """A body field that routes a trial's calls to one cache. It is given the trial's id."""
    session_header: HeaderName | None = None
    """The same, as a header."""
    silent_on_miss: bool = False
    """A reply without a cached count means that nothing was cached, not that it is unknown."""
    cached_count_hint: str | None = None
    """What to tell a user whose server never reports cached tokens."""


class Provider(StrictModel):
    name: str = "generic"
    """Default: the file's stem."""
    description: str = ""
    base_url: Annotated[str, AfterValidator(clean_base_url)] | None = None
    api: Literal["chat", "anthropic", "responses"] = "chat"
    """What `base_url` speaks: Chat Completions, Anthropic Messages or OpenAI Responses."""
    api_key_env: Annotated[str, AfterValidator(variable_name)] | None = None
    """The environment variable that holds the key for `base_url`."""
    model: str | None = None
    context_limit: Positive | None = None
    prices: Prices | None = None
    price_provider: str | None = None
    """The provider's id in genai-prices, used if there are no `prices`; or `none`."""
    price_source: str | None = None
    """Where `prices` comes from, and when."""
    cache: CacheRule = Field(default_factory=CacheRule)
    tokens: TokenModel = Field(default_factory=TokenModel)
    prefill_speed: Annotated[Amount, Field(gt=0)] | None = None
    """Uncached tokens read per second. With it, time to first token is modelled."""
    quirks: Quirks = Field(default_factory=Quirks)
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    """Extra headers for every request."""
    body: Annotated[JsonObject, AfterValidator(_check_body_fields)] = Field(default_factory=dict)
    """Extra body fields for every request."""
    assumptions: EditAssumptions = Field(default_factory=EditAssumptions)
    """What is assumed of the server's clearing and compaction, where its maker does not say."""

    @model_validator(mode="after")
    def _check_one_hour_rate(self) -> Self:
        every_tier = (self.prices, *self.prices.tiers) if self.prices else ()
        if self.cache.is_one_hour and any(rates.cache_write_1h is not None for rates in every_tier):
            raise ValueError(
                "with `ttl: 1h` every write is for one hour. Give its rate as "
                "`prices.cache_write`, and remove `cache_write_1h`"
            )
        return self

    @property
    def edits_context(self) -> bool:
        """Whether the server is asked to clear, compact or truncate what it is sent."""
        asked = self.body.get("context_management") or self.body.get("compaction")
        return bool(asked) or self.body.get("truncation") == "auto"

    @property
    def tier(self) -> str:
        """The service tier that `body` asks for, such as `flex` or `fast`; "" for the usual one."""
        return self.tier_of(Usage())

    def tier_of(self, usage: Usage) -> str:
        """Returns the tier that served a call: as its reply names it, or else as was asked for."""
        speed = usage.speed or self.body.get("speed")
        service_tier = usage.service_tier or self.body.get("service_tier")
        for tier in (speed, service_tier):
            if isinstance(tier, str) and tier.lower() not in _USUAL_TIERS:
                return tier.lower()
        return ""

    def cost(self, usage: Usage) -> float | None:
        """Returns a call's cost: the bill in its reply, or else its usage at these prices.

        The result is None if there are no prices, or if a count that matters is unknown.
        """
        if usage.billed_cost is not None:
            return usage.billed_cost
        if self.prices is None or usage.prompt_tokens is None or usage.output_tokens is None:
            return None
        if usage.cached_tokens is None and self.cache.rule != "none":
            rates = self.prices.at(usage.prompt_tokens)
            if rates.cached != rates.input:
                return None
        # A missing count of writes is zero, because a provider that bills for them reports them.
        return self.prices.cost(usage)


def offers_lifetimes(provider: Provider) -> bool:
    """Returns whether a request can choose between the five-minute and the one-hour cache."""
    cache, quirks = provider.cache, provider.quirks
    return cache.rule == "breakpoint" and quirks.cache_control and cache.ttl in WRITE_PREMIUMS


def with_lifetime(provider: Provider, seconds: float | None) -> Provider:
    """Returns the provider with this cache lifetime, and with its rate in `prices.cache_write`.

    A provider that does not offer the lifetime is returned unchanged. Where the prices do not state
    the rate, it follows from Anthropic's proportion between the two lifetimes.
    """
    current = provider.cache.ttl
    if seconds == current or seconds not in WRITE_PREMIUMS or not offers_lifetimes(provider):
        return provider
    factor = WRITE_PREMIUMS[int(seconds or 0)] / WRITE_PREMIUMS[int(current or 0)]

    def write_rate(rates: Rates) -> float:
        if seconds == HOUR and rates.cache_write_1h is not None:
            return rates.cache_write_1h
        return rates.cache_write * factor

    cache = provider.cache.model_copy(update={"ttl": seconds})
    prices = provider.prices.with_write_rate(write_rate) if provider.prices else None
    return provider.model_copy(update={"cache": cache, "prices": prices})
