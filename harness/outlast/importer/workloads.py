"""What `outlast run` accepts as work: scenarios, agent logs, and folders of logs."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from outlast import bundled
from outlast.errors import InputError
from outlast.inputs.given import given_objects
from outlast.scenario.load import (
    Workload,
    as_json_data,
    find_scenario,
    load_scenario,
    scenario_from_data,
)

_SCENARIO_SUFFIXES = (".yaml", ".yml")


def load_workloads(sources: Iterable[str]) -> list[Workload]:
    return [workload for source in dict.fromkeys(sources) for workload in _load(source)]


def _load(source: str) -> list[Workload]:
    if source in (data := given_objects("scenario")):
        return [_from_data(source, data[source])]
    path = find_scenario(source)
    if path in bundled.scenarios().values() or path.suffix.lower() in _SCENARIO_SUFFIXES:
        return [load_scenario(source)]
    from outlast.importer.importing import find_logs, import_log
    from outlast.logs.detect import is_log

    if path.exists() and is_log(path):
        return [Workload(import_log(path), source)]
    if not path.is_dir():
        return [load_scenario(source)]
    return [Workload(import_log(log), str(log)) for log in find_logs(path)]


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
