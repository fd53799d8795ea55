"""A whole run: new, resumed or replayed."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from outlast.bench.ledger.folder import Run, StoredTrial, read_run, read_trace_by_trial
from outlast.bench.ledger.records import REVISION, TrialEnd
from outlast.bench.ledger.writer import LedgerEntry, RunWriter, open_folder, refuse_if_taken
from outlast.bench.runner.caller import RunResources
from outlast.bench.runner.caps import CAPS, budget_for, budget_for_resume
from outlast.bench.runner.changes import our_changes, scenario_change
from outlast.bench.runner.dispatch import Sources, dispatch
from outlast.bench.runner.forecast import announce, sample_of
from outlast.bench.runner.plan import Plan, TrialPlan, check_may_spend
from outlast.bench.runner.replan import Loader, plan_replay, plan_resume, with_working_directory
from outlast.bench.runner.replay_source import ReplaySource
from outlast.io.write.figures import listed
from outlast.io.write.terminal import note, warn
from outlast.llm.endpoints.base import Spend
from outlast.llm.endpoints.budget import Budget


def execute(plan: Plan, out: Path | None = None, budget: Budget | None = None) -> Run:
    """Play the plan into the folder `out`, or with None, in memory alone.

    Give a `budget` to share one between several runs.
    """
    budget = budget or budget_for(plan.settings)
    check_may_spend(plan, budget)
    if out:
        refuse_if_taken(out)
    _warn_of_flat_prices(plan)
    if plan.settings.is_live:
        announce(plan, _start(sample_of(plan), None, Budget(), {}), budget)
    return _start(plan, out, budget, {})


def resume(folder: Path, given: Mapping[str, Any], load: Loader) -> Run:
    """Go on with an unfinished run. `given` are the settings that the user stated again."""
    plan = plan_resume(read_run(folder), given, load)
    budget = budget_for_resume(plan, given)
    check_may_spend(plan, budget)
    with open_folder(folder, None) as writer:
        run = read_run(folder)
        # A cap holds until another is given, so a plain resume cannot spend past it.
        if caps := {name: given[name] for name in CAPS if name in given}:
            run.manifest.settings |= caps
            writer.amend(run.manifest)
        budget.add(_counted(run))
        plan = replace(plan, trials=_left_to_play(plan, run))
        if budget.default and plan.trials:
            caps_left = budget.default.describe([trial.provider for trial in plan.trials])
            note(f"Resuming. {caps_left}")
        return _play(plan, run, writer, budget, _sources(run, plan, folder, resuming=True))


def replay(folder: Path, given: Mapping[str, Any], load: Loader, out: Path | None = None) -> Run:
    """Run today's scenario, arms and code against the responses in `folder`."""
    recorded = read_run(folder)
    plan = plan_replay(recorded, given, load)
    return _start(plan, out, Budget(), _sources(recorded, plan, folder, resuming=False))


def overspent(run: Run) -> str | None:
    """What to say if the run passed its cap."""
    budget = Budget(*map(run.manifest.settings.get, CAPS))
    budget.add(_counted(run) if budget.limited else Spend())
    return budget.overrun


def _left_to_play(plan: Plan, run: Run) -> list[TrialPlan]:
    """Where Outlast has changed a scenario, its finished trials too: to check them, for nothing."""
    left = {trial.start.key for trial in run.trials if not trial.is_finished}
    names = {key.scenario for key in left}
    changed = {name for name in names if scenario_change(run.manifest, plan.manifest, name)}
    return [t for t in plan.trials if t.start.key in left or t.start.scenario in changed]


def _counted(run: Run) -> Spend:
    calls = (call for trial in run.trials for call in trial.calls)
    return sum((Spend(c.budget_cost or 0, c.budget_tokens or 0) for c in calls), Spend())


def _sources(run: Run, plan: Plan, folder: Path, *, resuming: bool) -> Sources:
    traced = read_trace_by_trial(folder)
    then, now = run.manifest, plan.manifest
    starts = {trial.start.key: trial.start for trial in plan.trials}
    changes = {
        s.key: [*our_changes(then, now, s, starts[s.key])] for s in then.trials if s.key in starts
    }
    if every := list(dict.fromkeys(change for each in changes.values() for change in each)):
        warn(f"Since this run was made, Outlast has changed {listed(every)}. Today's is played.")
    return {
        key: partial(
            ReplaySource, folder, trial, traced.get(key, ()), resuming, changes.get(key, [])
        )
        for trial in run.trials
        if (key := trial.start.key) in traced or trial.calls or not resuming
    }


def _start(plan: Plan, out: Path | None, budget: Budget, sources: Sources) -> Run:
    manifest = with_working_directory(plan, out) if out else plan.manifest
    manifest = manifest.model_copy(update={"revision": REVISION})
    run = Run(manifest, [StoredTrial(start) for start in manifest.trials], out)
    with open_folder(out, manifest) if out else nullcontext() as writer:
        return _play(plan, run, writer, budget, sources)


def _play(plan: Plan, run: Run, writer: RunWriter | None, budget: Budget, sources: Sources) -> Run:
    """Play the plan's trials into `run` and into its folder."""
    trials = {trial.start.key: trial for trial in run.trials}

    def add(entry: LedgerEntry | TrialEnd) -> None:
        if writer:
            writer.add(entry)
        if isinstance(entry, TrialEnd):
            trials[entry.key].end = entry
        else:
            trials[entry.record.key].calls.append(entry.record)

    dispatch(plan.trials, RunResources(add, budget, traces=writer is not None), add, sources)
    for trial in run.trials:
        trial.calls.sort(key=lambda call: call.call)
    return run


def _warn_of_flat_prices(plan: Plan) -> None:
    for name, provider in plan.manifest.providers.items():
        prices = provider.prices
        if prices and 0 < prices.input == prices.cached and provider.cache.rule != "none":
            warn(
                f"{name}: cached tokens are priced like any input, so the cache saves nothing "
                "here. If they are cheaper, give a `cached` price."
            )
