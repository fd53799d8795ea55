"""outlast list"""

from pathlib import Path

import click

from outlast.cli.options import emit, output_options


@click.command()
@output_options("table", "markdown", "json")
def command(format_: str, output: Path | None) -> None:
    """List the scenarios, arms and providers."""
    from outlast.catalogue import catalogue, render

    emit(render(catalogue(), format_), output)
