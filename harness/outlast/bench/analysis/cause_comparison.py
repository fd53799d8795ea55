"""Compares the costs of arms cause by cause, over the steps that they all completed."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from outlast.bench.analysis.causes import CAUSES, CostByCause, cost_by_cause, sum_costs
from outlast.bench.analysis.comparison import Trials
from outlast.bench.analysis.summary import TrialResult

# Every arm writes the same replies, and a live model's chattiness is no part of a comparison.
_NOT_COMPARED = "output"


class CauseDifference(NamedTuple):
    """What an arm and the baseline paid for one cause, in dollars."""

    cause: str
    cost: float
    base_cost: float


def costs_for_equal_work(arms: Sequence[Trials]) -> list[CostByCause] | None:
    """Each arm's cost by cause, summed over scenarios and averaged over repeats.

    The result is None if the arms share no trial, or if some cost is unknown.
    """
    cases = [case for case in arms[0] if all(case in trials for trials in arms)]
    repeats = Counter(case.scenario for case in cases)
    shared = {case: min(len(trials[case].steps) for trials in arms) for case in cases}
    by_arm = []
    for trials in arms:
        costs = sum_costs(
            sum_costs([_cost_of_first(shared[case], trials[case])], 1 / repeats[case.scenario])
            for case in cases
        )
        if costs is None or not cases:
            return None
        by_arm.append(costs)
    return by_arm


def largest_difference(arm: Trials, base: Trials) -> CauseDifference | None:
    """The cause on which the two arms' costs for equal work differ most, if that is known."""
    costs = costs_for_equal_work([arm, base])
    if costs is None or any("unsplit" in each for each in costs):
        return None
    ours, theirs = costs
    differences = [
        CauseDifference(cause, ours.get(cause, 0), theirs.get(cause, 0))
        for cause in CAUSES
        if cause != _NOT_COMPARED
    ]
    largest = max(differences, key=lambda each: abs(each.cost - each.base_cost))
    return largest if largest.cost != largest.base_cost else None


def _cost_of_first(steps: int, trial: TrialResult) -> CostByCause | None:
    """The cost by cause of a trial's first steps, with the extra calls that they caused."""
    if trial.summary.cost_by_cause is None:
        return None
    last_step = trial.steps[steps - 1].step if steps else 0
    calls = [call for call in trial.itemised_calls if call.step <= last_step]
    is_whole_trial = len(calls) == len(trial.itemised_calls)
    return trial.summary.cost_by_cause if is_whole_trial else cost_by_cause(calls)
