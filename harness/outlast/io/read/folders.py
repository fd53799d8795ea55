"""Recognises run folders and recordings, and finds their files."""

from pathlib import Path

RUN_MANIFEST = "run.json"
RECORDING_MANIFEST = "recording.json"
COMPRESSED = (".gz", ".zst")


def member(folder: Path, name: str) -> Path:
    """Return the file `name` in `folder`, or of its compressed copy if only that exists."""
    candidates = (folder / f"{name}{suffix}" for suffix in ("", *COMPRESSED))
    return next((path for path in candidates if path.is_file()), folder / name)


def is_run(path: Path) -> bool:
    return member(path, RUN_MANIFEST).is_file()


def is_recording(path: Path) -> bool:
    return member(path, RECORDING_MANIFEST).is_file()
