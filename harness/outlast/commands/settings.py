"""From a function's keywords to the settings of a run."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from outlast.bench.runner.settings import Settings
from outlast.commands.flags import text
from outlast.errors import InputError
from outlast.io.read.given import given_objects
from outlast.io.write.terminal import warn


def stated(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's parameters that are settings of a run, and were given."""
    lists = {"arms": keywords.get("arm"), "providers": keywords.get("provider")}
    values = {**keywords, **lists, "scenarios": tuple(map(text, keywords.get("scenarios", ())))}
    if (cap := keywords.get("max_total_tokens")) is not None:
        values["token_budget"] = cap  # as a run stores it
    values["from_python"] = (*given_objects("scenario"), *given_objects("arm"))
    if given_objects("arm") and not (values.get("live") or values.get("base_url")):
        values["jobs"] = _without_workers(values.get("jobs"), values.get("scheduler"))
    # A switch that is off was not given.
    return {
        field.name: value
        for field in fields(Settings)
        if (value := values.get(field.name)) not in (None, ())
        and not (value is field.default is False)
    }


def _without_workers(jobs: int | None, scheduler: str | None) -> int:
    why = f"the arm {next(iter(given_objects('arm')))} is an object, which cannot go to a worker"
    fix = "Name it as 'FILE.py:NAME' or 'package.module:NAME'"
    if scheduler:
        raise InputError(f"--scheduler: {why}. {fix}.")
    if (jobs or 1) > 1:
        warn(f"{why}, so trials are played one at a time. {fix} to use `jobs`.")
    return 1
