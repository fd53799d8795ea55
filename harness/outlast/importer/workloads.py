"""What `outlast run` accepts as work: scenarios, agent logs, and folders of logs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

from outlast import bundled
from outlast.display.figures import plural
from outlast.display.terminal import note, warn
from outlast.errors import InputError
from outlast.inputs.given import given_objects
from outlast.scenario.load import (
    Workload,
    as_json_data,
    find_scenario,
    load_scenario,
    scenario_from_data,
)
from outlast.scenario.shelf import Shelf, Shelved

if TYPE_CHECKING:
    from outlast.importer.importing import Replayable

_SCENARIO_SUFFIXES = (".yaml", ".yml")
_MOST_NAMED = 3


def load_workloads(sources: Iterable[str], jobs: int = 1) -> list[Workload]:
    """A folder's logs are imported on so many processes."""
    return [workload for source in dict.fromkeys(sources) for workload in _load(source, jobs)]


def _load(source: str, jobs: int) -> Sequence[Workload]:
    if source in (data := given_objects("scenario")):
        return [_from_data(source, data[source])]
    path = find_scenario(source)
    if path in bundled.scenarios().values() or path.suffix.lower() in _SCENARIO_SUFFIXES:
        return [load_scenario(source)]
    from outlast.logs.detect import is_log

    is_one_log = path.exists() and is_log(path)
    if not (is_one_log or path.is_dir()):
        return [load_scenario(source)]
    return [replace(each, source=source) if is_one_log else each for each in _logs_in(path, jobs)]


def _logs_in(path: Path, jobs: int) -> list[Shelved]:
    """One log is described in full, and several in a line or two."""
    from outlast.importer.importing import replayable, tell
    from outlast.logs.finding import Search
    from outlast.providers.price_book import PriceBook
    from outlast.runner.workers import after_the_first

    search, shelf = Search([path]), Shelf()
    made = after_the_first(_import, replayable(search, PriceBook()), jobs)
    found = [each._replace(workload=shelf.put(each.workload)) for each in made]
    if not found:
        raise search.nothing_found()
    for each in search.skipped[:_MOST_NAMED]:
        warn(f"{each.path}: {each.reason} It is skipped.")
    if more := search.skipped[_MOST_NAMED:]:
        warn(f"skipped {plural(len(more), 'more file')}, which `outlast spend` names.")
    if len(found) == 1:
        tell(found[0].workload.source, found[0].findings, found[0].doubts)
    else:
        doubted = sum(bool(each.doubts) for each in found)
        doubts = f" {doubted:,} come with warnings, which a run of that log alone prints."
        note(f"{path}: {len(found):,} sessions.{doubts * bool(doubted)}")
    return sorted((each.workload for each in found), key=lambda each: Path(each.source))


class _Found(NamedTuple):
    workload: Shelved
    findings: list[str]
    doubts: list[str]


def _import(session: "Replayable") -> _Found:
    from outlast.importer.importing import imported

    made = imported(session)
    return _Found(made.shelved(), made.findings, made.doubts)


def _from_data(name: str, data: object) -> Workload:
    if isinstance(data, Mapping):
        return scenario_from_data(name, data)
    records = as_json_data(name, data)
    if not (isinstance(records, list) and records and all(isinstance(r, dict) for r in records)):
        raise InputError(
            f"a {type(data).__name__} like this is no scenario. Give a name, a path, a scenario "
            "as a dict, or a trace as a list of dicts; each as an argument of its own."
        )
    from outlast.importer.importing import import_log

    with TemporaryDirectory(prefix="outlast-") as folder:
        path = Path(folder, name)
        path.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
        return Workload(import_log(path), name)
