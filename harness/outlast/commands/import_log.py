"""Defines `outlast import`, which turns an agent's log into a scenario."""

import os
import shlex
from pathlib import Path

from outlast.commands.common.decorators import Name, parsing
from outlast.errors import InputError
from outlast.io.write.formatting import plural
from outlast.io.write.saving import check_writable
from outlast.io.write.terminal import emit, note, warn


@parsing
def import_log(
    log: Name, *, output: Name | None = None, redact: bool = False, prices: Name | None = None
) -> None:
    """Turn an agent's log into a scenario that you can edit or share.

        outlast import session.jsonl --output work.yaml
        outlast import ~/.claude/projects --redact --output team/

    LOG is any log or trace that `spend` or `explain` reads, as long as it holds the messages. You
    need not import a log just to replay it: `outlast run LOG` does both.

    If --output is a folder, each session gets a scenario of its own there. A folder of logs needs
    such an output.
    """
    from outlast.commands.common.overwriting import refuse_to_replace
    from outlast.logs.importer.importing import import_as_yaml, is_unedited_import
    from outlast.logs.requests.read import is_trace_folder

    source, rates = Path(log), Path(prices) if prices else None
    path = None if output is None else Path(output)
    is_folder_of_logs = source.is_dir() and not is_trace_folder(source)
    if is_folder_of_logs or (path and (path.is_dir() or str(output).endswith(("/", os.sep)))):
        _import_into_folder(source, path, redact, rates)
        return
    check_writable(path)
    scenario = import_as_yaml(source, redact=redact, prices=rates)
    if path and not is_unedited_import(path, scenario):
        refuse_to_replace(path, [str(log), prices])
    emit(scenario, path, private=not redact)
    if path:
        note(f"Wrote {path}. Next: outlast run {shlex.quote(str(path))}")


def _import_into_folder(logs: Path, folder: Path | None, redact: bool, prices: Path | None) -> None:
    """Write a scenario into `folder` for each session. One that was edited there is left alone."""
    from outlast.logs.importer.import_folder import import_sessions
    from outlast.logs.importer.importing import is_unedited_import

    if folder is None or folder.is_file() or folder.suffix.lower() in (".yaml", ".yml"):
        raise InputError(
            f"{logs}: this is a folder, so each of its sessions needs a file. "
            "Give --output FOLDER, or name one log."
        )
    check_writable(folder / "session.yaml")
    written = 0
    for name, scenario in import_sessions(logs, redact=redact, prices=prices):
        path = folder / name
        if os.path.lexists(path) and not is_unedited_import(path, scenario):
            warn(f"{path}: this file was edited, so it is kept. Remove it to import it again.")
        else:
            emit(scenario, path, private=not redact)
            written += 1
    note(
        f"Wrote {plural(written, 'scenario')} in {folder}. "
        f"Next: outlast run {shlex.quote(str(folder))}"
    )
