"""Plays arms on one set of seeds, and keeps only what it takes to compare them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from outlast.bench.analysis.arithmetic import mean
from outlast.bench.analysis.comparison import TIE, PairingKey, by_arm
from outlast.bench.analysis.eligibility import LossLimits
from outlast.bench.analysis.summary import TrialResult
from outlast.bench.analysis.verdict import Verdict, decide
from outlast.bench.ledger.folder import StoredTrial
from outlast.bench.ledger.records import CallRecord, TrialEnd
from outlast.bench.runner.caller import RunResources
from outlast.bench.runner.dispatch import dispatch
from outlast.bench.runner.plan import Plan, make_plan
from outlast.bench.runner.settings import Settings
from outlast.bench.scenario.load import Workload
from outlast.bench.tuning.candidates import BASELINE, complexity


@dataclass
class Evaluator:
    settings: Settings
    workloads: list[Workload]
    arms: dict[str, dict[PairingKey, TrialResult]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """The arms that had an error, which are left out of `arms`."""
    trials: int = 0

    @property
    def bar(self) -> LossLimits:
        return LossLimits(self.settings.min_kept, self.settings.max_missing)

    def plan(self, arms: Sequence[str]) -> Plan:
        return make_plan(replace(self.settings, arms=tuple(arms)), self.workloads)

    def play(self, arms: Iterable[str]) -> None:
        new = [arm for arm in arms if arm not in self.arms and arm not in self.failures]
        if not new:
            return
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
        return min((arm for arm in tied if kept[arm] >= most - TIE), key=complexity, default=None)

    def kept(self, arm: str) -> float | None:
        shares = (trial.summary.kept for trial in self.arms[arm].values())
        return mean(share for share in shares if share is not None)


def _results(plan: Plan) -> list[TrialResult]:
    """Each ledger is let go as soon as it is summed up."""
    starts = {start.key: start for start in plan.manifest.trials}
    calls: list[CallRecord] = []
    results = []

    def sum_up(end: TrialEnd) -> None:
        results.append(TrialResult.of(StoredTrial(starts[end.key], calls.copy(), end)))
        calls.clear()

    resources = RunResources(lambda entry: calls.append(entry.record), traces=False)
    dispatch(plan.trials, resources, sum_up, {})
    return results
