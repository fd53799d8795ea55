"""Decides when a trial's calls may start, given the run's caps and what other trials are doing.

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
class _Round:
    """The first calls of conversations that the scenario starts together."""

    expected: set[str]
    """The conversations that have yet to ask for their call."""
    arrived: dict[str, Reserve] = field(default_factory=dict)
    granted: dict[str, Reservation] | None = None
    """Their reservations. This is None until they are decided, and empty if they were refused."""
    closed: bool = False
    """Whether it is too late for a call to be admitted with the others."""
    begun: bool = False
    """Whether the default cap has let one of the calls start."""


class TrialBudget:
    """Reserves and settles one trial's calls against the run's budget.

    Once the trial has begun, a call waits for other trials for `longest_wait` seconds at most. Then
    the run stops, since its cache might expire.
    """

    def __init__(self, budget: Budget, longest_wait: float = inf) -> None:
        self.budget, self._longest_wait = budget, longest_wait
        self.refusal: str | None = None
        """Why a call of this trial was not started."""
        self._reserved = TrialReservations()
        self._round = _Round(set())
        self._deferred: list[Reservation] | None = None
        self._deferred_spending = Spend()

    def start_round(self, conversations: Iterable[str]) -> None:
        """Admit the next call of each of these conversations together, or none of them."""
        self._round = _Round(set(conversations))

    def leave_round(self, conversation: str) -> None:
        """Note that a conversation makes no further call in this round."""
        with self.budget.changed:
            self._round.expected.discard(conversation)
            self.budget.changed.notify_all()

    def defer(self) -> None:
        """Let simulated calls pass, so that `admit_deferred` can judge them together."""
        self._deferred, self._deferred_spending = [], Spend()

    def admit_deferred(self) -> bool:
        """Count the deferred calls if all their reservations fit, and say whether they did."""
        calls, self._deferred = self._deferred or [], None
        if calls and self._refuses(_most(calls), len(calls)):
            return False
        self.budget.add(self._deferred_spending)
        return True

    def admit(self, provider: Provider, reserve: Reserve, conversation: str) -> Reservation | None:
        """Return the reservation with which a call may start, or None if it is refused."""
        if self._deferred is not None:
            self._deferred.append(reserve())
            return self._deferred[-1]
        current, default = self._round, self.budget.default
        with self.budget.changed:
            in_round = conversation in current.expected
            # The default cap is asked once for a round, so that it never splits one.
            if default and not (in_round and current.begun):
                self.refusal = default.refusal(provider) or self.refusal
                if self.refusal:
                    return None
            current.begun |= in_round
            current.expected.discard(conversation)
            if not self.budget.limited:
                self._reserved.in_flight.append(reserve())
                return self._reserved.in_flight[-1]
            if in_round and not current.closed:
                return self._admit_with_round(current, conversation, reserve)
            granted = self._reserve([reserve])
            return granted[0] if granted else None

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
                self._reserved.in_flight.remove(ended)
            self.budget.changed.notify_all()

    def close(self) -> None:
        """End the trial, and so make room for one that waits to begin."""
        with self.budget.changed:
            if self._reserved in self.budget.under_way:
                self.budget.under_way.remove(self._reserved)
            self.budget.changed.notify_all()

    @property
    def _has_begun(self) -> bool:
        return bool(self._reserved.latest)

    def _admit_with_round(
        self, current: _Round, conversation: str, reserve: Reserve
    ) -> Reservation | None:
        """Wait for the round's other calls, and return this one's share of their reservation."""
        changed = self.budget.changed
        current.arrived[conversation] = reserve
        changed.wait_for(lambda: current.closed or not current.expected, _GATHERING_SECONDS)
        if not current.closed:
            current.closed = True
            granted = []
            try:
                granted = self._reserve(list(current.arrived.values()))
            finally:
                current.granted = dict(zip(current.arrived, granted, strict=False))
                changed.notify_all()
        changed.wait_for(lambda: current.granted is not None)
        return (current.granted or {}).get(conversation)

    def _reserve(self, calls: list[Reserve]) -> list[Reservation]:
        """Wait until other trials leave room, and reserve all of the calls, or else none."""
        budget = self.budget
        deadline = time.monotonic() + (self._longest_wait if self._has_begun else inf)
        while True:
            wanted = [reserve() for reserve in calls]
            ours = [*self._reserved.in_flight, *wanted]
            if self._refuses(_most(ours), len(ours)):
                return []
            others = [trial for trial in budget.under_way if trial is not self._reserved]
            has_room = self._may_continue if self._has_begun else self._may_begin
            if has_room(ours, others):
                break
            if (seconds_left := deadline - time.monotonic()) <= 0:
                budget.refusal = (
                    "stopped by the cap: a call would have had to wait for other trials, and its "
                    "cache might have expired meanwhile. Use --jobs 1, or a higher cap"
                )
                budget.changed.notify_all()
            else:
                budget.changed.wait(None if seconds_left == inf else seconds_left)
        if not self._has_begun:
            budget.under_way.append(self._reserved)
        self._reserved.latest = calls
        self._reserved.in_flight += wanted
        return wanted

    def _refuses(self, most: Spend, calls: int) -> bool:
        """Return whether calls that could take `most` are refused. A refusal stops every trial."""
        budget = self.budget
        with budget.changed:
            if budget.refusal is None and not budget.fits(most):
                budget.refusal = budget.objection(most, calls)
                budget.changed.notify_all()
            self.refusal = budget.refusal or self.refusal
            return budget.refusal is not None

    def _may_continue(self, ours: list[Reservation], others: list[TrialReservations]) -> bool:
        """Return whether these calls fit beside the worst of other trials' calls in flight."""
        theirs = [call for trial in others for call in trial.in_flight]
        return self.budget.fits(_most(ours) + _worst(theirs))

    def _may_begin(self, ours: list[Reservation], others: list[TrialReservations]) -> bool:
        """Return whether a new trial would leave room for every trial that is under way."""
        if any(call.untried for trial in others for call in trial.in_flight):
            return False
        theirs = [reserve() for trial in others for reserve in trial.latest]
        return not others or self.budget.fits(_worst([*ours, *theirs]))


def _most(calls: list[Reservation]) -> Spend:
    return sum((call.most for call in calls), Spend())


def _worst(calls: list[Reservation]) -> Spend:
    return sum((call.worst for call in calls), Spend())
