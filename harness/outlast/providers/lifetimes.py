"""Claude's two caches, between which a request chooses."""

from typing import TypeVar

from outlast.providers.prices import Prices, Rates
from outlast.providers.profile import Provider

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
