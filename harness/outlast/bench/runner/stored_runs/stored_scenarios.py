"""Loads the scenarios of a stored run again, with the names and the arms that they had there."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.records import Manifest
from outlast.bench.runner.settings import Settings
from outlast.bench.runner.stored_runs.resume_command import path_from_here, started_in
from outlast.bench.scenario.load import Workload
from outlast.errors import InputError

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


def find_workloads(run: Run, settings: Settings, load: _LoadWorkloads) -> list[Workload]:
    """Load the run's scenarios from the current directory, or else from the one it began in."""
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


def with_stored_names_and_arms(workloads: list[Workload], manifest: Manifest) -> Iterator[Workload]:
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
