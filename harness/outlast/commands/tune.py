"""Defines `outlast tune`, which searches for the best arm and settings."""

from collections.abc import Sequence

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
from outlast.errors import InputError
from outlast.io.write.result import CommandResult


@command
def tune(
    *scenarios: Name | ScenarioData,
    arm: AnyArm | Sequence[AnyArm] = (),
    min_kept: Amount | None = None,
    max_missing: Amount | None = None,
    provider: Names = (),
    set: Assignments = (),
    price: str | None = None,
    prices: Name | None = None,
    ideal_cache: bool = False,
    turns: Count | None = None,
    context_limit: Count | None = None,
    repeats: Count = 1,
    seed: int = 0,
    scheduler: str | None = None,
    jobs: Count | None = None,
) -> CommandResult:
    """Search for the best strategy and settings for your workload.

        outlast tune bugfix --provider anthropic
        outlast tune session.jsonl --arm summarise

    It simulates many strategies (arms), with different settings and in combination, and recommends
    one. SCENARIO is anything that `outlast run` takes.
    """
    inputs = Inputs(scenarios, arm)
    given_settings = run_settings_from(locals(), inputs)
    from outlast.bench.tuning import tune as tuning
    from outlast.bench.tuning.tune_display import tuning_result
    from outlast.parallel.processes import default_jobs

    settings = Settings(**{"jobs": default_jobs(), **given_settings})
    if len({*settings.providers}) > 1:
        raise InputError(
            "--provider: the best arm depends on the provider. Tune for one at a time."
        )
    inputs.import_jobs = settings.jobs
    given = inputs.load(settings)
    tuned = given.with_set_applied()
    # Setting an arm's value names the scenario's arms, which must not narrow the search.
    if tuned.arms and not given.arms:
        raise InputError(
            "--set: to hold an arm's setting at one value during the search, write --arm "
            "NAME:KEY=VALUE."
        )
    return tuning_result(tuning.tune(tuned.settings, tuned.filled_workloads(), tuned.arms))
