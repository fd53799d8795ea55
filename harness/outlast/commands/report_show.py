"""Defines the `report` and `show` commands, which read stored runs."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from outlast.commands.decorators import Amount, Name, command
from outlast.commands.privacy import is_private
from outlast.errors import InputError
from outlast.io.write.result import CommandResult


@command
def report(
    *runs: Name,
    per_turn: bool = False,
    baseline: str | None = None,
    min_kept: Amount | None = None,
    max_missing: Amount | None = None,
    chart: str | None = None,
) -> CommandResult:
    """Show stored runs again, as tables, charts or a trend.

        outlast report results/first --per-turn
        outlast report results/first --output report.html
        outlast report results/nightly/*

    RUN is a folder that `outlast run` wrote. Give several to see the trend across them.
    """
    from outlast.bench.analysis.eligibility import LossLimits
    from outlast.bench.ledger.folder import read_run
    from outlast.bench.report.render import chart_of, report_of

    if not runs:
        raise InputError("no run given. Name a folder that `outlast run` wrote.")
    folders = {Path(run).resolve(): Path(run) for run in runs}.values()
    stored_runs = [*map(read_run, folders)]
    if chart:
        return chart_of(stored_runs, chart, per_turn=per_turn, baseline=baseline)
    loss_limits = LossLimits(cast(float | None, min_kept), cast(float | None, max_missing))
    return report_of(stored_runs, per_turn=per_turn, baseline=baseline, loss_limits=loss_limits)


@command
def show(
    run: Name,
    *,
    call: int | None = None,
    arm: str | None = None,
    scenario: str | None = None,
    provider: str | None = None,
    repeat: int | None = None,
    full: bool = False,
) -> CommandResult:
    """Show what one model call sent, and what changed since the last.

        outlast show results/first --arm prefix --call 3

    RUN is a folder that `outlast run` wrote. If the run had a spot check, leave out --call to list
    the model's answers.
    """
    from outlast.bench.ledger.folder import read_run
    from outlast.bench.report.call import call_result, find_call, matching_trials
    from outlast.bench.report.spot_check import answers_result

    wanted = {"arm": arm, "scenario": scenario, "provider": provider, "repeat": repeat}
    if call is not None:
        result = call_result(find_call(Path(run), call, **wanted), full=full)
    elif (stored := read_run(Path(run))).manifest.spot_check_models:
        result = answers_result(matching_trials(stored, **wanted))
    else:
        raise InputError("--call is missing. Give a call's number, such as --call 1.")
    return replace(result, private=is_private(run))
