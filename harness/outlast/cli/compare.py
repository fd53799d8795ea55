from pathlib import Path

import click

from outlast.cli.options import PATH, emit, output_options


@click.command("compare")
@click.option("--cold-run", type=PATH, required=True, help="The run that fills the cache.")
@click.option("--warm-run", type=PATH, required=True, help="The run that should read from it.")
@click.option("--arm", metavar="A", help="Which arm of a run folder.  [default: the first]")
@output_options("markdown", "json", "table")
def command(
    cold_run: Path, warm_run: Path, arm: str | None, format_: str, output: Path | None
) -> None:
    """Compare a cold run with a warm one.

    Each is a JSON summary with token counts and hashes, a run folder, a recording or a trace.
    Where both hold requests, the first real difference is shown too.
    """
    from outlast.diagnosis.compare import compare, comparison_blocks
    from outlast.diagnosis.display import laid_out

    comparison = compare(cold_run, warm_run, arm)
    emit(laid_out(format_, comparison.as_json, comparison_blocks(comparison)), output)
