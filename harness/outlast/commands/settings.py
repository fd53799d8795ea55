"""From a function's keywords to the settings of a run."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from outlast.bench.runner.settings import Settings
from outlast.commands.inputs import Inputs
from outlast.errors import InputError
from outlast.io.write.terminal import warn


def stated(keywords: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """Those of a function's parameters that are settings of a run, and were given."""
    values = {
        **keywords,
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
    # A switch that is off was not given.
    return {
        field.name: value
        for field in fields(Settings)
        if (value := values.get(field.name)) not in (None, ())
        and not (value is field.default is False)
    }


def _without_workers(arm: str, jobs: int | None, scheduler: str | None) -> int:
    why = f"the arm {arm} is an object, which cannot go to a worker"
    fix = "Name it as 'FILE.py:NAME' or 'package.module:NAME'"
    if scheduler:
        raise InputError(f"--scheduler: {why}. {fix}.")
    if (jobs or 1) > 1:
        warn(f"{why}, so trials are played one at a time. {fix} to use `jobs`.")
    return 1
