"""Groups a trial's calls into the steps that it completed, with running totals.

A step is one scripted model call, with the extra calls that it caused, such as a summary or a
re-read.
"""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from outlast.bench.analysis.arithmetic import minus, total
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import APART, CallRecord


class RunningTotals(NamedTuple):
    """What a trial has used since its start. A figure is None if any call left it unknown."""

    prompt_tokens: int | None = 0
    cached_tokens: int | None = 0
    cost: float | None = 0.0
    work_cost: float | None = 0.0
    """The cost by which arms are compared, in which output has its scripted length."""
    dropped_tokens: int = 0
    breaks: int = 0

    @property
    def uncached_tokens(self) -> int | None:
        return minus(self.prompt_tokens, self.cached_tokens)

    def plus(self, call: CallRecord) -> "RunningTotals":
        """These totals with one more call added."""
        return RunningTotals(
            total((self.prompt_tokens, call.prompt_tokens)),
            total((self.cached_tokens, call.cached_tokens)),
            total((self.cost, call.cost)),
            total((self.work_cost, call.work_cost)),
            self.dropped_tokens + call.dropped_tokens,
            self.breaks + bool(call.break_section),
        )


class CompletedStep(NamedTuple):
    """A step whose scripted call succeeded."""

    step: int
    turn: int
    ends_turn: bool
    main: bool
    """Whether this is the main agent's step. A sub-agent's says nothing of that one's growth."""
    context: int | None
    """The prompt tokens of the scripted call alone."""
    allowance: int
    """The output tokens that the script gives the reply, which must fit in the window too."""
    spent: RunningTotals
    """The trial's totals after this step, including the extra calls that it caused."""


def charged(trial: StoredTrial) -> list[CallRecord]:
    """The calls that a trial's totals cover."""
    return [call for call in trial.calls if call.sent and call.purpose not in APART]


def completed_steps(trial: StoredTrial) -> list[CompletedStep]:
    """The steps that the trial completed, in order."""
    step_of = attrgetter("step")
    main = _main_conversation(trial.calls)
    steps = []
    spent = RunningTotals()
    for number, group in groupby(sorted(charged(trial), key=step_of), step_of):
        scripted = None
        for call in group:
            spent = spent.plus(call)
            if scripted is None and call.purpose == "step" and call.status == "ok":
                scripted = call
        if scripted is not None:
            step = CompletedStep(
                step=number,
                turn=scripted.turn,
                ends_turn=scripted.ends_turn,
                main=scripted.conversation == main,
                context=scripted.context_tokens or scripted.prompt_tokens,
                allowance=scripted.scripted_output_tokens,
                spent=spent,
            )
            steps.append(step)
    return steps


def _main_conversation(calls: Sequence[CallRecord]) -> str | None:
    """The conversation that answers the user, or the first one if no turn has ended."""
    replies = (call for call in calls if call.ends_turn)
    return next(replies, calls[0]).conversation if calls else None
