"""The same arm over several stored runs. Runs whose settings differ are never set side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from outlast.analysis.comparison import Measure, cost_ratio, measure_for
from outlast.analysis.standing import Standing
from outlast.analysis.study import Contest, Study

# What the arms are given to do, and on what terms. A change to an arm itself is the trend.
_SETTINGS = ("seed", "replies", "real_time")
_PROFILE = ("model", "base_url", "prices", "body", "quirks")
_SIMULATED_PROFILE = ("cache", "tokens")


@dataclass(frozen=True)
class Night:
    order: int
    """Of its run, by time."""
    study: Study
    standing: Standing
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
    nights: list[Night]


def trends(studies: Sequence[Study]) -> list[Trend]:
    found: dict[tuple[str, str, str], list[Night]] = defaultdict(list)
    settings: dict[tuple[str, str, str], dict[str, Any]] = {}
    for order, study in enumerate(sorted(studies, key=lambda study: study.run.manifest.created)):
        for contest in study.contests:
            for arm, trials in contest.arms.items():
                key = (str(contest.scenario), contest.provider, arm)
                now = _settings(study, contest)
                before, settings[key] = settings.get(key, now), now
                differs = tuple(name for name in now if before.get(name, now[name]) != now[name])
                earlier = (
                    found[key][-1].standing.contest.arms[arm] if found[key] and not differs else {}
                )
                measure = measure_for((trials, earlier))
                ratio = cost_ratio(trials, earlier, measure) if measure else None
                change = ratio.value - 1 if ratio else None
                standing = Standing(contest, arm)
                found[key].append(Night(order, study, standing, measure, change, differs))
    return [Trend(*key, nights) for key, nights in found.items()]


def _settings(study: Study, contest: Contest) -> dict[str, Any]:
    manifest, provider = study.run.manifest, study.provider(contest.provider)
    scenario = manifest.scenarios[str(contest.scenario)]
    profile = _PROFILE if manifest.live else _PROFILE + _SIMULATED_PROFILE
    return {
        "live": manifest.live,
        "scenario": scenario.digest,
        "turns": scenario.turns,
        "context_limit": contest.limit,
        **{name: manifest.settings.get(name) for name in _SETTINGS},
        **{name: getattr(provider, name) for name in profile},
    }
