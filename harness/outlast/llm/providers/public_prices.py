"""Reads list prices and context windows from genai-prices, and corrects its known faults.

The library's bundled data is used, so nothing is fetched. A "seller" is what the library calls a
provider. Its records are typed as `Any` here, because it is slow to import and is loaded late.
"""

import re
from copy import copy
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from outlast.errors import InputError, suggest
from outlast.llm.providers.prices import Prices

if TYPE_CHECKING:
    from outlast.llm.providers.profile import Provider

_LIBRARY_RATE_NAMES = {
    "input": "input_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "output": "output_mtok",
}
# DeepSeek has repriced these names several times since their entries were written.
OUTDATED = (("deepseek", "deepseek-chat"), ("deepseek", "deepseek-reasoner"))
# OpenAI's large windows set room aside for the reply, so they overstate how long a prompt may be.
_OPENAI_INPUT_CAPS = {400_000: 272_000, 1_050_000: 922_000}
# The library cannot put a date or a weekday on peak hours, which only DeepSeek has.
_PEAKS_SINCE = date(2026, 8, 17)
_WEEKENDS_OFF_PEAK_SINCE = date(2026, 8, 23)
_SATURDAY = 5
# genai-prices lists these service tiers under other keys than `service_tier` alone.
_TIER_CONTEXT_KEYS = {"fast": ("speed", "service_tier"), "batch": ("processing",)}
_SOURCE = "genai-prices"
UPGRADE = "pip install -U genai-prices"
"""The command that fetches the prices of newer models."""


@dataclass(frozen=True)
class Listing:
    """A model's list prices, a description of where they come from, and its context window."""

    prices: Prices
    source: str
    window: int | None


def is_listed(provider: "Provider") -> bool:
    """Returns whether the provider's prices were looked up here, and not given by the user."""
    return (provider.price_source or "").startswith(_SOURCE)


def names_seller(provider: "Provider") -> bool:
    """Returns whether the profile says whose list of models applies, by name or by its address."""
    from genai_prices.data_snapshot import get_snapshot

    patterns = (seller.api_pattern for seller in get_snapshot().providers)
    address = provider.base_url or ""
    return bool(provider.price_provider) or any(re.match(pattern, address) for pattern in patterns)


def public_listing(
    provider: "Provider", when: datetime, *, live: bool, tier: str | None = None
) -> Listing | None:
    """Returns the list prices of the profile's model at `when`, or None if it is not listed.

    A simulation is always off-peak. `tier` defaults to the one that the profile asks for.
    """
    if not provider.model or provider.price_provider == "none":
        return None
    from genai_prices import __version__

    seller, model = _find_at_seller(provider, provider.model)
    if model is None or (seller.id, model.id) in OUTDATED:
        return None
    when = when.astimezone(UTC)
    usual_rates, period = rates_in_force(model, when, peaks=live)
    tier = provider.tier if tier is None else tier
    rates = rates_at_tier(model, usual_rates, tier, when)
    prices = None if rates is None else as_prices(rates)
    if prices is None:
        return None
    prices = prices.for_lifetime("1h" if provider.cache.is_one_hour else "5m")
    if tier:
        period += f", at the {tier} tier"
    source = f"{_SOURCE} {__version__}: {seller.id}/{model.id} on {when:%Y-%m-%d}{period}"
    return Listing(prices, source, context_window(seller, model))


def context_window(seller: Any, model: Any) -> int | None:
    """Returns how long the model's prompt may be, or None if that is not known."""
    window: int | None = model.context_window
    if seller.id in ("openai", "azure") and window and window >= min(_OPENAI_INPUT_CAPS):
        return _OPENAI_INPUT_CAPS.get(window)
    return window


def _find_at_seller(provider: "Provider", name: str) -> tuple[Any, Any]:
    """Returns the records of the profile's seller and of the model. Either may be None."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    sellers = get_snapshot().providers
    name = name.lower()
    if wanted := provider.price_provider:
        if (seller := find_provider_by_id(sellers, wanted)) is None:
            fix = suggest(wanted, ["none", *(seller.id for seller in sellers)])
            raise InputError(f"{provider.name}: price_provider: {wanted!r} is not known. {fix}")
        return seller, seller.find_model(name, all_providers=sellers)
    for seller in sellers:
        if re.match(seller.api_pattern, provider.base_url or ""):
            return seller, seller.find_model(name, all_providers=sellers)
    # With no seller to go by, take the maker's price, but not for a name that is merely similar.
    undated = re.sub(r"-(\d{4}-?\d\d-?\d\d|latest)$", "", name)
    for seller in sellers:
        is_maker = seller.model_match and seller.model_match.is_match(name)
        model = seller.find_model(name) if is_maker else None
        if model and model.id.lower().removesuffix("-latest") in (name, undated):
            return seller, model
    return None, None


def rates_in_force(model: Any, when: datetime, *, peaks: bool) -> tuple[Any, str]:
    """Returns the model's rates at `when`, and a phrase for the part of the day that they are for.

    Without `peaks`, the rates are off-peak whatever the hour.
    """
    from genai_prices.types import TimeOfDateConstraint

    if not isinstance(model.prices, list):
        return model.prices, ""
    by_hour = [each for each in model.prices if isinstance(each.constraint, TimeOfDateConstraint)]
    by_date = [each for each in model.prices if each not in by_hour] or model.prices[:1]
    in_force = [each for each in by_date if _is_active(each, when)]
    off_peak = (in_force or by_date[:1])[-1].prices
    peak = next((each.prices for each in by_hour if _is_active(each, when)), None)
    if peak is None or not (peaks and _has_peak_hours(when.date())):
        return off_peak, ", off-peak" if by_hour else ""
    # The listed peak rates go with the latest off-peak ones.
    return _in_proportion(off_peak, peak, by_date[-1].prices), ", at peak hours"


def _is_active(entry: Any, when: datetime) -> bool:
    return entry.constraint is None or bool(entry.constraint.active(when))


def _has_peak_hours(day: date) -> bool:
    is_free_weekend = day >= _WEEKENDS_OFF_PEAK_SINCE and day.weekday() >= _SATURDAY
    return day >= _PEAKS_SINCE and not is_free_weekend


def _in_proportion(rates: Any, special: Any, usual: Any) -> Any:
    """Returns what is to `rates` as the `special` rates are to the `usual` ones."""
    from genai_prices.types import Tier, TieredPrices

    if rates == usual:
        return special
    changed = copy(rates)
    for name in _LIBRARY_RATE_NAMES.values():
        rate, special_rate, usual_rate = (getattr(each, name) for each in (rates, special, usual))
        if not (rate and special_rate and usual_rate):
            continue
        factor = _base_rate(special_rate) / _base_rate(usual_rate)
        tiers = [Tier(tier.start, tier.price * factor) for tier in getattr(rate, "tiers", ())]
        base = _base_rate(rate) * factor
        vars(changed)[name] = TieredPrices(base, tiers) if tiers else base
    return changed


def _base_rate(rate: Any) -> Any:
    """Returns a flat rate, or a tiered one's rate for the shortest prompts."""
    return getattr(rate, "base", rate)


def rates_at_tier(model: Any, usual: Any, tier: str, when: datetime) -> Any:
    """Returns the `usual` rates as a service tier changes them, or None for an unlisted tier.

    The library dates a tier from when it first listed it. An earlier call was served at that tier
    all the same, so it gets the premium of that first day.
    """
    if not tier:
        return usual
    context = dict.fromkeys(_TIER_CONTEXT_KEYS.get(tier, ("service_tier",)), tier)
    variants = [each for each in model.price_variants or () if each.when.items() <= context.items()]
    if not variants:
        return None
    if not any(_is_active(variant, when) for variant in variants):
        starts = (getattr(variant.constraint, "start_date", when.date()) for variant in variants)
        when = datetime.combine(min(starts), when.timetz())
        return _in_proportion(usual, model.get_prices(when, context), model.get_prices(when))
    tier_rates = vars(model.get_prices(when, context))
    standard_rates = vars(model.get_prices(when))
    changed = {key: rate for key, rate in tier_rates.items() if rate is not standard_rates.get(key)}
    rates = copy(usual)
    vars(rates).update(changed)
    return rates


def as_prices(listed: Any) -> Prices | None:
    """Converts the library's rates, or returns None for a model not priced by tokens alone."""
    rates = {name: getattr(listed, theirs) for name, theirs in _LIBRARY_RATE_NAMES.items()}
    rates = {name: rate for name, rate in rates.items() if rate is not None}
    if "input" not in rates or "output" not in rates or listed.requests_kcount:
        return None
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}

    def above(start: int) -> dict[str, float]:
        return {name: _rate_above(start, rate) for name, rate in rates.items()}

    tiers = [{"above": start, **above(start)} for start in sorted(starts) if start]
    return Prices.model_validate({**above(0), "tiers": tiers})


def _rate_above(start: int, rate: Any) -> float:
    """Returns a flat or a tiered rate for prompts of more than `start` tokens."""
    passed = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(passed[-1] if passed else _base_rate(rate))
