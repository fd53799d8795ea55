"""Describes what a conversation costs, where each repeat draws its own pauses or length."""

from dataclasses import dataclass
from statistics import fmean, median, quantiles

from outlast.bench.analysis.arm_totals import ArmTotals, arm_totals
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis


@dataclass(frozen=True)
class Population:
    """One arm's conversations, one to a repeat. The fields are its keys in JSON.

    A conversation that ran out of context counts with what it had cost until then.
    """

    scenario: str
    arm: str
    provider: str
    conversations: int
    mean_cost: float | None
    median_cost: float | None
    p95_cost: float | None
    exhausted_share: float


def populations(analysis: RunAnalysis, compared: ArmComparison) -> list[Population]:
    """Return each arm's population, or none unless the scenario has ranges and was repeated."""
    info = analysis.run.manifest.scenarios.get(compared.scenario or "")
    if not (info and info.population and len(compared.arms[compared.baseline]) > 1):
        return []
    return [_population(arm) for arm in arm_totals(compared) if not arm.cut_short]


def _population(arm: ArmTotals) -> Population:
    trials = arm.trials
    costs = [trial.cost for trial in trials if trial.cost is not None]
    is_priced = len(costs) == len(trials)
    return Population(
        trials[0].scenario,
        arm.arm,
        arm.compared.provider,
        conversations=len(trials),
        mean_cost=fmean(costs) if is_priced else None,
        median_cost=median(costs) if is_priced else None,
        p95_cost=_percentile_95(costs) if is_priced else None,
        exhausted_share=fmean(trial.status == "exhausted" for trial in trials),
    )


def _percentile_95(values: list[float]) -> float:
    """Return the 95th percentile, interpolated between the two nearest values."""
    return quantiles(values, n=20, method="inclusive")[-1] if len(values) > 1 else values[0]
