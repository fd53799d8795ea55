"""From a model's name, in any spelling, to the cache rule that it follows and its own prices."""

import re
from functools import cache

from outlast.llm.providers.load import GENERIC, load_provider
from outlast.llm.providers.price_book import PriceBook, maker_name
from outlast.llm.providers.profile import Provider, cache_minimum

# The first that matches wins.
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
_OLDER_FLASH, _OLDER_FLASH_MINIMUM = re.compile(r"gemini-(2\.\d|3|3\.[0-4])-flash"), 1_024


def family(model: str, *, hourly: bool = False) -> str | None:
    """The bundled profile whose cache rule the model follows. `hourly` asks for the long cache."""
    name = maker_name(model)
    found = next((profile for pattern, profile in _FAMILIES if re.search(pattern, name)), None)
    return "anthropic-1h" if hourly and found == "anthropic" else found


def provider_for(
    model: str,
    *,
    hourly: bool = False,
    tier: str = "",
    book: PriceBook | None = None,
    profile: Provider | None = None,
) -> Provider:
    """The model under its family's rule, or under `profile`'s. An unknown price stays unknown."""
    profile = profile or _bundled(family(model, hourly=hourly) or GENERIC)
    tariff = (book or PriceBook()).tariff(model, tier)
    hourly = hourly or profile.cache.hourly
    minimum = _OLDER_FLASH_MINIMUM if _OLDER_FLASH.search(model) else cache_minimum(model)
    own = {
        "cache": profile.cache.model_copy(update={"minimum": minimum} if minimum else {}),
        "model": model,
        "prices": tariff and (tariff.hourly if hourly else tariff.prices),
        "price_source": tariff and f"the price of {maker_name(model)}",
        "context_limit": tariff and tariff.window,
    }
    return profile.model_copy(update=own)


def documented_lifetime(model: str) -> float | None:
    """Of its usual cache, in seconds."""
    rule = _bundled(family(model) or GENERIC).cache
    return None if "ttl" in rule.assumed else rule.ttl


def same_maker(first: str, second: str) -> bool:
    makers = {(family(model) or "").partition("-")[0] for model in (first, second)}
    return len(makers) == 1 and "" not in makers


_bundled = cache(load_provider)
