"""What a call could cost before it is sent, and what it counts for afterwards."""

import time
from collections.abc import Callable
from dataclasses import replace
from math import ceil

from outlast.llm.endpoints.base import Answer, Call, Endpoint, Spend
from outlast.llm.endpoints.budget import OverBudget, Reservation
from outlast.llm.endpoints.trial_budget import TrialBudget
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.call_prices import Billing
from outlast.llm.providers.prices import MILLION
from outlast.llm.providers.profile import Provider

# How far above our count a real prompt may turn out: before the endpoint has reported one
# (other tokenizers run up to 30% above cl100k), and after.
_FIRST_MARGIN, _LATER_MARGIN = 1.5, 1.1
_MISCOUNT = 16  # output that passes its limit by no more than this is not reasoning
_LONGEST_THOUGHT = 128_000


def first_reservation(provider: Provider, prompt: int, output: int) -> Spend:
    """What a live call reserves before the endpoint has reported any count."""
    reserve = provider.quirks.reasoning_reserve
    return _uncached(provider, ceil(prompt * _FIRST_MARGIN), output + reserve)


class MeteredEndpoint:
    """Sends a call only if the budget covers it, and counts what it took.

    `bound` gives the most tokens that the endpoint could count in a call's prompt.
    """

    def __init__(
        self,
        inner: Endpoint,
        account: TrialBudget,
        billing: Billing,
        bound: Callable[[Call], int],
        *,
        exact: bool,
    ) -> None:
        self._inner, self._account, self._billing, self._bound = inner, account, billing, bound
        self._budget, self._exact = account.budget, exact
        self._provider = provider = billing.provider
        self._habits = self._budget.habits[provider.name, provider.base_url, provider.model]
        self._counted_one = self._billed_zero = self._repriced = False

    def send(self, call: Call) -> Answer:
        if call.recorded or (self._exact and not self._budget.limited):
            bound = self._bound(call)
            return self._counted(call, self._inner.send(call), bound)
        return self._send_new(call)

    def affords(self, prompt: int, output: int) -> bool:
        """Whether a live call of this size, made now, would stay within every cap."""
        most = self._ceiling(self._priced(time.time()), prompt, output)
        default = self._budget.default
        too_much = default is not None and default.passed_by([(self._provider, most)])
        return self._budget.fits(most) and not too_much

    def warnings(self) -> list[str]:
        found = []
        if self._billed_zero and self._budget.max_cost is not None:
            found.append(
                "The endpoint billed $0 for calls that have a price. The table shows its bill, "
                "but --max-cost counted them at that price."
            )
        if self._repriced:
            found.append(
                "Some calls had other prices than the run began with, because of their time or "
                "service tier. Costs show each call's own price. Ratios use one price for all."
            )
        return found

    @property
    def _extra_output(self) -> int:
        return max(self._habits.extra_output, self._provider.quirks.reasoning_reserve)

    def _priced(self, when: float, tier: str | None = None) -> Provider:
        return self._provider if self._exact else self._billing.at(when, tier)

    def _send_new(self, call: Call) -> Answer:
        account, provider, began = self._account, self._provider, time.monotonic()
        sent_at, failed = call.time, Spend()
        held: Reservation | None

        def reserve() -> Reservation:
            nonlocal sent_at
            sent_at = call.time + time.monotonic() - began
            return self._reservation(call, self._priced(sent_at))

        def afford_again() -> bool:
            nonlocal held, failed
            if held:
                failed += held.most
                account.settle(provider, held.most, held)
            held = None  # not ours to free, should the wait be interrupted
            held = account.admit(provider, reserve, call.caller)
            return held is not None

        if (held := account.admit(provider, reserve, call.caller)) is None:
            raise OverBudget(f"{account.refusal}.")
        answer, admitted_at = Answer("error"), sent_at
        try:
            bound = self._bound(call)
            made = self._inner.send(replace(call, afford_again=afford_again))
            answer = self._counted(replace(call, time=admitted_at), made, bound)
        finally:
            account.settle(provider, answer.counted, held, answer.usage)
        return replace(answer, counted=failed + answer.counted)

    def _reservation(self, call: Call, priced: Provider) -> Reservation:
        prompt, output = self._bound(call), _limit(call)
        most = self._ceiling(priced, prompt, output)
        if self._exact:
            return Reservation(most, most)
        bounded = self._habits.stopped_at_limit and self._extra_output <= _MISCOUNT
        worst = most if bounded else self._ceiling(priced, prompt, output + _LONGEST_THOUGHT)
        return Reservation(most, worst, untried=not self._habits.known)

    def _ceiling(self, priced: Provider, prompt: int, output: int) -> Spend:
        """What a call should stay under. It learns from each bill."""
        if not self._exact:
            first = max(_FIRST_MARGIN, self._habits.first_prompt * _LATER_MARGIN)
            prompt = ceil(prompt * (_LATER_MARGIN if self._counted_one else first))
            output += self._extra_output
        return _uncached(priced, prompt, output, self._habits.markup)

    def _counted(self, call: Call, answer: Answer, bound: int) -> Answer:
        """The answer with its prices, and what it counts for against a cap."""
        if not answer.sent:
            return answer
        if self._exact:
            own = self._provider
            return replace(answer, counted=self._spent(call, answer, bound, own, own))
        # Retries may have carried the last attempt into other hours.
        when = call.time + (answer.exchange or {}).get("waited_ms", 0) / 1000
        asked = call.priced or self._priced(when)
        priced = call.priced or self._priced(when, self._provider.tier_of(answer.usage))
        self._repriced |= priced.prices != self._provider.prices
        counted = self._spent(call, answer, bound, priced if priced.prices else asked, asked)
        return replace(answer, counted=counted, priced=priced)

    def _spent(
        self, call: Call, answer: Answer, bound: int, priced: Provider, asked: Provider
    ) -> Spend:
        """Whatever is unknown counts at its most. `asked` has the prices that were reserved."""
        usage, limit = self._doubting_zero(answer.usage), _limit(call)
        cost, self._habits.known = priced.cost(usage), True
        self._habits.stopped_at_limit |= answer.cut
        if usage.prompt_tokens is None:
            most = self._ceiling(priced, bound, limit)
            return most if cost is None else Spend(cost, most.tokens)
        prompt = usage.prompt_tokens
        output = limit + self._extra_output if usage.output_tokens is None else usage.output_tokens
        self._learn_sizes(prompt / max(1, bound), output - limit)
        if cost is None:
            return _uncached(priced, prompt, output, self._habits.markup)
        if asked.prices and (usage.billed_cost or priced is not asked):
            expected = asked.prices.cost(replace(usage, output_tokens=output))
            if expected:
                self._habits.markup = max(self._habits.markup, cost / expected)
        return Spend(cost, prompt + output)

    def _doubting_zero(self, usage: Usage) -> Usage:
        """A gateway that knows no price bills zero."""
        prices = self._provider.prices
        if usage.billed_cost != 0 or prices is None or not (prices.input or prices.output):
            return usage
        self._billed_zero = True
        return replace(usage, billed_cost=None)

    def _learn_sizes(self, prompt_ratio: float, extra_output: int) -> None:
        habits = self._habits
        if not self._counted_one:
            self._counted_one, habits.first_prompt = True, max(habits.first_prompt, prompt_ratio)
        habits.extra_output = max(habits.extra_output, extra_output)


def _uncached(provider: Provider, prompt: int, output: int, markup: float = 1) -> Spend:
    """Returns the most that a call can cost: all of its prompt is fresh, or all is written."""
    if provider.prices is None:
        return Spend(0, prompt + output)
    rates = provider.prices.at(prompt)
    most = max(
        rates.microdollars(fresh=prompt, output=output),
        rates.microdollars(written=prompt, output=output),
        rates.microdollars(written=prompt, written_1h=prompt, output=output),
    )
    return Spend(most / MILLION * markup, prompt + output)


def _limit(call: Call) -> int:
    return (call.request.output_limit or 0) + (call.recorded or call).room
