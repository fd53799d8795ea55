"""outlast nightly"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from outlast.cli.check import tolerance_options
from outlast.cli.options import PATH, emit, output_options
from outlast.cli.shared import as_in_run, stated
from outlast.display.terminal import note

if TYPE_CHECKING:
    from outlast.gate.tolerances import Tolerances


@click.command("nightly")
@click.argument("scenarios", nargs=-1, metavar="[SCENARIO]...")
@click.option(
    "--nights",
    type=PATH,
    metavar="DIR",
    default="results/nightly",
    show_default=True,
    help="Where the nights are stored.",
)
@as_in_run(
    "providers live max_cost token_budget arms turns context_limit repeats base_url model "
    "api_key_env price allow_outside_files retries timeout"
)
@tolerance_options
@output_options("table", "markdown", "json")
def command(
    nights: Path, allowed: "Tolerances", format_: str, output: Path | None, **options: Any
) -> int:
    """Run providers live under one cap, and check each.

    Each is checked against its last night. By default: the first 2 turns of `bugfix`, on each
    bundled provider whose key is set, for at most $1 in all.
    """
    from outlast.gate.night_display import conclusion, render_night
    from outlast.gate.nightly import run_night

    night = run_night(stated(options), nights, allowed)
    emit(render_night(night, format_), output)
    if output:
        note(conclusion(night))
    return night.exit_code
