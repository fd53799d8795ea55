"""A trial's calls, gathered into the steps that it completed."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from outlast.bench.analysis.arithmetic import minus, total
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import APART, CallRecord


class RunningTotals(NamedTuple):
    """Running totals, from the start of the trial."""

    prompt_tokens: int | None = 0
    cached_tokens: int | None = 0
    cost: float | None = 0.0
    work_cost: float | None = 0.0
    dropped_tokens: int = 0
    breaks: int = 0

    @property
    def uncached_tokens(self) -> int | None:
        return minus(self.prompt_tokens, self.cached_tokens)

    def plus(self, call: CallRecord) -> "RunningTotals":
        return RunningTotals(
            total((self.prompt_tokens, call.prompt_tokens)),
            total((self.cached_tokens, call.cached_tokens)),
            total((self.cost, call.cost)),
            total((self.work_cost, call.work_cost)),
            self.dropped_tokens + call.dropped_tokens,
            self.breaks + bool(call.break_section),
        )


class CompletedStep(NamedTuple):
    step: int
    turn: int
    ends_turn: bool
    main: bool
    """False in a sub-agent, whose context says nothing of the main one's growth."""
    context: int | None
    """The prompt of the scripted call alone."""
    allowance: int
    spent: RunningTotals
    """Includes the extra calls that this step caused."""


def charged(trial: StoredTrial) -> list[CallRecord]:
    """The calls that a trial's totals cover."""
    return [call for call in trial.calls if call.sent and call.purpose not in APART]


def completed_steps(trial: StoredTrial) -> list[CompletedStep]:
    by_step = attrgetter("step")
    main = _main_conversation(trial.calls)
    steps, spent = [], RunningTotals()
    for number, together in groupby(sorted(charged(trial), key=by_step), by_step):
        calls = list(together)
        done = next((c for c in calls if c.purpose == "step" and c.status == "ok"), None)
        for call in calls:
            spent = spent.plus(call)
        if done:
            sizes = done.prompt_tokens, done.scripted_output_tokens
            in_main = done.conversation == main
            steps.append(CompletedStep(number, done.turn, done.ends_turn, in_main, *sizes, spent))
    return steps


def _main_conversation(calls: Sequence[CallRecord]) -> str | None:
    replies = (call for call in calls if call.ends_turn)
    return next(replies, calls[0]).conversation if calls else None
