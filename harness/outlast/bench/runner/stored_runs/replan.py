"""Rebuilds the plan of a stored run, to resume or replay it.

In this module, `given` holds the settings that the user passed with `--resume` or `--replay`.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.records import Manifest
from outlast.bench.plugins.arm_spec import ArmSpec, is_built_in
from outlast.bench.runner.planning.plan import Plan, make_plan
from outlast.bench.runner.settings import ADJUSTABLE, Settings
from outlast.bench.runner.stored_runs.changes import scenario_change
from outlast.bench.runner.stored_runs.confirmation import (
    confirmed_arms,
    refusal,
    require_confirmation,
)
from outlast.bench.runner.stored_runs.resume_command import (
    WORKING_DIRECTORY,
    StoredRunFlag,
    has_live_calls_left,
)
from outlast.bench.runner.stored_runs.stored_profiles import (
    changed_error,
    confirmed_providers,
    unchanged_providers,
)
from outlast.bench.runner.stored_runs.stored_scenarios import (
    find_workloads,
    with_stored_names_and_arms,
)
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.opening import with_set_values
from outlast.errors import CheckFailed, InputError
from outlast.llm.providers.profile import Provider

# A live resume compares where these flags lead with the stored profiles, not how they are spelt.
_ENDPOINT_FLAGS = ("live", "base_url", "api_key_env", "providers")


class Loader(Protocol):
    """Loads scenarios and arms by name, including those that a Python caller gave as objects."""

    def load_workloads(
        self, sources: Iterable[str], prices: str | None, model: str | None
    ) -> list[Workload]:
        """Load the scenarios and logs that a run names, given its `prices` and `model`."""

    def load_arm(self, name: str) -> ArmSpec:
        """Load an arm that the user has named. This runs its code, so never pass a stored name."""


def with_working_directory(plan: Plan, folder: Path) -> Manifest:
    """Return the plan's manifest, with the working directory if any path is relative to it."""
    settings = plan.settings
    names = (*settings.scenarios, *settings.providers, settings.prices or "")
    has_relative_paths = any(
        os.access(name, os.F_OK) and not Path(name).is_absolute() for name in names
    )
    has_user_code = any(not part.installed for trial in plan.trials for part in trial.arm.parts)
    if not (has_relative_paths or (has_user_code and not settings.from_python)):
        return plan.manifest
    start = os.path.relpath(Path.cwd(), folder.resolve())
    stored = {**plan.manifest.settings, WORKING_DIRECTORY: start}
    return plan.manifest.model_copy(update={"settings": stored})


def plan_resume(run: Run, given: Mapping[str, Any], load: Loader) -> Plan:
    """Return the plan of a stored run, provided that the user has not changed what it plays."""
    manifest = run.manifest
    settings = _merged_settings("--resume", manifest, given)
    require_confirmation("--resume", run, given)
    if has_live_calls_left(run):
        providers = confirmed_providers(run, settings, given)
    else:
        providers = manifest.endpoints if settings.is_live else unchanged_providers(run, settings)
    plan = _plan_again("--resume", run, settings, providers, given, load)
    if changed := next(_users_changes(manifest, plan.manifest), None):
        raise changed_error(run, changed)
    if settings.is_live and not has_live_calls_left(run):
        return replace(plan, trials=[])
    outside = [
        path for trial in plan.trials if trial.has_real_model for path in trial.workload.outside
    ]
    if outside and not settings.allow_outside_files:
        reason = f"it sends a hidden or outside file ({outside[0]})."
        raise refusal("--resume", run, {**given, "allow_outside_files": True}, reason)
    return _with_stored_salts_and_limits(plan, manifest)


def plan_replay(run: Run, given: Mapping[str, Any], load: Loader) -> Plan:
    """Return the plan of a stored run, with today's scenarios and arms, and its stored profiles."""
    manifest = run.manifest
    settings = replace(
        _merged_settings("--replay", manifest, given), max_cost=None, token_budget=None
    )
    require_confirmation("--replay", run, given)
    plan = _plan_again("--replay", run, settings, manifest.endpoints, given, load)
    recorded = {start.key for start in manifest.trials}
    planned = {start.key for start in plan.manifest.trials}
    for key in sorted(recorded ^ planned):
        fault = "is recorded, but no longer runs" if key in recorded else "is not in the recording"
        raise CheckFailed(f"{run.path}: the trial {key} {fault}. Record the run again.")
    return _with_stored_salts_and_limits(plan, manifest)


def _users_changes(stored: Manifest, current: Manifest) -> Iterator[str]:
    """Name each thing that the user has changed since the run was stored."""
    for name, scenario in current.scenarios.items():
        same = name in stored.scenarios and stored.scenarios[name].digest == scenario.digest
        if not (same or scenario_change(stored, current, name)):
            yield f"the scenario {name}"
    digests = {start.key: start.arm_digest for start in stored.trials}
    for start in current.trials:
        edited = digests.get(start.key, start.arm_digest) != start.arm_digest
        if edited and not is_built_in(start.arm):
            yield f"the arm {start.arm}"
    if set(digests) != {start.key for start in current.trials}:
        yield "the list of trials"


def _merged_settings(flag: StoredRunFlag, manifest: Manifest, given: Mapping[str, Any]) -> Settings:
    """Return the stored settings with the adjustable ones from `given`. Refuse other changes."""
    stored: dict[str, Any] = {}
    for field in fields(Settings):
        if field.name in manifest.settings:
            value = manifest.settings[field.name]
            stored[field.name] = tuple(value) if isinstance(value, list) else value
    # Where the work runs, and whether it may send outside files, is never the folder's choice.
    recorded = replace(Settings(**stored), jobs=1, scheduler=None, allow_outside_files=False)
    may_send = recorded.is_live and flag == "--resume"
    confirming = ("arms", *_ENDPOINT_FLAGS) if may_send else ("arms",)
    for name, value in given.items():
        if name not in ADJUSTABLE and name not in confirming and value != getattr(recorded, name):
            shown = _in_words(getattr(recorded, name))
            raise InputError(
                f"{flag} takes `{name}` from the run, where it is {shown}. "
                "Leave it out, or start a new run."
            )
    return replace(recorded, **{name: given[name] for name in given if name in ADJUSTABLE})


def _in_words(setting: object) -> str:
    if isinstance(setting, tuple):
        return " ".join(map(str, setting)) or "not given"
    return repr(setting)


def _plan_again(
    flag: StoredRunFlag,
    run: Run,
    settings: Settings,
    providers: dict[str, Provider],
    given: Mapping[str, Any],
    load: Loader,
) -> Plan:
    manifest = run.manifest
    load_workloads = partial(load.load_workloads, model=settings.model)
    found = with_set_values(find_workloads(run, settings, load_workloads), settings.params)
    workloads = list(with_stored_names_and_arms(found, manifest))
    stored = manifest.with_endpoints(providers)
    arms = confirmed_arms(flag, run, given, load.load_arm)
    return make_plan(settings, workloads, arms, created=manifest.created, stored=stored)


def _with_stored_salts_and_limits(plan: Plan, manifest: Manifest) -> Plan:
    kept = {
        start.key: {"salt": start.salt, "context_limit": start.context_limit}
        for start in manifest.trials
    }
    trials = [
        replace(trial, start=trial.start.model_copy(update=kept[trial.start.key]))
        for trial in plan.trials
    ]
    starts = [trial.start for trial in trials]
    return replace(
        plan, trials=trials, manifest=plan.manifest.model_copy(update={"trials": starts})
    )
