"""Decides whether what an arm gives up keeps it from winning.

Any arm can save money by sending less, so cost alone cannot pick a winner. There are two tests:

- An arm is disqualified if it harms the agent outright, as by losing something that a call needs.
- An arm that only drops or shortens text may win if there is a reason to accept that.

docs/method.md defines the figures `lost`, `forgotten`, `kept` and `missing`.
"""

import re
from dataclasses import dataclass
from typing import Literal

from outlast.bench.analysis.comparison import Trials
from outlast.bench.analysis.summary import TrialSummary

YARDSTICK = "hindsight"
"""The arm that sees the whole script. It shows what could be saved, but cannot be shipped."""
MAX_MISSING = 0.05
"""The default for `--max-missing`."""
# A share that equals its limit must not exceed it through rounding.
_ROUNDING = 1e-9

ReasonMayDrop = Literal["seldom_quoted", "min_kept", "nothing_else_finishes"]
"""Why an arm that drops text may win.

- `seldom_quoted`: few enough steps quote the text that it dropped.
- `min_kept`: the user said how much text must be kept, and it keeps that much.
- `nothing_else_finishes`: no arm that keeps all text finishes as many trials as the best arm.
"""


@dataclass(frozen=True)
class LossLimits:
    """How much text the user is willing to lose. A limit that was not given is None."""

    min_kept: float | None = None
    """The least share of the text that a winner must keep, in every trial."""
    max_missing: float | None = None
    """The largest share of steps that may quote text which a winner has dropped."""

    @property
    def most_missing(self) -> float:
        """The limit on `missing` that applies: the user's, or else the default."""
        return MAX_MISSING if self.max_missing is None else self.max_missing

    def disqualifies(self, trials: Trials) -> bool:
        """Whether any of an arm's trials rules the arm out, however little it costs."""
        return any(self._rules_out(trial.summary) for trial in trials.values())

    def reason_may_drop(self, trials: Trials) -> ReasonMayDrop | None:
        """Why an arm may win although it drops text, or None if these limits give no reason.

        The arm must have passed `disqualifies`, which is where `min_kept` is checked.
        """
        if _measures_missing(trials) and missing_at_most(trials) <= self.most_missing + _ROUNDING:
            return "seldom_quoted"
        if self.min_kept is not None:
            return "min_kept"
        return None

    def _rules_out(self, trial: TrialSummary) -> bool:
        keeps_too_little = trial.kept is not None and trial.kept < (self.min_kept or 0)
        return (
            trial.lost > 0
            or trial.forgotten > 0
            or trial.summariser_failed
            or trial.dropped_replies_early
            or keeps_too_little
        )


def is_yardstick(arm: str) -> bool:
    """Whether the arm is `hindsight`, with any settings, or a chain that includes it."""
    return any(re.match(rf"\s*{YARDSTICK}\s*(:|$)", part) for part in arm.split("+"))


def dropped(trials: Trials) -> list[str]:
    """The kinds of text that an arm dropped or shortened. Empty if it kept all text."""
    kinds = (kind for trial in trials.values() for kind in trial.summary.dropped)
    return list(dict.fromkeys(kinds))


def missing_at_most(trials: Trials) -> float:
    """An upper bound on the share of an arm's steps that quoted text which it had dropped.

    Some scenarios do not say what each step quotes. If the arm dropped text in one of those, every
    step of that trial is counted.
    """
    steps = missing_steps = 0.0
    for trial in trials.values():
        summary = trial.summary
        share = summary.missing
        if share is None:
            share = 1 if summary.dropped else 0
        steps += summary.steps_completed
        missing_steps += share * summary.steps_completed
    return missing_steps / steps if steps else 0


def count_finished(trials: Trials) -> int:
    """How many of an arm's trials reached the end of their scenario."""
    return sum(trial.summary.status == "completed" for trial in trials.values())


def _measures_missing(trials: Trials) -> bool:
    """Whether any of the trials' scenarios says what its steps quote."""
    return any(trial.summary.missing is not None for trial in trials.values())
