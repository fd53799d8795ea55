"""Defines `outlast nightly`, which checks real providers against their previous night."""

from pathlib import Path
from typing import Literal

from outlast.bench.runner.settings import Settings
from outlast.commands.common.decorators import Amount, Count, Name, Names, command
from outlast.commands.common.inputs import Inputs
from outlast.commands.common.settings import run_settings_from, tolerances_from
from outlast.io.write.result import CommandResult


@command
def nightly(
    *scenarios: Name,
    out: Name = "results/nightly",
    provider: Names = (),
    live: bool = False,
    max_cost: Amount | None = None,
    max_total_tokens: Count | None = None,
    arm: Names = (),
    turns: Count | None = None,
    context_limit: Count | None = None,
    repeats: Count | None = None,
    base_url: str | None = None,
    model: str | None = None,
    api: Literal["chat", "anthropic", "responses"] | None = None,
    api_key_env: str | None = None,
    price: str | None = None,
    allow_outside_files: bool = False,
    retries: Count | None = None,
    timeout: Amount | None = None,
    cost_tolerance: Amount | None = None,
    endurance_tolerance: Amount | None = None,
    cached_tolerance: Amount | None = None,
    kept_tolerance: Amount | None = None,
    missing_tolerance: Amount | None = None,
    break_tolerance: Count | None = None,
    loss_tolerance: Count | None = None,
    max_drift: Amount | None = None,
) -> CommandResult:
    """Test real providers, and check each against its previous night.

        outlast nightly --live --provider deepseek --max-cost 0.25

    It runs a short scenario live on each provider, under one spending cap, and prints the trend.
    The check ignores changes of price, and allows for cache misses that are due to chance.

    By default it plays the first 2 turns of `bugfix` on each bundled provider whose key is set, and
    spends at most $1 in all.
    """
    inputs = Inputs(scenarios, arm)
    settings = Settings(**run_settings_from(locals(), inputs))
    tolerances = tolerances_from(locals())
    from outlast.gate.night_display import night_result
    from outlast.gate.nightly import run_night, with_night_defaults

    settings = with_night_defaults(settings)
    loaded = inputs.load(settings)
    return night_result(run_night(settings, loaded.workloads, loaded.arms, Path(out), tolerances))
