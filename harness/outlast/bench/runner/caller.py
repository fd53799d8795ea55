"""Makes the calls of one trial, and writes each of them to the ledger.

A call passes through these parts, from the outside in:

    Caller              numbers the call, and builds its ledger line
    ReplayingEndpoint   supplies the recorded answer, in a replay or a resume
    TrialEndpoint       forecasts what the call finds cached
    WindowedEndpoint    holds the call back if it does not fit the context window
    MeteredEndpoint     holds the call back if the budget does not cover it
    SimulatedEndpoint, or AnomalyDetector and then LiveEndpoint, gives the answer
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING

from outlast.bench.ledger.records import TrialStatus
from outlast.bench.ledger.request_log import RequestEncoder, TracedCall
from outlast.bench.ledger.writer import LedgerEntry
from outlast.bench.runner.call_spec import CallOutcome, CallSpec
from outlast.bench.runner.endpoints.replaying_endpoint import RecordedCapReached, ReplayingEndpoint
from outlast.bench.runner.endpoints.trial_endpoint import (
    LiveTrialEndpoint,
    SimulatedTrialEndpoint,
    TrialEndpoint,
)
from outlast.bench.runner.ledger_line import ledger_line
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.spot_controls import SharedControls
from outlast.bench.runner.stored_runs.replay_source import ReplaySource
from outlast.llm.endpoints.base import Answer, Spend
from outlast.llm.endpoints.budget import Budget, OverBudget
from outlast.llm.endpoints.keys import key_for
from outlast.llm.endpoints.trial_budget import TrialBudget
from outlast.llm.prompt.counting import counter_for
from outlast.llm.prompt.hashes import Hasher
from outlast.llm.providers.profile import Provider

if TYPE_CHECKING:
    from outlast.llm.endpoints.live import LiveEndpoint

# A call may wait for other trials for this share of the cache's lifetime.
_LONGEST_WAIT_SHARE = 0.25


class TrialEnded(BaseException):
    """Ends a trial early. It is not an Exception, so that an arm's `except` cannot swallow it."""

    def __init__(self, status: TrialStatus, message: str | None) -> None:
        self.status = status
        self.message = message


class RunAborted(BaseException):
    """Carries an error that ends the whole run past an arm's `except`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass
class RunResources:
    """What a trial shares with the rest of its run."""

    emit: Callable[[LedgerEntry], None]
    """Receives each call's ledger line, with its line of the trace."""
    budget: Budget = field(default_factory=Budget)
    replay_source: ReplaySource | None = None
    """The trial's recording, if it is replayed or resumed."""
    traces: bool = True
    """Whether requests are written to the trace."""
    describes_prompts: bool = True
    """Whether the ledger says what each prompt consists of, which `cost_by_cause` needs too."""
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the run is interrupted, after which no call begins."""
    controls: SharedControls = field(default_factory=SharedControls)


class Connection:
    """The way to a plan's models, simulated or live, through a budget and any recording."""

    def __init__(self, plan: TrialPlan, resources: RunResources, budget: Budget) -> None:
        self.plan = plan
        self.budget = TrialBudget(budget, _longest_wait(plan))
        source = resources.replay_source
        self._live = live = _connect(plan, source)
        self.endpoint: TrialEndpoint = (
            LiveTrialEndpoint(plan, self.budget, live, resources.stopping.is_set)
            if live
            else SimulatedTrialEndpoint(plan, self.budget)
        )
        self.sender: TrialEndpoint | ReplayingEndpoint = self.endpoint
        if source:
            self.sender = ReplayingEndpoint(self.endpoint, source, budget, live)

    def ending_for(self, failed: Answer) -> TrialEnded:
        """Return how a call that failed ends its trial. A cap may have refused its retry."""
        if refusal := self.budget.refusal:
            return TrialEnded("budget", refusal)
        return TrialEnded("error", failed.error)

    def close(self) -> None:
        self.budget.close()
        if self._live:
            self._live.close()


class Caller:
    """Makes and records the calls of all of a trial's conversations, from any thread."""

    def __init__(self, plan: TrialPlan, resources: RunResources) -> None:
        self.plan = plan
        self.resources = resources
        self.counter = counter_for(plan.provider.tokens)
        self.prices_read = False
        """Whether the arm has looked at `env.prices`."""

        # With a spot check, the caps are for the real model's calls alone.
        spot_plan = plan.on_spot_check_model()
        self.connection = Connection(plan, resources, Budget() if spot_plan else resources.budget)
        self.spot_connection = (
            Connection(spot_plan, resources, resources.budget) if spot_plan else None
        )
        """The way to the real model of a spot check, if the trial has one."""
        self.budget = self.connection.budget
        self.endpoint = self.connection.endpoint

        source = resources.replay_source
        self.line_count = len(source.ledger_lines) if source and source.resuming else 0
        """How many lines the trial has in usage.jsonl."""
        self._trial_key = plan.start.key
        self._new_calls = 0
        self._encoder = RequestEncoder()
        self._hasher = Hasher()
        self._held_back: list[LedgerEntry] | None = None
        self._lock = threading.Lock()

    def call(self, spec: CallSpec) -> Answer:
        """Make the call, write its ledger line, and return its answer."""
        connection = (spec.describe_spot_call and self.spot_connection) or self.connection
        try:
            while True:
                if self.resources.stopping.is_set():
                    raise KeyboardInterrupt
                outcome = connection.sender.send(spec)
                if self.spot_connection and connection is self.connection:
                    outcome = outcome._replace(answer=outcome.answer._replace(counted=Spend()))
                self._record(spec, outcome)
                if not (outcome.replayed and outcome.replayed.try_again):
                    return outcome.answer
        except OverBudget:
            raise TrialEnded("budget", connection.budget.refusal) from None
        except RecordedCapReached as stop:
            raise TrialEnded("budget", stop.message) from None
        except Exception as error:
            raise RunAborted(error) from None

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Record the simulated calls made in this block only if the cap covers them all."""
        self._held_back = []
        self.budget.defer()
        try:
            yield
        finally:
            entries = self._held_back
            self._held_back = None
            if not self.budget.admit_deferred():
                self.line_count -= len(entries)
                raise TrialEnded("budget", self.budget.refusal)
            for entry in entries:
                self.resources.emit(entry)

    def end_conversation(self, name: str) -> None:
        """Free the last request of a conversation, which was kept to encode its next one."""
        self._encoder.forget(name)

    def close(self) -> None:
        self.connection.close()
        if self.spot_connection:
            self.spot_connection.close()

    def _record(self, spec: CallSpec, outcome: CallOutcome) -> None:
        """Emit the call's lines of the ledger and the trace, unless the run folder has them."""
        replayed = outcome.replayed
        if replayed and replayed.in_ledger:
            return
        with self._lock:
            self.line_count += 1
            number, resumed = (replayed.number, False) if replayed else self._number_new_call()
            key, request = self._trial_key, spec.request
            hashes = self._hasher(request)
            line = ledger_line(key, spec, outcome, hashes, number=number, resumed=resumed)
            trace_line = None
            if self.resources.traces and not (replayed and replayed.in_trace):
                exchange = outcome.answer.exchange
                traced = TracedCall(key, spec.conversation, number, outcome.time, request, exchange)
                trace_line = self._encoder.encode(traced)
            if self._held_back is None or replayed:
                self.resources.emit(LedgerEntry(line, trace_line))
            else:
                self._held_back.append(LedgerEntry(line, trace_line))

    def _number_new_call(self) -> tuple[int, bool]:
        """Return the next call number, and whether that call is the first after a resume.

        Calls are numbered as they finish, so that concurrent ones leave no gap in a killed run.
        """
        source = self.resources.replay_source
        last_recorded = source.last_number if source else 0
        self._new_calls += 1
        return last_recorded + self._new_calls, last_recorded > 0 and self._new_calls == 1


def live_endpoint(
    provider: Provider, settings: Settings, key: str | None, salt: str
) -> "LiveEndpoint":
    """Return the provider's real endpoint. Its module is slow to import, so that is done here."""
    from outlast.llm.endpoints.live import LiveEndpoint

    return LiveEndpoint(
        provider,
        key=key,
        salt=salt,
        stream=settings.stream,
        retries=settings.retries,
        timeout=settings.timeout,
    )


def _connect(plan: TrialPlan, source: ReplaySource | None) -> "LiveEndpoint | None":
    """Return the real endpoint of a live trial. A replay sends nothing, so it needs no key."""
    if not plan.live:
        return None
    is_replay = source is not None and not source.resuming
    key = None if is_replay else key_for(plan.provider, plan.start.arm)
    return live_endpoint(plan.provider, plan.settings, key, plan.start.salt)


def _longest_wait(plan: TrialPlan) -> float:
    """Return how many seconds a call may wait for other trials to leave room in the budget."""
    if plan.settings.real_time:
        return 0  # A scripted pause may already use up all but a moment of the cache's lifetime.
    if plan.settings.spot_check:
        return inf  # A cache that expires meanwhile changes no figure.
    return _LONGEST_WAIT_SHARE * (plan.provider.cache.ttl or inf)
