"""Follows each arm over several stored runs, and says how its cost changed.

No change is given between two runs whose settings differ.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.comparison import Measure, Trials, cost_ratio, measure_for
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis

# These say what the arms are given to do, and on what terms. An arm's own code is not among them,
# since the effect of changing it is what a trend shows.
_RUN_SETTINGS = ("seed", "replies", "real_time")
_PROFILE_FIELDS = ("model", "base_url", "api", "prices", "body", "quirks")
_SIMULATOR_FIELDS = ("cache", "tokens")


@dataclass(frozen=True)
class TrendPoint:
    """One arm's figures in one run."""

    order: int
    """The run's place among all the runs, from 0 for the oldest."""
    analysis: RunAnalysis
    totals: ArmTotals
    measure: Measure | None
    change: float | None
    """The relative change in `measure` since the run before, over the steps that both completed."""
    differs: tuple[str, ...]
    """The settings that are not those of the run before. If any, `change` is None."""


@dataclass(frozen=True)
class Trend:
    """One arm's points on one scenario and provider, the oldest first."""

    scenario: str
    provider: str
    arm: str
    points: list[TrendPoint]


def trends(analyses: Sequence[RunAnalysis]) -> list[Trend]:
    """A trend for each scenario, provider and arm that any of the runs played."""
    series: dict[tuple[str, str, str], list[TrendPoint]] = defaultdict(list)
    oldest_first = sorted(analyses, key=lambda analysis: analysis.run.manifest.created)
    for order, analysis in enumerate(oldest_first):
        for compared in analysis.comparisons:
            for arm in compared.arms:
                points = series[str(compared.scenario), compared.provider, arm]
                previous = points[-1] if points else None
                points.append(_point(order, analysis, ArmTotals(compared, arm), previous))
    return [Trend(*key, points) for key, points in series.items()]


def _point(
    order: int, analysis: RunAnalysis, totals: ArmTotals, previous: TrendPoint | None
) -> TrendPoint:
    differs: tuple[str, ...] = ()
    earlier_trials: Trials = {}
    if previous:
        old = _settings(previous.analysis, previous.totals.compared)
        new = _settings(analysis, totals.compared)
        differs = tuple(name for name in new if name in old and old[name] != new[name])
        if not differs:
            earlier_trials = previous.totals.by_case
    trials = totals.by_case
    measure = measure_for((trials, earlier_trials))
    ratio = cost_ratio(trials, earlier_trials, measure) if measure else None
    change = ratio.value - 1 if ratio else None
    return TrendPoint(order, analysis, totals, measure, change, differs)


def _settings(analysis: RunAnalysis, compared: ArmComparison) -> dict[str, Any]:
    """The settings that two runs must share for their costs to be compared."""
    manifest = analysis.run.manifest
    provider = analysis.provider(compared.provider)
    scenario = manifest.scenarios[str(compared.scenario)]
    profile = _PROFILE_FIELDS if manifest.live else _PROFILE_FIELDS + _SIMULATOR_FIELDS
    return {
        "live": manifest.live,
        "scenario": scenario.digest,
        "turns": scenario.turns,
        "context_limit": compared.limit,
        **{name: manifest.settings.get(name) for name in _RUN_SETTINGS},
        **{name: getattr(provider, name) for name in profile},
    }
