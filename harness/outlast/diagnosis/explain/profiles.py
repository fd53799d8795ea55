"""Whose cache rule and prices apply to a request."""

from functools import cache
from pathlib import Path

from outlast.diagnosis.explain.accounting import RequestProvider
from outlast.io.read.fields import as_str
from outlast.llm.providers.families import family, provider_for, same_maker
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.price_book import ModelPrices, PriceBook
from outlast.llm.providers.profile import Provider
from outlast.llm.traffic.exchange import Exchange


class ProfileChooser:
    """Each model's own, unless the user names a `provider` or a `model` for all requests."""

    def __init__(
        self,
        provider: Path | str | None = None,
        model: str | None = None,
        prices: Path | None = None,
    ) -> None:
        self.given = None if provider is None else load_provider(provider)
        self.model, self.book = model, PriceBook(prices)
        self._of = cache(self._resolve)

    def terms(self, exchange: Exchange) -> RequestProvider:
        served = exchange.response.served
        model = self._name(as_str(exchange.request.params.get("model")), served.model)
        usual, hourly = (self.of(model, hourly=each, tier=served.tier) for each in (False, True))
        return RequestProvider(usual, hourly, inferred=self.given is None)

    def of(self, model: str, *, hourly: bool = False, tier: str = "") -> Provider:
        return self._of(self.model or model, hourly, tier)

    def as_book(self) -> PriceBook:
        return _Overruled(self) if self.given or self.model else self.book

    def _name(self, asked: str, served: str) -> str:
        """A request may ask for an alias or a deployment, which its response then explains."""
        if not served or served == asked or self.book.tariff(asked):
            return asked
        return served if self.book.tariff(served) or not (asked and family(asked)) else asked

    def _resolve(self, model: str, hourly: bool, tier: str) -> Provider:
        if given := self.given:
            # A profile that takes its maker's list prices stands for all of that maker's models.
            listed = (given.price_source or "").startswith("genai-prices")
            other = given.model != model or hourly or tier
            own = listed and other and same_maker(given.model or "", model)
            if not (own or self.model or self.book.own):
                return given
        return provider_for(model, hourly=hourly, tier=tier, book=self.book, profile=given)


class _Overruled(PriceBook):
    """The prices that the user asked for, in place of each model's own."""

    def __init__(self, profiles: ProfileChooser) -> None:
        super().__init__()
        self._profiles = profiles

    def _tariff(self, model: str, tier: str = "") -> ModelPrices | None:
        usual = self._profiles.of(model, tier=tier).prices
        hourly = self._profiles.of(model, hourly=True, tier=tier).prices
        return None if usual is None else ModelPrices(usual, hourly or usual)
