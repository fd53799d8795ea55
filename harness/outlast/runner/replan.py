"""Planning again the run in a folder, to resume or replay it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from outlast.errors import CheckFailed, InputError
from outlast.ledger.records import Manifest
from outlast.runner.plan import Plan, make_plan
from outlast.runner.settings import ADJUSTABLE, Settings
from outlast.scenario.load import Workload

WORKING_DIRECTORY = "working_directory"

Loader = Callable[[Iterable[str]], list[Workload]]
"""Loads what a run's settings name as its scenarios."""


def with_working_directory(plan: Plan, folder: Path) -> Manifest:
    """The manifest, saying where relative paths start, if it has any."""
    settings = plan.settings
    arm_files = [arm.partition(":")[0] for arm in settings.arms]
    names = (*settings.scenarios, *settings.providers, *arm_files)
    if not any(os.access(name, os.F_OK) and not Path(name).is_absolute() for name in names):
        return plan.manifest
    start = os.path.relpath(Path.cwd(), folder.resolve())
    stored = {**plan.manifest.settings, WORKING_DIRECTORY: start}
    return plan.manifest.model_copy(update={"settings": stored})


def plan_resume(folder: Path, manifest: Manifest, given: Mapping[str, Any], load: Loader) -> Plan:
    plan = _plan_again(folder, manifest, _settings(manifest, given, "--resume"), load, replay=False)
    if changed := next(_changes(manifest, plan.manifest), None):
        raise InputError(
            f"--resume {folder}: {changed} has changed since the run began. "
            "Undo the change, or start a new run."
        )
    return _with_recorded_salts(plan, manifest)


def plan_replay(folder: Path, manifest: Manifest, given: Mapping[str, Any], load: Loader) -> Plan:
    settings = replace(_settings(manifest, given, "--replay"), max_cost=None, token_budget=None)
    plan = _plan_again(folder, manifest, settings, load, replay=True)
    then, now = ({start.key for start in m.trials} for m in (manifest, plan.manifest))
    for key in sorted(then ^ now):
        fault = "is recorded, but no longer runs" if key in then else "is not in the recording"
        raise CheckFailed(f"{folder}: the trial {key} {fault}. Record the run again.")
    return _with_recorded_salts(plan, manifest)


def _changes(then: Manifest, now: Manifest) -> Iterator[str]:
    for name, scenario in now.scenarios.items():
        if name not in then.scenarios or then.scenarios[name].digest != scenario.digest:
            yield f"the scenario {name}"
    for name, provider in now.providers.items():
        if provider != then.providers.get(name):
            yield f"the provider {name}"
    digests = {start.key: start.arm_digest for start in then.trials}
    for start in now.trials:
        if start.key in digests and digests[start.key] != start.arm_digest:
            yield f"the arm {start.arm}"
    if set(digests) != {start.key for start in now.trials}:
        yield "the list of trials"


def _settings(manifest: Manifest, given: Mapping[str, Any], flag: str) -> Settings:
    stored: dict[str, Any] = {
        field.name: tuple(value)
        if isinstance(value := manifest.settings[field.name], list)
        else value
        for field in fields(Settings)
        if field.name in manifest.settings
    }
    # Where the work ran then says nothing of where it should run now.
    recorded = replace(Settings(**stored), jobs=1, scheduler=None)
    for name, value in given.items():
        if name not in ADJUSTABLE and value != getattr(recorded, name):
            raise InputError(
                f"{flag} takes `{name}` from the run, where it is {getattr(recorded, name)!r}. "
                "Leave it out, or start a new run."
            )
    return replace(recorded, **given)


def _plan_again(
    folder: Path, manifest: Manifest, settings: Settings, load: Loader, *, replay: bool
) -> Plan:
    def plan() -> Plan:
        providers = manifest.providers if replay else None
        workloads = load(settings.scenarios)
        return make_plan(settings, workloads, created=manifest.created, providers=providers)

    try:
        return plan()
    except InputError:
        start = folder / manifest.settings.get(WORKING_DIRECTORY, "")
        if WORKING_DIRECTORY not in manifest.settings or not start.is_dir():
            raise
    with contextlib.chdir(start):
        return plan()


def _with_recorded_salts(plan: Plan, manifest: Manifest) -> Plan:
    salts = {start.key: start.salt for start in manifest.trials}
    trials = [
        replace(trial, start=trial.start.model_copy(update={"salt": salts[trial.start.key]}))
        for trial in plan.trials
    ]
    starts = [trial.start for trial in trials]
    return replace(
        plan, trials=trials, manifest=plan.manifest.model_copy(update={"trials": starts})
    )
