"""The prices of one live call, which depend on when it is sent and on its service tier."""

from datetime import UTC, datetime

from outlast.llm.providers.prices import Prices
from outlast.llm.providers.profile import Provider, with_lifetime
from outlast.llm.providers.public_prices import is_listed, public_listing


class Billing:
    """Looks up a list price for each call. Prices that the user gave hold for every call."""

    def __init__(self, provider: Provider, lifetime: float | None = None) -> None:
        self._profile, self._lifetime = provider, lifetime
        self.provider = with_lifetime(provider, lifetime)
        """With the run's own prices, at which arms are compared."""
        self._found: dict[tuple[int, str | None], Provider] = {}

    def at(self, time: float, tier: str | None = None) -> Provider:
        """The provider with its prices at `time`, in seconds since 1970.

        `tier` defaults to the one that the profile asks for. An unlisted tier has no prices.
        """
        if not is_listed(self._profile):
            return self.provider
        # List prices change on the hour, and looking one up is slow.
        if (key := (int(time // 60), tier)) not in self._found:
            when = datetime.fromtimestamp(time, UTC)
            listing = public_listing(self._profile, when, live=True, tier=tier)
            if listing is None and tier in (None, self._profile.tier):
                return self.provider  # the model has left the list since the run began
            priced = with_prices(self._profile, listing.prices if listing else None)
            self._found[key] = with_lifetime(priced, self._lifetime)
        return self._found[key]


def with_prices(provider: Provider, prices: Prices | None) -> Provider:
    return provider.model_copy(update={"prices": prices})
