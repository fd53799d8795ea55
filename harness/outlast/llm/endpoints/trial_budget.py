"""When a trial's calls may start, given the run's caps and what other trials are doing.

A call that waits may find a warmer or a colder cache, and that would change the result. So the
calls of one trial never wait for each other, and it is new trials that wait for room.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from outlast.llm.endpoints.base import Spend
from outlast.llm.endpoints.budget import Budget, Reservation, Reserve, TrialReservations
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.profile import Provider

# An arm may hold a lock while it calls, which keeps the other conversations from ever joining.
_GATHERING_SECONDS = 10


@dataclass
class _Launch:
    """The first calls of conversations that the scenario starts together."""

    expected: set[str]
    arrived: dict[str, Reserve] = field(default_factory=dict)
    granted: dict[str, Reservation] | None = None
    """Empty if they were refused, and None until that is decided."""
    closed: bool = False
    begun: bool = False


class TrialBudget:
    """One trial's use of the budget.

    Once the trial has begun, a call waits for other trials for `patience` seconds at most. Then
    the run stops, since its cache might expire.
    """

    def __init__(self, budget: Budget, patience: float = inf) -> None:
        self.budget, self._patience = budget, patience
        self.refusal: str | None = None
        """Why a call of this trial was not started."""
        self._held = TrialReservations()
        self._launch = _Launch(set())
        self._deferred: list[Reservation] | None = None
        self._deferred_spending = Spend()

    def start_round(self, conversations: Iterable[str]) -> None:
        """Admit the next call of each of these conversations together, or none of them."""
        self._launch = _Launch(set(conversations))

    def leave_round(self, conversation: str) -> None:
        """Note that a launched conversation makes no further call in this round."""
        with self.budget.changed:
            self._launch.expected.discard(conversation)
            self.budget.changed.notify_all()

    def defer(self) -> None:
        """Let simulated calls pass, so that `admit_deferred` can judge them together."""
        self._deferred, self._deferred_spending = [], Spend()

    def admit_deferred(self) -> bool:
        """Count the deferred calls if all their reservations fit, and say whether they did."""
        calls, self._deferred = self._deferred or [], None
        if calls and self._objects(_most(calls), len(calls)):
            return False
        self.budget.add(self._deferred_spending)
        return True

    def admit(self, provider: Provider, reserve: Reserve, conversation: str) -> Reservation | None:
        """The reservation with which a call may start, or None if it may not."""
        if self._deferred is not None:
            self._deferred.append(reserve())
            return self._deferred[-1]
        launch, default = self._launch, self.budget.default
        with self.budget.changed:
            launched = conversation in launch.expected
            # The default cap is asked once for a launch, so that it never splits one.
            if default and not (launched and launch.begun):
                self.refusal = default.refusal(provider) or self.refusal
                if self.refusal:
                    return None
            launch.begun |= launched
            launch.expected.discard(conversation)
            if not self.budget.limited:
                self._held.in_flight.append(reserve())
                return self._held.in_flight[-1]
            if launched and not launch.closed:
                return self._join(launch, conversation, reserve)
            return next(iter(self._reserve([reserve])), None)

    def settle(
        self,
        provider: Provider,
        spent: Spend,
        ended: Reservation | None,
        usage: Usage | None = None,
    ) -> None:
        """Count what an attempt spent, and free its reservation."""
        if self._deferred is not None:
            self._deferred_spending += spent
            return
        with self.budget.changed:
            self.budget.add(spent)
            if self.budget.default:
                self.budget.default.count(provider, spent, usage)
            if ended:
                self._held.in_flight.remove(ended)
            self.budget.changed.notify_all()

    def close(self) -> None:
        """End the trial, and so make room for one that waits to begin."""
        with self.budget.changed:
            if self._held in self.budget.under_way:
                self.budget.under_way.remove(self._held)
            self.budget.changed.notify_all()

    def _join(self, launch: _Launch, conversation: str, reserve: Reserve) -> Reservation | None:
        changed = self.budget.changed
        launch.arrived[conversation] = reserve
        changed.wait_for(lambda: launch.closed or not launch.expected, _GATHERING_SECONDS)
        if not launch.closed:
            launch.closed, granted = True, []
            try:
                granted = self._reserve(list(launch.arrived.values()))
            finally:
                launch.granted = dict(zip(launch.arrived, granted, strict=False))
                changed.notify_all()
        changed.wait_for(lambda: launch.granted is not None)
        return (launch.granted or {}).get(conversation)

    def _reserve(self, calls: list[Reserve]) -> list[Reservation]:
        """A reservation for each call, once other trials leave room; or none at all."""
        budget = self.budget
        deadline = time.monotonic() + (self._patience if self._held.latest else inf)
        while True:
            wanted = [reserve() for reserve in calls]
            own = [*self._held.in_flight, *wanted]
            if self._objects(_most(own), len(own)):
                return []
            others = [trial for trial in budget.under_way if trial is not self._held]
            has_room = self._may_go_on if self._held.latest else self._may_begin
            if has_room(own, others):
                break
            if (left := deadline - time.monotonic()) <= 0:
                budget.refusal = (
                    "stopped by the cap: a call would have had to wait for other trials, and its "
                    "cache might have expired meanwhile. Use --jobs 1, or a higher cap"
                )
                budget.changed.notify_all()
            else:
                budget.changed.wait(None if left == inf else left)
        if not self._held.latest:
            budget.under_way.append(self._held)
        self._held.latest = calls
        self._held.in_flight += wanted
        return wanted

    def _objects(self, most: Spend, calls: int) -> bool:
        budget = self.budget
        with budget.changed:
            if budget.refusal is None and not budget.fits(most):
                budget.refusal = budget.objection(most, calls)
                budget.changed.notify_all()
            self.refusal = budget.refusal or self.refusal
            return budget.refusal is not None

    def _may_go_on(self, own: list[Reservation], others: list[TrialReservations]) -> bool:
        """Whether these calls fit beside the worst of other trials' calls in flight."""
        theirs = [call for trial in others for call in trial.in_flight]
        return self.budget.fits(_most(own) + _worst(theirs))

    def _may_begin(self, own: list[Reservation], others: list[TrialReservations]) -> bool:
        """Whether a new trial would leave room for every trial that is under way."""
        if any(call.untried for trial in others for call in trial.in_flight):
            return False
        theirs = [reserve() for trial in others for reserve in trial.latest]
        return not others or self.budget.fits(_worst([*own, *theirs]))


def _most(calls: list[Reservation]) -> Spend:
    return sum((call.most for call in calls), Spend())


def _worst(calls: list[Reservation]) -> Spend:
    return sum((call.worst for call in calls), Spend())
