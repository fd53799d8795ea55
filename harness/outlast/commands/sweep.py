"""Defines `outlast sweep`, which plays a scenario at every point of a grid of settings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from outlast.bench.runner.settings import Settings
from outlast.commands.common.decorators import (
    Amount,
    AnyArm,
    Assignments,
    Count,
    Name,
    Names,
    ScenarioData,
    command,
)
from outlast.commands.common.inputs import Inputs
from outlast.commands.common.settings import run_settings_from
from outlast.io.read.assignments import parse_value_lists
from outlast.io.write.result import CommandResult


@command
def sweep(
    *scenarios: Name | ScenarioData,
    vary: str | Sequence[str] | Mapping[str, Iterable[object]] = (),
    set: Assignments = (),
    arm: AnyArm | Sequence[AnyArm] = (),
    provider: Names = (),
    model: str | None = None,
    price: str | None = None,
    prices: Name | None = None,
    ideal_cache: bool = False,
    turns: Count | None = None,
    context_limit: Count | None = None,
    repeats: Count = 1,
    seed: int = 0,
    scheduler: str | None = None,
    jobs: Count | None = None,
    baseline: str | None = None,
    min_kept: Amount | None = None,
    max_missing: Amount | None = None,
) -> CommandResult:
    """Find where the winner changes as a pause, length or price varies.

        outlast sweep clock --provider anthropic --vary pause=1m,6m,20m,45m
        outlast sweep support --vary provider=anthropic,openai --vary pause=1m,8m

    It makes one simulated run for each value, or for each pair of values, and names the winner of
    each. To look closer at one of them, use `outlast run --set NAME=VALUE`. SCENARIO is anything
    that `outlast run` takes.

    From Python, `vary` and `set` may also be dicts, such as {"pause": ["1m", "6m"]}.
    """
    inputs = Inputs(scenarios, arm)
    given_settings = run_settings_from(locals(), inputs)
    from outlast.bench.tuning.grid import axes_of

    axes = axes_of(parse_value_lists(cast(Sequence[object], vary)))
    from outlast.bench.tuning import sweep as sweeping
    from outlast.bench.tuning.sweep_display import sweep_result
    from outlast.parallel.processes import default_jobs

    settings = Settings(**{"jobs": default_jobs(), **given_settings})
    inputs.import_jobs = settings.jobs
    return sweep_result(sweeping.sweep(inputs.load(settings), axes))
