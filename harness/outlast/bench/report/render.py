"""Turns runs into a report that can be rendered in any format. Commands start here."""

import os
from collections.abc import Iterable, Sequence
from typing import NoReturn

from outlast.bench.analysis.eligibility import LossLimits
from outlast.bench.analysis.run_analysis import RunAnalysis, analyse, find_arm
from outlast.bench.ledger.folder import Run
from outlast.bench.ledger.writer import holds_private_text
from outlast.bench.report.columns import noted_once
from outlast.bench.report.data import as_csv, as_data
from outlast.bench.report.layout import ReportLayout
from outlast.bench.report.trend import trend_blocks
from outlast.errors import InputError, suggest
from outlast.io.write.document import Block
from outlast.io.write.result import CommandResult
from outlast.io.write.text import as_terminal


def report_of(
    runs: Sequence[Run],
    *,
    per_turn: bool = False,
    baseline: str | None = None,
    loss_limits: LossLimits | None = None,
) -> CommandResult:
    """Return the full report of one run, or the trend over several.

    The baseline defaults to the run's own, else `prefix`, else the first arm. `loss_limits` says
    how much text an arm may give up and still win.
    """
    analyses = _analyse_runs(runs, baseline, loss_limits)

    def blocks(brief: bool = False) -> Iterable[Block]:
        if len(analyses) == 1:
            return ReportLayout(analyses[0], per_turn, brief).blocks()
        return noted_once(trend_blocks(analyses, per_turn))

    def html() -> str:
        from outlast.bench.report.page import as_html

        return as_html(analyses, per_turn)

    formats = {
        "table": lambda: as_terminal(blocks(brief=not per_turn)),
        "csv": lambda: as_csv(analyses, per_turn),
        "html": html,
    }
    # A spot check's section quotes the script and the model's answers.
    quotes_logs = any(
        run.manifest.spot_check_models and holds_private_text(run.manifest) for run in runs
    )
    return CommandResult(lambda: as_data(analyses, per_turn), blocks, formats, private=quotes_logs)


def chart_of(
    runs: Sequence[Run], chart: str, *, per_turn: bool, baseline: str | None
) -> CommandResult:
    """Return a result that prints one chart as SVG in place of the table, and refuses the rest."""
    from outlast.bench.report.page import as_svg

    def refuse() -> NoReturn:
        raise InputError("--chart draws one run as SVG. Name one, without --format or --per-turn.")

    if len(runs) > 1 or per_turn:
        refuse()
    svg = as_svg(_analyse_runs(runs, baseline)[0], chart)
    return CommandResult(refuse, refuse, {"table": lambda: svg, "csv": refuse, "html": refuse})


def _analyse_runs(
    runs: Sequence[Run], baseline: str | None, loss_limits: LossLimits | None = None
) -> list[RunAnalysis]:
    arms = {trial.start.arm for run in runs for trial in run.trials}
    if baseline is not None and find_arm(baseline, arms) is None:
        raise InputError(f"--baseline {baseline}: no such arm ran. {suggest(baseline, arms)}")
    named = zip(runs, _run_names(runs), strict=True)
    return [analyse(run, baseline, name, loss_limits) for run, name in named]


def _run_names(runs: Sequence[Run]) -> list[str]:
    """Name each run by its path below the folder that all share, or by its date if unsaved."""
    folders = [run.path.resolve() for run in runs if run.path]
    common_parent = os.path.commonpath([folder.parent for folder in folders]) if folders else ""
    return [
        run.path.resolve().relative_to(common_parent).as_posix()
        if run.path
        else run.manifest.created
        for run in runs
    ]
