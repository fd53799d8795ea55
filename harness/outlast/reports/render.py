"""The way in: runs to text, in any format."""

import os
from collections.abc import Sequence

from outlast.analysis.run_analysis import RunAnalysis, analyse, find_arm
from outlast.display.text import as_markdown, as_terminal
from outlast.errors import InputError, suggest
from outlast.ledger.folder import Run
from outlast.reports.data import as_csv, as_json
from outlast.reports.layout import Layout
from outlast.reports.trend import trend_blocks

FORMATS = ("table", "markdown", "json", "csv", "html")


def render(
    runs: Sequence[Run], format: str, *, per_turn: bool = False, baseline: str | None = None
) -> str:
    """One run is reported in full; several, as a trend.

    The baseline defaults to the run's own, else `prefix`, else the first arm.
    """
    if format not in FORMATS:
        raise InputError(f"--format {format}: no such format. {suggest(format, FORMATS)}")
    analyses = _analysed(runs, baseline)
    if format == "json":
        return as_json(analyses, per_turn)
    if format == "csv":
        return as_csv(analyses, per_turn)
    if format == "html":
        from outlast.reports.page import as_html

        return as_html(analyses, per_turn)
    if len(analyses) == 1:
        blocks = Layout(analyses[0], per_turn, brief=format == "table" and not per_turn).blocks()
    else:
        blocks = list(trend_blocks(analyses, per_turn))
    return as_terminal(blocks) if format == "table" else as_markdown(blocks)


def render_chart(run: Run, chart: str, *, baseline: str | None = None) -> str:
    """`growth`, `cost`, `ratio` or `loss`, as static SVG."""
    from outlast.reports.page import as_svg

    return as_svg(_analysed([run], baseline)[0], chart)


def _analysed(runs: Sequence[Run], baseline: str | None) -> list[RunAnalysis]:
    arms = {trial.start.arm for run in runs for trial in run.trials}
    if baseline is not None and find_arm(baseline, arms) is None:
        raise InputError(f"--baseline {baseline}: no such arm ran. {suggest(baseline, arms)}")
    return [analyse(run, baseline, name) for run, name in zip(runs, _names(runs), strict=True)]


def _names(runs: Sequence[Run]) -> list[str]:
    """Each folder's path, from where they part."""
    folders = [run.path.resolve() for run in runs if run.path]
    shared = os.path.commonpath([folder.parent for folder in folders]) if folders else ""
    return [
        run.path.resolve().relative_to(shared).as_posix() if run.path else run.manifest.created
        for run in runs
    ]
