"""Defines `outlast report`, which shows stored runs again."""

from pathlib import Path
from typing import cast

from outlast.commands.common.decorators import Amount, Name, command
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
