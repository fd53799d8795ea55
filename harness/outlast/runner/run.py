"""A whole run: new, resumed or replayed."""

import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from outlast.analysis.arithmetic import total
from outlast.display.figures import dollars, plural
from outlast.display.terminal import note, warn
from outlast.endpoints.budget import Amount, Budget
from outlast.ledger.folder import Run, Trial, read_manifest, read_run, read_trace
from outlast.ledger.records import TrialEnd, TrialKey
from outlast.ledger.writer import Entry, RunWriter, open_folder, refuse_if_taken
from outlast.runner.caller import RunResources
from outlast.runner.interrupt import stopping_gently
from outlast.runner.plan import Plan, TrialPlan, check_may_spend
from outlast.runner.progress import Progress
from outlast.runner.replan import plan_replay, plan_resume, with_working_directory
from outlast.runner.replay_source import ReplaySource
from outlast.runner.trial import play


def execute(plan: Plan, out: Path | None = None, budget: Budget | None = None) -> Run:
    """Play the plan into the folder `out`, or with None, in memory alone.

    Give a `budget` to share one between several runs.
    """
    budget = budget or Budget(plan.settings.max_cost, plan.settings.token_budget)
    check_may_spend(plan, budget)
    if out:
        refuse_if_taken(out)
    _warn_of_flat_prices(plan)
    if plan.settings.is_live:
        note(_estimate(plan))
    return _start(plan, out, budget)


def resume(folder: Path, given: Mapping[str, Any]) -> Run:
    """Go on with an unfinished run. `given` are the settings that the user stated again."""
    plan = plan_resume(folder, read_manifest(folder), given)
    budget = Budget(plan.settings.max_cost, plan.settings.token_budget)
    check_may_spend(plan, budget)
    with open_folder(folder, None) as writer:
        run = read_run(folder)
        # A cap holds until another is given, so a plain resume cannot spend past it.
        if caps := {name: given[name] for name in ("max_cost", "token_budget") if name in given}:
            run.manifest.settings |= caps
            writer.amend(run.manifest)
        for call in (call for trial in run.trials for call in trial.calls):
            budget.add(Amount(call.budget_cost or 0, call.budget_tokens or 0))
        return _Session(plan, run, writer, budget, _recordings(run, folder, resuming=True)).play()


def replay(folder: Path, given: Mapping[str, Any], out: Path | None = None) -> Run:
    """Run today's scenario, arms and code against the responses in `folder`."""
    recorded = read_run(folder)
    plan = plan_replay(folder, recorded.manifest, given)
    return _start(plan, out, Budget(), _recordings(recorded, folder, resuming=False))


Recordings = Callable[[TrialKey], ReplaySource | None]


def _recordings(run: Run, folder: Path, *, resuming: bool) -> Recordings:
    trials = {trial.start.key: trial for trial in run.trials}
    begun = {key for key, trial in trials.items() if trial.calls or not resuming}
    begun |= {traced.trial for traced in read_trace(folder)} if resuming else set()

    def recording(key: TrialKey) -> ReplaySource | None:
        return ReplaySource(folder, trials[key], resuming) if key in begun else None

    return recording


def _start(
    plan: Plan, out: Path | None, budget: Budget, recordings: Recordings = lambda key: None
) -> Run:
    manifest = with_working_directory(plan, out) if out else plan.manifest
    run = Run(manifest, [Trial(start) for start in manifest.trials], out)
    with open_folder(out, manifest) if out else nullcontext() as writer:
        return _Session(plan, run, writer, budget, recordings).play()


def _estimate(plan: Plan) -> str:
    free = replace(plan, trials=[trial.simulated() for trial in plan.trials])
    calls = [
        call for trial in _start(free, None, Budget()).trials for call in trial.calls if call.sent
    ]
    tokens = sum(call.budget_tokens or 0 for call in calls)
    cost = total(call.cost for call in calls)
    priced = "? (no price is known)" if cost is None else dollars(cost)
    work = f"{plural(len(calls), 'call')} and {tokens:,} tokens"
    return f"Simulated cost of this live run: {priced} for {work}."


def _warn_of_flat_prices(plan: Plan) -> None:
    for name, provider in plan.manifest.providers.items():
        prices = provider.prices
        if prices and 0 < prices.input == prices.cached and provider.cache.rule != "none":
            warn(
                f"{name}: cached tokens are priced like any input, so the cache saves nothing "
                "here. If they are cheaper, give a `cached` price."
            )


@dataclass
class _Session:
    plan: Plan
    run: Run
    writer: RunWriter | None
    budget: Budget
    recordings: Recordings
    stopping: threading.Event = field(default_factory=threading.Event)

    def play(self) -> Run:
        self.trials = {trial.start.key: trial for trial in self.run.trials}
        finished = ("completed", "exhausted")
        todo = [
            trial
            for trial in self.plan.trials
            if not (end := self.trials[trial.start.key].end) or end.status not in finished
        ]
        live = any(trial.live for trial in todo)
        self.progress = Progress({t.start.key: self._turns(t) for t in todo})
        gently = stopping_gently(self.stopping) if live else nullcontext()
        # An arm that prints must not spoil the result on stdout.
        with self.progress, gently, redirect_stdout(sys.stderr):
            self._dispatch(todo, live)
        for trial in self.run.trials:
            trial.calls.sort(key=lambda call: call.call)
        return self.run

    def _dispatch(self, todo: list[TrialPlan], live: bool) -> None:
        jobs, scheduler = min(self.plan.settings.jobs, len(todo)), self.plan.settings.scheduler
        if live and jobs > 1:
            with ThreadPoolExecutor(jobs) as threads:
                try:
                    list(threads.map(self._play_here, todo))
                finally:
                    self.stopping.set()
        elif (jobs > 1 or scheduler) and not self.budget.limited:
            from outlast.runner.workers import play_apart

            # Workers have no recording, so trials that had begun are finished here.
            fresh = []
            for trial in todo:
                if self.recordings(trial.start.key):
                    self._play_here(trial)
                else:
                    fresh.append(trial)
            traces = self.writer is not None
            for entries, end in play_apart(fresh, jobs=jobs, scheduler=scheduler, traces=traces):
                for entry in entries:
                    self._add(entry)
                self._end(end)
        else:
            for trial in todo:
                self._play_here(trial)

    def _play_here(self, trial: TrialPlan) -> None:
        recording = self.recordings(trial.start.key)
        traces = self.writer is not None
        self._end(
            play(trial, RunResources(self._add, self.budget, recording, traces, self.stopping))
        )

    def _add(self, entry: Entry) -> None:
        if self.writer:
            self.writer.add(entry)
        self.trials[entry.record.key].calls.append(entry.record)
        if entry.record.ends_turn:
            self.progress.turn_done(entry.record.key)

    def _end(self, end: TrialEnd) -> None:
        if self.writer:
            self.writer.add(end)
        self.trials[end.key].end = end
        self.progress.trial_done(end.key)

    def _turns(self, trial: TrialPlan) -> int:
        return self.plan.manifest.scenarios[trial.start.scenario].turns
