"""Makes one call of a trial: predict it, check that it fits and is affordable, send, record."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from outlast.endpoints.anomalies import Watch
from outlast.endpoints.base import Answer, Call, Endpoint
from outlast.endpoints.budget import Amount, Budget, Ceiling
from outlast.endpoints.keys import key_for
from outlast.endpoints.simulated import SimulatedEndpoint
from outlast.ledger.records import CallRecord, TrialStatus
from outlast.ledger.trace import Encoder, TracedCall
from outlast.ledger.writer import Entry
from outlast.providers.dialect import Dialect
from outlast.runner.ledger_line import ledger_line
from outlast.runner.plan import TrialPlan
from outlast.runner.replay_source import RecordedCall, ReplaySource
from outlast.simulator.cache import Simulator
from outlast.wire.messages import Message, Request
from outlast.wire.usage import Usage

# On the virtual clock a call takes a second, and starts to answer half way through.
CALL_SECONDS = 1.0


class TrialOver(BaseException):
    """Ends a trial. Not an Exception, so that an arm's own `except` cannot swallow it."""

    def __init__(self, status: TrialStatus, message: str | None) -> None:
        self.status, self.message = status, message


class Halt(BaseException):
    """Carries an error that ends the whole run past an arm's `except`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@dataclass
class RunResources:
    """What the run lends to a trial."""

    emit: Callable[[Entry], None]
    budget: Budget = field(default_factory=Budget)
    recording: ReplaySource | None = None
    traces: bool = True
    stopping: threading.Event = field(default_factory=threading.Event)


@dataclass(frozen=True)
class CallSpec:
    """A call that a conversation wants made."""

    request: Request
    scripted: Message
    clock: float
    fields: dict[str, Any]
    """What the conversation knows of the call's ledger line."""
    judge: Callable[[Answer], dict[str, Any]] | None = None
    """Gives more fields, from the answer."""


class Caller:
    def __init__(self, plan: TrialPlan, resources: RunResources) -> None:
        self.plan, self.resources = plan, resources
        provider, start = plan.provider, plan.start
        self._recording = recording = resources.recording
        self._resuming = recording is not None and recording.resuming
        self._billed = recording.billed if recording and self._resuming else set()
        self.lines = len(self._billed)
        """How many the trial has in usage.jsonl."""
        self.dialect = Dialect(provider, start.salt)
        self.simulator = Simulator(provider, start.context_limit, (plan.script_seed, start.arm))
        self.watch = Watch(provider) if plan.live else None
        self.encoder = Encoder()
        self.endpoint = _endpoint(plan, offline=recording is not None and not self._resuming)
        self._ceiling = Ceiling(provider.prices, exact=not plan.live)
        self._reported_per_local = 1.0
        self._new_calls = 0
        self._lock = threading.Lock()

    def expected(self, local_tokens: int) -> int:
        """The prompt size that the endpoint will report."""
        return self.watch.expected_prompt(local_tokens) if self.watch else local_tokens

    def call(self, order: CallSpec) -> Answer:
        try:
            while True:
                if self.resources.stopping.is_set():
                    raise KeyboardInterrupt
                earlier = self._recorded(order)
                answer = self._make(order, earlier)
                # A resume is a second chance for a call that failed.
                if not (answer.status == "error" and earlier and self._resuming):
                    return answer
        except Exception as error:
            raise Halt(error) from None

    def _make(self, order: CallSpec, earlier: RecordedCall | None) -> Answer:
        now = earlier.time if earlier else time.time() if self.plan.live else order.clock
        with self._lock:
            call = Call(order.request, order.scripted, self.simulator.read(order.request, now))
        allowance = order.request.output_limit or 0
        prompt = self.expected(call.forecast.prompt_tokens)
        # `expected` errs low, so as not to end a trial early. A budget must err high.
        scaled = round(call.forecast.prompt_tokens * max(1, self._reported_per_local))
        most = self._ceiling.before(max(prompt, scaled), allowance)
        reserved: list[Amount] = []
        answer = self._too_long(Answer(), prompt, allowance)
        if answer.status == "ok":
            answer = self._replay(call, earlier) if earlier else self._send(call, most, reserved)
            if self.watch:
                answer = self.watch.review(order.fields["conversation"], call, answer)
                answer = self._too_long(answer, answer.usage.prompt_tokens or 0, allowance)
        fields = order.fields | (order.judge(answer) if order.judge else {})
        line = ledger_line(self.plan, call, answer, now, fields)
        counted = sum(reserved[:-1], Amount())  # failed attempts that may have been billed
        if line.sent:
            counted += self._ceiling.after(answer.usage, line.cost, allowance, most)
            self._fill_cache(call, answer, now)
            self._reported_per_local = (line.prompt_tokens or prompt) / max(1, line.local_tokens)
        line.budget_cost, line.budget_tokens = counted.cost, counted.tokens
        if not (earlier and earlier.call in self._billed):
            self._record(line, order.request, answer, earlier)
            self.resources.budget.add(counted + -sum(reserved, Amount()))
        return answer

    def _recorded(self, order: CallSpec) -> RecordedCall | None:
        if not (recording := self._recording):
            return None
        earlier = recording.take(order.fields["conversation"], order.request)
        if earlier is None and not self._resuming:
            if (end := recording.trial.end) and end.status == "budget":
                raise TrialOver("budget", end.message)
            raise recording.mismatch(f"call {recording.last_number + 1} is not in the recording")
        return earlier

    def _too_long(self, answer: Answer, prompt: int, allowance: int) -> Answer:
        if answer.status != "ok" or prompt + allowance <= (limit := self.plan.limit):
            return answer
        error = f"a prompt of {prompt:,} tokens and a reply of {allowance:,} exceed {limit:,}"
        return replace(answer, status="exhausted", error=error)

    def _replay(self, call: Call, earlier: RecordedCall) -> Answer:
        if not self.plan.live:
            return self.endpoint.replay(call, None)
        if isinstance(earlier, CallRecord):
            usage = Usage(earlier.prompt_tokens, earlier.cached_tokens, None, earlier.output_tokens)
            return Answer(earlier.status, usage, error=earlier.error)
        if earlier.exchange is None:
            return Answer("error", error=f"the recording has no reply to call {earlier.call}")
        return self.endpoint.replay(call, earlier.exchange)

    def _send(self, call: Call, most: Amount, reserved: list[Amount]) -> Answer:
        budget = self.resources.budget

        def afford() -> bool:
            # The last entry stands for the attempt to come; those before it have failed.
            fits = budget.reserve(most)
            reserved.append(most if fits else Amount())
            return fits

        if not afford():
            raise TrialOver("budget", budget.refusal)
        return self.endpoint.send(replace(call, afford_again=afford))

    def _fill_cache(self, call: Call, answer: Answer, sent_at: float) -> None:
        if self.plan.live:
            reply, waited = answer.reply, (answer.ttft_ms or answer.latency_ms or 0) / 1000
        else:
            reply, waited = answer.reply if self.plan.replies_are_own else None, CALL_SECONDS / 2
        with self._lock:
            self.simulator.write(call.forecast, reply, sent_at + waited)

    def _record(
        self, line: CallRecord, request: Request, answer: Answer, earlier: RecordedCall | None
    ) -> None:
        # Numbered as they finish, so that calls made together leave no gap if the run is killed.
        with self._lock:
            self.lines += 1
            self._new_calls += earlier is None
            before = self._recording.last_number if self._recording else 0
            line.call = earlier.call if earlier else before + self._new_calls
            line.resumed = self._resuming and before > 0 and line.call == before + 1
            traced = TracedCall(
                line.key, line.conversation, line.call, line.time, request, answer.exchange
            )
            is_new = self.resources.traces and not (self._resuming and earlier)
            self.resources.emit(Entry(line, self.encoder.encode(traced) if is_new else None))


def _endpoint(plan: TrialPlan, *, offline: bool) -> Endpoint:
    if not plan.live:
        return SimulatedEndpoint()
    from outlast.endpoints.live import LiveEndpoint

    settings = plan.settings
    return LiveEndpoint(
        plan.provider,
        key=None if offline else key_for(plan.provider, plan.start.arm),
        salt=plan.start.salt,
        stream=settings.stream,
        retries=settings.retries,
        timeout=settings.timeout,
    )
