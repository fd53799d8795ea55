"""List prices and windows from genai-prices, offline, with its known faults corrected."""

import re
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from outlast.errors import InputError, suggest
from outlast.llm.providers.prices import Prices

if TYPE_CHECKING:
    from outlast.llm.providers.profile import Provider

_RATES = {
    "input": "input_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "output": "output_mtok",
}
# DeepSeek has repriced these names several times since their entries were written.
OUTDATED = (("deepseek", "deepseek-chat"), ("deepseek", "deepseek-reasoner"))
# OpenAI's large windows set room aside for the reply, so they overstate how long a prompt may be.
_OPENAI_INPUT_CAPS = {400_000: 272_000, 1_050_000: 922_000}
_SATURDAY = 5
# How genai-prices names the ways to be served, other than the usual one.
_TIERS = {"fast": ("speed", "service_tier"), "batch": ("processing",)}
_SOURCE = "genai-prices"


@dataclass(frozen=True)
class Listing:
    prices: Prices
    source: str
    window: int | None


def is_listed(provider: "Provider") -> bool:
    """Whether the provider's prices were looked up here, and not given by the user."""
    return (provider.price_source or "").startswith(_SOURCE)


def public_listing(
    provider: "Provider", when: datetime, *, live: bool, tier: str | None = None
) -> Listing | None:
    """What the profile's model costs at `when`. A simulation is always off-peak.

    `tier` defaults to the one that the profile asks for.
    """
    if not provider.model or provider.price_provider == "none":
        return None
    from genai_prices import __version__

    seller, model = _find(provider, provider.model)
    if model is None or (seller.id, model.id) in OUTDATED:
        return None
    when = when.astimezone(UTC)
    listed, period = in_force(model, when, peaks=live and when.weekday() < _SATURDAY)
    tier = provider.tier if tier is None else tier
    listed = at_tier(model, listed, tier, when)
    if listed is None or (prices := as_prices(listed, hourly=provider.cache.hourly)) is None:
        return None
    period += f", at the {tier} tier" * bool(tier)
    source = f"{_SOURCE} {__version__}: {seller.id}/{model.id} on {when:%Y-%m-%d}{period}"
    return Listing(prices, source, window_of(seller, model))


def window_of(seller: Any, model: Any) -> int | None:
    window: int | None = model.context_window
    if seller.id in ("openai", "azure") and window and window >= min(_OPENAI_INPUT_CAPS):
        return _OPENAI_INPUT_CAPS.get(window)
    return window


def _find(provider: "Provider", name: str) -> tuple[Any, Any]:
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
        model = seller.model_match and seller.model_match.is_match(name) and seller.find_model(name)
        if model and model.id.lower().removesuffix("-latest") in (name, undated):
            return seller, model
    return None, None


def in_force(model: Any, when: datetime, *, peaks: bool) -> tuple[Any, str]:
    """The rates, and which part of the day they are for. The library has no weekends."""
    from genai_prices.types import TimeOfDateConstraint

    if not isinstance(model.prices, list):
        return model.prices, ""
    listed, period = model.prices[0].prices, ""
    for entry in model.prices:
        active = entry.constraint is None or entry.constraint.active(when)
        if not isinstance(entry.constraint, TimeOfDateConstraint):
            listed = entry.prices if active else listed
        elif active and peaks:
            return entry.prices, ", at peak hours"
        else:
            period = ", off-peak"
    return listed, period


def at_tier(model: Any, usual: Any, tier: str, when: datetime) -> Any:
    """The `usual` rates as a service tier changes them. None if the model lists no such tier."""
    if not tier:
        return usual
    context = dict.fromkeys(_TIERS.get(tier, ("service_tier",)), tier)
    if not any(variant.when.items() <= context.items() for variant in model.price_variants or ()):
        return None
    rates, standard = model.get_prices(when, context), vars(model.get_prices(when))
    found = copy(usual)
    vars(found).update({k: v for k, v in vars(rates).items() if v is not standard.get(k)})
    return found


def as_prices(listed: Any, *, hourly: bool) -> Prices | None:
    rates = {name: getattr(listed, theirs) for name, theirs in _RATES.items()}
    if hourly:
        rates["cache_write"] = listed.cache_write_1h_mtok or rates["cache_write"]
    rates = {name: rate for name, rate in rates.items() if rate is not None}
    if "input" not in rates or "output" not in rates or listed.requests_kcount:
        return None  # not priced by tokens alone
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}

    def above(start: int) -> dict[str, float]:
        return {name: _rate_above(start, rate) for name, rate in rates.items()}

    tiers = [{"above": start, **above(start)} for start in sorted(starts) if start]
    return Prices.model_validate({**above(0), "tiers": tiers})


def _rate_above(start: int, rate: Any) -> float:
    passed = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(passed[-1] if passed else getattr(rate, "base", rate))
