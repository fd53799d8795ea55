"""The same arm over several stored runs. Runs whose settings differ are never set side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from outlast.bench.analysis.arm_totals import ArmTotals
from outlast.bench.analysis.comparison import Measure, cost_ratio, measure_for
from outlast.bench.analysis.run_analysis import ArmComparison, RunAnalysis

# What the arms are given to do, and on what terms. A change to an arm itself is the trend.
_SETTINGS = ("seed", "replies", "real_time")
_PROFILE = ("model", "base_url", "api", "prices", "body", "quirks")
_SIMULATED_PROFILE = ("cache", "tokens")


@dataclass(frozen=True)
class TrendPoint:
    order: int
    """Of its run, by time."""
    analysis: RunAnalysis
    totals: ArmTotals
    measure: Measure | None
    change: float | None
    """In `measure`, since the run before, over the steps that both completed."""
    differs: tuple[str, ...]
    """The settings that are not those of the run before. If any, `change` is None."""


@dataclass(frozen=True)
class Trend:
    scenario: str
    provider: str
    arm: str
    points: list[TrendPoint]


def trends(analyses: Sequence[RunAnalysis]) -> list[Trend]:
    found: dict[tuple[str, str, str], list[TrendPoint]] = defaultdict(list)
    settings: dict[tuple[str, str, str], dict[str, Any]] = {}
    for order, analysis in enumerate(sorted(analyses, key=lambda each: each.run.manifest.created)):
        for compared in analysis.comparisons:
            for arm, trials in compared.arms.items():
                key = (str(compared.scenario), compared.provider, arm)
                now = _settings(analysis, compared)
                before, settings[key] = settings.get(key, now), now
                differs = tuple(name for name in now if before.get(name, now[name]) != now[name])
                last = found[key][-1] if found[key] and not differs else None
                earlier = last.totals.compared.arms[arm] if last else {}
                measure = measure_for((trials, earlier))
                ratio = cost_ratio(trials, earlier, measure) if measure else None
                change = ratio.value - 1 if ratio else None
                totals = ArmTotals(compared, arm)
                found[key].append(TrendPoint(order, analysis, totals, measure, change, differs))
    return [Trend(*key, points) for key, points in found.items()]


def _settings(analysis: RunAnalysis, compared: ArmComparison) -> dict[str, Any]:
    manifest, provider = analysis.run.manifest, analysis.provider(compared.provider)
    scenario = manifest.scenarios[str(compared.scenario)]
    profile = _PROFILE if manifest.live else _PROFILE + _SIMULATED_PROFILE
    return {
        "live": manifest.live,
        "scenario": scenario.digest,
        "turns": scenario.turns,
        "context_limit": compared.limit,
        **{name: manifest.settings.get(name) for name in _SETTINGS},
        **{name: getattr(provider, name) for name in profile},
    }
