"""Spending limits. A call starts only if the most that it could cost still fits."""

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context, Decimal

from outlast.errors import CutShort, InputError
from outlast.io.write.figures import dollars
from outlast.llm.endpoints.base import Spend
from outlast.llm.endpoints.default_cap import DefaultCap
from outlast.llm.providers.prices import Prices

_ROUNDING_UP = Context(prec=2, rounding=ROUND_CEILING)


@dataclass
class ObservedBilling:
    """What a model's bills have shown, in any trial."""

    known: bool = False
    stopped_at_limit: bool = False
    extra_output: int = 0
    """The most that it wrote beyond an output limit."""
    markup: float = 1.0
    """The most that it billed for each dollar at our prices."""
    first_prompt: float = 1.0
    """The most that it counted for each token that a trial expected of its first prompt."""


@dataclass(frozen=True, eq=False)
class Reservation:
    most: Spend
    """What the call should stay under."""
    worst: Spend
    """What it could take if the model thought for as long as any does."""
    untried: bool = False
    """Whether the model has yet to send its first bill."""


Reserve = Callable[[], Reservation]
"""Gives a call's reservation afresh, since each call that ends may teach something."""


@dataclass(eq=False)
class TrialReservations:
    """The room that one trial takes up."""

    in_flight: list[Reservation] = field(default_factory=list)
    latest: list[Reserve] = field(default_factory=list)
    """Its latest calls, which show how much room its next ones will need."""


class Budget:
    """A run's caps, and what has been spent. Once a cap has refused a call, it refuses all.

    Each trial draws on it through an `Account`. `default` holds where the user gave no cap.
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
        self.habits: defaultdict[object, ObservedBilling] = defaultdict(ObservedBilling)
        self.under_way: list[TrialReservations] = []
        self.changed = threading.Condition()

    @property
    def limited(self) -> bool:
        return self.max_cost is not None or self.max_tokens is not None

    @property
    def overrun(self) -> str | None:
        """What to say if more was spent than the cap allows."""
        if self.max_cost is not None and round(self.used.cost, 9) > self.max_cost:
            return f"passed --max-cost {self.max_cost:g}: {dollars(self.used.cost)} is spent"
        if self.max_tokens is not None and self.used.tokens > self.max_tokens:
            return f"passed --max-total-tokens {self.max_tokens:,}: {self.used.tokens:,} used"
        return None

    def require_prices(self, provider: str, prices: Prices | None) -> None:
        if self.max_cost is not None and prices is None and not self.allows_unpriced:
            raise InputError(
                f"--max-cost: the price of {provider} is unknown, so the cost cannot be capped. "
                "Give --price, or cap tokens with --max-total-tokens."
            )

    def fits(self, more: Spend) -> bool:
        return not any(self._passes(more))

    def objection(self, most: Spend, calls: int = 1) -> str:
        """Why calls that could take `most` do not fit beside what is spent."""
        next_calls = "the next call" if calls == 1 else f"the next {calls:,} calls, sent together,"
        needed = self.used + most
        if self._passes(most)[0]:
            flag = cost_flag(max(needed.cost, self.enough.cost))
            words = (
                f"stopped by --max-cost {self.max_cost:g}: {dollars(self.used.cost)} is spent, "
                f"and {next_calls} could cost {dollars(most.cost)}"
            )
        else:
            flag = tokens_flag(max(needed.tokens, self.enough.tokens))
            words = (
                f"stopped by --max-total-tokens {self.max_tokens:,}: {self.used.tokens:,} used, "
                f"and {next_calls} could take {most.tokens:,}"
            )
        return words if calls == 1 else f"{words}. They would go with {flag}"

    def add(self, amount: Spend) -> None:
        with self.changed:
            self.used += amount

    def _passes(self, more: Spend) -> tuple[bool, bool]:
        """Whether this would pass the cap on cost, and that on tokens."""
        after = self.used + more
        return (
            self.max_cost is not None and after.cost > self.max_cost,
            self.max_tokens is not None and after.tokens > self.max_tokens,
        )


class OverBudget(CutShort):
    """A call was not started. The account's `refusal` says why."""


def cost_flag(cost: float) -> str:
    """The flag for a cap a little above `cost`."""
    return f"--max-cost {_ROUNDING_UP.plus(Decimal(cost)):f}"


def tokens_flag(tokens: int) -> str:
    return f"--max-total-tokens {_ROUNDING_UP.plus(Decimal(tokens)):f}"
