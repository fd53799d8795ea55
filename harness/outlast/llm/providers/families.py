"""Works out a model's cache rule and prices from its name alone, however that is spelt.

A family is a group of models that follow one cache rule. It is named after the bundled profile
that describes the rule.
"""

import re
from datetime import UTC, datetime
from functools import cache

from outlast.llm.prompt.usage import CacheLifetime
from outlast.llm.providers.claude import cache_minimum
from outlast.llm.providers.load import GENERIC, REFUSES_EFFORT_NONE, load_provider
from outlast.llm.providers.price_book import PriceBook, maker_name
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.public_prices import names_seller, public_listing

# The first pattern that matches wins.
_FAMILIES = (
    (r"claude|^(opus|sonnet|haiku|fable)\b", "anthropic"),
    (r"gpt-(3|4|5(?![.-]([6-9]|1\d)\b))|^o[134]\b|^codex", "openai-blocks"),
    (r"gpt-([5-9]|1\d)", "openai"),
    (r"deepseek-(chat|reasoner)", "deepseek-chat"),
    ("deepseek", "deepseek"),
    ("gemini", "gemini"),
    ("grok", "xai"),
    ("kimi", "moonshot"),
    (r"\bglm", "zai"),
)
_OLDER_FLASH = re.compile(r"gemini-(2\.\d|3|3\.[0-4])-flash")
_OLDER_FLASH_MINIMUM = 1_024

_load_bundled = cache(load_provider)


def family(model: str) -> str | None:
    """Returns the name of the bundled profile whose cache rule the model follows, if any."""
    name = maker_name(model)
    return next((profile for pattern, profile in _FAMILIES if re.search(pattern, name)), None)


def provider_for(
    model: str,
    *,
    lifetime: CacheLifetime | None = None,
    tier: str = "",
    time: float | None = None,
    region: str = "",
    book: PriceBook | None = None,
    profile: Provider | None = None,
) -> Provider:
    """Returns a profile for the model, with its own prices and its family's or `profile`'s rule.

    With a `lifetime`, every write has that lifetime's rate. Without one, the prices hold both
    rates, for calls whose usage says which applies. A price that is unknown stays unknown.
    `tier`, `time` and `region` choose the prices, as in `PriceBook.lookup`.
    """
    if profile is None:
        name = family(model) or GENERIC
        profile = _load_bundled("anthropic-1h" if (name, lifetime) == ("anthropic", "1h") else name)
    entry = (book or PriceBook()).lookup(model, tier, time=time, region=region)
    prices = entry.prices if entry else None
    lifetime = "1h" if profile.cache.is_one_hour else lifetime
    minimum = _OLDER_FLASH_MINIMUM if _OLDER_FLASH.search(model) else cache_minimum(model)
    changes = {
        "cache": profile.cache.model_copy(update={"minimum": minimum} if minimum else {}),
        "model": model,
        "prices": prices.for_lifetime(lifetime) if prices and lifetime else prices,
        "price_source": f"the price of {maker_name(model)}" if entry else None,
        "context_limit": entry.window if entry else None,
    }
    return profile.model_copy(update=changes)


def sibling_model(provider: Provider, model: str) -> Provider | None:
    """Returns the profile for another model of the same provider, or None if it lists no such one.

    The result has that model's list prices, its window if that is known, and its cache rule.
    """
    sibling = provider.model_copy(update={"model": model})
    if not names_seller(provider):
        return None
    if (listing := public_listing(sibling, datetime.now(UTC), live=False)) is None:
        return None
    cache = provider.cache
    if same_maker(model, provider.model or "") and family(model) != family(provider.model or ""):
        cache = _load_bundled(family(model)).cache
    if minimum := cache_minimum(model):
        cache = cache.model_copy(update={"minimum": minimum})
    body = dict(provider.body)
    if REFUSES_EFFORT_NONE.search(model) and body.get("reasoning_effort") == "none":
        del body["reasoning_effort"]
    changes = {
        "prices": listing.prices,
        "price_source": listing.source,
        "context_limit": listing.window,
        "cache": cache,
        "body": body,
    }
    return sibling.model_copy(update=changes)


def documented_lifetime(model: str) -> float | None:
    """Returns how many seconds the model's usual cache lives, if its maker documents that."""
    rule = _load_bundled(family(model) or GENERIC).cache
    return None if "ttl" in rule.assumed else rule.ttl


def maker(model: str) -> str:
    """Returns who makes the model, such as `openai`, or "" if that is not known."""
    return (family(model) or "").partition("-")[0]


def same_maker(first: str, second: str) -> bool:
    """Returns whether two models are known to come from one maker."""
    return maker(first) == maker(second) != ""
