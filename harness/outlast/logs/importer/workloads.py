"""Loads the workloads that a command names: scenarios, agent logs and folders of either."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from outlast import bundled
from outlast.bench.scenario.load import (
    Workload,
    as_json_data,
    find_scenario,
    load_scenario,
    scenario_from_data,
)
from outlast.bench.scenario.spool import Spool, SpooledWorkload
from outlast.errors import InputError
from outlast.io.write.formatting import listed
from outlast.io.write.saving import save
from outlast.io.write.terminal import note

if TYPE_CHECKING:
    from outlast.llm.providers.price_book import PriceBook
    from outlast.logs.importer.importing import ReplayableSession

_SCENARIO_SUFFIXES = (".yaml", ".yml")


def load_workloads(
    sources: Iterable[str],
    prices: str | None = None,
    jobs: int = 1,
    data: Mapping[str, object] | None = None,
    model: str | None = None,
) -> list[Workload]:
    """The workloads that the sources name, in order.

    A source is a bundled name, a path, or a key of `data`, which holds the scenarios and traces
    that a Python caller gave. Logs are priced by the file `prices` first, and are imported on
    `jobs` processes. `model` is the one that the run will price them as, if any.
    """
    data = data or {}
    found = {
        source: _Source([_from_data(source, data[source], prices)])
        if source in data
        else _load_source(source)
        for source in sources
    }
    logs = [source for source, contents in found.items() if contents.has_logs]
    traces = [value for value in data.values() if not isinstance(value, Mapping)]
    if prices and found and not (logs or traces):
        raise InputError("--prices is for the models of a log. For a scenario, give --price.")
    if not logs:
        return [workload for contents in found.values() for workload in contents.scenarios]
    from outlast.llm.providers.price_book import PriceBook
    from outlast.logs.importer.scenario_folder import without_imports_of

    used_files = {path for contents in found.values() for path in contents.used_files}
    book = PriceBook(prices)
    imported = _import_logs(logs, book, jobs, used_files)
    if model:
        book.lookup(model)  # The run uses this entry, although no log does.
    book.warn_of_unused_entries()
    workloads = []
    for source, contents in found.items():
        sessions = imported.get(source, [])
        workloads += without_imports_of(sessions, contents.scenarios) + sessions
    return workloads


class _Source(NamedTuple):
    """The scenarios that a name or a path stands for, and whether there are logs to import."""

    scenarios: list[Workload]
    has_logs: bool = False
    used_files: frozenset[Path] = frozenset()
    """The files of a folder that are its scenarios, or are included by them."""


def _load_source(source: str) -> _Source:
    path = find_scenario(source)
    if path.is_dir():
        from outlast.logs.importer.scenario_folder import load_folder

        return _Source(*load_folder(path))
    if path in bundled.scenarios().values() or path.suffix.lower() in _SCENARIO_SUFFIXES:
        return _Source([load_scenario(source)])
    from outlast.logs.sessions.detect import is_log
    from outlast.logs.sessions.other_files import may_be_scenario

    if path.exists() and is_log(path):
        return _Source([], has_logs=True)
    try:
        return _Source([load_scenario(source)])
    except InputError:
        if not path.exists() or may_be_scenario(path):
            raise
        return _Source([], has_logs=True)  # The search for logs says what else the file is.


def _import_logs(
    sources: list[str], book: "PriceBook", jobs: int, used_files: set[Path]
) -> dict[str, list[Workload]]:
    """Import the logs, and return their workloads by source.

    A single session is described in full on stderr. Several get a summary of a line or two.
    """
    from outlast.logs.importer.importing import print_findings
    from outlast.parallel.workers import map_after_warming_up

    spool = Spool()
    results = map_after_warming_up(_import_session, _find_sessions(sources, book, used_files), jobs)
    sessions = [session._replace(workload=spool.put(session.workload)) for session in results]
    if len(sessions) == 1:
        print_findings(sessions[0].workload.source, sessions[0].findings, sessions[0].doubts)
    else:
        with_warnings = sum(bool(session.doubts) for session in sessions)
        summary = f"{len(sessions):,} sessions."
        if with_warnings:
            summary += (
                f" {with_warnings:,} come with warnings, which a run of that log alone prints."
            )
        note(f"{sources[0]}: {summary}" if len(sources) == 1 else summary)
    by_source: dict[str, list[Workload]] = {source: [] for source in sources}
    for session in sorted(sessions, key=lambda session: Path(session.workload.source)):
        workload = session.workload
        if session.given and Path(workload.source) == Path(session.given):
            # A log that was named directly keeps its path as the user typed it.
            workload = replace(workload, source=session.given)
        by_source[session.given].append(workload)
    return by_source


def _find_sessions(
    sources: list[str], book: "PriceBook", used_files: set[Path]
) -> Iterator[tuple[str, "ReplayableSession"]]:
    """Yield each session with the source that names it, and warn of files that were skipped.

    One search covers all the sources, so that a call that is in several logs is played once.
    """
    from outlast.logs.importer.importing import replayable, warn_of_skipped
    from outlast.logs.sessions.discovery import LogFinder

    sources_by_path: dict[Path, str] = {}
    for source in sources:
        sources_by_path.setdefault(Path(source), source)
    search = LogFinder([*sources_by_path], repeatable=True, ignored=used_files)
    unused = sources_by_path.copy()
    for session in replayable(search, book):
        enclosing_paths = [
            path
            for path in (session.log.path, *session.log.path.parents)
            if path in sources_by_path
        ]
        for path in enclosing_paths:
            unused.pop(path, None)
        yield sources_by_path[enclosing_paths[0]], session
    for path in unused:
        faults = [file for file in search.skipped if Path(file.path).is_relative_to(path)]
        if faults or len(unused) == len(sources_by_path):
            raise LogFinder([path], faults).nothing_found()
    if unused:
        note(f"Left out {listed([*map(str, unused)], 2)}, whose calls the other logs hold too.")
    warn_of_skipped(search)


class _ImportedSession(NamedTuple):
    given: str
    workload: SpooledWorkload
    findings: list[str]
    doubts: list[str]


def _import_session(task: tuple[str, "ReplayableSession"]) -> _ImportedSession:
    from outlast.logs.importer.importing import imported

    source, session = task
    result = imported(session)
    return _ImportedSession(source, result.shelved(), result.findings, result.doubts)


def _from_data(name: str, data: object, prices: str | None) -> Workload:
    """Make a workload from Python data: a scenario as a dict, or a trace as a list of dicts."""
    if isinstance(data, Mapping):
        return scenario_from_data(name, data)
    records = as_json_data(name, data)
    if not (isinstance(records, list) and records and all(isinstance(r, dict) for r in records)):
        raise InputError(
            f"a {type(data).__name__} like this is not a scenario. Give a name, a path, a "
            "scenario as a dict, or a trace as a list of dicts; each as an argument of its own."
        )
    from outlast.logs.importer.importing import import_log

    with TemporaryDirectory(prefix="outlast-") as folder:
        path = Path(folder, name)
        save(path, ["\n".join(map(json.dumps, records)).encode()], private=True)
        return Workload(import_log(path, prices), name)
