"""Says what a spot check shows: whether a model does worse with an arm's prompt than without.

Each drawn step gives a pair of answers, the arm's and the control's. Only the pairs in which one
agrees with the script and the other does not tell them apart. A fetch is no failure, but it is no
better than the control either, so its pair is a tie.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from outlast.bench.analysis.confidence import paired_score_interval
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.spot_check import JudgedAnswer, SpotCoverage

LEAST_PAIRS = 40
"""An arm cannot pass on fewer pairs than this."""
MARGIN = 0.1
"""To pass, an arm must be shown to agree at most this much less often than the control."""
LEAST_CONTROL_SHARE = 1 / 3
"""A control that agrees less often than this leaves an arm too little to fall short of."""
_MOST_PAIRS_FORESEEN = 10_000

SpotResult = Literal["worse", "passed", "unsettled", "nothing_learnt"]


class SpotPair(NamedTuple):
    """The two answers at one drawn step."""

    scenario: str
    step: int
    turn: int
    call: int
    """The number of the arm's call, which `outlast show` takes."""
    history: str
    expected: str
    arm: JudgedAnswer
    control: JudgedAnswer

    @classmethod
    def all_of(cls, trial: StoredTrial) -> list["SpotPair"]:
        """Return the pairs that a trial has got so far."""
        return [
            cls(
                scenario=call.scenario,
                step=call.step,
                turn=call.turn,
                call=call.call,
                history=asked.history,
                expected=asked.expected,
                arm=asked.answer,
                control=asked.control,
            )
            for call in trial.calls
            if (asked := call.spot_check) and asked.answer and asked.control
        ]

    @property
    def is_judged(self) -> bool:
        """Whether both answers were long enough to judge."""
        return "cut_off" not in (self.arm.outcome, self.control.outcome)

    @property
    def difference(self) -> int:
        """1 if only the arm agreed, -1 if only the control did, and otherwise 0."""
        if self.arm.outcome == "fetched":
            return 0
        return (self.arm.outcome == "agreed") - (self.control.outcome == "agreed")


@dataclass(frozen=True)
class SpotCheck:
    """A spot check's figures. The fields are its keys in JSON: see docs/spot-checks.md."""

    steps: int
    agreed: int
    fetched: int
    control_agreed: int
    difference: float | None
    difference_low: float | None
    difference_high: float | None
    result: SpotResult
    more_steps: int | None
    first_step: int | None
    last_step: int | None
    eligible: int
    without_control: int
    cut_off: int


@dataclass(frozen=True)
class SpotAnswers:
    """What the spot check of one trial got, and what it could draw from."""

    pairs: Sequence[SpotPair]
    coverage: SpotCoverage

    @classmethod
    def of(cls, trial: StoredTrial) -> "SpotAnswers | None":
        """Return a trial's answers, or None if it had no spot check or has not come to its end."""
        if trial.end is None or trial.end.spot_coverage is None:
            return None
        return cls(SpotPair.all_of(trial), trial.end.spot_coverage)

    @classmethod
    def pooled(cls, trials: Iterable["SpotAnswers | None"]) -> "SpotAnswers":
        """Join several trials' answers. A repeat that asked the same again adds no evidence."""
        pairs: dict[object, SpotPair] = {}
        eligible = without_control = 0
        for answers in filter(None, trials):
            eligible += answers.coverage.eligible
            without_control += answers.coverage.without_control
            for pair in answers.pairs:
                pairs.setdefault((pair.scenario, pair.step, pair.history), pair)
        return cls([*pairs.values()], SpotCoverage(eligible, without_control))

    def figures(self) -> SpotCheck:
        pairs = [pair for pair in self.pairs if pair.is_judged]
        steps = len(pairs)
        gains = sum(pair.difference > 0 for pair in pairs)
        losses = sum(pair.difference < 0 for pair in pairs)
        control_agreed = sum(pair.control.outcome == "agreed" for pair in pairs)
        low, high = paired_score_interval(gains, losses, steps) if steps else (None, None)
        result = result_of(gains, losses, control_agreed, steps)
        return SpotCheck(
            steps=steps,
            agreed=sum(pair.arm.outcome == "agreed" for pair in pairs),
            fetched=sum(pair.arm.outcome == "fetched" for pair in pairs),
            control_agreed=control_agreed,
            difference=(gains - losses) / steps if steps else None,
            difference_low=low,
            difference_high=high,
            result=result,
            more_steps=_more_steps(gains, losses, steps) if result == "unsettled" else None,
            first_step=min((pair.step for pair in pairs), default=None),
            last_step=max((pair.step for pair in pairs), default=None),
            eligible=self.coverage.eligible,
            without_control=self.coverage.without_control,
            cut_off=len(self.pairs) - steps,
        )


def result_of(gains: float, losses: float, control_agreed: float, steps: int) -> SpotResult:
    """Return what `steps` pairs show. The arm alone agreed in `gains`, the control in `losses`."""
    if not steps:
        return "nothing_learnt"
    low, high = paired_score_interval(gains, losses, steps)
    if high < 0:
        return "worse"
    if control_agreed < LEAST_CONTROL_SHARE * steps:
        return "nothing_learnt"
    return "passed" if steps >= LEAST_PAIRS and low >= -MARGIN else "unsettled"


def _more_steps(gains: int, losses: int, steps: int) -> int | None:
    """Return about how many more pairs would settle the check, if they went as these did."""
    total = steps
    while total < _MOST_PAIRS_FORESEEN:
        total = math.ceil(total * 1.01)
        scale = total / steps
        if result_of(gains * scale, losses * scale, total, total) != "unsettled":
            return total - steps
    return None
