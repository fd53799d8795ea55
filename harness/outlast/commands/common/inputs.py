"""Names and loads the scenarios and arms that a command was given, as text or as Python objects.

A run's settings are stored as JSON, so they hold only names. An object gets a name here, which
reports use too, and is itself passed on as a value.
"""

import inspect
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from outlast.commands.common.flag_types import text
from outlast.io.write.formatting import unique_name

if TYPE_CHECKING:
    from outlast.bench.plugins.arm_spec import ArmSpec
    from outlast.bench.runner.planning.overrides import RunInputs
    from outlast.bench.runner.settings import Settings
    from outlast.bench.scenario.load import Workload


class Inputs:
    """The scenarios and arms of one call of a command."""

    def __init__(self, scenarios: Sequence[object] = (), arms: Any = ()) -> None:
        self.scenario_data = _scenarios_by_name(scenarios)
        self.arm_objects = _arms_by_name(arms)
        self.scenario_names = tuple(map(self.name_of, scenarios))
        self.arm_names = tuple(map(self.name_of, arms))
        self.import_jobs = 1
        """How many processes may import logs."""

    def name_of(self, value: object) -> str:
        """The name that one of the objects was given. Text or a path is its own name."""
        named = (*self.scenario_data.items(), *self.arm_objects.items())
        return next((name for name, candidate in named if candidate is value), None) or text(value)

    def load_workloads(
        self, sources: Iterable[str], prices: str | None, model: str | None
    ) -> list["Workload"]:
        from outlast.logs.importer.workloads import load_workloads

        return load_workloads(sources, prices, self.import_jobs, self.scenario_data, model)

    def load(self, settings: "Settings") -> "RunInputs":
        """Load the scenarios that the settings name, and each arm that was given, once."""
        from outlast.bench.runner.planning.overrides import RunInputs

        workloads = self.load_workloads(settings.scenarios, settings.prices, settings.model)
        arms = [self.load_arm(name) for name in dict.fromkeys(self.arm_names)]
        return RunInputs(settings, workloads, arms)

    def load_arm(self, name: str) -> "ArmSpec":
        from outlast.bench.plugins.arm_spec import object_arm, resolve_arm

        if name in self.arm_objects:
            return object_arm(name, self.arm_objects[name])
        return resolve_arm(name, objects=self.arm_objects)


def _arms_by_name(arms: Sequence[object]) -> dict[str, Any]:
    """Give a unique name to each arm that is a Python object."""
    if not (objects := _distinct_objects(arms)):
        return {}
    from outlast.bench.plugins.arm_spec import ALIASES, installed_arms

    taken = {*installed_arms(), *ALIASES, *(arm for arm in arms if isinstance(arm, str))}
    name_counts = Counter(map(_base_name, objects))
    named: dict[str, Any] = {}
    for arm in objects:
        name = _base_name(arm)
        if name_counts[name] > 1:
            name += _settings_suffix(arm)
        named[unique_name(name, {*taken, *named})] = arm
    return named


def _scenarios_by_name(scenarios: Sequence[object]) -> dict[str, Any]:
    """Give a unique name to each scenario or trace that was passed as data."""
    taken = {str(value) for value in scenarios if isinstance(value, str | PathLike)}
    named: dict[str, Any] = {}
    for data in _distinct_objects(scenarios):
        name = (data.get("name") or "scenario") if isinstance(data, Mapping) else "trace"
        # A name that starts with `~` would be taken for a path in a home folder.
        named[unique_name(str(name).lstrip("~") or "scenario", {*taken, *named})] = data
    return named


def _distinct_objects(values: Sequence[object]) -> list[object]:
    by_identity = {id(value): value for value in values if not isinstance(value, str | PathLike)}
    return list(by_identity.values())


def _base_name(arm: object) -> str:
    inner = arm.func if isinstance(arm, partial) and not hasattr(arm, "__name__") else arm
    return _without_arm_syntax(getattr(inner, "__name__", type(inner).__name__)) or "arm"


def _settings_suffix(arm: object) -> str:
    """Return a suffix such as `(keep=3)`, which tells two instances of one class apart."""
    attributes = {} if inspect.isclass(arm) else getattr(arm, "__dict__", {})
    values = arm.keywords if isinstance(arm, partial) else attributes
    shown = [
        f"{key}={_without_arm_syntax(value)[:20]}"
        for key, value in values.items()
        if isinstance(value, str | int | float) and not key.startswith("_")
    ]
    return f"({','.join(shown)})" if shown else ""


def _without_arm_syntax(value: object) -> str:
    """Return the value as text, without the characters that are special in `--arm`."""
    return re.sub(r"[^\w.-]+", " ", str(value)).strip()
