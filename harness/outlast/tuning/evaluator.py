"""Plays arms on one set of seeds, and keeps only what it takes to compare them."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace

from outlast.analysis.arithmetic import mean
from outlast.analysis.comparison import TIE, Case, by_arm
from outlast.analysis.summary import TrialResult
from outlast.analysis.verdict import Verdict, decide
from outlast.ledger.folder import Trial
from outlast.runner.plan import Plan, TrialPlan, make_plan
from outlast.runner.progress import Progress
from outlast.runner.settings import Settings
from outlast.runner.workers import Played, play_apart, play_collecting
from outlast.scenario.load import Workload
from outlast.tuning.candidates import BASELINE, complexity


@dataclass
class Evaluator:
    settings: Settings
    workloads: list[Workload]
    min_kept: float
    arms: dict[str, dict[Case, TrialResult]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """The arms that had an error, which are left out of `arms`."""
    trials: int = 0

    def plan(self, arms: Sequence[str]) -> Plan:
        return make_plan(replace(self.settings, arms=tuple(arms)), workloads=self.workloads)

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
        return decide(results, BASELINE, min_kept=self.min_kept)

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


def _results(plan: Plan) -> Iterator[TrialResult]:
    """Each ledger is let go as soon as it is summed up."""
    jobs, scheduler = min(plan.settings.jobs, len(plan.trials)), plan.settings.scheduler
    played: Iterable[Played] = map(_play_here, plan.trials)
    if jobs > 1 or scheduler:
        played = play_apart(plan.trials, jobs=jobs, scheduler=scheduler, traces=False)
    turns = {
        start.key: plan.manifest.scenarios[start.scenario].turns for start in plan.manifest.trials
    }
    with Progress(turns) as progress:
        for (entries, end), trial in zip(played, plan.trials, strict=True):
            progress.trial_done(end.key)
            yield TrialResult.of(Trial(trial.start, [entry.record for entry in entries], end))


def _play_here(trial: TrialPlan) -> Played:
    with redirect_stdout(sys.stderr):  # an arm that prints must not spoil the result
        return play_collecting(trial, traces=False)
