"""What `outlast run` accepts as work: scenarios, agent logs, and folders of logs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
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
from outlast.io.write.figures import listed, plural
from outlast.io.write.saving import save
from outlast.io.write.terminal import note, warn

if TYPE_CHECKING:
    from outlast.logs.importer.importing import ReplayableSession

_SCENARIO_SUFFIXES = (".yaml", ".yml")
_MOST_NAMED = 3


def load_workloads(
    sources: Iterable[str],
    prices: str | None = None,
    jobs: int = 1,
    data: Mapping[str, object] | None = None,
) -> list[Workload]:
    """The workloads that the sources name, in order.

    A source is a bundled name, a path, or a key of `data`, which holds the scenarios and traces
    that a Python caller gave. Logs are priced by the file `prices` first, and are imported on
    `jobs` processes.
    """
    data = data or {}
    scripted = {
        source: _from_data(source, data[source], prices) if source in data else _scripted(source)
        for source in sources
    }
    logs = [source for source, workload in scripted.items() if workload is None]
    traces = [value for value in data.values() if not isinstance(value, Mapping)]
    if prices and scripted and not (logs or traces):
        raise InputError("--prices is for the models of a log. For a scenario, give --price.")
    imported = _imported(logs, prices, jobs) if logs else {}
    found = ([each] if each else imported[source] for source, each in scripted.items())
    return [*chain.from_iterable(found)]


def _scripted(source: str) -> Workload | None:
    """The scenario of this name or path, or None if the source is a log or a folder of logs."""
    path = find_scenario(source)
    if path in bundled.scenarios().values() or path.suffix.lower() in _SCENARIO_SUFFIXES:
        return load_scenario(source)
    from outlast.logs.sessions.detect import is_log

    return None if path.is_dir() or (path.exists() and is_log(path)) else load_scenario(source)


def _imported(sources: list[str], prices: str | None, jobs: int) -> dict[str, list[Workload]]:
    """One log is described in full, and several in a line or two."""
    from outlast.bench.runner.workers import after_the_first
    from outlast.logs.importer.importing import tell

    shelf, made = Spool(), after_the_first(_import, _sessions(sources, prices), jobs)
    found = [each._replace(workload=shelf.put(each.workload)) for each in made]
    if len(found) == 1:
        tell(found[0].workload.source, found[0].findings, found[0].doubts)
    else:
        doubted = sum(bool(each.doubts) for each in found)
        doubts = f" {doubted:,} come with warnings, which a run of that log alone prints."
        where = f"{sources[0]}: " * (len(sources) == 1)
        note(f"{where}{len(found):,} sessions.{doubts * bool(doubted)}")
    by_source: dict[str, list[Workload]] = {source: [] for source in sources}
    for each in sorted(found, key=lambda each: Path(each.workload.source)):
        as_typed = each.given if Path(each.workload.source) == Path(each.given) else None
        by_source[each.given].append(
            replace(each.workload, source=as_typed or each.workload.source)
        )
    return by_source


def _sessions(sources: list[str], prices: str | None) -> Iterator[tuple[str, "ReplayableSession"]]:
    """Each with the source that names it. One search covers all, so that a call plays once."""
    from outlast.llm.providers.price_book import PriceBook
    from outlast.logs.importer.importing import replayable
    from outlast.logs.sessions.discovery import LogFinder

    named: dict[Path, str] = {}
    for source in sources:
        named.setdefault(Path(source), source)
    search, unused = LogFinder([*named], repeatable=True), named.copy()
    for session in replayable(search, PriceBook(prices)):
        holders = [path for path in (session.log.path, *session.log.path.parents) if path in named]
        for path in holders:
            unused.pop(path, None)
        yield named[holders[0]], session
    for path in unused:
        faults = [each for each in search.skipped if Path(each.path).is_relative_to(path)]
        if faults or len(unused) == len(named):
            raise LogFinder([path], faults).nothing_found()
    if unused:
        note(f"Left out {listed([*map(str, unused)], 2)}, whose calls the other logs hold too.")
    for each in search.skipped[-_MOST_NAMED:]:  # the largest
        warn(f"{each.path}: {each.reason} It is skipped.")
    if more := search.skipped[:-_MOST_NAMED]:
        warn(f"skipped {plural(len(more), 'more file')}, which `outlast spend` names.")


class _Found(NamedTuple):
    given: str
    workload: SpooledWorkload
    findings: list[str]
    doubts: list[str]


def _import(task: tuple[str, "ReplayableSession"]) -> _Found:
    from outlast.logs.importer.importing import imported

    made = imported(task[1])
    return _Found(task[0], made.shelved(), made.findings, made.doubts)


def _from_data(name: str, data: object, prices: str | None) -> Workload:
    if isinstance(data, Mapping):
        return scenario_from_data(name, data)
    records = as_json_data(name, data)
    if not (isinstance(records, list) and records and all(isinstance(r, dict) for r in records)):
        raise InputError(
            f"a {type(data).__name__} like this is no scenario. Give a name, a path, a scenario "
            "as a dict, or a trace as a list of dicts; each as an argument of its own."
        )
    from outlast.logs.importer.importing import import_log

    with TemporaryDirectory(prefix="outlast-") as folder:
        path = Path(folder, name)
        save(path, ["\n".join(map(json.dumps, records)).encode()], private=True)
        return Workload(import_log(path, prices), name)
