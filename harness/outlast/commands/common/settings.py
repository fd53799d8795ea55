"""Picks the settings of a run, and the tolerances of a check, out of a command's keywords."""

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from outlast.bench.runner.settings import Settings
from outlast.commands.common.inputs import Inputs
from outlast.errors import InputError
from outlast.io.read.assignments import parse_assignments
from outlast.io.write.terminal import warn

if TYPE_CHECKING:
    from outlast.gate.figures import Tolerances


def run_settings_from(keywords: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """Return the keywords that were given and are fields of `Settings`, by the field's name."""
    assigned = parse_assignments(keywords.get("set", ()))
    values = {
        **keywords,
        "set": tuple(sorted(f"{name}={value}" for name, value in assigned.items())),
        "scenarios": inputs.scenario_names,
        "arms": inputs.arm_names,
        "providers": keywords.get("provider"),
        "from_python": (*inputs.scenario_data, *inputs.arm_objects),
        "token_budget": keywords.get("max_total_tokens"),  # Stored runs use this key.
    }
    if values.get("baseline") is not None:
        values["baseline"] = inputs.name_of(values["baseline"])
    if inputs.arm_objects and not (values.get("live") or values.get("base_url")):
        arm = next(iter(inputs.arm_objects))
        values["jobs"] = _without_workers(arm, values.get("jobs"), values.get("scheduler"))
    settings = {}
    for field in fields(Settings):
        value = values.get(field.name)
        # A switch that is off by default, and still off, counts as not given.
        is_unused_switch = value is False and field.default is False
        if value not in (None, ()) and not is_unused_switch:
            settings[field.name] = value
    return settings


def tolerances_from(keywords: Mapping[str, Any]) -> "Tolerances":
    """Build the tolerances from a command's keywords, with defaults for those left out."""
    from outlast.gate.figures import Tolerances

    shares = ("cost", "endurance", "cached", "kept", "missing")
    names = {name: f"{name}_tolerance" for name in shares}
    names |= {"breaks": "break_tolerance", "losses": "loss_tolerance", "drift": "max_drift"}
    return Tolerances(
        **{name: keywords[key] for name, key in names.items() if keywords[key] is not None}
    )


def _without_workers(arm: str, jobs: int | None, scheduler: str | None) -> int:
    """Return 1 job, as an arm object cannot go to a worker. Warn or raise if more were asked."""
    why = f"the arm {arm} is an object, which cannot go to a worker"
    fix = "Name it as 'FILE.py:NAME' or 'package.module:NAME'"
    if scheduler:
        raise InputError(f"--scheduler: {why}. {fix}.")
    if (jobs or 1) > 1:
        warn(f"{why}, so trials are played one at a time. {fix} to use `jobs`.")
    return 1
