"""outlast init"""

import shlex
from pathlib import Path

import click

from outlast import bundled
from outlast.cli.options import PATH, emit
from outlast.errors import InputError


@click.command()
@click.argument("folder", type=PATH, default=".")
def command(folder: Path) -> None:
    """Write a commented scenario and arm to start from."""
    copies = {folder / template.name: template for template in bundled.templates()}
    try:
        for path in copies:
            if path.exists():
                raise InputError(f"{path}: it is there already. Move it, or name another folder.")
        folder.mkdir(parents=True, exist_ok=True)
        for path, template in copies.items():
            path.write_bytes(template.read_bytes())
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write: {error.strerror}. Name another folder."
        ) from None
    scenario, arm = (shlex.quote(str(path)) for path in copies)
    emit(
        f"Wrote {scenario} and {arm}. Try them:\n  outlast run {scenario} --arm prefix --arm {arm}"
    )
