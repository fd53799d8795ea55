"""Chooses the provider profile, and so the cache rule and prices, for each request."""

from functools import lru_cache
from math import isclose
from pathlib import Path

from outlast.bench.ledger.folder import read_manifest
from outlast.diagnosis.explain.accounting import RequestProvider
from outlast.io.read.fields import as_str
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.call_prices import with_prices
from outlast.llm.providers.families import family, provider_for, same_maker
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.price_book import PriceBook, price_period
from outlast.llm.providers.prices import MILLION, Prices, PriceTier, Rates
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.public_prices import is_listed
from outlast.llm.traffic.exchange import Exchange, RunCharge


class ProfileChooser:
    """Gives each model its own profile, unless the user names one `provider` or `model` for all."""

    def __init__(
        self,
        provider: Path | str | None = None,
        model: str | None = None,
        prices: Path | None = None,
    ) -> None:
        self.given = None if provider is None else load_provider(provider)
        self.model = model
        self.book = PriceBook(prices)
        self._cached_resolve = lru_cache(maxsize=256)(self._resolve)

    def for_exchange(self, exchange: Exchange) -> RequestProvider:
        """Returns the profile for the model and service tier that answered an exchange."""
        served = exchange.response.served
        model = self._model_name(as_str(exchange.request.params.get("model")), served.model)
        if exchange.response.usage.cached_tokens:
            self.require_cached_rate(model, served.tier)
        profile = self.for_model(model, tier=served.tier, time=exchange.time, region=served.region)
        return RequestProvider(profile, inferred=self.given is None)

    def for_model(
        self, model: str, *, tier: str = "", time: float | None = None, region: str = ""
    ) -> Provider:
        """Returns a model's profile. A model that the user named takes the place of `model`.

        Such a model has today's prices, since it may not have existed at the `time` of the call.
        """
        if self.model:
            return self._cached_resolve(self.model, tier, None, "")
        return self._cached_resolve(model, tier, price_period(time), region)

    def prices(
        self, model: str, tier: str = "", *, time: float | None = None, region: str = ""
    ) -> Prices | None:
        """Returns the prices that the user asked for, or else the model's own."""
        if self.given or self.model:
            return self.for_model(model, tier=tier, time=time, region=region).prices
        return self.book.prices(model, tier, time=time, region=region)

    def require_cached_rate(self, model: str, tier: str = "") -> None:
        """Raises an error if the user's prices for the model lack a cached rate that is needed."""
        self.book.require_cached_rate(self.model or model, tier)

    def _model_name(self, requested: str, served: str) -> str:
        """Returns the model name to look up: the request's or the response's.

        A request may name an alias or a deployment, and then only the response names the real
        model.
        """
        if not served or served == requested or self.book.lookup(requested):
            return requested
        if self.book.lookup(served):
            return served
        return requested if requested and family(requested) else served

    def _resolve(self, model: str, tier: str, time: float | None, region: str) -> Provider:
        given = self.given
        if given and not (self.model or self.book.user_prices):
            # A profile that takes its maker's list prices stands for all of that maker's models.
            if not (is_listed(given) and same_maker(given.model or "", model)):
                return given
            listed = self.book.prices(model, tier, time=time, region=region)
            if given.model == model and listed == self.book.prices(model):
                return _with_one_hour_rate(given, listed)
        return provider_for(
            model, tier=tier, time=time, region=region, book=self.book, profile=given
        )


class RunProfiles:
    """Gives each call of a run folder the model and the prices that the run used for it.

    Those are not always the stored profile's. An arm may call another model or choose the one-hour
    cache, and a log's calls each have their own model and the prices of their day.
    """

    def __init__(self, folder: Path) -> None:
        self._stored = read_manifest(folder).providers
        self._for_model = lru_cache(maxsize=256)(self._resolve)

    def for_exchange(self, exchange: Exchange) -> RequestProvider:
        """Returns the profile for a call, with what the run charged for it."""
        charge, usage = exchange.charge, exchange.response.usage
        assert charge is not None
        provider = self._for_model(exchange.provider, charge.model)
        priced = provider.cost(usage)
        is_as_priced = priced is not None and isclose(priced, charge.cost or 0)
        if not is_as_priced and (prices := _prices_paid(charge, usage)):
            provider = with_prices(provider, prices)
        return RequestProvider(provider, charged=charge.cost)

    def _resolve(self, name: str, model: str | None) -> Provider:
        stored = self._stored[name]
        if model in (None, stored.model):
            return stored
        # A profile with no model stands for several, each of which follows its family's rule.
        own = provider_for(model or "", profile=stored if stored.model else None)
        return with_prices(own, None)


def _prices_paid(charge: RunCharge, usage: Usage) -> Prices | None:
    """Returns the rates that a call paid, with one mean rate for all that was not cached."""
    if charge.input_cost is None or charge.cached_price is None or charge.output_price is None:
        return None
    cached = usage.cached_tokens or 0
    uncached = max(1, (usage.prompt_tokens or 0) - cached)
    rate = max(0, charge.input_cost * MILLION - cached * charge.cached_price) / uncached
    return Prices(
        input=rate,
        cache_write=rate,
        cache_write_1h=rate,
        cached=charge.cached_price,
        output=charge.output_price,
    )


def _with_one_hour_rate(profile: Provider, listed: Prices | None) -> Provider:
    """Returns the profile with the maker's one-hour rate, for calls that write to that cache."""
    if profile.prices is None or listed is None or listed.cache_write_1h is None:
        return profile

    def rate_of(rates: Rates) -> float:
        shortest_prompt = rates.above + 1 if isinstance(rates, PriceTier) else 0
        return listed.at(shortest_prompt).one_hour_write

    return with_prices(profile, profile.prices.with_one_hour_rate(rate_of))
