"""Answers a trial's calls from its recording, for a replay or a resume.

A recorded answer still passes through the wrapped endpoint, though not over the network. So the
simulated cache, and what was learnt of a live model, end up as they were in the earlier run.
"""

from typing import TYPE_CHECKING

from outlast.bench.ledger.records import CallRecord
from outlast.bench.runner.call_spec import CallOutcome, CallSpec, Replayed
from outlast.bench.runner.endpoints.trial_endpoint import RecordedAnswer, TrialEndpoint
from outlast.bench.runner.ledger_line import as_billed
from outlast.bench.runner.stored_runs.replay_source import RecordedCall, ReplaySource
from outlast.llm.endpoints.base import Answer
from outlast.llm.endpoints.budget import Budget
from outlast.llm.prompt.messages import Request
from outlast.llm.prompt.usage import Usage

if TYPE_CHECKING:
    from outlast.llm.endpoints.live import LiveEndpoint


class RecordedCapReached(Exception):
    """A replay has come to the call at which a spending cap stopped the recorded trial."""

    def __init__(self, message: str | None) -> None:
        self.message = message


class ReplayingEndpoint:
    """Wraps a trial's endpoint. Where the recording ends, a resume goes on and a replay fails.

    `live` parses recorded HTTP responses. It is None if the trial is simulated.
    """

    def __init__(
        self,
        inner: TrialEndpoint,
        source: ReplaySource,
        budget: Budget,
        live: "LiveEndpoint | None",
    ) -> None:
        self._inner = inner
        self._source = source
        self._budget = budget
        self._live = live

    def send(self, spec: CallSpec) -> CallOutcome:
        source = self._source
        recorded = source.take(spec.conversation, spec.request)
        if recorded:
            return self._replay(spec, recorded)
        if source.resuming:
            return self._inner.send(spec)
        end = source.trial.end
        if end and end.status == "budget":
            raise RecordedCapReached(end.message)
        raise source.mismatch(f"call {source.last_number + 1} is not in the recording")

    def _replay(self, spec: CallSpec, recorded: RecordedCall) -> CallOutcome:
        line = self._source.ledger_lines.get(recorded.call)
        priced = as_billed(line, spec.route.provider) if line and self._live else None
        answer = self._answer_of(recorded, spec.request)
        outcome = self._inner.send(spec, RecordedAnswer(answer, recorded.time, priced))

        # A resume adds to the folder that it reads, whereas a replay writes everything afresh.
        resuming = self._source.resuming
        replayed = Replayed(
            number=recorded.call,
            in_ledger=resuming and line is not None,
            in_trace=resuming,
            try_again=resuming and outcome.answer.status == "error",
        )
        if not replayed.in_ledger:
            # The call was paid for, but the budget started from a ledger that lacks it.
            self._budget.add(outcome.answer.counted)
        return outcome._replace(replayed=replayed)

    def _answer_of(self, recorded: RecordedCall, request: Request) -> Answer:
        if self._live is None:
            return Answer()  # The simulator works out the same answer again.
        if isinstance(recorded, CallRecord):
            usage = Usage(
                prompt_tokens=recorded.prompt_tokens,
                cached_tokens=recorded.cached_tokens,
                output_tokens=recorded.output_tokens,
            )
            return Answer(recorded.status, usage, error=recorded.error)
        if recorded.exchange is None:
            return Answer("error", error=f"the recording has no reply to call {recorded.call}")
        return self._live.replay(request, recorded.exchange)
