"""Plays arms on one set of seeds, and keeps only what it takes to compare them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from outlast.bench.analysis.arithmetic import mean
from outlast.bench.analysis.comparison import TIE, PairingKey, by_arm
from outlast.bench.analysis.eligibility import LossLimits
from outlast.bench.analysis.summary import TrialResult
from outlast.bench.analysis.verdict import Verdict, decide
from outlast.bench.plugins.arm_spec import ArmSpec
from outlast.bench.runner.in_memory import trial_result
from outlast.bench.runner.plan import Plan, make_plan
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.workers import on_cores
from outlast.bench.scenario.load import Workload
from outlast.bench.tuning.candidates import BASELINE, complexity
from outlast.io.write.terminal import progress
from outlast.parallel import stopping_at_once


@dataclass
class Evaluator:
    settings: Settings
    workloads: list[Workload]
    specs: dict[str, ArmSpec] = field(default_factory=dict)
    """Every arm that has been played, by name."""
    arms: dict[str, dict[PairingKey, TrialResult]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """The arms that had an error, which are left out of `arms`."""
    trials: int = 0

    @property
    def bar(self) -> LossLimits:
        return LossLimits(self.settings.min_kept, self.settings.max_missing)

    def plan(self, arms: Sequence[ArmSpec]) -> Plan:
        settings = replace(self.settings, arms=tuple(arm.name for arm in arms))
        return make_plan(settings, self.workloads, arms)

    def play(self, arms: Iterable[ArmSpec]) -> None:
        """Play those of the arms that have not been played yet."""
        new = [arm for arm in arms if arm.name not in self.specs]
        if not new:
            return
        self.specs |= {arm.name: arm for arm in new}
        for arm, trials in by_arm(_results(self.plan(new))).items():
            self.trials += len(trials)
            if cut := next((t.summary for t in trials.values() if t.summary.cut_short), None):
                self.failures[arm] = cut.message or cut.status
            else:
                self.arms[arm] = trials

    def verdict(self, arms: Iterable[str]) -> Verdict:
        results = (trial for arm in arms for trial in self.arms.get(arm, {}).values())
        return decide(results, BASELINE, self.bar)

    def best(self, arms: Iterable[str]) -> str | None:
        """The verdict's winner. A tie goes to endurance, the baseline, `kept`, then plainness."""
        verdict = self.verdict(arms)
        tied = [arm for arm in verdict.cheapest if arm in verdict.longest] or verdict.cheapest
        if BASELINE in tied:
            return BASELINE
        kept = {arm: self.kept(arm) or 0 for arm in tied}
        most = max(kept.values(), default=0)
        keeping_most = (arm for arm in tied if kept[arm] >= most - TIE)
        return min(keeping_most, key=self.complexity, default=None)

    def complexity(self, arm: str) -> tuple[int, int]:
        return complexity(self.specs[arm])

    def kept(self, arm: str) -> float | None:
        shares = (trial.summary.kept for trial in self.arms[arm].values())
        return mean(share for share in shares if share is not None)


def _results(plan: Plan) -> list[TrialResult]:
    """Play the plan's trials, on workers if its settings allow, and return their figures."""
    trials, results = plan.trials, []
    jobs = min(plan.settings.jobs, len(trials))
    with progress(sum(trial.turns for trial in trials), "turn") as advance, stopping_at_once():
        played = on_cores(trial_result, trials, jobs, plan.settings.scheduler)
        for trial, result in zip(trials, played, strict=True):
            results.append(result)
            advance(trial.turns)
    return results
