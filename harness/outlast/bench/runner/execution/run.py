"""Carries out a whole run, whether it is new, resumed or replayed."""

from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from outlast.bench.ledger.folder import Run, StoredTrial, read_run, read_trace_by_trial
from outlast.bench.ledger.records import REVISION, TrialEnd
from outlast.bench.ledger.writer import LedgerEntry, RunWriter, open_folder, refuse_if_taken
from outlast.bench.runner.caller import RunResources
from outlast.bench.runner.execution.caps import CAPS, budget_for, budget_for_resume
from outlast.bench.runner.execution.cost_forecast import announce_forecast, sample_of
from outlast.bench.runner.execution.dispatch import Sources, dispatch
from outlast.bench.runner.planning.plan import Plan, check_may_spend
from outlast.bench.runner.planning.trial_plan import TrialPlan
from outlast.bench.runner.spot_controls import SharedControls
from outlast.bench.runner.stored_runs.changes import changes_in_outlast, scenario_change
from outlast.bench.runner.stored_runs.replan import (
    Loader,
    plan_replay,
    plan_resume,
    with_working_directory,
)
from outlast.bench.runner.stored_runs.replay_source import ReplaySource
from outlast.io.write.formatting import listed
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
        announce_forecast(plan, _start_new_run(sample_of(plan), None, Budget(), {}), budget)
    return _start_new_run(plan, out, budget, {})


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
        budget.add(_spend_so_far(run))
        plan = replace(plan, trials=_left_to_play(plan, run))
        if budget.default and plan.trials:
            caps_left = budget.default.describe([trial.endpoint for trial in plan.trials])
            note(f"Resuming. {caps_left}")
        sources = _replay_sources(run, plan, folder, resuming=True)
        return _play(plan, run, writer, budget, sources, SharedControls(run.trials))


def replay(folder: Path, given: Mapping[str, Any], load: Loader, out: Path | None = None) -> Run:
    """Run today's scenario, arms and code against the responses in `folder`."""
    recorded = read_run(folder)
    plan = plan_replay(recorded, given, load)
    sources = _replay_sources(recorded, plan, folder, resuming=False)
    return _start_new_run(plan, out, Budget(), sources, recorded.trials)


def overspent(run: Run) -> str | None:
    """Return a message if the run spent more than its cap, and otherwise None."""
    budget = Budget(*map(run.manifest.settings.get, CAPS))
    budget.add(_spend_so_far(run) if budget.limited else Spend())
    return budget.overrun


def _left_to_play(plan: Plan, run: Run) -> list[TrialPlan]:
    """Return the trials that a resume must play.

    These are the unfinished trials. If Outlast has changed their scenario, its finished trials are
    included too, to be checked against their recordings at no cost.
    """
    unfinished = {trial.start.key for trial in run.trials if not trial.is_finished}
    names = {key.scenario for key in unfinished}
    changed = {name for name in names if scenario_change(run.manifest, plan.manifest, name)}
    return [
        trial
        for trial in plan.trials
        if trial.start.key in unfinished or trial.start.scenario in changed
    ]


def _spend_so_far(run: Run) -> Spend:
    calls = (call for trial in run.trials for call in trial.calls)
    return sum((Spend(call.budget_cost or 0, call.budget_tokens or 0) for call in calls), Spend())


def _replay_sources(run: Run, plan: Plan, folder: Path, *, resuming: bool) -> Sources:
    """Return an opener for each trial's recording, and warn of what Outlast has changed since."""
    traced = read_trace_by_trial(folder)
    starts = {trial.start.key: trial.start for trial in plan.trials}
    changes = {
        stored.key: list(
            changes_in_outlast(run.manifest, plan.manifest, stored, starts[stored.key])
        )
        for stored in run.manifest.trials
        if stored.key in starts
    }
    distinct = list(dict.fromkeys(chain.from_iterable(changes.values())))
    if distinct:
        warn(
            f"Since this run was made, Outlast has changed {listed(distinct)}. The current "
            "version is used, so the results may differ."
        )
    is_older = run.manifest.revision < REVISION
    return {
        key: partial(
            ReplaySource,
            folder,
            trial,
            traced.get(key, ()),
            resuming=resuming,
            changes_in_outlast=changes.get(key, []),
            has_older_method=is_older,
        )
        for trial in run.trials
        if (key := trial.start.key) in traced or trial.calls or not resuming
    }


def _start_new_run(
    plan: Plan,
    out: Path | None,
    budget: Budget,
    sources: Sources,
    recorded: Iterable[StoredTrial] = (),
) -> Run:
    manifest = with_working_directory(plan, out) if out else plan.manifest
    manifest = manifest.model_copy(update={"revision": REVISION})
    run = Run(manifest, [StoredTrial(start) for start in manifest.trials], out)
    with open_folder(out, manifest) if out else nullcontext() as writer:
        return _play(plan, run, writer, budget, sources, SharedControls(recorded))


def _play(
    plan: Plan,
    run: Run,
    writer: RunWriter | None,
    budget: Budget,
    sources: Sources,
    controls: SharedControls,
) -> Run:
    """Play the plan's trials into `run` and into its folder."""
    trials = {trial.start.key: trial for trial in run.trials}

    def add(entry: LedgerEntry | TrialEnd) -> None:
        if writer:
            writer.add(entry)
        if isinstance(entry, TrialEnd):
            trials[entry.key].end = entry
        else:
            trials[entry.record.key].calls.append(entry.record)

    resources = RunResources(add, budget, traces=writer is not None, controls=controls)
    dispatch(plan.trials, resources, add, sources)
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
