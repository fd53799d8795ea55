"""Finds the prices of a live call, which depend on when it is sent and on its service tier."""

from datetime import UTC, datetime

from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import Provider, with_lifetime
from outlast.llm.providers.public_prices import is_listed, public_listing


class Billing:
    """Looks up a list price for each call. Prices that the user gave hold for every call."""

    def __init__(self, provider: Provider, lifetime: float | None = None) -> None:
        self._profile = provider
        self._lifetime = lifetime
        self.provider = with_lifetime(provider, lifetime)
        """The provider with the prices that the run began with, at which arms are compared."""
        self._by_minute_and_tier: dict[tuple[int, str | None], Provider] = {}

    def at(self, time: float, tier: str | None = None) -> Provider:
        """Returns the provider with its prices at `time`, in seconds since 1970.

        `tier` defaults to the one that the profile asks for. An unlisted tier has no prices.
        """
        if not is_listed(self._profile):
            return self.provider
        # List prices change on the hour, and looking one up is slow.
        key = (int(time // 60), tier)
        if key not in self._by_minute_and_tier:
            when = datetime.fromtimestamp(time, UTC)
            listing = public_listing(self._profile, when, live=True, tier=tier)
            if listing is None and tier in (None, self._profile.tier):
                return self.provider  # The model has left the list since the run began.
            priced = with_prices(self._profile, listing.prices if listing else None)
            self._by_minute_and_tier[key] = with_lifetime(priced, self._lifetime)
        return self._by_minute_and_tier[key]


def with_prices(provider: Provider, prices: Prices | None) -> Provider:
    return provider.model_copy(update={"prices": prices})
