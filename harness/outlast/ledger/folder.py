"""Reading a run folder."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from outlast.errors import InputError
from outlast.inputs.json_files import read_json, read_json_lines
from outlast.inputs.models import describe
from outlast.ledger import trace
from outlast.ledger.records import (
    FORMAT,
    CallRecord,
    Manifest,
    Record,
    TrialEnd,
    TrialKey,
    TrialStart,
)

MANIFEST, USAGE, TRIALS, TRACE = "run.json", "usage.jsonl", "trials.jsonl", "trace.jsonl"

R = TypeVar("R", bound=Record)


@dataclass
class Trial:
    start: TrialStart
    calls: list[CallRecord] = field(default_factory=list)
    end: TrialEnd | None = None
    """None if the run was interrupted first."""


@dataclass
class Run:
    manifest: Manifest
    trials: list[Trial]
    path: Path | None = None
    """None for a run that was only kept in memory."""


def is_run(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def read_manifest(folder: Path) -> Manifest:
    if not is_run(folder):
        raise InputError(f"{folder}: no {MANIFEST} here. Name a folder that `outlast run` wrote.")
    data = read_json(folder / MANIFEST)
    version = data.get("format") if isinstance(data, dict) else None
    if str(version) not in (str(FORMAT), f"{FORMAT}.0"):
        raise InputError(
            f"{folder / MANIFEST}: this is format {version!r}, and this Outlast reads format "
            f"{FORMAT}. If a newer Outlast wrote it, upgrade."
        )
    return _validated(Manifest, data, folder / MANIFEST)


def read_run(folder: Path) -> Run:
    manifest = read_manifest(folder)
    trials = {start.key: Trial(start) for start in manifest.trials}
    for call in read_calls(folder):
        _planned(trials, call.key, folder / USAGE).calls.append(call)
    for end in read_ends(folder):
        _planned(trials, end.key, folder / TRIALS).end = end
    for trial in trials.values():
        trial.calls.sort(key=lambda call: call.call)
    return Run(manifest, list(trials.values()), folder)


def read_calls(folder: Path) -> Iterator[CallRecord]:
    for number, data in _lines(folder / USAGE):
        yield _validated(CallRecord, data, f"{folder / USAGE}:{number}")


def read_ends(folder: Path) -> Iterator[TrialEnd]:
    for number, data in _lines(folder / TRIALS):
        yield _validated(TrialEnd, data, f"{folder / TRIALS}:{number}")


def read_trace(folder: Path, only: TrialKey | None = None) -> Iterator[trace.TracedCall]:
    """Every request in the order written, those held back or refused too."""
    try:
        yield from trace.decode((data for _, data in _lines(folder / TRACE)), only)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / TRACE}: damaged ({error!r}). Restore it from a copy."
        ) from None


def _lines(path: Path) -> Iterator[tuple[int, Any]]:
    # A killed run leaves a torn last line. Our own files may be of any size.
    return read_json_lines(path, on_torn=lambda number: None, limit=sys.maxsize)


def _validated(model: type[R], data: Any, place: object) -> R:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{place}: {'.'.join(map(str, first['loc']))}: {describe(first)}"
        ) from None


def _planned(trials: dict[TrialKey, Trial], key: TrialKey, path: Path) -> Trial:
    if key not in trials:
        raise InputError(f"{path}: {MANIFEST} has no trial {key}. Keep each run's files together.")
    return trials[key]
