"""Plays arms on one set of seeds, and keeps only what it takes to compare them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from outlast.bench.analysis.comparison import TIE, PairingKey, by_arm
from outlast.bench.analysis.eligibility import LossLimits, kept_share
from outlast.bench.analysis.summary import TrialResult
from outlast.bench.analysis.verdict import Verdict, decide
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.execution.in_memory import trial_result
from outlast.bench.runner.planning.plan import Plan, make_plan
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.spool import SpooledWorkload
from outlast.bench.tuning.candidates import BASELINE, complexity
from outlast.bench.tuning.inactive import pairing_of
from outlast.bench.tuning.playing import play_trials


class TrialIdentity(NamedTuple):
    """All that decides a trial's result within one search."""

    scenario: str
    arm: str
    seed: str | None
    """None if every seed gives the same result."""


@dataclass
class Evaluator:
    """Plays arms on the seeds of its settings, and ranks the arms that it has played."""

    settings: Settings
    workloads: list[Workload]
    specs: dict[str, ArmSpec] = field(default_factory=dict)
    """Every arm that has been played, by name."""
    arms: dict[str, dict[PairingKey, TrialResult]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """The arms that had an error, which are left out of `arms`."""
    trials: int = 0
    inactive: dict[PairingKey, set[str]] = field(default_factory=dict)
    """For each piece of work, the arms that are known to do just what the baseline does."""
    results: dict[TrialIdentity, TrialResult] = field(default_factory=dict)
    """Every trial that has been played. An evaluator of other seeds may share them."""

    @property
    def loss_limits(self) -> LossLimits:
        return LossLimits(self.settings.min_kept, self.settings.max_missing)

    def plan(self, arms: Sequence[ArmSpec]) -> Plan:
        settings = replace(self.settings, arms=tuple(arm.name for arm in arms))
        return make_plan(settings, self.workloads, arms)

    def play(self, arms: Iterable[ArmSpec]) -> None:
        """Play those of the arms that have not been played yet."""
        unplayed = [arm for arm in arms if arm.name not in self.specs]
        if not unplayed:
            return
        self.specs |= {arm.name: arm for arm in unplayed}
        for arm, trials in by_arm(self._results_of(self.plan(unplayed).trials)).items():
            self.trials += len(trials)
            cut_short = [trial.summary for trial in trials.values() if trial.summary.cut_short]
            if cut_short:
                self.failures[arm] = cut_short[0].message or cut_short[0].status
            else:
                self.arms[arm] = trials

    def _results_of(self, trials: Sequence[TrialPlan]) -> Iterator[TrialResult]:
        """Yield each trial's result. Of trials that must come out the same, only one is played."""
        identities = [*map(self._identity, trials)]
        unplayed: dict[TrialIdentity, TrialPlan] = {}
        for identity, trial in zip(identities, trials, strict=True):
            if identity not in self.results:
                unplayed.setdefault(identity, trial)
        played = play_trials(trial_result, [*unplayed.values()])
        self.results.update(zip(unplayed, played, strict=True))
        for identity, trial in zip(identities, trials, strict=True):
            result = self.results[identity]
            yield replace(result, summary=replace(result.summary, **trial.start.key._asdict()))

    def _identity(self, trial: TrialPlan) -> TrialIdentity:
        scenario, arm = trial.start.scenario, trial.arm
        # Each arm and seed draws its own random misses.
        if any(model.cache.miss_rate for model in (trial.provider, *trial.models.values())):
            return TrialIdentity(scenario, arm.name, trial.script_seed)
        is_inactive = arm.name in self.inactive.get(pairing_of(trial), ())
        # In a log, a seed only words some filler of a fixed size, which no built-in arm reads.
        is_log = isinstance(trial.workload, SpooledWorkload)
        ignores_seed = is_log and (is_inactive or all(part.is_built_in for part in arm.parts))
        seed = None if ignores_seed else trial.script_seed
        return TrialIdentity(scenario, BASELINE if is_inactive else arm.name, seed)

    def verdict(self, arms: Iterable[str]) -> Verdict:
        """Compare the named arms by the rule that `outlast run` uses."""
        results = (trial for arm in arms for trial in self.arms.get(arm, {}).values())
        return decide(results, BASELINE, self.loss_limits)

    def best(self, arms: Iterable[str]) -> str | None:
        """Return the cheapest eligible arm of those named, or None if none is eligible.

        A tie goes to the arm that lasts longest, then to the baseline, then to the arm that keeps
        the most text, and then to the simplest.
        """
        verdict = self.verdict(arms)
        tied = [arm for arm in verdict.cheapest if arm in verdict.longest] or verdict.cheapest
        if BASELINE in tied:
            return BASELINE
        kept = {arm: self.kept(arm) or 0 for arm in tied}
        most_kept = max(kept.values(), default=0)
        keeping_most = (arm for arm in tied if kept[arm] >= most_kept - TIE)
        return min(keeping_most, key=self.complexity, default=None)

    def complexity(self, arm: str) -> tuple[int, int]:
        return complexity(self.specs[arm])

    def kept(self, arm: str) -> float | None:
        """Return the share of the text that the arm kept, as `outlast run` gives it."""
        return kept_share(self.arms[arm])
