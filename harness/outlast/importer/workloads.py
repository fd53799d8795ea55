"""What `outlast run` accepts as work: scenarios, agent logs, and folders of logs."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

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
from outlast.scenario.schema import Scenario

_SCENARIO_SUFFIXES = (".yaml", ".yml")
_MOST_NAMED = 3


def load_workloads(sources: Iterable[str]) -> list[Workload]:
    return [workload for source in dict.fromkeys(sources) for workload in _load(source)]


def _load(source: str) -> list[Workload]:
    if source in (data := given_objects("scenario")):
        return [_from_data(source, data[source])]
    path = find_scenario(source)
    if path in bundled.scenarios().values() or path.suffix.lower() in _SCENARIO_SUFFIXES:
        return [load_scenario(source)]
    from outlast.logs.detect import is_log

    is_one_log = path.exists() and is_log(path)
    if not (is_one_log or path.is_dir()):
        return [load_scenario(source)]
    found = _logs_in(path)
    return [Workload(each, source if is_one_log else str(file)) for file, each in found]


def _logs_in(path: Path) -> list[tuple[Path, Scenario]]:
    """One log is described in full, and several in a line or two."""
    from outlast.importer.importing import imported, replayable
    from outlast.logs.finding import Search
    from outlast.providers.price_book import PriceBook

    search, book = Search([path]), PriceBook()
    found = [imported(session, book) for session in replayable(search, book)]
    if not found:
        raise search.nothing_found()
    for each in search.skipped[:_MOST_NAMED]:
        warn(f"{each.path}: {each.reason} It is skipped.")
    if more := search.skipped[_MOST_NAMED:]:
        warn(f"skipped {plural(len(more), 'more file')}, which `outlast spend` names.")
    if len(found) == 1:
        found[0].tell()
    else:
        doubted = sum(bool(each.doubts) for each in found)
        doubts = f" {doubted:,} come with warnings, which a run of that log alone prints."
        note(f"{path}: {len(found):,} sessions.{doubts * bool(doubted)}")
    return [(each.path, each.scenario()) for each in sorted(found, key=lambda each: each.path)]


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
