"""Planning again the run in a folder, to resume or replay it."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from outlast.endpoints.keys import without_secrets
from outlast.errors import CheckFailed, InputError
from outlast.ledger.folder import Run, Trial
from outlast.ledger.records import Manifest
from outlast.providers.load import as_written, bundled_profile, load_provider
from outlast.providers.profile import Provider
from outlast.runner.changes import is_built_in, scenario_change
from outlast.runner.plan import Plan, make_plan
from outlast.runner.settings import ADJUSTABLE, Settings
from outlast.scenario.load import Workload

WORKING_DIRECTORY = "working_directory"
_PROVIDER_FLAGS = ("base_url", "model", "api", "api_key_env", "price")
# What the import has taken from a log since revision 1. A run of that time goes on without.
_SINCE_1 = ("uses", "refetch_tokens", "at_tokens", "scale", "found_cached", "cache_miss")

Loader = Callable[[Iterable[str], str | None], list[Workload]]
"""Loads what a run's settings name as its scenarios, given their file of prices."""


def with_working_directory(plan: Plan, folder: Path) -> Manifest:
    """The manifest, saying where relative paths start, if it has any."""
    settings = plan.settings
    names = (*settings.scenarios, *settings.providers, settings.prices or "")
    files = any(os.access(name, os.F_OK) and not Path(name).is_absolute() for name in names)
    own_code = any(not part.installed for trial in plan.trials for part in trial.arm.parts)
    if not (files or (own_code and not settings.from_python)):
        return plan.manifest
    start = os.path.relpath(Path.cwd(), folder.resolve())
    stored = {**plan.manifest.settings, WORKING_DIRECTORY: start}
    return plan.manifest.model_copy(update={"settings": stored})


def plan_resume(run: Run, folder: Path, given: Mapping[str, Any], load: Loader) -> Plan:
    then = run.manifest
    plan = _plan_again(folder, then, _settings(then, given, "--resume"), load, replay=False)
    if changed := next(_users_changes(then, plan.manifest), None):
        raise _changed(folder, changed)
    return _as_recorded(plan, then)


def plan_replay(folder: Path, manifest: Manifest, given: Mapping[str, Any], load: Loader) -> Plan:
    settings = replace(_settings(manifest, given, "--replay"), max_cost=None, token_budget=None)
    plan = _plan_again(folder, manifest, settings, load, replay=True)
    then, now = ({start.key for start in m.trials} for m in (manifest, plan.manifest))
    for key in sorted(then ^ now):
        fault = "is recorded, but no longer runs" if key in then else "is not in the recording"
        raise CheckFailed(f"{folder}: the trial {key} {fault}. Record the run again.")
    return _as_recorded(plan, manifest)


def is_finished(trial: Trial) -> bool:
    return trial.end is not None and trial.end.status in ("completed", "exhausted")


def _changed(folder: Path, what: str) -> InputError:
    return InputError(
        f"--resume {folder}: {what} has changed since the run began. "
        "Undo the change, or start a new run."
    )


def _users_changes(then: Manifest, now: Manifest) -> Iterator[str]:
    for name, scenario in now.scenarios.items():
        same = name in then.scenarios and then.scenarios[name].digest == scenario.digest
        if not (same or scenario_change(then, now, name)):
            yield f"the scenario {name}"
    digests = {start.key: start.arm_digest for start in then.trials}
    for start in now.trials:
        edited = digests.get(start.key, start.arm_digest) != start.arm_digest
        if edited and not is_built_in(start.arm):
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
        providers = manifest.providers if replay else _with_secrets(folder, manifest, settings)
        workloads = list(_as_played(_loaded(manifest, settings, load), manifest))
        stored = manifest.model_copy(update={"providers": providers})
        return make_plan(settings, workloads, created=manifest.created, stored=stored)

    try:
        return plan()
    except InputError:
        start = folder / manifest.settings.get(WORKING_DIRECTORY, "")
        if WORKING_DIRECTORY not in manifest.settings or not start.is_dir():
            raise
    with contextlib.chdir(start):
        return plan()


def _loaded(manifest: Manifest, settings: Settings, load: Loader) -> list[Workload]:
    """Revision 1 played each log whole, with the calls that another holds too."""
    played = manifest.scenarios.values()
    if manifest.revision > 1 or not any(info.imported for info in played):
        return load(settings.scenarios, settings.prices)
    sources = dict.fromkeys(info.source for info in played)
    return [each for source in sources for each in load([source], None)]


def _with_secrets(folder: Path, manifest: Manifest, settings: Settings) -> dict[str, Provider]:
    """The stored profiles. A user's file gives back the headers and secrets that are not stored."""
    providers, other_model = dict(manifest.providers), settings.model is not None
    flags = {name: getattr(settings, name) for name in _PROVIDER_FLAGS}
    waiting = dict(providers)
    for source in dict.fromkeys(settings.providers):
        if bundled_profile(source):
            continue
        today = load_provider(source, live=settings.is_live, priced_at=manifest.created, **flags)
        written = as_written(without_secrets(today), other_model)
        same = (name for name in waiting if as_written(waiting[name], other_model) == written)
        if (name := next(same, None)) is None:
            raise _changed(folder, f"the provider {today.name}")
        secrets = {"headers": today.headers, "body": today.body}
        providers[name] = waiting.pop(name).model_copy(update=secrets)
    return providers


def _as_played(workloads: list[Workload], manifest: Manifest) -> Iterator[Workload]:
    """With the name and arms that the run had, not today's; and no log that has come since."""
    names: dict[str, list[str]] = {}
    for name, info in manifest.scenarios.items():
        names.setdefault(info.source, []).append(name)
    arms: dict[str, dict[str, None]] = {}
    for start in manifest.trials:
        arms.setdefault(manifest.scenarios[start.scenario].source, {})[start.arm] = None
    for workload in workloads:
        if played := arms.get(workload.source):
            [name, *others] = names[workload.source]
            renamed = {"name": name} if workload.scenario.imported_from and not others else {}
            scenario = workload.scenario.model_copy(update={"arms": tuple(played), **renamed})
            is_older = manifest.revision == 1 and bool(scenario.models)
            yield replace(workload, scenario=scenario, ignored=frozenset(_SINCE_1 * is_older))


def _as_recorded(plan: Plan, manifest: Manifest) -> Plan:
    kept = {s.key: {"salt": s.salt, "context_limit": s.context_limit} for s in manifest.trials}
    trials = [
        replace(trial, start=trial.start.model_copy(update=kept[trial.start.key]))
        for trial in plan.trials
    ]
    starts = [trial.start for trial in trials]
    return replace(
        plan, trials=trials, manifest=plan.manifest.model_copy(update={"trials": starts})
    )
