"""A whole run, analysed: a comparison of arms for each scenario on each provider."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

from outlast.bench.analysis.comparison import (
    PairingKey,
    Ratio,
    Sample,
    Trials,
    by_arm,
    cheaper_from,
    cost_ratio,
    shared_steps,
)
from outlast.bench.analysis.eligibility import LossLimits, is_yardstick
from outlast.bench.analysis.price_switch import PriceSwitch, price_switch
from outlast.bench.analysis.recorded import RecordedTotals, recorded
from outlast.bench.analysis.summary import TrialResult
from outlast.bench.analysis.verdict import Arms, Verdict, comparable, decide
from outlast.bench.ledger.folder import Run, StoredTrial
from outlast.bench.ledger.records import ScenarioInfo, TrialKey
from outlast.llm.providers.profile import Provider

PREFIX = ("prefix", "full-prefix")
# With fewer, an interval over scenarios is too wide to say anything.
_ENOUGH_SCENARIOS = 3
_FEW_TURNS = 5
_MANY_STEPS = 10


@dataclass(frozen=True)
class BaselineComparison:
    """An arm against the baseline, over the steps that both completed."""

    ratio: Ratio | None
    prompt_ratio: Ratio | None
    steps: int
    cheaper_from_turn: int | None
    cheaper_from_step: int | None


@dataclass(frozen=True)
class ArmComparison:
    scenario: str | None
    """None for the totals of several."""
    provider: str
    limit: int | None
    """None for totals."""
    baseline: str
    arms: dict[str, dict[PairingKey, TrialResult]]
    to_baseline: dict[str, BaselineComparison]
    verdict: Verdict
    price_switch: PriceSwitch | None
    recorded: RecordedTotals | None
    by_step: bool
    """Whether its turns are too few to report by."""
    sample: Sample
    bar: LossLimits

    @property
    def yardstick(self) -> str | None:
        return next(filter(is_yardstick, self.arms), None)

    @property
    def unit(self) -> str:
        return "step" if self.by_step else "turn"


@dataclass(frozen=True)
class RunAnalysis:
    name: str
    """What tells it from the other runs of a report."""
    run: Run
    results: dict[TrialKey, TrialResult]
    comparisons: list[ArmComparison]
    totals: list[ArmComparison]
    """One for each provider, if there are several scenarios: of the arms that played them all."""

    @cached_property
    def same_arms(self) -> bool:
        """Scenarios may each list their own."""
        return len({frozenset(compared.arms) for compared in self.comparisons}) == 1

    def provider(self, name: str) -> Provider:
        return self.run.manifest.providers.get(name) or Provider(name=name)

    def models(self, scenario: str, provider: str) -> list[Provider]:
        """All that answer there."""
        own = self.run.manifest.scenarios[scenario].models.get(provider, {})
        return [*own.values()] or [self.provider(provider)]


def analyse(
    run: Run, baseline: str | None = None, name: str = "", bar: LossLimits | None = None
) -> RunAnalysis:
    """The baseline, and each part of the bar, default to the run's own."""
    found = RunAnalysis(name, run, {t.start.key: TrialResult.of(t) for t in run.trials}, [], [])
    stored = run.manifest.settings
    wanted = baseline or stored.get("baseline")
    given = asdict(bar or LossLimits())
    bar = LossLimits(
        **{key: stored.get(key) if value is None else value for key, value in given.items()}
    )
    groups: dict[tuple[str | None, str], list[StoredTrial]] = defaultdict(list)
    for trial in run.trials:
        groups[trial.start.scenario, trial.start.provider].append(trial)
    for key, trials in groups.items():
        found.comparisons.append(_arm_comparison(found, *key, trials, wanted, bar))
    for provider in dict.fromkeys(provider for _, provider in groups):
        played = [set(each.arms) for each in found.comparisons if each.provider == provider]
        shared = set.intersection(*played)
        if len(played) > 1 and (len(shared) > 1 or found.same_arms):
            trials = [
                t for t in run.trials if t.start.provider == provider and t.start.arm in shared
            ]
            found.totals.append(_arm_comparison(found, None, provider, trials, wanted, bar))
    return found


def find_arm(name: str, arms: Collection[str]) -> str | None:
    """`name` as it was typed for the run, where it may have gone by its alias."""
    return next((arm for arm in (name, *(PREFIX if name in PREFIX else ())) if arm in arms), None)


def _arm_comparison(
    found: RunAnalysis,
    scenario: str | None,
    provider: str,
    trials: Sequence[StoredTrial],
    wanted: str | None,
    bar: LossLimits,
) -> ArmComparison:
    results = [found.results[trial.start.key] for trial in trials]
    arms = by_arm(results)
    prefix = find_arm(PREFIX[0], arms)
    baseline = (wanted and find_arm(wanted, arms)) or prefix or min(arms, key=is_yardstick)
    scenarios = {trial.start.scenario for trial in trials}
    sample: Sample = "scenario" if len(scenarios) >= _ENOUGH_SCENARIOS else "repeat"
    verdict = decide(results, baseline, bar, sample)
    infos = [found.run.manifest.scenarios[name] for name in scenarios]
    answering = [each for name in scenarios for each in found.models(name, provider)]
    prices = answering[0].prices if len({each.prices for each in answering}) == 1 else None
    replays = [t for t in trials if t.start.arm == prefix and t.start.repeat == 1]
    return ArmComparison(
        scenario,
        provider,
        trials[0].start.context_limit if scenario else None,
        baseline,
        arms,
        {arm: _compare(arms[arm], arms[baseline], verdict, sample, scenario) for arm in arms},
        verdict,
        price_switch(comparable(arms), verdict, prices),
        recorded(replays, prices, as_logged=all(provider in info.as_logged for info in infos)),
        by_step=_has_few_turns(arms, baseline, found.run.manifest.scenarios),
        sample=sample,
        bar=bar,
    )


def _has_few_turns(arms: Arms, baseline: str, scenarios: Mapping[str, ScenarioInfo]) -> bool:
    steps = max(sum(len(trial.steps) for trial in trials.values()) for trials in arms.values())
    played = [scenarios[case.scenario] for case in arms[baseline]]
    turns = sum(info.turns for info in played)
    few = all(info.turns <= (_FEW_TURNS if info.imported else 1) for info in played)
    return steps > turns * (1 if few else _MANY_STEPS)


def _compare(
    arm: Trials, base: Trials, verdict: Verdict, sample: Sample, scenario: str | None
) -> BaselineComparison:
    measure = verdict.measure
    ratio = cost_ratio(arm, base, measure, sample) if measure else None
    crossing = None
    if measure and scenario and ratio and ratio.value < 1 and not ratio.tie:
        crossing = cheaper_from(arm, base, measure)
    prompt_ratio = cost_ratio(arm, base, "prompt_tokens", sample)
    return BaselineComparison(
        ratio, prompt_ratio, shared_steps(arm, base), *(crossing or (None, None))
    )
