"""Defines the `check` and `nightly` commands, which fail a build if a run got worse."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from outlast.bench.runner.settings import Settings
from outlast.commands.decorators import Amount, Count, Name, Names, command
from outlast.commands.inputs import Inputs
from outlast.commands.settings import run_settings_from
from outlast.errors import InputError
from outlast.io.write.result import CommandResult

if TYPE_CHECKING:
    from outlast.gate.figures import Tolerances


@command
def check(
    run: Name,
    *,
    baseline: Name | None = None,
    cost_tolerance: Amount | None = None,
    endurance_tolerance: Amount | None = None,
    cached_tolerance: Amount | None = None,
    kept_tolerance: Amount | None = None,
    missing_tolerance: Amount | None = None,
    break_tolerance: Count | None = None,
    loss_tolerance: Count | None = None,
    max_drift: Amount | None = None,
) -> CommandResult:
    """Fail if a run is worse than an earlier one, its baseline.

        outlast run smoke --out before
        outlast run smoke --out after
        outlast check after --baseline before --cost-tolerance 5%

    The check fails, with exit code 1, if the run costs more, runs out of context sooner, caches
    less, breaks the cache more often or loses more text. The tolerances below say how much worse
    each figure may get. It also fails if one of the baseline's trials is absent or was cut short.

    From Python, a failed check does not raise: read `passed`.
    """
    tolerances = _tolerances(locals())
    from outlast.bench.ledger.folder import read_run
    from outlast.gate import check as gate
    from outlast.gate.display import check_result

    if baseline is None and tolerances.drift is None:
        raise InputError("there is nothing to check against. Add --baseline RUN or --max-drift 5%.")
    checked_run = read_run(Path(run))
    baseline_run = None if baseline is None else read_run(Path(baseline))
    return check_result(gate.check(checked_run, baseline_run, tolerances))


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
    tolerances = _tolerances(locals())
    from outlast.gate.night_display import night_result
    from outlast.gate.nightly import run_night, with_night_defaults

    settings = with_night_defaults(settings)
    workloads = inputs.load_workloads(settings.scenarios, settings.prices, settings.model)
    return night_result(run_night(settings, workloads, inputs.load_arms(), Path(out), tolerances))


def _tolerances(keywords: Mapping[str, Any]) -> "Tolerances":
    """Build the tolerances from a command's keywords, with defaults for those left out."""
    from outlast.gate.figures import Tolerances

    shares = ("cost", "endurance", "cached", "kept", "missing")
    names = {name: f"{name}_tolerance" for name in shares}
    names |= {"breaks": "break_tolerance", "losses": "loss_tolerance", "drift": "max_drift"}
    return Tolerances(
        **{name: keywords[key] for name, key in names.items() if keywords[key] is not None}
    )
