"""Finds the scenarios in a folder, among any logs, prices and included files that lie there too."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from outlast.bench.scenario.entries import every_entry
from outlast.bench.scenario.load import Workload, load_scenario
from outlast.bench.scenario.spool import SpooledWorkload
from outlast.errors import InputError
from outlast.io.read.folders import is_recording, is_run
from outlast.io.write.terminal import note, warn
from outlast.logs.sessions.detect import is_log
from outlast.logs.sessions.other_files import SCENARIO, why_not_a_log

_CALLS_COMPARED = 3


class FolderContents(NamedTuple):
    """The scenarios in a folder, and the files in it that need no search for logs."""

    scenarios: list[Workload]
    has_logs: bool
    used_files: frozenset[Path] = frozenset()


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def load_folder(folder: Path) -> FolderContents:
    """Load the scenarios in a folder and in the folders under it, in the order of their paths."""
    files = sorted(_files_under(folder))
    loaded = {path: workload for path in files if (workload := _load_if_scenario(path))}
    if not loaded:
        return FolderContents([], has_logs=True)
    used = {path.resolve() for path in loaded}
    for path, workload in loaded.items():
        used.update((path.parent / name).resolve() for name in workload.included)
    others = [path for path in files if path.resolve() not in used]
    for path in filter(is_yaml, others):
        note(f"Left out {path}, which has no `turns:`.")
    has_logs = any(is_log(path) for path in others if not is_yaml(path))
    return FolderContents([*loaded.values()], has_logs, frozenset(used))


def without_imports_of(sessions: list[Workload], scenarios: list[Workload]) -> list[Workload]:
    """Return the scenarios, without any that was imported from one of the logged sessions."""
    if not any(workload.longest_recorded for workload in scenarios):
        return scenarios
    logged = {_first_calls(session) for session in sessions} - {()}
    copies = [workload for workload in scenarios if _first_calls(workload) in logged]
    for copy in copies:
        note(f"Left out {copy.source}, since the log that it was imported from is played.")
    return [workload for workload in scenarios if workload not in copies]


def _load_if_scenario(path: Path) -> Workload | None:
    """Load a file that has `turns`. Many a JSON file has, so only YAML must be a sound scenario."""
    if not (is_yaml(path) or path.suffix.lower() == ".json") or why_not_a_log(path) != SCENARIO:
        return None
    try:
        return None if is_log(path) else load_scenario(path)
    except InputError as error:
        if is_yaml(path):
            raise
        warn(f"{error} It is skipped.")
        return None


def _first_calls(workload: Workload) -> tuple[tuple[int | None, ...], ...]:
    """Return the usage of the first recorded calls, which redaction leaves as it is."""
    whole = workload.whole() if isinstance(workload, SpooledWorkload) else workload
    calls = filter(None, (entry.recorded for entry in every_entry(whole.scenario.turns)))
    first = islice(calls, _CALLS_COMPARED)
    return tuple((call.prompt_tokens, call.cached_tokens, call.output_tokens) for call in first)


def _files_under(folder: Path) -> Iterator[Path]:
    """Yield the files under a folder, except hidden ones and those of runs and recordings."""
    for name, folders, files in os.walk(folder):
        here = Path(name)
        if is_run(here) or is_recording(here):
            folders.clear()
        else:
            folders[:] = [inner for inner in folders if not inner.startswith(".")]
            yield from (here / file for file in files if not file.startswith("."))
