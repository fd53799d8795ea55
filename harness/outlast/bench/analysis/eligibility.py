"""Decides whether what an arm gives up keeps it from winning.

Any arm can save money by sending less, so cost alone cannot pick a winner. There are two tests:

- An arm is disqualified by any `Objection`, such as losing something that a call needs.
- An arm that drops, shortens or summarises text may win only for some `ReasonMayDrop`.

docs/method.md defines the figures `lost`, `forgotten`, `summarised`, `kept` and `missing`.
"""

import re
from dataclasses import dataclass
from typing import Literal

from outlast.bench.analysis.arithmetic import ROUNDING, mean, weighted_mean
from outlast.bench.analysis.comparison import Trials
from outlast.bench.analysis.spot_check import SpotAnswers, SpotCheck
from outlast.bench.analysis.summary import TrialSummary

YARDSTICK = "hindsight"
"""The arm that sees the whole script. It shows what could be saved, but cannot be shipped."""
MAX_MISSING = 0.05
"""The default for `--max-missing`."""
STEPS_PER_SUMMARY = 10
"""An arm summarises over and over if it does so more than once in this many steps."""
_SUMMARIES_ALWAYS_ALLOWED = 2

Objection = Literal[
    "drops_user_messages",
    "loses",
    "drops_replies_early",
    "wastes_summary",
    "summariser_failed",
    "summarises_over_and_over",
    "keeps_too_little",
    "fails_spot_check",
]
"""What keeps an arm from winning, however little it costs. See `LossLimits.objections`."""

ReasonMayDrop = Literal["spot_check", "seldom_quoted", "min_kept", "nothing_else_finishes"]
"""Why an arm that drops text may win.

- `spot_check`: a real model was shown to act about as well without the text.
- `seldom_quoted`: few enough steps quote the text that it dropped. This is no reason to summarise.
- `min_kept`: the user said how much text must be kept, and it keeps that much.
- `nothing_else_finishes`: no arm that gives up less lasts as long. verdict.py decides that.
"""


@dataclass(frozen=True)
class LossLimits:
    """How much text the user is willing to lose. A limit that was not given is None."""

    min_kept: float | None = None
    """The least share of the text that a winner must keep, by `kept_share`."""
    max_missing: float | None = None
    """The largest share of steps that may quote text which a winner has dropped."""

    @property
    def most_missing(self) -> float:
        """The limit on `missing` that applies: the user's, or else the default."""
        return MAX_MISSING if self.max_missing is None else self.max_missing

    def objections(self, trials: Trials) -> list[Objection]:
        """All that rules an arm out, however little it costs. One trial is enough to show it."""
        summaries = [trial.summary for trial in trials.values()]
        kept = kept_share(trials)
        check = spot_check_of(trials)
        spot_result = check.result if check else None
        drops_replies_early = any(trial.dropped_replies_early for trial in summaries)
        applies: dict[Objection, bool] = {
            "drops_user_messages": any(map(dropped_user_messages, summaries)),
            "loses": any(trial.lost for trial in summaries),
            "drops_replies_early": drops_replies_early and spot_result != "passed",
            "wastes_summary": any(trial.wasted_summary for trial in summaries),
            "summariser_failed": any(trial.summariser_failed for trial in summaries),
            "summarises_over_and_over": any(map(summarises_over_and_over, summaries)),
            "keeps_too_little": kept is not None and kept < (self.min_kept or 0) - ROUNDING,
            "fails_spot_check": spot_result == "worse",
        }
        return [objection for objection in applies if applies[objection]]

    def reason_may_drop(self, trials: Trials) -> ReasonMayDrop | None:
        """Why an arm may win although it drops text, or None if these limits give no reason.

        The arm must have no `objections`, which is where `min_kept` is checked.
        """
        if (check := spot_check_of(trials)) and check.result == "passed":
            return "spot_check"
        is_seldom_quoted = (
            _measures_missing(trials) and missing_at_most(trials) <= self.most_missing + ROUNDING
        )
        if is_seldom_quoted and not is_summariser(trials):
            return "seldom_quoted"
        if self.min_kept is not None:
            return "min_kept"
        return None


def is_yardstick(arm: str) -> bool:
    """Whether the arm is `hindsight`, with any settings, or a chain that includes it."""
    return any(re.match(rf"\s*{YARDSTICK}\s*(:|$)", part) for part in arm.split("+"))


def dropped(trials: Trials) -> list[str]:
    """The kinds of text that an arm dropped, shortened or summarised. Empty if it kept all."""
    kinds = [kind for trial in trials.values() for kind in trial.summary.dropped]
    if any(trial.summary.forgotten for trial in trials.values()):
        kinds.append("user messages")
    return list(dict.fromkeys(kinds))


def spot_check_of(trials: Trials) -> SpotCheck | None:
    """What the spot checks of an arm's trials show together, or None if it had none."""
    answers = [trial.spot_answers for trial in trials.values() if trial.spot_answers]
    return SpotAnswers.pooled(answers).figures() if answers else None


def dropped_user_messages(trial: TrialSummary) -> int:
    """How many of the user's messages are neither in the last prompt nor known to be summarised."""
    return trial.forgotten - (trial.summarised or 0)


def summary_size(trials: Trials) -> float:
    """The mean tokens of summary in an arm's prompts, of those that have any, or else 0."""
    return mean(filter(None, (trial.summary.summary_tokens for trial in trials.values()))) or 0


def is_summariser(trials: Trials) -> bool:
    """Whether an arm has put a summary that counts in the place of some text."""
    return bool(summary_size(trials) and dropped(trials))


def summarises_over_and_over(trial: TrialSummary) -> bool:
    """Whether the arm made over two summary calls, and more than one in `STEPS_PER_SUMMARY`."""
    allowed = max(_SUMMARIES_ALWAYS_ALLOWED, trial.steps_completed / STEPS_PER_SUMMARY)
    return trial.summaries > allowed


def kept_share(trials: Trials) -> float | None:
    """An arm's `kept`: the mean over all of its steps, so that a long trial counts for more.

    A trial that was cut short counts only if there is no other.
    """
    played = [trial.summary for trial in trials.values()]
    counted = [trial for trial in played if not trial.cut_short] or played
    return weighted_mean((trial.kept, trial.steps_completed) for trial in counted)


def missing_at_most(trials: Trials) -> float:
    """An upper bound on the share of an arm's steps that quoted text which it had dropped.

    Some scenarios do not say what each step quotes. If the arm dropped text in one of those, every
    step of that trial is counted.
    """
    steps = missing_steps = 0.0
    for trial in trials.values():
        summary = trial.summary
        missing = summary.missing
        if missing is None:
            missing = 1 if summary.dropped else 0
        steps += summary.steps_completed
        missing_steps += missing * summary.steps_completed
    return missing_steps / steps if steps else 0


def count_finished(trials: Trials) -> int:
    """How many of an arm's trials reached the end of their scenario."""
    return sum(trial.summary.status == "completed" for trial in trials.values())


def _measures_missing(trials: Trials) -> bool:
    """Whether any of the trials' scenarios says what its steps quote."""
    return any(trial.summary.missing is not None for trial in trials.values())
