"""What `outlast run` accepts as work: scenarios, agent logs, and folders of logs."""

from collections.abc import Iterable

from outlast import bundled
from outlast.errors import InputError
from outlast.scenario.load import Workload, find_scenario, load_scenario

_SCENARIO_SUFFIXES = (".yaml", ".yml")


def load_workloads(sources: Iterable[str]) -> list[Workload]:
    return [workload for source in dict.fromkeys(sources) for workload in _load(source)]


def _load(source: str) -> list[Workload]:
    path = find_scenario(source)
    if path in bundled.scenarios().values() or path.suffix.lower() in _SCENARIO_SUFFIXES:
        return [load_scenario(source)]
    from outlast.importer.importing import find_logs, import_log, is_log

    if path.exists() and is_log(path):
        return [Workload(import_log(path), source)]
    if not path.is_dir():
        return [load_scenario(source)]
    if logs := find_logs(path):
        return [Workload(import_log(log), str(log)) for log in logs]
    raise InputError(f"{path}: this folder holds no agent log. Name scenario files one by one.")
