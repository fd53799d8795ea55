"""The format of a provider profile. Every key is optional."""

import re
from math import inf
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, Field, model_validator

from outlast.io.read.models import Amount, Count, JsonObject, Positive, Seconds, StrictModel
from outlast.llm.prompt.counting import TokenModel
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.address import clean_base_url
from outlast.llm.providers.prices import Prices, Rates

DEFAULT_LIMIT = 128_000
FORMAT = 1
_USUAL_TIERS = ("", "auto", "default", "standard", "standard_only", "on_demand")

_OWN_FIELDS = {
    "model": "Set `model` at the top of the profile",
    "messages": "The scenario writes it. Remove it",
    "tools": "The scenario writes it. Remove it",
    "stream": "Use --stream or --no-stream",
    "max_tokens": "Each call asks for its scripted reply's length. Remove it",
    "max_completion_tokens": "Each call asks for its scripted reply's length. Remove it",
}


def variable_name(text: str) -> str:
    """The name of an environment variable. A refusal never quotes it, as it may be the key."""
    name = text.strip()
    key_like = len(name) >= 24 and re.search("[a-z]", name) and re.search(r"\d", name)
    if key_like or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError("give the name of a variable, such as OPENAI_API_KEY, not the key itself")
    return name


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise ValueError("a header's name holds only letters, digits and hyphens. Correct it")
    if name.lower() in ("content-length", "transfer-encoding"):
        raise ValueError("this header is set for each request. Remove it")
    return name


def _header_value(text: str) -> str:
    if not (text.isascii() and text.strip().isprintable()):
        raise ValueError("a header's value must be one line of ASCII. Correct it")
    if re.search(r"\$(\{\w+\}|[A-Z_]{4,})", text):
        raise ValueError("variables are not expanded here. For a bearer key, use `api_key_env`")
    return text.strip()


def _extra_fields(body: dict[str, Any]) -> dict[str, Any]:
    for name, fix in _OWN_FIELDS.items():
        if name in body:
            raise ValueError(f"`{name}` cannot be set here. {fix}")
    return body


HeaderName = Annotated[str, AfterValidator(_header_name)]
HeaderValue = Annotated[str, AfterValidator(_header_value)]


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
        return inf if self.ttl is None else self.ttl + self.grace

    @property
    def hourly(self) -> bool:
        """Whether this is the one-hour cache, which markers must ask for and which costs more."""
        return self.rule == "breakpoint" and self.ttl == 3600

    @model_validator(mode="before")
    @classmethod
    def _breakpoints_are_exact(cls, data: Any) -> Any:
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
    body: Annotated[JsonObject, AfterValidator(_extra_fields)] = Field(default_factory=dict)
    """Extra body fields for every request."""

    @property
    def edits_context(self) -> bool:
        """Whether the server is asked to clear or compact what it is sent."""
        return bool(self.body.get("context_management") or self.body.get("compaction"))

    @property
    def tier(self) -> str:
        """The service tier that `body` asks for, such as `flex` or `fast`; "" for the usual one."""
        return self.tier_of(Usage())

    def tier_of(self, usage: Usage) -> str:
        """The tier that served a call: the one that its reply names, or else the one asked for."""
        speed = usage.speed or self.body.get("speed")
        service = usage.service_tier or self.body.get("service_tier")
        named = (tier.lower() for tier in (speed, service) if isinstance(tier, str))
        return next((tier for tier in named if tier not in _USUAL_TIERS), "")

    def cost(self, usage: Usage) -> float | None:
        """The bill in the reply, or else the price. None if a count that matters is unknown."""
        prompt, cached, output = usage.prompt_tokens, usage.cached_tokens, usage.output_tokens
        if usage.billed_cost is not None or self.prices is None or prompt is None or output is None:
            return usage.billed_cost
        rates = self.prices.at(prompt)
        if cached is None and self.cache.rule != "none" and rates.cached != rates.input:
            return None
        # A provider that bills for writes reports them.
        return self.prices.cost(prompt, cached or 0, usage.cache_write_tokens or 0, output)


# From each version on. A later model than these is taken to be like the last.
_MINIMUMS = {
    "opus": {(3, 0): 1024, (4, 5): 4096, (4, 7): 2048, (4, 8): 1024, (5, 0): 512},
    "sonnet": {(3, 0): 1024, (5, 5): 512},
    "haiku": {(3, 0): 2048, (4, 5): 4096, (5, 5): 512},
    "fable": {(3, 0): 512},
}
_VERSION = r"(?P<major>\d)(?:[-.](?P<minor>\d))?(?!\d)"
_FAMILY = f"(?P<family>{'|'.join(_MINIMUMS)})"


def claude_version(model: str) -> tuple[str, tuple[int, int]] | None:
    """A Claude's family and version. Any seller's spelling will do, dated or not."""
    for name in (f"claude-{_FAMILY}-{_VERSION}", f"claude-{_VERSION}-{_FAMILY}"):
        if found := re.search(name, model.lower()):
            return found["family"], (int(found["major"]), int(found["minor"] or 0))
    return None


def cache_minimum(model: str) -> int | None:
    """None unless it is a Claude."""
    family, version = claude_version(model) or ("", (0, 0))
    steps = _MINIMUMS.get(family, {})
    return next((steps[start] for start in reversed(steps) if start <= version), None)


FIVE_MINUTES, HOUR = 300, 3_600
WRITE_PREMIUMS = {FIVE_MINUTES: 1.25, HOUR: 2.0}
"""Times the input price."""

AnyRates = TypeVar("AnyRates", bound=Rates)


def offers_lifetimes(provider: Provider) -> bool:
    cache, quirks = provider.cache, provider.quirks
    return cache.rule == "breakpoint" and quirks.cache_control and cache.ttl in WRITE_PREMIUMS


def with_lifetime(provider: Provider, seconds: float | None) -> Provider:
    """The provider as it is, unless it offers that lifetime."""
    was = provider.cache.ttl
    if seconds == was or seconds not in WRITE_PREMIUMS or not offers_lifetimes(provider):
        return provider
    factor = WRITE_PREMIUMS[int(seconds or 0)] / WRITE_PREMIUMS[int(was or 0)]
    cache = provider.cache.model_copy(update={"ttl": seconds})
    prices = provider.prices and _dearer_writes(provider.prices, factor)
    return provider.model_copy(update={"cache": cache, "prices": prices})


def _dearer_writes(rates: AnyRates, factor: float) -> AnyRates:
    changes: dict[str, object] = {"cache_write": rates.cache_write * factor}
    if isinstance(rates, Prices):
        changes["tiers"] = tuple(_dearer_writes(tier, factor) for tier in rates.tiers)
    return rates.model_copy(update=changes)
