"""Which models answer a log's calls: its own, or those that the run asks about."""

from functools import cache

from outlast.bench.ledger.records import OWN, UNPRICED
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.schema import Model
from outlast.llm.providers.families import provider_for, same_maker
from outlast.llm.providers.load import GENERIC, load_provider
from outlast.llm.providers.price_book import PriceBook
from outlast.llm.providers.profile import DEFAULT_LIMIT, Provider, offers_lifetimes, with_lifetime

Models = dict[str, Provider]
"""By the scenario's key for each."""

_USUAL_WINDOWS = (DEFAULT_LIMIT, 200_000, 400_000, 1_000_000, 2_000_000)


def models_on(workload: Workload, provider: Provider, settings: Settings) -> Models:
    """None, if `provider` answers every call."""
    models = {key: _profile(model) for key, model in workload.scenario.models.items()}
    if not models or settings.is_live or (settings.model and settings.providers):
        return {}
    if settings.model:
        is_one_hour = next(iter(models.values())).cache.is_one_hour
        book = PriceBook(settings.prices)
        asked = provider_for(settings.model, lifetime="1h" if is_one_hour else "5m", book=book)
        models = dict.fromkeys(models, asked)
    elif settings.providers:
        if not any(_serves(provider, own) for own in models.values()):
            return {}
        lifetime = provider.cache.ttl if offers_lifetimes(provider) else None
        models = {
            key: with_lifetime(own, lifetime) if _serves(provider, own) else provider
            for key, own in models.items()
        }
    priced = {"prices": provider.prices, "price_source": "--price"} if settings.price else {}
    return {key: own.model_copy(update=priced) for key, own in models.items()}


def is_as_logged(workload: Workload, models: Models) -> bool:
    logged = {key: (own.name, own.prices) for key, own in workload.scenario.models.items()}
    return bool(models) and logged == {key: (own.model, own.prices) for key, own in models.items()}


def group_names(replayed: dict[str, Models]) -> dict[str, str]:
    """The provider that each scenario is listed under. Those under one are totalled."""
    priced = {name for name, own in replayed.items() if all(m.prices for m in own.values())}
    listed = priced or set(replayed)
    profiles = {next(iter(replayed[name].values())).name for name in listed}
    shared = profiles.pop() if len(profiles) == 1 and GENERIC not in profiles else OWN
    return {name: shared if name in listed else UNPRICED for name in replayed}


def stand_in(name: str, models: list[Provider]) -> Provider:
    """What the manifest says of a group: the model, if there is only one."""
    if all(model == models[0] for model in models):
        return models[0].model_copy(update={"name": name})
    return Provider(name=name, description="Each log's own models.")


def window_for(tokens: int) -> int:
    """The least of the usual windows that holds so much."""
    return next((size for size in _USUAL_WINDOWS if size >= tokens), tokens)


def _serves(provider: Provider, own: Provider) -> bool:
    """A user's profile with prices of its own is another place, whatever its model."""
    is_users = (provider.price_source or "").startswith("the profile")
    # A redacted model has no name, but its profile's model is of the same maker.
    return same_maker(provider.model or "", _offline(own.name).model or "") and not is_users


def _profile(model: Model) -> Provider:
    own = {key: getattr(model, key) for key in ("context_limit", "prices", "cache")}
    if model.prices and model.cache.is_one_hour:
        own["prices"] = model.prices.for_lifetime("1h")
    source = model.prices and "the scenario"
    return _offline(model.provider).model_copy(
        update={**own, "model": model.name, "price_source": source}
    )


@cache
def _offline(name: str) -> Provider:
    return load_provider(name).model_copy(update={"base_url": None, "api_key_env": None})
