"""Keeps calls within the budget: reserves a call's likely maximum, then charges its real cost."""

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

# A real prompt may exceed our count by these factors. The first applies until the endpoint has
# reported a count, because other tokenizers run up to 30% above cl100k.
_FIRST_MARGIN = 1.5
_LATER_MARGIN = 1.1
# Output that passes its limit by no more than this is a miscount, and not reasoning.
_MISCOUNT_TOKENS = 16
_MAX_REASONING_TOKENS = 128_000


def first_reservation(provider: Provider, prompt: int, output: int) -> Spend:
    """Returns what a live call reserves before the endpoint has reported any count."""
    reserve = provider.quirks.reasoning_reserve
    return _uncached_spend(provider, ceil(prompt * _FIRST_MARGIN), output + reserve)


class MeteredEndpoint:
    """Sends a call only if the budget covers it, and charges the budget for what it used.

    `bound` gives the most tokens that the endpoint could count in a call's prompt. `exact` says
    that our counts and prices are the endpoint's own, so that estimates need no margin.
    """

    def __init__(
        self,
        inner: Endpoint,
        trial_budget: TrialBudget,
        billing: Billing,
        bound: Callable[[Call], int],
        *,
        exact: bool,
    ) -> None:
        self._inner = inner
        self._trial_budget = trial_budget
        self._billing = billing
        self._prompt_bound = bound
        self._budget = trial_budget.budget
        self._exact = exact
        self._provider = provider = billing.provider
        self._observed = self._budget.observed[provider.name, provider.base_url, provider.model]
        self._has_prompt_count = self._billed_zero = self._repriced = False

    def send(self, call: Call) -> Answer:
        if call.recorded or (self._exact and not self._budget.limited):
            bound = self._prompt_bound(call)
            return self._with_spend(call, self._inner.send(call), bound)
        return self._send_new(call)

    def affords(self, prompt: int, output: int) -> bool:
        """Whether a live call of this size, made now, would stay within every cap."""
        estimate = self._upper_estimate(self._provider_at(time.time()), prompt, output)
        default = self._budget.default
        exceeds_default = default is not None and default.passed_by([(self._provider, estimate)])
        return self._budget.fits(estimate) and not exceeds_default

    def warnings(self) -> list[str]:
        """Returns warnings about calls that were billed zero or at other prices than expected."""
        warnings = []
        if self._billed_zero and self._budget.max_cost is not None:
            warnings.append(
                "The endpoint billed $0 for calls that have a price. The table shows its bill, "
                "but --max-cost counted them at that price."
            )
        if self._repriced:
            warnings.append(
                "Some calls had other prices than the run began with, because of their time or "
                "service tier. Costs show each call's own price. Ratios use one price for all."
            )
        return warnings

    @property
    def _extra_output(self) -> int:
        return max(self._observed.extra_output, self._provider.quirks.reasoning_reserve)

    def _provider_at(self, when: float, tier: str | None = None) -> Provider:
        """Returns the profile with the prices that apply at this time and service tier."""
        return self._provider if self._exact else self._billing.at(when, tier)

    def _send_new(self, call: Call) -> Answer:
        """Sends a call that is not a replay, with a reservation for each attempt."""
        trial_budget, provider = self._trial_budget, self._provider
        began = time.monotonic()
        sent_at = call.time
        failed_spend = Spend()
        reservation: Reservation | None

        def reserve() -> Reservation:
            nonlocal sent_at
            sent_at = call.time + time.monotonic() - began
            return self._reservation(call, self._provider_at(sent_at))

        def afford_again() -> bool:
            """Charges a failed attempt in full, and returns whether the budget covers a retry."""
            nonlocal reservation, failed_spend
            if reservation:
                failed_spend += reservation.most
                trial_budget.settle(provider, reservation.most, reservation)
            # If the wait below is interrupted, the settled reservation must not be freed again.
            reservation = None
            reservation = trial_budget.admit(provider, reserve, call.caller)
            return reservation is not None

        if (reservation := trial_budget.admit(provider, reserve, call.caller)) is None:
            raise OverBudget(f"{trial_budget.refusal}.")
        answer = Answer("error")
        admitted_at = sent_at
        try:
            bound = self._prompt_bound(call)
            raw_answer = self._inner.send(call._replace(afford_again=afford_again))
            answer = self._with_spend(call._replace(time=admitted_at), raw_answer, bound)
        finally:
            trial_budget.settle(provider, answer.counted, reservation, answer.usage)
        if failed_spend == Spend():
            return answer
        return answer._replace(counted=failed_spend + answer.counted)

    def _reservation(self, call: Call, priced: Provider) -> Reservation:
        prompt, output = self._prompt_bound(call), _output_allowance(call)
        estimate = self._upper_estimate(priced, prompt, output)
        if self._exact:
            return Reservation(estimate, estimate)
        bounded = self._observed.stopped_at_limit and self._extra_output <= _MISCOUNT_TOKENS
        worst = (
            estimate
            if bounded
            else self._upper_estimate(priced, prompt, output + _MAX_REASONING_TOKENS)
        )
        return Reservation(estimate, worst, untried=not self._observed.known)

    def _upper_estimate(self, priced: Provider, prompt: int, output: int) -> Spend:
        """Returns the spend that a call should stay under, going by the bills so far."""
        if not self._exact:
            first_margin = max(_FIRST_MARGIN, self._observed.first_prompt * _LATER_MARGIN)
            prompt = ceil(prompt * (_LATER_MARGIN if self._has_prompt_count else first_margin))
            output += self._extra_output
        return _uncached_spend(priced, prompt, output, self._observed.markup)

    def _with_spend(self, call: Call, answer: Answer, bound: int) -> Answer:
        """Returns the answer with its prices, and with the spend that counts against a cap."""
        if not answer.sent:
            return answer
        if self._exact:
            provider = self._provider
            return answer._replace(counted=self._spend_of(call, answer, bound, provider, provider))
        # Retries may have carried the last attempt into other hours.
        when = call.time + (answer.exchange or {}).get("waited_ms", 0) / 1000
        reserved_at = call.priced or self._provider_at(when)
        priced = call.priced or self._provider_at(when, self._provider.tier_of(answer.usage))
        self._repriced |= priced.prices != self._provider.prices
        counted = self._spend_of(
            call, answer, bound, priced if priced.prices else reserved_at, reserved_at
        )
        return answer._replace(counted=counted, priced=priced)

    def _spend_of(
        self, call: Call, answer: Answer, bound: int, priced: Provider, reserved_at: Provider
    ) -> Spend:
        """Returns what a call counts against a cap, taking any unknown figure at its maximum.

        `priced` has the prices that applied, and `reserved_at` those that the reservation used.
        """
        usage = self._without_false_zero(answer.usage)
        limit = _output_allowance(call)
        cost = priced.cost(usage)
        self._observed.known = True
        self._observed.stopped_at_limit |= answer.cut
        if usage.prompt_tokens is None:
            estimate = self._upper_estimate(priced, bound, limit)
            return estimate if cost is None else Spend(cost, estimate.tokens)
        prompt = usage.prompt_tokens
        output = limit + self._extra_output if usage.output_tokens is None else usage.output_tokens
        self._learn_sizes(prompt / max(1, bound), output - limit)
        if cost is None:
            return _uncached_spend(priced, prompt, output, self._observed.markup)
        if reserved_at.prices and (usage.billed_cost or priced is not reserved_at):
            expected = reserved_at.prices.cost(replace(usage, output_tokens=output))
            if expected:
                self._observed.markup = max(self._observed.markup, cost / expected)
        return Spend(cost, prompt + output)

    def _without_false_zero(self, usage: Usage) -> Usage:
        """Drops a bill of zero for a priced model, as a gateway that knows no price bills zero."""
        prices = self._provider.prices
        if usage.billed_cost != 0 or prices is None or not (prices.input or prices.output):
            return usage
        self._billed_zero = True
        return replace(usage, billed_cost=None)

    def _learn_sizes(self, prompt_ratio: float, extra_output: int) -> None:
        observed = self._observed
        if not self._has_prompt_count:
            self._has_prompt_count = True
            observed.first_prompt = max(observed.first_prompt, prompt_ratio)
        observed.extra_output = max(observed.extra_output, extra_output)


def _uncached_spend(provider: Provider, prompt: int, output: int, markup: float = 1) -> Spend:
    """Returns the most that a call can cost: all of its prompt is fresh, or all is written."""
    if provider.prices is None:
        return Spend(0, prompt + output)
    rates = provider.prices.at(prompt)
    estimate = max(
        rates.microdollars(fresh=prompt, output=output),
        rates.microdollars(written=prompt, output=output),
        rates.microdollars(written=prompt, written_1h=prompt, output=output),
    )
    return Spend(estimate / MILLION * markup, prompt + output)


def _output_allowance(call: Call) -> int:
    summary = call.summary.usage.output_tokens if call.summary else 0
    return (call.request.output_limit or 0) + (call.recorded or call).room + (summary or 0)
