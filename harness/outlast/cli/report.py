"""`outlast report`, and the options that `run` shares with it."""

from pathlib import Path

import click

from outlast.cli.options import PATH, F, emit, output_options
from outlast.errors import InputError


def report_options(command: F) -> F:
    """Gives the parameters format_, output, per_turn and baseline."""
    formats = output_options("table", "markdown", "json", "csv", "html")
    per_turn = click.option(
        "--per-turn", is_flag=True, help="Add the arms side by side, turn by turn."
    )
    baseline = click.option(
        "--baseline",
        metavar="ARM",
        help="The arm that the others are compared with.  [default: prefix]",
    )
    return formats(per_turn(baseline(command)))


@click.command("report")
@click.argument("folders", metavar="RUN...", nargs=-1, required=True, type=PATH)
@report_options
@click.option(
    "--chart",
    type=click.Choice(("growth", "cost", "ratio", "loss")),
    help="Draw this one chart, as SVG, in place of the report.",
)
def command(
    folders: tuple[Path, ...],
    format_: str,
    output: Path | None,
    per_turn: bool,
    baseline: str | None,
    chart: str | None,
) -> None:
    """Tables, charts and trends from stored runs."""
    from outlast.ledger.folder import read_run
    from outlast.reports.render import render, render_chart

    if chart and (len(folders) > 1 or format_ != "table" or per_turn):
        raise InputError("--chart draws one run as SVG. Name one, without --format or --per-turn.")
    runs = [read_run(folder) for folder in {path.resolve(): path for path in folders}.values()]
    if chart:
        emit(render_chart(runs[0], chart, baseline=baseline), output)
    else:
        emit(render(runs, format_, per_turn=per_turn, baseline=baseline), output)
