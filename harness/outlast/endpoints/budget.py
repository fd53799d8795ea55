"""Spending limits. A call starts only if the most that it could cost still fits."""

import threading
from collections.abc import Callable
from dataclasses import replace
from math import ceil

from outlast.display.figures import dollars
from outlast.endpoints.base import Amount, Answer, Call, Endpoint
from outlast.errors import CutShort, InputError
from outlast.providers.prices import Prices
from outlast.providers.profile import Provider
from outlast.wire.usage import Usage

# How far above our count a real prompt may turn out: before the endpoint has reported one
# (other tokenizers run up to 30% above cl100k), and after.
_FIRST_MARGIN, _LATER_MARGIN = 1.5, 1.1


class Budget:
    """Shared by a whole run. Once it has refused a call, it refuses all."""

    def __init__(self, max_cost: float | None = None, max_tokens: int | None = None) -> None:
        self.max_cost, self.max_tokens = max_cost, max_tokens
        self.used = Amount()
        self.refusal: str | None = None
        self._lock = threading.Lock()

    @property
    def limited(self) -> bool:
        return self.max_cost is not None or self.max_tokens is not None

    def require_prices(self, provider: str, prices: Prices | None) -> None:
        if self.max_cost is not None and prices is None:
            raise InputError(
                f"--max-cost: the price of {provider} is unknown, so the cost cannot be capped. "
                "Give --price, or cap tokens with --token-budget."
            )

    def reserve(self, most: Amount) -> bool:
        with self._lock:
            after = self.used + most
            if self.refusal is None and self.max_cost is not None and after.cost > self.max_cost:
                self.refusal = (
                    f"stopped by --max-cost {self.max_cost:g}: {dollars(self.used.cost)} is spent, "
                    f"and the next call could cost {dollars(most.cost)}"
                )
            if (
                self.refusal is None
                and self.max_tokens is not None
                and after.tokens > self.max_tokens
            ):
                self.refusal = (
                    f"stopped by --token-budget {self.max_tokens:,}: {self.used.tokens:,} used, "
                    f"and the next call could take {most.tokens:,}"
                )
            if self.refusal is None:
                self.used = after
            return self.refusal is None

    def add(self, amount: Amount) -> None:
        """Count what is already spent. A negative amount gives a reservation back."""
        with self._lock:
            self.used += amount


class OverBudget(CutShort):
    """A call was not started. The budget's `refusal` says why."""


class Metered:
    """Sends a call only if the budget covers it, and counts what it took.

    `bound` gives the most tokens that the endpoint could count in a call's prompt.
    """

    def __init__(
        self,
        inner: Endpoint,
        budget: Budget,
        provider: Provider,
        bound: Callable[[Call], int],
        *,
        exact: bool,
    ) -> None:
        self._inner, self._budget, self._provider, self._bound = inner, budget, provider, bound
        self._prices = provider.prices
        self._margin = 1.0 if exact else _FIRST_MARGIN
        self._extra_output = 0
        self._markup = 1.0

    def send(self, call: Call) -> Answer:
        allowance = call.request.output_limit or 0
        most = self.ceiling(self._bound(call), allowance)
        reserved: list[Amount] = []

        def afford() -> bool:
            # The last entry stands for the attempt to come; those before it have failed.
            fits = self._budget.reserve(most)
            reserved.append(most if fits else Amount())
            return fits

        if not call.recorded and not afford():
            raise OverBudget(f"{self._budget.refusal}.")
        answer = self._inner.send(replace(call, afford_again=afford))
        counted = sum(reserved[:-1], Amount())  # failed attempts that may have been billed
        if answer.sent:
            counted += self._spent(answer.usage, allowance, most)
        if not call.recorded:
            self._budget.add(counted + -sum(reserved, Amount()))
        return replace(answer, counted=counted)

    def ceiling(self, prompt: int, output: int) -> Amount:
        """The most that a call could cost. It learns from each bill."""
        return self._uncached(ceil(prompt * self._margin), output + self._extra_output)

    def _spent(self, usage: Usage, output_limit: int, reserved: Amount) -> Amount:
        """What to count for a call that was answered. Whatever is unknown counts at its most."""
        cost = self._provider.cost(usage)
        if usage.prompt_tokens is None:
            return Amount(reserved.cost if cost is None else cost, reserved.tokens)
        prompt = usage.prompt_tokens
        output = output_limit if usage.output_tokens is None else usage.output_tokens
        self._margin = min(self._margin, _LATER_MARGIN)
        # Some providers bill reasoning beyond the output limit, or charge more than we were told.
        self._extra_output = max(self._extra_output, output - output_limit)
        if self._prices and usage.billed_cost:
            cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
            if priced := self._prices.cost(prompt, cached, written, output):
                self._markup = max(self._markup, usage.billed_cost / priced)
        return self._uncached(prompt, output) if cost is None else Amount(cost, prompt + output)

    def _uncached(self, prompt: int, output: int) -> Amount:
        prices = self._prices
        costs = (
            [prices.cost(prompt, 0, written, output) for written in (0, prompt)] if prices else []
        )
        return Amount(max(costs, default=0) * self._markup, prompt + output)
