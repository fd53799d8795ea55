"""Defines `outlast init`, which writes an example scenario and arm."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from outlast import bundled
from outlast.commands.common.decorators import Name, parsing
from outlast.errors import InputError
from outlast.io.write.formatting import listed
from outlast.io.write.saving import save, write_failure
from outlast.io.write.terminal import note


@parsing
def init(
    folder: Name = ".",
    *,
    kind: Literal["python", "filter", "proxy", "agent"] = "python",
    say: Callable[[str], None] = note,
) -> None:
    """Write an example scenario and strategy (arm) for you to edit.

        outlast init
        outlast init my-benchmark --kind proxy

    The files go in FOLDER, or else in the current folder. Their comments explain each part. No
    existing file is replaced.
    """
    copies = {Path(folder, template.name): template for template in bundled.templates(kind)}
    scenario, arm, *_ = copies
    try:
        if scenario.exists() and kind != "python":
            del copies[scenario]  # A program joins the scenario of an earlier `init`.
        for path in copies:
            if path.exists():
                raise InputError(
                    f"{path}: this file already exists. Move it, or name another folder."
                )
        for path, template in copies.items():
            save(path, [template.read_bytes()])
    except OSError as error:
        raise write_failure(folder, error, "Name another folder.") from None
    written = listed([shlex.quote(str(path)) for path in copies])
    command = shlex.join(["outlast", "run", str(scenario), "--arm", "prefix", "--arm", str(arm)])
    say(f"Wrote {written}. Try them:\n  {command}")
