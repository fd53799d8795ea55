"""Refusing an --output that cannot be written, before any work is done."""

import os
from pathlib import Path

from outlast.errors import InputError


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
