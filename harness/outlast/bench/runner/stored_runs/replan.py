"""Rebuilds the plan of a stored run, to resume or replay it.

In this module, `given` holds the settings that the user passed with `--resume` or `--replay`.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.records import Manifest
from outlast.bench.plugins.arm_spec import ArmSpec, is_built_in
from outlast.bench.runner.planning.plan import Plan, make_plan
from outlast.bench.runner.planning.set_prices import with_set_prices
from outlast.bench.runner.settings import ADJUSTABLE, Settings
from outlast.bench.runner.stored_runs.changes import scenario_change
from outlast.bench.runner.stored_runs.confirmation import (
    confirmed_arms,
    destination,
    refusal,
    require_confirmation,
)
from outlast.bench.runner.stored_runs.resume_command import (
    WORKING_DIRECTORY,
    StoredRunFlag,
    has_live_calls_left,
    path_from_here,
    profile_files,
    started_in,
)
from outlast.bench.scenario.load import Workload
from outlast.bench.scenario.opening import with_set_values
from outlast.errors import CheckFailed, InputError
from outlast.llm.endpoints.keys import without_secrets
from outlast.llm.providers.load import GENERIC, as_written, bundled_profile, load_provider
from outlast.llm.providers.profile import Provider

# A live resume compares where these flags lead with the stored profiles, not how they are spelt.
_ENDPOINT_FLAGS = ("live", "base_url", "api_key_env", "providers")
# The importer did not read these step keys in revision 1, so a run of that revision ignores them.
_KEYS_AFTER_REVISION_1 = (
    "uses",
    "refetch_tokens",
    "at_tokens",
    "scale",
    "found_cached",
    "cache_miss",
)

_LoadWorkloads = Callable[[Iterable[str], str | None], list[Workload]]


class Loader(Protocol):
    """Loads scenarios and arms by name, including those that a Python caller gave as objects."""

    def load_workloads(
        self, sources: Iterable[str], prices: str | None, model: str | None
    ) -> list[Workload]:
        """The scenarios and logs that a run's settings name, given its `prices` and `model`."""

    def load_arm(self, name: str) -> ArmSpec:
        """An arm that the user has named. This runs its code, so never pass a stored name."""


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
    """The plan of a stored run, refused if the user has changed what it plays."""
    manifest = run.manifest
    settings = _merged_settings("--resume", manifest, given)
    require_confirmation("--resume", run, given)
    if has_live_calls_left(run):
        providers = _confirmed_providers(run, settings, given)
    else:
        providers = manifest.endpoints if settings.is_live else _unchanged_providers(run, settings)
    plan = _plan_again("--resume", run, settings, providers, given, load)
    if changed := next(_users_changes(manifest, plan.manifest), None):
        raise _changed_error(run, changed)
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
    """The plan of a stored run, with today's scenarios and arms, and its stored profiles."""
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


def _changed_error(run: Run, what: str) -> InputError:
    return InputError(
        f"--resume {run.path}: {what} has changed since the run began. "
        "Undo the change, or start a new run."
    )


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
            kept = getattr(recorded, name)
            shown = (
                (" ".join(map(str, kept)) or "not given") if isinstance(kept, tuple) else repr(kept)
            )
            raise InputError(
                f"{flag} takes `{name}` from the run, where it is {shown}. "
                "Leave it out, or start a new run."
            )
    return replace(recorded, **{name: given[name] for name in given if name in ADJUSTABLE})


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
    found = with_set_values(_find_workloads(run, settings, load_workloads), settings.params)
    workloads = list(_with_stored_names_and_arms(found, manifest))
    stored = manifest.with_endpoints(providers)
    arms = confirmed_arms(flag, run, given, load.load_arm)
    return make_plan(settings, workloads, arms, created=manifest.created, stored=stored)


def _find_workloads(run: Run, settings: Settings, load: _LoadWorkloads) -> list[Workload]:
    """The run's scenarios, from the current directory or else from the one that it began in."""
    try:
        return _load_workloads(run.manifest, settings, load)
    except InputError:
        if (directory := started_in(run)) == Path():
            raise

    def load_there(sources: Iterable[str], prices: str | None) -> list[Workload]:
        as_stored = {path_from_here(source, run): source for source in sources}
        workloads = load(as_stored, prices and path_from_here(prices, run))
        return [
            replace(workload, source=stored_name(workload.source, as_stored))
            for workload in workloads
        ]

    def stored_name(source: str, as_stored: dict[str, str]) -> str:
        is_stored = source in {info.source for info in run.manifest.scenarios.values()}
        in_folder_of_logs = source if is_stored else source.removeprefix(f"{directory}{os.sep}")
        return as_stored.get(source, in_folder_of_logs)

    return _load_workloads(run.manifest, settings, load_there)


def _load_workloads(manifest: Manifest, settings: Settings, load: _LoadWorkloads) -> list[Workload]:
    """Load a run's scenarios.

    Revision 1 played each log whole, even the calls that another log holds too, so the logs of such
    a run are loaded one at a time.
    """
    played = manifest.scenarios.values()
    if manifest.revision > 1 or not any(info.imported for info in played):
        return load(settings.scenarios, settings.prices)
    sources = dict.fromkeys(info.source for info in played)
    return [workload for source in sources for workload in load([source], None)]


def _unchanged_providers(run: Run, settings: Settings) -> dict[str, Provider]:
    """The stored profiles of a simulated run, refused if a user's file has been edited."""
    providers = dict(run.manifest.providers)
    unmatched = dict(providers)
    for file in profile_files(run.manifest):
        source = file if os.access(file, os.F_OK) else path_from_here(file, run)
        name, profile = _stored_profile(source, unmatched, run, settings)
        del unmatched[name]
        providers[name] = profile
    return providers


def _confirmed_providers(
    run: Run, settings: Settings, given: Mapping[str, Any]
) -> dict[str, Provider]:
    """The stored profiles of a live run, refused unless the user's own flags lead to each one."""
    as_given = replace(
        settings, live=True, base_url=given.get("base_url"), api_key_env=given.get("api_key_env")
    )
    bundled = [source for source in settings.providers or [GENERIC] if bundled_profile(source)]
    unmatched = dict(run.manifest.endpoints)
    confirmed = {}
    for source in dict.fromkeys([*given.get("providers", ()), *bundled]):
        name, confirmed_profile = _stored_profile(source, unmatched, run, as_given)
        del unmatched[name]
        confirmed[name] = confirmed_profile
    if unmatched:
        raise _changed_error(run, "the list of providers")
    return {name: confirmed[name] for name in run.manifest.endpoints}


def _stored_profile(
    source: str, stored: dict[str, Provider], run: Run, settings: Settings
) -> tuple[str, Provider]:
    """The stored profile that `source` stands for, by name, with the secrets that are not stored.

    A user's file must be as it was. A bundled profile may have changed in all but its destination.
    """
    current = load_provider(
        source,
        base_url=settings.base_url,
        model=settings.model,
        api=_stored_api(source, stored) or settings.api,
        api_key_env=settings.api_key_env,
        price=settings.price,
        live=settings.is_live,
        priced_at=run.manifest.created,
    )
    current = with_set_prices(current, settings)
    same_name = {name: other for name, other in stored.items() if other.name == current.name}
    same_destination = {
        name: other
        for name, other in same_name.items()
        if destination(other) == destination(current)
    }
    if settings.is_live and same_name and not same_destination:
        stored_destination = destination(next(iter(same_name.values())))
        raise InputError(
            f"--resume {run.path}: the run sent its calls to {stored_destination}, "
            f"but this command leads to {destination(current)}. "
            "Give the same --base-url and --api-key-env, or start a new run."
        )
    other_model = settings.model is not None
    written = as_written(without_secrets(current), other_model)
    for name, profile in same_destination.items():
        if bundled_profile(source):
            return name, profile.model_copy(update={"headers": current.headers})
        if as_written(profile, other_model) == written:
            return name, profile.model_copy(
                update={"headers": current.headers, "body": current.body}
            )
    raise _changed_error(run, f"the provider {current.name}")


def _stored_api(source: str, stored: dict[str, Provider]) -> str | None:
    """The API that the run spoke with a bundled profile, or None if `source` is a user's file.

    The API decides how the address is written, and a bundled profile's default API may change.
    """
    if (path := bundled_profile(source)) is None:
        return None
    return next((profile.api for profile in stored.values() if profile.name == path.stem), None)


def _with_stored_names_and_arms(
    workloads: list[Workload], manifest: Manifest
) -> Iterator[Workload]:
    """Yield the workloads with the names and arms that the run had, leaving out newer logs."""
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
            is_revision_1_log = manifest.revision == 1 and bool(scenario.models)
            ignored = frozenset(_KEYS_AFTER_REVISION_1 if is_revision_1_log else ())
            yield replace(workload, scenario=scenario, ignored=ignored)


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
