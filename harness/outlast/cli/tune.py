"""outlast tune"""

import os
from pathlib import Path
from typing import Any

import click

from outlast.cli.options import POSITIVE, emit, output_options
from outlast.cli.shared import Share, as_in_run, stated
from outlast.errors import CutShort


@click.command("tune")
@click.argument("scenarios", nargs=-1, required=True, metavar="SCENARIO...")
@click.option(
    "--arm",
    "arms",
    multiple=True,
    metavar="ARM",
    help="An installed arm narrows the search to those named. A FILE.py joins it.",
)
@click.option(
    "--min-kept",
    type=Share(of_whole=True),
    default="0",
    help="Pick only an arm that keeps this much of the text, such as 80%.",
)
@as_in_run("providers price turns context_limit repeats seed scheduler")
@click.option("--jobs", type=POSITIVE, help="Play N trials at once. Default: one for each core.")
@output_options("table", "markdown", "json")
def command(min_kept: float, format_: str, output: Path | None, **options: Any) -> int:
    """Search arms and their settings for the best, on the simulator."""
    from outlast.tuning.display import render_tuning
    from outlast.tuning.tune import tune

    options["jobs"] = options["jobs"] or os.cpu_count()
    found = tune(stated(options), min_kept)
    emit(render_tuning(found, format_), output)
    return CutShort.exit_code if found.failures else 0
