"""Refusing an --output that cannot or must not be written, before any work is done."""

import os
from pathlib import Path
from typing import Any

from outlast.errors import InputError

# The files of a run folder and of a recording, which may have been compressed.
_RECORDS = (
    *("run.json", "usage.jsonl", "trials.jsonl", "trace.jsonl"),
    *("recording.json", "requests.jsonl", "responses.jsonl"),
)


def check_writable(path: Path | None) -> None:
    if path is None:
        return
    exists = os.access(path, os.F_OK)
    if exists and path.is_dir():
        raise InputError(f"--output {path}: this is a folder. Name a file.")
    if exists and not os.access(path, os.W_OK):
        raise InputError(f"--output {path}: cannot write to it. Choose another.")
    folder = next(filter(os.path.exists, Path(os.path.realpath(path)).parents))
    if not (exists or (folder.is_dir() and os.access(folder, os.W_OK))):
        raise InputError(f"--output {path}: cannot write to {folder}. Choose another.")


def spare_inputs(output: Path, options: dict[str, Any]) -> None:
    """Refuse an --output that is another of the command's files, or the record in its folder."""
    target = os.path.realpath(output)
    holder, name = os.path.split(target.removesuffix(".gz").removesuffix(".zst"))
    for value in options.values():
        for given in value if isinstance(value, tuple) else [value]:
            path = os.path.realpath(given) if isinstance(given, str) else None
            is_input = path == target and os.access(target, os.F_OK)
            if is_input or (path == holder and name in _RECORDS):
                raise InputError(f"--output {output}: this is an input. Choose another file.")
