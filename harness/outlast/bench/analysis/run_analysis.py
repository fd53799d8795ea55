"""Analyses a whole run, comparing its arms for each scenario on each provider."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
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
from outlast.bench.plugins.arm_spec import ALIASES
from outlast.llm.providers.profile import Provider

PREFIX = ("prefix", *(alias for alias, name in ALIASES.items() if name == "prefix"))
"""The names of the arm that sends everything, which is the default baseline."""
# With fewer scenarios than this, an interval over them is too wide to say anything.
_ENOUGH_SCENARIOS = 3
# A log with at most this many turns is reported by step, as is any work whose turns have more
# than this many steps on average.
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
    """The arms side by side on one provider, for one scenario or for several in total."""

    scenario: str | None
    """The scenario's name. None for the totals of several."""
    provider: str
    limit: int | None
    """The context limit in tokens. None for totals."""
    baseline: str
    arms: dict[str, dict[PairingKey, TrialResult]]
    to_baseline: dict[str, BaselineComparison]
    verdict: Verdict
    price_switch: PriceSwitch | None
    recorded: RecordedTotals | None
    """What the logs themselves recorded, if the scenarios came from logs."""
    by_step: bool
    """Whether reports go by step, because the turns are too few or too long."""
    sample: Sample
    loss_limits: LossLimits

    @property
    def yardstick(self) -> str | None:
        """The name of the `hindsight` arm, if it was played."""
        return next(filter(is_yardstick, self.arms), None)

    @property
    def first_repeats(self) -> dict[str, TrialResult]:
        """Each arm's first repeat, which is the one that charts show. The baseline comes first."""
        names = sorted(self.arms, key=lambda arm: arm != self.baseline)
        return {arm: self.arms[arm][min(self.arms[arm])] for arm in names}

    @property
    def unit(self) -> str:
        """What reports count progress in: `step` or `turn`."""
        return "step" if self.by_step else "turn"


@dataclass(frozen=True)
class RunAnalysis:
    """A run, with the result of each trial and every comparison of its arms."""

    name: str
    """The label that tells this run from the others in a report."""
    run: Run
    results: dict[TrialKey, TrialResult]
    comparisons: list[ArmComparison]
    totals: list[ArmComparison]
    """For each provider with several scenarios, a comparison of the arms that played them all."""

    @cached_property
    def same_arms(self) -> bool:
        """Whether every comparison has the same arms. Scenarios may each list their own."""
        return len({frozenset(compared.arms) for compared in self.comparisons}) == 1

    def provider(self, name: str) -> Provider:
        """The stored profile of that name, or a default one if the run has none."""
        return self.run.manifest.providers.get(name) or Provider(name=name)

    def models(self, scenario: str, provider: str) -> list[Provider]:
        """The profiles that answer a scenario's calls: its log's own, or else the provider's."""
        logged = self.run.manifest.scenarios[scenario].models.get(provider, {})
        return [*logged.values()] or [self.provider(provider)]


def analyse(
    run: Run, baseline: str | None = None, name: str = "", loss_limits: LossLimits | None = None
) -> RunAnalysis:
    """Analyse a run. The baseline and each loss limit default to those stored with it."""
    results = {trial.start.key: TrialResult.of(trial) for trial in run.trials}
    analysis = RunAnalysis(name, run, results, comparisons=[], totals=[])
    stored = run.manifest.settings
    baseline = baseline or stored.get("baseline")
    given = loss_limits or LossLimits()
    limits = LossLimits(
        min_kept=stored.get("min_kept") if given.min_kept is None else given.min_kept,
        max_missing=stored.get("max_missing") if given.max_missing is None else given.max_missing,
    )
    groups: dict[tuple[str, str], list[StoredTrial]] = defaultdict(list)
    for trial in run.trials:
        groups[trial.start.scenario, trial.start.provider].append(trial)
    for (scenario, provider), trials in groups.items():
        compared = _compare_arms(analysis, scenario, provider, trials, baseline, limits)
        analysis.comparisons.append(compared)
    for provider in dict.fromkeys(provider for _, provider in groups):
        if trials := _trials_to_total(analysis, provider):
            compared = _compare_arms(analysis, None, provider, trials, baseline, limits)
            analysis.totals.append(compared)
    return analysis


def find_arm(name: str, arms: Collection[str]) -> str | None:
    """The one of `arms` that `name` means, allowing for an alias. None if there is none."""
    spellings = (name, *PREFIX) if name in PREFIX else (name,)
    return next((spelling for spelling in spellings if spelling in arms), None)


def _trials_to_total(analysis: RunAnalysis, provider: str) -> list[StoredTrial]:
    """The provider's trials of the arms that played every scenario, if a total is worth giving."""
    arm_sets = [
        set(compared.arms) for compared in analysis.comparisons if compared.provider == provider
    ]
    common_arms = set.intersection(*arm_sets)
    if len(arm_sets) < 2 or (len(common_arms) < 2 and not analysis.same_arms):
        return []
    return [
        trial
        for trial in analysis.run.trials
        if trial.start.provider == provider and trial.start.arm in common_arms
    ]


def _compare_arms(
    analysis: RunAnalysis,
    scenario: str | None,
    provider: str,
    trials: Sequence[StoredTrial],
    wanted_baseline: str | None,
    limits: LossLimits,
) -> ArmComparison:
    results = [analysis.results[trial.start.key] for trial in trials]
    arms = by_arm(results)
    prefix = find_arm("prefix", arms)
    requested = find_arm(wanted_baseline, arms) if wanted_baseline else None
    # The last resort is the first arm that is not the yardstick.
    baseline = requested or prefix or min(arms, key=is_yardstick)
    scenarios = {trial.start.scenario for trial in trials}
    sample: Sample = "scenario" if len(scenarios) >= _ENOUGH_SCENARIOS else "repeat"
    verdict = decide(results, baseline, limits, sample)

    model_prices = {model.prices for name in scenarios for model in analysis.models(name, provider)}
    common_prices = model_prices.pop() if len(model_prices) == 1 else None
    infos = analysis.run.manifest.scenarios
    as_logged = all(provider in infos[name].as_logged for name in scenarios)
    replays = [trial for trial in trials if trial.start.arm == prefix and trial.start.repeat == 1]
    return ArmComparison(
        scenario=scenario,
        provider=provider,
        limit=trials[0].start.context_limit if scenario else None,
        baseline=baseline,
        arms=arms,
        to_baseline={
            arm: _compare_with_baseline(arms[arm], arms[baseline], verdict, sample, scenario)
            for arm in arms
        },
        verdict=verdict,
        price_switch=price_switch(comparable(arms), verdict, common_prices),
        recorded=recorded(replays, common_prices, as_logged=as_logged),
        by_step=_reports_by_step(arms, baseline, infos),
        sample=sample,
        loss_limits=limits,
    )


def _reports_by_step(arms: Arms, baseline: str, scenarios: Mapping[str, ScenarioInfo]) -> bool:
    """Whether turns are too coarse a unit: they are few and have several steps, or are long."""
    steps = max(sum(len(trial.steps) for trial in trials.values()) for trials in arms.values())
    played = [scenarios[case.scenario] for case in arms[baseline]]
    turns = sum(info.turns for info in played)
    has_few_turns = all(info.turns <= (_FEW_TURNS if info.imported else 1) for info in played)
    return steps > (turns if has_few_turns else turns * _MANY_STEPS)


def _compare_with_baseline(
    arm: Trials, base: Trials, verdict: Verdict, sample: Sample, scenario: str | None
) -> BaselineComparison:
    measure = verdict.measure
    ratio = cost_ratio(arm, base, measure, sample) if measure else None
    is_cheaper = ratio is not None and ratio.value < 1 and not ratio.tie
    # Totals have no such point, since each scenario has its own turns.
    crossing = cheaper_from(arm, base, measure) if measure and scenario and is_cheaper else None
    turn, step = crossing or (None, None)
    return BaselineComparison(
        ratio=ratio,
        prompt_ratio=cost_ratio(arm, base, "prompt_tokens", sample),
        steps=shared_steps(arm, base),
        cheaper_from_turn=turn,
        cheaper_from_step=step,
    )
