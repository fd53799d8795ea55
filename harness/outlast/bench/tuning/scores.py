"""Sums up each arm's figures over one set of seeds, and selects the best trade-offs to show."""

from collections.abc import Sequence
from dataclasses import dataclass

from outlast.bench.analysis.arithmetic import share, total, weighted_mean
from outlast.bench.analysis.break_even import break_even_against
from outlast.bench.analysis.comparison import TIE, Ratio, cost_ratio, measure_for
from outlast.bench.analysis.eligibility import dropped, summary_size
from outlast.bench.tuning.candidates import BASELINE
from outlast.bench.tuning.evaluator import Evaluator

MOST_TRADE_OFFS = 10


@dataclass(frozen=True)
class Score:
    """One arm's figures, summed over scenarios and averaged over repeats as in `outlast run`."""

    arm: str
    finished: bool
    turns_completed: float
    steps_completed: float
    cost: float | None
    breaks: float
    lost: float
    forgotten: float
    summarised: float
    summary_tokens: float
    """The size of its summaries, or 0 if it is no summariser."""
    barred: bool
    """Whether the arm loses too much to win, however cheap it is."""
    missing: float | None
    dropped: list[str]
    kept: float | None
    least_kept: float | None
    """The lowest share kept in any one trial."""
    to_baseline: Ratio | None
    to_pick: Ratio | None
    """`to_baseline` and `to_pick` are ratios of cost, over the steps that both arms completed."""
    break_even: float | None
    """The share of further steps that would cancel a lossy saving on the baseline."""
    break_even_steps: float | None


def score(evaluator: Evaluator, arm: str, pick: str | None) -> Score:
    """Return the arm's figures, with its cost relative to the baseline and to the pick."""
    trials = [trial.summary for trial in evaluator.arms[arm].values()]
    repeats = evaluator.settings.repeats

    def per_repeat(figure: str) -> float:
        return float(sum(getattr(trial, figure) for trial in trials)) / repeats

    to_baseline = _cost_versus(evaluator, arm, BASELINE)
    break_even = break_even_against(evaluator.arms[arm], evaluator.arms[BASELINE], to_baseline)
    return Score(
        arm,
        finished=all(trial.status == "completed" for trial in trials),
        turns_completed=per_repeat("turns_completed"),
        steps_completed=per_repeat("steps_completed"),
        cost=share(total(trial.cost for trial in trials), repeats),
        breaks=per_repeat("breaks"),
        lost=per_repeat("lost"),
        forgotten=per_repeat("forgotten"),
        summarised=per_repeat("summarised"),
        summary_tokens=summary_size(evaluator.arms[arm]),
        barred=bool(evaluator.loss_limits.objections(evaluator.arms[arm])),
        missing=weighted_mean((trial.missing, trial.steps_completed) for trial in trials),
        dropped=dropped(evaluator.arms[arm]),
        kept=evaluator.kept(arm),
        least_kept=min((trial.kept for trial in trials if trial.kept is not None), default=None),
        to_baseline=to_baseline,
        to_pick=_cost_versus(evaluator, arm, pick) if pick in evaluator.arms else None,
        break_even=break_even.share if break_even else None,
        break_even_steps=break_even.steps if break_even else None,
    )


def _cost_versus(evaluator: Evaluator, arm: str, other: str) -> Ratio | None:
    pair = evaluator.arms[arm], evaluator.arms[other]
    measure = measure_for(pair)
    return cost_ratio(*pair, measure) if measure else None


def trade_offs(evaluator: Evaluator, pick: str | None, named: Sequence[str | None]) -> list[Score]:
    """Return the scores to show: the pick, the baseline, the `named` arms and the Pareto front.

    An arm is on the front if no other arm is as good in cost, steps completed and text kept.
    """
    scores = [score(evaluator, arm, pick) for arm in evaluator.arms]

    def is_as_good(one: Score, other: Score) -> bool:
        """Whether `one` is as good in every way, give or take a tie."""
        if one.steps_completed < other.steps_completed * (1 - TIE):
            return False
        if (one.kept or 0) < (other.kept or 0) - TIE or (one.barred and not other.barred):
            return False
        ratio = _cost_versus(evaluator, one.arm, other.arm)
        return ratio is None or ratio.value < 1 or ratio.close

    always_shown = [candidate for candidate in scores if candidate.arm in (pick, BASELINE, *named)]
    front: list[Score] = []
    # The simplest come first, so that one of them stands for each group of near equals.
    scores.sort(key=lambda one: (evaluator.complexity(one.arm), _relative_cost(one), one.arm))
    for candidate in (one for one in scores if one.steps_completed):
        if not any(is_as_good(one, candidate) for one in (*always_shown, *front)):
            front = [*(other for other in front if not is_as_good(candidate, other)), candidate]
    front.sort(key=_relative_cost)
    shown = [*always_shown, *_evenly_spaced(front, MOST_TRADE_OFFS - len(always_shown))]
    # The pick is listed first, the baseline last, and the others by cost.
    return sorted(
        shown, key=lambda one: (one.arm != pick, one.arm == BASELINE, _relative_cost(one))
    )


def _relative_cost(candidate: Score) -> float:
    ratio = candidate.to_pick or candidate.to_baseline
    return ratio.value if ratio else 0


def _evenly_spaced(scores: Sequence[Score], most: int) -> Sequence[Score]:
    """Return up to `most` scores, evenly spaced from the first to the last."""
    if len(scores) <= most:
        return scores
    return [scores[round(index * (len(scores) - 1) / (most - 1))] for index in range(most)]
