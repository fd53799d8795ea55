"""Holds a run's spending caps. A call starts only if the most that it could cost still fits."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context, Decimal

from outlast.errors import CutShort, InputError
from outlast.io.write.formatting import dollars
from outlast.llm.endpoints.base import Spend
from outlast.llm.endpoints.default_cap import DefaultCap
from outlast.llm.providers.prices import Prices

_ROUNDING_UP = Context(prec=2, rounding=ROUND_CEILING)


@dataclass
class ObservedBilling:
    """What a model's bills have shown so far, in any trial. Reservations are sized by this."""

    known: bool = False
    """Whether the model has sent a bill at all."""
    stopped_at_limit: bool = False
    """Whether the model has been seen to obey an output limit."""
    extra_output: int = 0
    """The most tokens that the model wrote beyond an output limit."""
    markup: float = 1.0
    """The most that the endpoint billed for each dollar at our prices."""
    first_prompt: float = 1.0
    """The highest ratio of reported to expected tokens in any trial's first prompt."""


@dataclass(frozen=True, eq=False)
class Reservation:
    """The part of the budget that is set aside for a call while it is in flight."""

    most: Spend
    """What the call should stay under."""
    worst: Spend
    """What the call could take if its model thought for as long as any model does."""
    untried: bool = False
    """Whether the model has yet to send its first bill."""


Reserve = Callable[[], Reservation]
"""Works out a call's reservation afresh, since any bill that arrives may change it."""


@dataclass(eq=False)
class TrialReservations:
    """The part of the budget that one trial has reserved."""

    in_flight: list[Reservation] = field(default_factory=list)
    latest: list[Reserve] = field(default_factory=list)
    """The trial's latest calls, which show how much its next ones will need."""


class Budget:
    """A run's caps, and what has been spent. Once a cap has refused a call, it refuses all.

    Each trial draws on it through a `TrialBudget`. `default` applies where the user gave no cap.
    """

    def __init__(
        self,
        max_cost: float | None = None,
        max_tokens: int | None = None,
        default: DefaultCap | None = None,
    ) -> None:
        self.max_cost, self.max_tokens, self.default = max_cost, max_tokens, default
        self.used = Spend()
        self.enough = Spend()
        """What should cover the whole run, if it has been forecast."""
        self.allows_unpriced = False
        """Whether calls with no known price may go under a cap on cost, being capped in tokens."""
        self.refusal: str | None = None
        """Why a call was refused, once one has been."""
        self.observed: defaultdict[object, ObservedBilling] = defaultdict(ObservedBilling)
        """What the bills of each model have shown."""
        self.under_way: list[TrialReservations] = []
        """The reservations of each trial that has begun and not ended."""
        self.changed = threading.Condition()
        """Guards the budget, and wakes the calls that wait for room in it."""

    @property
    def limited(self) -> bool:
        """Whether the user has given a cap."""
        return self.max_cost is not None or self.max_tokens is not None

    @property
    def overrun(self) -> str | None:
        """A message if more was spent than a cap allows, and otherwise None."""
        if self.max_cost is not None and round(self.used.cost, 9) > self.max_cost:
            return f"passed --max-cost {self.max_cost:g}: {dollars(self.used.cost)} is spent"
        if self.max_tokens is not None and self.used.tokens > self.max_tokens:
            return f"passed --max-total-tokens {self.max_tokens:,}: {self.used.tokens:,} used"
        return None

    def require_prices(self, provider: str, prices: Prices | None) -> None:
        """Raise an error if there is a cap on cost, and the provider's cost cannot be known."""
        if self.max_cost is not None and prices is None and not self.allows_unpriced:
            raise InputError(
                f"--max-cost: the price of {provider} is unknown, so the cost cannot be capped. "
                "Give --price, or cap tokens with --max-total-tokens."
            )

    def fits(self, more: Spend) -> bool:
        """Return whether this much more could be spent within both caps."""
        return not (self._exceeds_cost(more) or self._exceeds_tokens(more))

    def objection(self, most: Spend, calls: int = 1) -> str:
        """Return the message that refuses calls which together could take `most`."""
        next_calls = "the next call" if calls == 1 else f"the next {calls:,} calls, sent together,"
        needed = self.used + most
        if self._exceeds_cost(most):
            flag = cost_flag(max(needed.cost, self.enough.cost))
            message = (
                f"stopped by --max-cost {self.max_cost:g}: {dollars(self.used.cost)} is spent, "
                f"and {next_calls} could cost {dollars(most.cost)}"
            )
        else:
            flag = tokens_flag(max(needed.tokens, self.enough.tokens))
            message = (
                f"stopped by --max-total-tokens {self.max_tokens:,}: {self.used.tokens:,} used, "
                f"and {next_calls} could take {most.tokens:,}"
            )
        return message if calls == 1 else f"{message}. They would go with {flag}"

    def add(self, amount: Spend) -> None:
        with self.changed:
            self.used += amount

    def _exceeds_cost(self, more: Spend) -> bool:
        return self.max_cost is not None and self.used.cost + more.cost > self.max_cost

    def _exceeds_tokens(self, more: Spend) -> bool:
        return self.max_tokens is not None and self.used.tokens + more.tokens > self.max_tokens


class OverBudget(CutShort):
    """A call was not started. `TrialBudget.refusal` says why."""


def cost_flag(cost: float) -> str:
    """Return the flag for a cap of `cost`, rounded up to two significant digits."""
    return f"--max-cost {_ROUNDING_UP.plus(Decimal(cost)):f}"


def tokens_flag(tokens: int) -> str:
    """Return the flag for a cap of `tokens`, rounded up to two significant digits."""
    return f"--max-total-tokens {_ROUNDING_UP.plus(Decimal(tokens)):f}"
