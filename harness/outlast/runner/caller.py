"""Makes one call of a trial: predict it, check that it fits and is affordable, send, record."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from outlast.endpoints.base import Answer, Call, Endpoint, Usage
from outlast.endpoints.keys import key_for
from outlast.endpoints.simulated import SimulatedEndpoint
from outlast.endpoints.watch import Watch
from outlast.ledger.records import CallRecord, TrialStatus
from outlast.ledger.trace import Encoder, TracedCall
from outlast.ledger.writer import Entry
from outlast.providers.dialect import Dialect
from outlast.runner.budget import Amount, Budget, Ceiling
from outlast.runner.costs import cost_fields
from outlast.runner.plan import TrialPlan
from outlast.runner.recording import Earlier, Recording
from outlast.simulator.cache import Simulator
from outlast.wire.messages import Message, Request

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
class Services:
    """What the run lends to a trial."""

    emit: Callable[[Entry], None]
    budget: Budget = field(default_factory=Budget)
    recording: Recording | None = None
    traces: bool = True
    stopping: threading.Event = field(default_factory=threading.Event)


class Caller:
    def __init__(self, plan: TrialPlan, services: Services) -> None:
        self.plan, self.services = plan, services
        provider, start = plan.provider, plan.start
        self.dialect = Dialect(provider, start.salt)
        self.simulator = Simulator(provider, start.context_limit, (plan.script_seed, start.arm))
        self.watch = Watch(provider) if plan.live else None
        self.encoder = Encoder()
        self.endpoint = _endpoint(plan, offline=self._replaying)
        self._ceiling = Ceiling(provider.prices, exact=not plan.live)
        resumed = services.recording
        self.lines = len(resumed.billed) if resumed and resumed.resuming else 0
        """How many the trial has in usage.jsonl."""
        self._new_calls = 0
        self._lock = threading.Lock()

    def expected(self, local_tokens: int) -> int:
        """The prompt size that the endpoint will report."""
        return self.watch.expected_prompt(local_tokens) if self.watch else local_tokens

    def call(
        self,
        request: Request,
        scripted: Message,
        clock: float,
        fields: dict[str, Any],
        judge: Callable[[Answer], dict[str, Any]] = lambda answer: {},
    ) -> Answer:
        """`fields`, and what `judge` makes of the answer, go into the call's ledger line."""
        try:
            return self._call(request, scripted, clock, fields, judge)
        except Exception as error:
            raise Halt(error) from None

    def _call(
        self,
        request: Request,
        scripted: Message,
        clock: float,
        fields: dict[str, Any],
        judge: Callable[[Answer], dict[str, Any]],
    ) -> Answer:
        if self.services.stopping.is_set():
            raise KeyboardInterrupt
        earlier = self._recorded(fields["conversation"], request)
        now = earlier.time if earlier else time.time() if self.plan.live else clock
        with self._lock:
            call = Call(request, scripted, self.simulator.read(request, now))
        allowance = request.output_limit or 0
        prompt = self.expected(call.forecast.prompt_tokens)
        most = self._ceiling.before(prompt, allowance)
        reserved: list[Amount] = []
        answer = self._too_long(Answer(), prompt, allowance)
        if answer.status == "ok":
            answer = self._replay(call, earlier) if earlier else self._send(call, most, reserved)
            if self.watch:
                answer = self.watch.review(fields["conversation"], call, answer)
                answer = self._too_long(answer, answer.usage.prompt_tokens or 0, allowance)
        usage = answer.usage
        sent = answer.status == "ok" or bool(usage.prompt_tokens or usage.billed_cost)
        fields = {**fields, **judge(answer), "sent": sent, "scripted_output_tokens": allowance}
        counted = sum(reserved[:-1], Amount())  # failed attempts that may have been billed
        if sent:
            fields |= cost_fields(usage, self.plan.provider, allowance)
            counted += self._ceiling.after(usage, fields["cost"], allowance, most)
            waited = (answer.ttft_ms or answer.latency_ms or 0) / 1000
            with self._lock:
                answered = now + (waited if self.plan.live else CALL_SECONDS / 2)
                reply = answer.reply if self.plan.live or self.plan.replies_are_own else None
                self.simulator.write(call.forecast, reply, answered)
        fields |= {"budget_cost": counted.cost, "budget_tokens": counted.tokens}
        if self._record(call, answer, now, fields, earlier):
            self.services.budget.add(counted + -sum(reserved, Amount()))
        return answer

    @property
    def _replaying(self) -> bool:
        return self.services.recording is not None and not self.services.recording.resuming

    def _recorded(self, conversation: str, request: Request) -> Earlier | None:
        recording = self.services.recording
        earlier = recording.take(conversation, request) if recording else None
        if recording and self._replaying and earlier is None:
            if (end := recording.trial.end) and end.status == "budget":
                raise TrialOver("budget", end.message)
            raise recording.mismatch(f"call {recording.last_number + 1} is not in the recording")
        return earlier

    def _too_long(self, answer: Answer, prompt: int, allowance: int) -> Answer:
        limit = self.plan.start.context_limit
        if answer.status != "ok" or prompt + allowance <= limit:
            return answer
        error = f"a prompt of {prompt:,} tokens and a reply of {allowance:,} exceed {limit:,}"
        return replace(answer, status="exhausted", error=error)

    def _replay(self, call: Call, earlier: Earlier) -> Answer:
        if not self.plan.live:
            return self.endpoint.replay(call, None)
        if isinstance(earlier, CallRecord):
            usage = Usage(earlier.prompt_tokens, earlier.cached_tokens, None, earlier.output_tokens)
            return Answer(earlier.status, usage, error=earlier.error)
        if earlier.exchange is None:
            return Answer("error", error=f"the recording has no reply to call {earlier.call}")
        return self.endpoint.replay(call, earlier.exchange)

    def _send(self, call: Call, most: Amount, reserved: list[Amount]) -> Answer:
        budget = self.services.budget

        def afford() -> bool:
            # The last entry stands for the attempt to come; those before it have failed.
            fits = budget.reserve(most)
            reserved.append(most if fits else Amount())
            return fits

        if not afford():
            raise TrialOver("budget", budget.refusal)
        return self.endpoint.send(replace(call, afford_again=afford))

    def _record(
        self,
        call: Call,
        answer: Answer,
        now: float,
        fields: dict[str, Any],
        earlier: Earlier | None,
    ) -> bool:
        """Emit the call, unless the run folder has it already."""
        recording, key = self.services.recording, self.plan.start.key
        resuming = recording is not None and recording.resuming
        if recording and resuming and earlier and earlier.call in recording.billed:
            return False
        with self._lock:
            self._new_calls += earlier is None
            before = recording.last_number if recording else 0
            number = earlier.call if earlier else before + self._new_calls
            self.lines += 1
            fields["resumed"] = resuming and before > 0 and number == before + 1
            record = _ledger_line(
                call, answer, {**key._asdict(), **fields, "call": number, "time": now}
            )
            traced = TracedCall(
                key, record.conversation, number, now, call.request, answer.exchange
            )
            is_new = self.services.traces and not (resuming and earlier)
            self.services.emit(Entry(record, self.encoder.encode(traced) if is_new else None))
        return True


def _ledger_line(call: Call, answer: Answer, fields: dict[str, Any]) -> CallRecord:
    forecast = call.forecast
    fields |= call.request.hashes()
    if fields["sent"]:
        fields |= {name: n for name, n in vars(answer.usage).items() if name != "billed_cost"}
        fields["predicted_cached_tokens"] = forecast.cached_tokens
        fields["modelled_ttft_ms"] = forecast.ttft_ms
    return CallRecord(
        status=answer.status,
        error=answer.error,
        latency_ms=answer.latency_ms,
        ttft_ms=answer.ttft_ms,
        attempts=answer.attempts,
        local_tokens=forecast.prompt_tokens,
        reusable_tokens=forecast.reusable_tokens,
        **fields,
    )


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
