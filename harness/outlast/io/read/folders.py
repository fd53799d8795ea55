"""Telling the folders that Outlast writes from any other, and finding their files."""

from pathlib import Path

RUN_MANIFEST, RECORDING_MANIFEST = "run.json", "recording.json"
COMPRESSED = (".gz", ".zst")


def member(folder: Path, name: str) -> Path:
    """Its file of that name, which gzip or zstd may have renamed."""
    found = (folder / f"{name}{suffix}" for suffix in ("", *COMPRESSED))
    return next((path for path in found if path.is_file()), folder / name)


def is_run(path: Path) -> bool:
    return member(path, RUN_MANIFEST).is_file()


def is_recording(path: Path) -> bool:
    return member(path, RECORDING_MANIFEST).is_file()
