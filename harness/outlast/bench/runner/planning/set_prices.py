"""Changes single rates of a profile, as `price.cached` and its like do in --set and --vary."""

from collections.abc import Mapping
from typing import TypeVar

from outlast.bench.runner.settings import Settings
from outlast.errors import InputError
from outlast.io.read.numbers import parse_amount
from outlast.llm.providers.prices import Rates
from outlast.llm.providers.profile import Provider

R = TypeVar("R", bound=Rates)

PRICES = ("price.input", "price.cached", "price.cache_write", "price.output")


def with_set_prices(provider: Provider, settings: Settings) -> Provider:
    """Return the profile with the rates that the settings change, and its others kept.

    A rate for long prompts or for the one-hour cache keeps its proportion to the changed one.
    """
    rates = _rates_in(settings.params)
    if not rates:
        return provider
    if (prices := provider.prices) is None:
        raise InputError(
            f"price.{next(iter(rates))}: {provider.model or provider.name} has no prices to "
            "change. Give the other rates with --price."
        )
    changes = dict(rates)
    if "input" in rates and prices.cache_write == prices.input:
        # Such a provider charges nothing extra for a write, at any price of input.
        changes.setdefault("cache_write", rates["input"])
    tiers = tuple(_changed(tier, prices, changes) for tier in prices.tiers)
    changed = _changed(prices, prices, changes).model_copy(update={"tiers": tiers})
    return provider.model_copy(update={"prices": changed, "price_source": "--price"})


def _rates_in(values: Mapping[str, str]) -> dict[str, float]:
    """Return the dollars per million tokens of each rate that has a value, by the rate's name."""
    rates = {}
    for name in filter(values.__contains__, PRICES):
        try:
            rates[name.removeprefix("price.")] = parse_amount(values[name])
        except ValueError as error:
            raise InputError(f"{name}: {error}.") from None
    return rates


def _changed(rates: R, base: Rates, changes: Mapping[str, float]) -> R:
    """Return `rates`, changed in the proportion in which `changes` alter the `base` rates."""

    def in_proportion(rate: float, name: str) -> float:
        before: float = getattr(base, name)
        return changes[name] * (rate / before if before else 1)

    update = {name: in_proportion(getattr(rates, name), name) for name in changes}
    if "cache_write" in changes and rates.cache_write_1h is not None:
        update["cache_write_1h"] = in_proportion(rates.cache_write_1h, "cache_write")
    return rates.model_copy(update=update)
