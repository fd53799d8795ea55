"""Caps the spending of a live run when the user has given no cap."""

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from math import inf

from outlast import bundled
from outlast.io.write.formatting import dollars
from outlast.llm.endpoints.base import Spend
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.response import SIMULATOR_NAME
from outlast.llm.providers.address import is_loopback, origin, url_for
from outlast.llm.providers.load import load_provider
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.secrets import secrets_in

DEFAULT_COST = 5.0
DEFAULT_TOKENS = 2_000_000
_SIMULATOR_CHECK_SECONDS = 3


def sends_key(provider: Provider) -> bool:
    """Return whether calls carry a credential, which suggests that someone pays for them."""
    return provider.api_key_env is not None or any(secrets_in([provider.headers, provider.body]))


def is_unpriced_and_keyed(provider: Provider) -> bool:
    return provider.prices is None and sends_key(provider)


class DefaultCap:
    """Lets no call start once the cap is spent. It reserves nothing, and so delays nothing.

    Dollars count wherever they are known. Tokens count for the providers that `in_tokens` picks.
    `least_priced` gives a provider whose prices are the least that a call counts for.
    """

    def __init__(
        self,
        max_cost: float = DEFAULT_COST,
        in_tokens: Callable[[Provider], bool] = is_unpriced_and_keyed,
        least_priced: Callable[[Provider], Provider | None] = lambda _: None,
    ) -> None:
        self.max_cost = max_cost
        self.in_tokens = in_tokens
        self._least_priced = least_priced
        self._by_address: defaultdict[str | None, Spend] = defaultdict(Spend)
        self._simulators: dict[str | None, bool] = {}
        """For each address that has been checked, whether it is `outlast serve`."""
        self._lock = threading.Lock()

    @property
    def used(self) -> Spend:
        return sum(list(self._by_address.values()), Spend())

    def count(self, provider: Provider, amount: Spend, usage: Usage | None = None) -> None:
        """Add what a call to `provider` has spent."""
        if cheapest := self._least_priced(provider):
            usage = usage or Usage()
            output = usage.output_tokens or 0
            assumed = replace(
                usage,
                prompt_tokens=max(0, amount.tokens - output),
                cached_tokens=usage.cached_tokens or 0,
                output_tokens=output,
                billed_cost=None,
            )
            amount = Spend(max(amount.cost, cheapest.cost(assumed) or 0), amount.tokens)
        with self._lock:
            self._by_address[provider.base_url] += self._countable(provider, amount)

    def refusal(self, provider: Provider) -> str | None:
        """Return why no further call to `provider` may start, or None if one may."""
        if not self._is_spent(provider, self.used) or self._is_simulator(provider.base_url):
            return None
        paid = self._total_paid(dict(self._by_address))
        if not self._is_spent(provider, paid):
            return None
        if round(paid.cost, 9) >= self.max_cost:
            return (
                f"stopped by the default cap of {dollars(self.max_cost)}: {dollars(paid.cost)} is "
                "spent. Set another with --max-cost"
            )
        return (
            f"stopped by the default cap of {DEFAULT_TOKENS:,} tokens, which holds where the price "
            f"is in doubt: {paid.tokens:,} used. Give --max-total-tokens or --price"
        )

    def passed_by(self, planned: list[tuple[Provider, Spend]]) -> str | None:
        """Return the limit, in words, that the planned spending would exceed, or None."""
        amounts = defaultdict(Spend, self._by_address)
        for provider, amount in planned:
            amounts[provider.base_url] += self._countable(provider, amount)
        if not self._limit_exceeded_by(sum(amounts.values(), Spend())):
            return None
        return self._limit_exceeded_by(self._total_paid(amounts))

    def describe(self, providers: list[Provider]) -> str:
        """Return a sentence that states the limits for these providers."""
        providers = [
            provider for provider in providers if not self._simulators.get(provider.base_url)
        ]
        if not providers:
            return "No cap applies, as the endpoint is `outlast serve`."
        priced = self.max_cost < inf and any(provider.prices for provider in providers)
        limits = [dollars(self.max_cost)] if priced else []
        if any(map(self.in_tokens, providers)):
            limits.append(f"{DEFAULT_TOKENS:,} tokens")
        if limits:
            return f"The default cap is {' and '.join(limits)}."
        return "No cap applies, as no price is known and no key is sent."

    def _is_simulator(self, base_url: str | None) -> bool:
        if base_url not in self._simulators:
            self._simulators[base_url] = is_simulator(base_url)
        return self._simulators[base_url]

    def _countable(self, provider: Provider, amount: Spend) -> Spend:
        return amount if self.in_tokens(provider) else Spend(amount.cost)

    def _is_spent(self, provider: Provider, used: Spend) -> bool:
        no_tokens_left = used.tokens >= DEFAULT_TOKENS and self.in_tokens(provider)
        return no_tokens_left or round(used.cost, 9) >= self.max_cost

    def _limit_exceeded_by(self, amount: Spend) -> str | None:
        if round(amount.cost, 9) > self.max_cost:
            return dollars(self.max_cost)
        return f"{DEFAULT_TOKENS:,} tokens" if amount.tokens > DEFAULT_TOKENS else None

    def _total_paid(self, amounts: dict[str | None, Spend]) -> Spend:
        """Return the sum of the amounts, without what went to `outlast serve`."""
        counted = {address: spend for address, spend in amounts.items() if spend != Spend()}
        return sum((counted[url] for url in counted if not self._is_simulator(url)), Spend())


def is_simulator(base_url: str | None) -> bool:
    """Return whether `outlast serve` answers at this address. The check sends no key or prompt."""
    import httpx2

    if base_url is None or origin(base_url) in _hosted_origins():
        return False
    url = url_for(base_url, "/models")
    proxied = not is_loopback(base_url)
    # However the check fails, the answer is no, and the cap holds.
    with (
        suppress(Exception),
        httpx2.stream("GET", url, timeout=_SIMULATOR_CHECK_SECONDS, trust_env=proxied) as reply,
    ):
        return SIMULATOR_NAME in reply.headers.get_list("server")
    return False


@cache
def _hosted_origins() -> set[str]:
    """Return the origins of the bundled providers that are not on this machine."""
    addresses = filter(None, (load_provider(name).base_url for name in bundled.providers()))
    return {origin(address) for address in addresses if not is_loopback(address)}
