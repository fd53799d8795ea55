"""`outlast report`, and the options that `run` shares with it."""

from pathlib import Path

import click

from outlast.cli.options import PATH, F, emit, output_options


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
def command(
    folders: tuple[Path, ...],
    format_: str,
    output: Path | None,
    per_turn: bool,
    baseline: str | None,
) -> None:
    """Tables, charts and trends from stored runs."""
    from outlast.ledger.folder import read_run
    from outlast.reports.render import render

    runs = [read_run(folder) for folder in folders]
    emit(render(runs, format_, per_turn=per_turn, baseline=baseline), output)
