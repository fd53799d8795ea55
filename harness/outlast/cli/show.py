"""`outlast show`."""

from pathlib import Path

import click

from outlast.cli.options import PATH, POSITIVE, emit, output_options


@click.command("show")
@click.argument("folder", metavar="RUN", type=PATH)
@click.option("--arm", help="The arm, as it was typed for the run.")
@click.option("--call", type=POSITIVE, required=True, help="From 1, as in usage.jsonl.")
@click.option("--scenario", help="Needed if the run has several.")
@click.option("--provider", help="Needed if the run has several.")
@click.option("--repeat", type=POSITIVE, help="[default: 1]")
@click.option("--full", is_flag=True, help="Print every message whole.")
@output_options("table", "markdown", "json")
def command(
    folder: Path,
    arm: str | None,
    call: int,
    scenario: str | None,
    provider: str | None,
    repeat: int | None,
    full: bool,
    format_: str,
    output: Path | None,
) -> None:
    """What one call sent, and what changed since the one before."""
    from outlast.reports.call import find_call, render_call

    shown = find_call(folder, call, arm, scenario, provider, repeat)
    emit(render_call(shown, format_, full=full), output)
