"""What a call could cost before it is sent, and what it counts for afterwards."""

import sys
from collections.abc import Callable
from dataclasses import replace
from math import ceil, inf

from outlast.endpoints.base import Amount, Answer, Call, Endpoint
from outlast.endpoints.budget import Budget, OverBudget
from outlast.providers.profile import Provider
from outlast.wire.usage import Usage

# How far above our count a real prompt may turn out: before the endpoint has reported one
# (other tokenizers run up to 30% above cl100k), and after.
_FIRST_MARGIN, _LATER_MARGIN = 1.5, 1.1
_MISCOUNT = 16  # output that passes its limit by no more than this is not reasoning
_LONGEST_THOUGHT = 128_000
_ANYTHING = Amount(inf, sys.maxsize)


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
        self._exact = exact
        self._habits = budget.habits[provider.name, provider.base_url, provider.model]
        self._counted_one = self._billed_zero = self._staggered = self._outwaited = False
        self._sending: list[Call] = []

    def send(self, call: Call) -> Answer:
        if call.recorded or (self._exact and not self._budget.limited):
            bound, answer = self._bound(call), self._inner.send(call)
            return replace(answer, counted=self._spent(call, answer, bound))
        self._sending.append(call)
        try:
            return self._send_new(call)
        finally:
            self._sending.pop()

    def ceiling(self, prompt: int, output: int) -> Amount:
        """What a call should stay under. It learns from each bill."""
        if self._exact:
            return self._uncached(prompt, output)
        first = max(_FIRST_MARGIN, self._habits.first_prompt * _LATER_MARGIN)
        margin = _LATER_MARGIN if self._counted_one else first
        return self._uncached(ceil(prompt * margin), output + self._extra_output)

    def warnings(self) -> list[str]:
        found = []
        if self._billed_zero and self._budget.max_cost is not None:
            found.append(
                "The endpoint billed $0 for calls that have a price. The table shows its bill, "
                "but --max-cost counted them at that price."
            )
        if self._staggered:
            found.append(
                "To hold the cap, calls of a fan-out waited for each other, and may have found a "
                "warmer cache than if sent together. A higher cap avoids that."
            )
        if self._outwaited:
            found.append(
                "To hold the cap, a call waited for others for longer than the cache lives, so "
                "its miss is not the arm's doing. Use fewer --jobs, or a higher cap."
            )
        return found

    @property
    def _extra_output(self) -> int:
        return max(self._habits.extra_output, self._provider.quirks.reasoning_reserve)

    def _send_new(self, call: Call) -> Answer:
        together = len(self._sending) > 1
        ticket = self._budget.admit(lambda: self._estimate(call))
        if ticket is None:
            raise OverBudget(f"{self._budget.refusal}.")
        self._staggered |= ticket.waited > 0 and together
        self._outwaited |= ticket.waited > (self._provider.cache.ttl or inf)
        failed = spent = Amount()

        def afford_again() -> bool:
            nonlocal ticket, failed
            if ticket:
                failed += ticket.most
                self._budget.add(ticket.most, ticket)
            ticket = None  # not ours to free, should the wait be interrupted
            ticket = self._budget.admit(lambda: self._estimate(call))
            return ticket is not None

        try:
            bound = self._bound(call)
            answer = self._inner.send(replace(call, afford_again=afford_again))
            spent = self._spent(call, answer, bound)
        finally:
            self._budget.add(spent, ticket)
        return replace(answer, counted=failed + spent)

    def _estimate(self, call: Call) -> tuple[Amount, Amount]:
        prompt, output = self._bound(call), _limit(call)
        most = self.ceiling(prompt, output)
        if self._exact:
            return most, most
        if not self._habits.known:
            return most, _ANYTHING
        bounded = self._habits.stopped_at_limit and self._extra_output <= _MISCOUNT
        return most, most if bounded else self.ceiling(prompt, output + _LONGEST_THOUGHT)

    def _spent(self, call: Call, answer: Answer, bound: int) -> Amount:
        """Whatever is unknown counts at its most."""
        if not answer.sent:
            return Amount()
        usage, limit = self._doubting_zero(answer.usage), _limit(call)
        cost, self._habits.known = self._provider.cost(usage), True
        self._habits.stopped_at_limit |= answer.cut
        if usage.prompt_tokens is None:
            most = self.ceiling(bound, limit)
            return most if cost is None else Amount(cost, most.tokens)
        prompt = usage.prompt_tokens
        output = limit + self._extra_output if usage.output_tokens is None else usage.output_tokens
        self._learn(usage, prompt / max(1, bound), output, limit)
        return self._uncached(prompt, output) if cost is None else Amount(cost, prompt + output)

    def _doubting_zero(self, usage: Usage) -> Usage:
        """A gateway that knows no price bills zero."""
        prices = self._provider.prices
        if usage.billed_cost != 0 or prices is None or not (prices.input or prices.output):
            return usage
        self._billed_zero = True
        return replace(usage, billed_cost=None)

    def _learn(self, usage: Usage, prompt_ratio: float, output: int, limit: int) -> None:
        habits, prices = self._habits, self._provider.prices
        if not self._counted_one:
            self._counted_one, habits.first_prompt = True, max(habits.first_prompt, prompt_ratio)
        habits.extra_output = max(habits.extra_output, output - limit)
        if prices and usage.billed_cost:
            cached, written = usage.cached_tokens or 0, usage.cache_write_tokens or 0
            if priced := prices.cost(usage.prompt_tokens or 0, cached, written, output):
                habits.markup = max(habits.markup, usage.billed_cost / priced)

    def _uncached(self, prompt: int, output: int) -> Amount:
        prices = self._provider.prices
        costs = (
            [prices.cost(prompt, 0, written, output) for written in (0, prompt)] if prices else []
        )
        return Amount(max(costs, default=0) * self._habits.markup, prompt + output)


def _limit(call: Call) -> int:
    return (call.request.output_limit or 0) + (call.recorded or call).room
