"""outlast import"""

import shlex
from pathlib import Path

import click

from outlast.cli.options import PATH, emit, writable
from outlast.display.terminal import note
from outlast.errors import InputError


@click.command("import")
@click.argument("log", type=PATH)
@click.option(
    "--output", type=PATH, metavar="FILE", callback=writable, help="Write here, not to stdout."
)
@click.option("--redact", is_flag=True, help="Keep sizes and structure; no text, names or paths.")
def command(log: Path, output: Path | None, redact: bool) -> None:
    """Turn a real agent log into a scenario.

    Reads Claude Code, Codex, OpenCode, Pi, mini-swe-agent, ATIF, plain OpenAI messages, and the
    traces that `explain` reads. `outlast run LOG` imports and runs in one go.
    """
    from outlast.importer.importing import import_as_yaml, is_log

    if output is not None and is_log(output):
        raise InputError(f"--output {output}: this is a log, and would be lost. Name another file.")
    emit(import_as_yaml(log, redact=redact), output)
    if output is not None:
        note(f"Wrote {output}. Next: outlast run {shlex.quote(str(output))}")
