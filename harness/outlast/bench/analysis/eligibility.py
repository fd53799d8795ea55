"""What an arm gives up, and whether that keeps it from winning."""

import re
from dataclasses import dataclass
from typing import Literal

from outlast.bench.analysis.comparison import Trials

YARDSTICK = "hindsight"
MAX_MISSING = 0.05
ReasonMayDrop = Literal["seldom_quoted", "min_kept", "nothing_else_finishes"]
"""Why an arm that drops text may win."""


@dataclass(frozen=True)
class LossLimits:
    """What the user will give up."""

    min_kept: float | None = None
    max_missing: float | None = None

    @property
    def most_missing(self) -> float:
        return MAX_MISSING if self.max_missing is None else self.max_missing

    def disqualifies(self, trials: Trials) -> bool:
        """Whether the arm cannot win, whatever it costs."""
        return any(
            each.lost
            or each.forgotten
            or each.summariser_failed
            or each.dropped_replies_early
            or (each.kept is not None and each.kept < (self.min_kept or 0))
            for each in (trial.summary for trial in trials.values())
        )

    def reason_may_drop(self, trials: Trials) -> ReasonMayDrop | None:
        """For an arm that it does not bar."""
        if missing_at_most(trials) <= self.most_missing + 1e-9 and has_evidence(trials):
            return "seldom_quoted"
        return None if self.min_kept is None else "min_kept"


def is_yardstick(arm: str) -> bool:
    return any(re.match(rf"\s*{YARDSTICK}\s*(:|$)", part) for part in arm.split("+"))


def dropped(trials: Trials) -> list[str]:
    return list(dict.fromkeys(kind for each in trials.values() for kind in each.summary.dropped))


def has_evidence(trials: Trials) -> bool:
    return any(trial.summary.missing is not None for trial in trials.values())


def missing_at_most(trials: Trials) -> float:
    """Where text was dropped and the scenario does not say what is quoted, every step counts."""
    steps = missing = 0.0
    for each in (trial.summary for trial in trials.values()):
        share = bool(each.dropped) if each.missing is None else each.missing
        steps, missing = steps + each.steps_completed, missing + share * each.steps_completed
    return missing / steps if steps else 0


def finished(trials: Trials) -> int:
    return sum(trial.summary.status == "completed" for trial in trials.values())
