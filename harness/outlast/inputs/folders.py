"""Telling the folders that Outlast writes from any other."""

from pathlib import Path

RUN_MANIFEST, RECORDING_MANIFEST = "run.json", "recording.json"


def is_run(path: Path) -> bool:
    return (path / RUN_MANIFEST).is_file()


def is_recording(path: Path) -> bool:
    return (path / RECORDING_MANIFEST).is_file()
