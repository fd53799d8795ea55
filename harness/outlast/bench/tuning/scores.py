"""An arm's figures over one set of seeds, and which arms are worth a look."""

from collections.abc import Sequence
from dataclasses import dataclass

from outlast.bench.analysis.arithmetic import share, total
from outlast.bench.analysis.comparison import TIE, Ratio, cost_ratio, measure_for
from outlast.bench.analysis.eligibility import dropped
from outlast.bench.tuning.candidates import BASELINE
from outlast.bench.tuning.evaluator import Evaluator

MOST_TRADE_OFFS = 10


@dataclass(frozen=True)
class Score:
    """Summed over scenarios and averaged over repeats, as in `outlast run`."""

    arm: str
    finished: bool
    turns_completed: float
    steps_completed: float
    cost: float | None
    breaks: float
    lost: float
    forgotten: float
    barred: bool
    """Whether it cannot win at any price."""
    missing: float | None
    dropped: list[str]
    kept: float | None
    least_kept: float | None
    """In any one trial, which is what --min-kept asks about."""
    to_baseline: Ratio | None
    to_pick: Ratio | None
    """Both are ratios of cost, over the steps that both arms completed."""


def score(evaluator: Evaluator, arm: str, pick: str | None) -> Score:
    trials = [trial.summary for trial in evaluator.arms[arm].values()]
    repeats = evaluator.settings.repeats

    def each_repeat(figure: str) -> float:
        return float(sum(getattr(trial, figure) for trial in trials)) / repeats

    return Score(
        arm,
        finished=all(trial.status == "completed" for trial in trials),
        turns_completed=each_repeat("turns_completed"),
        steps_completed=each_repeat("steps_completed"),
        cost=share(total(trial.cost for trial in trials), repeats),
        breaks=each_repeat("breaks"),
        lost=each_repeat("lost"),
        forgotten=each_repeat("forgotten"),
        barred=evaluator.bar.disqualifies(evaluator.arms[arm]),
        missing=share(
            sum(t.missing * t.steps_completed for t in trials if t.missing is not None),
            sum(t.steps_completed for t in trials if t.missing is not None),
        ),
        dropped=dropped(evaluator.arms[arm]),
        kept=evaluator.kept(arm),
        least_kept=min((t.kept for t in trials if t.kept is not None), default=None),
        to_baseline=versus(evaluator, arm, BASELINE),
        to_pick=versus(evaluator, arm, pick) if pick in evaluator.arms else None,
    )


def versus(evaluator: Evaluator, arm: str, other: str) -> Ratio | None:
    pair = evaluator.arms[arm], evaluator.arms[other]
    measure = measure_for(pair)
    return cost_ratio(*pair, measure) if measure else None


def trade_offs(evaluator: Evaluator, pick: str | None, named: Sequence[str | None]) -> list[Score]:
    """The pick, the baseline, the `named`, and those that none matches on cost, length and loss."""
    scores = [score(evaluator, arm, pick) for arm in evaluator.arms]

    def matches(one: Score, other: Score) -> bool:
        """Whether `one` is as good in every way, give or take a tie."""
        if one.steps_completed < other.steps_completed * (1 - TIE):
            return False
        if (one.kept or 0) < (other.kept or 0) - TIE or (one.barred and not other.barred):
            return False
        ratio = versus(evaluator, one.arm, other.arm)
        return ratio is None or ratio.value < 1 or ratio.close

    always = [each for each in scores if each.arm in (pick, BASELINE, *named)]
    front: list[Score] = []
    # The plainest come first, so that one of them stands for each group of near equals.
    scores.sort(key=lambda each: (evaluator.complexity(each.arm), _price(each), each.arm))
    for each in scores:
        if each.steps_completed and not any(matches(one, each) for one in (*always, *front)):
            front = [*(other for other in front if not matches(each, other)), each]
    shown = [*always, *_spread(sorted(front, key=_price), MOST_TRADE_OFFS - len(always))]
    return sorted(shown, key=lambda each: (each.arm != pick, each.arm == BASELINE, _price(each)))


def _price(each: Score) -> float:
    ratio = each.to_pick or each.to_baseline
    return ratio.value if ratio else 0


def _spread(scores: Sequence[Score], most: int) -> Sequence[Score]:
    """Evenly from the first to the last."""
    if len(scores) <= most:
        return scores
    return [scores[round(at * (len(scores) - 1) / (most - 1))] for at in range(most)]
