"""The way in: runs to text, in any format."""

import os
from collections.abc import Iterable, Sequence
from typing import NoReturn

from outlast.bench.analysis.eligibility import LossLimits
from outlast.bench.analysis.run_analysis import RunAnalysis, analyse, find_arm
from outlast.bench.ledger.folder import Run
from outlast.bench.report.columns import noted_once
from outlast.bench.report.data import as_csv, as_data
from outlast.bench.report.layout import ReportLayout
from outlast.bench.report.trend import trend_blocks
from outlast.errors import InputError, suggest
from outlast.io.write.document import Block
from outlast.io.write.result import CommandResult
from outlast.io.write.text import as_terminal

FORMATS = ("table", "markdown", "json", "csv", "html")


def render(
    runs: Sequence[Run], format: str, *, per_turn: bool = False, baseline: str | None = None
) -> str:
    if format not in FORMATS:
        raise InputError(f"--format {format}: no such format. {suggest(format, FORMATS)}")
    return report_of(runs, per_turn=per_turn, baseline=baseline).render(format)


def report_of(
    runs: Sequence[Run],
    *,
    per_turn: bool = False,
    baseline: str | None = None,
    bar: LossLimits | None = None,
) -> CommandResult:
    """One run is reported in full; several, as a trend.

    The baseline defaults to the run's own, else `prefix`, else the first arm.
    """
    analyses = _analysed(runs, baseline, bar)

    def blocks(brief: bool = False) -> Iterable[Block]:
        if len(analyses) == 1:
            return ReportLayout(analyses[0], per_turn, brief).blocks()
        return noted_once(trend_blocks(analyses, per_turn))

    def html() -> str:
        from outlast.bench.report.page import as_html

        return as_html(analyses, per_turn)

    own = {
        "table": lambda: as_terminal(blocks(brief=not per_turn)),
        "csv": lambda: as_csv(analyses, per_turn),
        "html": html,
    }
    return CommandResult(lambda: as_data(analyses, per_turn), blocks, own)


def chart_of(
    runs: Sequence[Run], chart: str, *, per_turn: bool, baseline: str | None
) -> CommandResult:
    """Static SVG, in place of the table."""
    from outlast.bench.report.page import as_svg

    def refuse() -> NoReturn:
        raise InputError("--chart draws one run as SVG. Name one, without --format or --per-turn.")

    drawn = refuse() if runs[1:] or per_turn else as_svg(_analysed(runs, baseline)[0], chart)
    return CommandResult(refuse, refuse, {"table": lambda: drawn, "csv": refuse, "html": refuse})


def _analysed(
    runs: Sequence[Run], baseline: str | None, bar: LossLimits | None = None
) -> list[RunAnalysis]:
    arms = {trial.start.arm for run in runs for trial in run.trials}
    if baseline is not None and find_arm(baseline, arms) is None:
        raise InputError(f"--baseline {baseline}: no such arm ran. {suggest(baseline, arms)}")
    named = zip(runs, _names(runs), strict=True)
    return [analyse(run, baseline, name, bar) for run, name in named]


def _names(runs: Sequence[Run]) -> list[str]:
    """Each folder's path, from where they part."""
    folders = [run.path.resolve() for run in runs if run.path]
    shared = os.path.commonpath([folder.parent for folder in folders]) if folders else ""
    return [
        run.path.resolve().relative_to(shared).as_posix() if run.path else run.manifest.created
        for run in runs
    ]
