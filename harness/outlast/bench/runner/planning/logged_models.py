"""Chooses the models that replay a log's calls: its own, or those that the run names."""

from functools import cache

from outlast.bench.ledger.records import OWN, UNPRICED
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.schema import Model
from outlast.llm.providers.families import provider_for, same_maker
from outlast.llm.providers.load import GENERIC, load_provider
from outlast.llm.providers.price_book import PriceBook
from outlast.llm.providers.profile import DEFAULT_LIMIT, Provider, offers_lifetimes, with_lifetime
from outlast.llm.providers.user_prices import parse_price_flag

Models = dict[str, Provider]
"""Provider profiles, by each model's key in the scenario."""

_USUAL_WINDOWS = (DEFAULT_LIMIT, 200_000, 400_000, 1_000_000, 2_000_000)


def models_on(workload: Workload, provider: Provider, settings: Settings) -> Models:
    """Return the profile that replays each logged model.

    The result is empty if `provider` answers every call itself.
    """
    models = {key: _logged_profile(model) for key, model in workload.scenario.models.items()}
    if not models or settings.plays_live or (settings.model and settings.providers):
        return {}
    if settings.spot_check and not settings.providers:
        return models  # Then --model and --price describe only the model to ask.
    if settings.model and not settings.spot_check:
        is_one_hour = next(iter(models.values())).cache.is_one_hour
        book = PriceBook(settings.prices)
        if any(model.cache.rule != "none" for model in models.values()) and not settings.price:
            book.require_cached_rate(settings.model)
        requested = provider_for(settings.model, lifetime="1h" if is_one_hour else "5m", book=book)
        models = dict.fromkeys(models, requested)
    elif settings.providers:
        if not any(_is_same_maker_api(provider, model) for model in models.values()):
            return {}
        lifetime = provider.cache.ttl if offers_lifetimes(provider) else None
        models = {
            key: with_lifetime(model, lifetime) if _is_same_maker_api(provider, model) else provider
            for key, model in models.items()
        }
    if settings.price:
        return {key: _at_price(model, settings.price) for key, model in models.items()}
    return models


def _at_price(model: Provider, price: str) -> Provider:
    """Return a model's profile with the prices of --price."""
    prices = parse_price_flag(price, model.prices)
    return model.model_copy(update={"prices": prices, "price_source": "--price"})


def is_as_logged(workload: Workload, models: Models) -> bool:
    """Return whether these are the models and prices that the log itself had."""
    logged = {key: (model.name, model.prices) for key, model in workload.scenario.models.items()}
    return bool(models) and logged == {
        key: (model.model, model.prices) for key, model in models.items()
    }


def group_names(replayed: dict[str, Models]) -> dict[str, str]:
    """Return the provider name to list each scenario under. Those under one name are totalled."""
    priced = {
        name for name, models in replayed.items() if all(model.prices for model in models.values())
    }
    # Logs without prices are set apart, unless no log has any.
    totalled = priced or set(replayed)
    profiles = {next(iter(replayed[name].values())).name for name in totalled}
    shared = profiles.pop() if len(profiles) == 1 and GENERIC not in profiles else OWN
    return {name: shared if name in totalled else UNPRICED for name in replayed}


def group_profile(name: str, models: list[Provider]) -> Provider:
    """Return the profile that represents a group in the manifest: its model, if it has only one."""
    if all(model == models[0] for model in models):
        return models[0].model_copy(update={"name": name})
    return Provider(name=name, description="Each log's own models.")


def window_for(tokens: int) -> int:
    """Return the smallest usual context window that holds `tokens`, or `tokens` if none does."""
    return next((size for size in _USUAL_WINDOWS if size >= tokens), tokens)


def _is_same_maker_api(provider: Provider, model: Provider) -> bool:
    """Return whether `provider` is the API of the logged model's maker.

    A user's profile with prices of its own counts as another host, whatever its model.
    """
    has_user_prices = (provider.price_source or "").startswith("the profile")
    # A redacted model has no name, but its profile's model is of the same maker.
    return (
        same_maker(provider.model or "", _offline_profile(model.name).model or "")
        and not has_user_prices
    )


def _logged_profile(model: Model) -> Provider:
    """Build a profile from a scenario's model, with its logged window, prices and cache rule."""
    fields = {key: getattr(model, key) for key in ("context_limit", "prices", "cache")}
    if model.prices and model.cache.is_one_hour:
        fields["prices"] = model.prices.for_lifetime("1h")
    source = "the scenario" if model.prices else None
    return _offline_profile(model.provider).model_copy(
        update={**fields, "model": model.name, "price_source": source}
    )


@cache
def _offline_profile(name: str) -> Provider:
    """Load a profile without its address and key, so that it can only be simulated."""
    return load_provider(name).model_copy(update={"base_url": None, "api_key_env": None})
