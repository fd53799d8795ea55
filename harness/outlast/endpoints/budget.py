"""Spending limits. A call starts only if the most that it could cost still fits."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from outlast.display.figures import dollars
from outlast.endpoints.base import Amount
from outlast.errors import CutShort, InputError
from outlast.providers.prices import Prices


@dataclass
class Habits:
    """What a model's bills have shown, in any trial."""

    known: bool = False
    stopped_at_limit: bool = False
    extra_output: int = 0
    """The most that it wrote beyond an output limit."""
    markup: float = 1.0
    """The most that it billed for each dollar at our prices."""
    first_prompt: float = 1.0
    """The most that it counted for each token that a trial expected of its first prompt."""


@dataclass(frozen=True)
class Ticket:
    most: Amount
    worst: Amount
    waited: float
    """Seconds."""


class Budget:
    """Shared by a whole run. Once it has refused a call, it refuses all.

    A call starts only if it fits beside the very worst that those in flight could cost. So however
    many run at once, only the last to start can pass the cap.
    """

    def __init__(self, max_cost: float | None = None, max_tokens: int | None = None) -> None:
        self.max_cost, self.max_tokens = max_cost, max_tokens
        self.used = Amount()
        self.refusal: str | None = None
        self.habits: defaultdict[object, Habits] = defaultdict(Habits)
        self._in_flight: list[Amount] = []
        self._changed = threading.Condition()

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
        if self.max_cost is not None and prices is None:
            raise InputError(
                f"--max-cost: the price of {provider} is unknown, so the cost cannot be capped. "
                "Give --price, or cap tokens with --max-total-tokens."
            )

    def objection(self, most: Amount) -> str | None:
        """Why this does not fit beside what is spent, if it does not."""
        cost, tokens = self._passes(most)
        if cost:
            return (
                f"stopped by --max-cost {self.max_cost:g}: {dollars(self.used.cost)} is spent, "
                f"and the next call could cost {dollars(most.cost)}"
            )
        if tokens:
            return (
                f"stopped by --max-total-tokens {self.max_tokens:,}: {self.used.tokens:,} used, "
                f"and the next call could take {most.tokens:,}"
            )
        return None

    def admit(self, estimate: Callable[[], tuple[Amount, Amount]]) -> Ticket | None:
        """Wait until a call may start. `estimate` gives its likely most, and its worst."""
        with self._changed:
            waited = 0.0
            while self.refusal is None:
                most, worst = estimate()  # afresh, since each call that ends may teach something
                if not self._in_flight:
                    self.refusal = self.objection(most)
                elif any(self._passes(sum(self._in_flight, most))):
                    since = time.monotonic()
                    self._changed.wait()
                    waited += time.monotonic() - since
                    continue
                if self.refusal is None:
                    self._in_flight.append(worst)
                    return Ticket(most, worst, waited)
            return None

    def add(self, amount: Amount, ended: Ticket | None = None) -> None:
        """Count what is spent, and free what the call that spent it held."""
        with self._changed:
            self.used += amount
            if ended:
                self._in_flight.remove(ended.worst)
                self._changed.notify_all()

    def _passes(self, more: Amount) -> tuple[bool, bool]:
        """Whether this would pass the cap on cost, and that on tokens."""
        after = self.used + more
        return (
            self.max_cost is not None and after.cost > self.max_cost,
            self.max_tokens is not None and after.tokens > self.max_tokens,
        )


class OverBudget(CutShort):
    """A call was not started. The budget's `refusal` says why."""
