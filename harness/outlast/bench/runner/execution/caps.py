"""Chooses the cost and token caps for a new run, a calibration or a resumed run."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from outlast.bench.runner.planning.plan import Plan
from outlast.bench.runner.settings import Settings
from outlast.llm.endpoints.budget import Budget
from outlast.llm.endpoints.default_cap import DefaultCap, sends_key
from outlast.llm.providers.call_prices import with_prices
from outlast.llm.providers.load import bundled_profile
from outlast.llm.providers.price_book import PriceBook
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.public_prices import is_listed, public_listing

CAPS = ("max_cost", "token_budget")


def budget_for(settings: Settings, *, live: bool = False) -> Budget:
    """Return a budget with the user's caps, or for live calls without any, the default cap."""
    budget = Budget(settings.max_cost, settings.token_budget)
    if (live or settings.is_live) and not budget.limited:
        budget.default = DefaultCap()
    return budget


def budget_for_resume(plan: Plan, given: Mapping[str, Any]) -> Budget:
    """Return the budget of a resumed run. `given` holds the options passed when resuming.

    The stored or newly given caps apply. Unless a cap is newly given, the default cap also limits
    what the resumed run adds.

    Anyone may have written the run folder, so its prices are not trusted. Unless the user gives
    them again, a call counts for no less than its list price, and in tokens if it has none.
    """
    settings = plan.settings
    budget = Budget(settings.max_cost, settings.token_budget)
    if not settings.is_live or any(given.get(name) is not None for name in CAPS):
        return budget
    unconfirmed = {
        trial.endpoint.name: trial.endpoint
        for trial in plan.trials
        if not _user_confirmed_prices(trial.endpoint, settings, given)
    }
    listed = {name: _at_list_price(provider) for name, provider in unconfirmed.items()}

    def counts_in_tokens(provider: Provider) -> bool:
        is_unknown = provider.prices is None or listed.get(provider.name, provider) is None
        return is_unknown and sends_key(provider)

    budget.default = DefaultCap(
        in_tokens=counts_in_tokens, least_priced=lambda provider: listed.get(provider.name)
    )
    return budget


def describe_caps(budget: Budget, providers: list[Provider]) -> str:
    """Describe in a sentence the caps that hold for calls to these providers."""
    default = budget.default
    if default and (not budget.limited or any(map(default.in_tokens, providers))):
        return default.describe(providers)
    caps = []
    if budget.max_cost is not None:
        caps.append(f"--max-cost {budget.max_cost:g}")
    if budget.max_tokens is not None:
        caps.append(f"--max-total-tokens {budget.max_tokens:,}")
    return f"The cap is {' and '.join(caps)}." if caps else "No cap applies."


def _user_confirmed_prices(
    provider: Provider, settings: Settings, given: Mapping[str, Any]
) -> bool:
    """Whether the prices come from --price, or from a profile file that was compared with them."""
    if settings.price is not None:
        return "price" in given
    sources = given.get("providers", ())
    from_files = bool(sources) and not any(map(bundled_profile, sources))
    return from_files and provider.price_source is not None and not is_listed(provider)


def _at_list_price(provider: Provider) -> Provider | None:
    """Return the provider with the list price of its model, if that is known and above zero."""
    listing = public_listing(provider, datetime.now(UTC), live=False)
    entry = listing or PriceBook().lookup(provider.model or "", provider.tier)
    return with_prices(provider, entry.prices) if entry and entry.prices.input else None
