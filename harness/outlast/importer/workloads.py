"""What `outlast run` accepts as work: scenarios, agent logs, and folders of logs."""

from collections.abc import Iterable

from outlast import bundled
from outlast.scenario.load import Workload, find_scenario, load_scenario

_SCENARIO_SUFFIXES = (".yaml", ".yml")


def load_workloads(sources: Iterable[str]) -> list[Workload]:
    return [workload for source in dict.fromkeys(sources) for workload in _load(source)]


def _load(source: str) -> list[Workload]:
    path = find_scenario(source)
    if path in bundled.scenarios().values() or path.suffix.lower() in _SCENARIO_SUFFIXES:
        return [load_scenario(source)]
    from outlast.importer.importing import import_log
    from outlast.logs.detect import find_logs, is_log

    if path.exists() and is_log(path):
        return [Workload(import_log(path), source)]
    if not path.is_dir():
        return [load_scenario(source)]
    return [Workload(import_log(log), str(log)) for log in find_logs(path)]
