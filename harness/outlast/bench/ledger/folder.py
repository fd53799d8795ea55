"""Reads a run folder: its manifest, its calls, how each trial ended and the requests sent."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from outlast.bench.ledger import request_log
from outlast.bench.ledger.records import (
    FORMAT,
    CallRecord,
    Manifest,
    TrialEnd,
    TrialKey,
    TrialStart,
)
from outlast.bench.ledger.request_log import TracedCall
from outlast.errors import InputError
from outlast.io.read.folders import RUN_MANIFEST, is_run, member
from outlast.io.read.json_files import read_json, read_json_lines, skip_unfinished
from outlast.io.read.models import LENIENT, check_format, describe
from outlast.io.write.terminal import warn

MANIFEST = RUN_MANIFEST
USAGE = "usage.jsonl"
TRIALS = "trials.jsonl"
TRACE = "trace.jsonl"

R = TypeVar("R")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass
class StoredTrial:
    """One trial as the run folder has it: its plan, its calls in order and its outcome."""

    start: TrialStart
    calls: list[CallRecord] = field(default_factory=list)
    end: TrialEnd | None = None
    """How the trial ended, or None if the run was interrupted first."""

    @property
    def is_finished(self) -> bool:
        """Whether the trial reached a result, so that a resume has nothing to add."""
        return self.end is not None and self.end.status in ("completed", "exhausted")


@dataclass
class Run:
    """Everything that a report needs of a run."""

    manifest: Manifest
    trials: list[StoredTrial]
    path: Path | None = None
    """The run folder, or None for a run that was only kept in memory."""


def read_manifest(folder: Path) -> Manifest:
    if not is_run(folder):
        raise InputError(f"{folder}: no {MANIFEST} here. Name a folder that `outlast run` wrote.")
    path = member(folder, MANIFEST)
    data = read_json(path)
    check_format(data, FORMAT, path, required=True)
    return _validate(Manifest, data, path)


def read_run(folder: Path) -> Run:
    """Return the run in `folder`. A trial that has lost lines counts as interrupted."""
    manifest = read_manifest(folder)
    trials = {start.key: StoredTrial(start) for start in manifest.trials}
    for call in read_calls(folder):
        _find_trial(trials, call.key, folder / USAGE).calls.append(call)
    path = member(folder, TRIALS)
    for number, data in _read_lines(path):
        end = _validate(TrialEnd, data, f"{path}:{number}")
        _find_trial(trials, end.key, path).end = end
    for trial in trials.values():
        trial.calls.sort(key=lambda call: call.call)
        for call, following in pairwise(trial.calls):
            if call.call == following.call:
                where = f"{folder / USAGE}: {trial.start.key}"
                raise InputError(f"{where}: call {call.call} is there twice. Remove one line.")
        if trial.end and len(trial.calls) < trial.end.lines:
            warn(
                f"{folder / USAGE} has lost lines of {trial.start.key}. To restore them, use "
                "`outlast run --resume` on its folder."
            )
            trial.end = None
    return Run(manifest, list(trials.values()), folder)


def read_calls(folder: Path) -> Iterator[CallRecord]:
    """Yield the lines of usage.jsonl, in the order in which they were written."""
    path = member(folder, USAGE)
    for number, data in _read_lines(path):
        yield _validate(CallRecord, data, f"{path}:{number}")


def read_trace(folder: Path, only: TrialKey | None = None) -> Iterator[TracedCall]:
    """Yield the requests of all trials or of `only` one, including those held back or refused."""
    bodies: dict[str, Any] = {}
    with _reporting_damaged_trace(folder):
        lines = _request_lines(folder, bodies)
        chosen = ((key, line) for key, line in lines if only in (None, key))
        yield from request_log.decode(chosen, bodies)


def read_trace_by_trial(folder: Path) -> dict[TrialKey, Iterator[TracedCall]]:
    """Return each trial's requests, from one pass over the file. Each is rebuilt on demand."""
    bodies: dict[str, Any] = {}
    lines: dict[TrialKey, list[Any]] = {}
    with _reporting_damaged_trace(folder):
        for key, line in _request_lines(folder, bodies):
            lines.setdefault(key, []).append(line)

    def calls(key: TrialKey) -> Iterator[TracedCall]:
        with _reporting_damaged_trace(folder):
            yield from request_log.decode(((key, line) for line in lines.pop(key)), bodies)

    return {key: calls(key) for key in lines}


def _read_lines(path: Path) -> Iterator[tuple[int, Any]]:
    # A run may be of any size, and may still be running or have been killed within a line.
    return read_json_lines(path, skip_unfinished, limit=sys.maxsize)


def _request_lines(folder: Path, bodies: dict[str, Any]) -> Iterator[tuple[TrialKey, Any]]:
    lines = _read_lines(member(folder, TRACE))
    return request_log.request_lines((data for _, data in lines), bodies)


@contextmanager
def _reporting_damaged_trace(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / TRACE}: damaged ({error!r}). Restore it from a copy."
        ) from None


def _validate(model: type[R], data: Any, place: object) -> R:
    try:
        record: R = _adapter(model).validate_python(data, context=LENIENT)
        return record
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{place}: {'.'.join(map(str, first['loc']))}: {describe(first)}"
        ) from None


def _find_trial(trials: dict[TrialKey, StoredTrial], key: TrialKey, path: Path) -> StoredTrial:
    if key not in trials:
        raise InputError(f"{path}: {MANIFEST} has no trial {key}. Keep each run's files together.")
    return trials[key]
