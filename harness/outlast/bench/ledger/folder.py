"""Reading a run folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from outlast.bench.ledger import request_log as trace
from outlast.bench.ledger.records import (
    FORMAT,
    CallRecord,
    Manifest,
    TrialEnd,
    TrialKey,
    TrialStart,
)
from outlast.errors import InputError
from outlast.io.read.folders import RUN_MANIFEST, is_run, member
from outlast.io.read.json_files import read_json, read_own_lines
from outlast.io.read.models import LENIENT, check_format, describe
from outlast.io.write.terminal import warn

MANIFEST, USAGE, TRIALS, TRACE = RUN_MANIFEST, "usage.jsonl", "trials.jsonl", "trace.jsonl"

R = TypeVar("R")
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


@dataclass
class StoredTrial:
    start: TrialStart
    calls: list[CallRecord] = field(default_factory=list)
    end: TrialEnd | None = None
    """None if the run was interrupted first."""

    @property
    def is_finished(self) -> bool:
        """Whether it reached a result, so that a resume has nothing to add."""
        return self.end is not None and self.end.status in ("completed", "exhausted")


@dataclass
class Run:
    manifest: Manifest
    trials: list[StoredTrial]
    path: Path | None = None
    """None for a run that was only kept in memory."""


def read_manifest(folder: Path) -> Manifest:
    if not is_run(folder):
        raise InputError(f"{folder}: no {MANIFEST} here. Name a folder that `outlast run` wrote.")
    data = read_json(path := member(folder, MANIFEST))
    check_format(data, FORMAT, path, required=True)
    return _validated(Manifest, data, path)


def read_run(folder: Path) -> Run:
    manifest = read_manifest(folder)
    trials = {start.key: StoredTrial(start) for start in manifest.trials}
    for call in read_calls(folder):
        _planned(trials, call.key, folder / USAGE).calls.append(call)
    for number, data in read_own_lines(path := member(folder, TRIALS)):
        end = _validated(TrialEnd, data, f"{path}:{number}")
        _planned(trials, end.key, path).end = end
    for trial in trials.values():
        trial.calls.sort(key=lambda call: call.call)
        for call, following in pairwise(trial.calls):
            if call.call == following.call:
                where = f"{folder / USAGE}: {trial.start.key}"
                raise InputError(f"{where}: call {call.call} is there twice. Remove one line.")
        if trial.end and len(trial.calls) < trial.end.lines:
            warn(f"{folder / USAGE} has lost lines of {trial.start.key}. --resume restores them.")
            trial.end = None
    return Run(manifest, list(trials.values()), folder)


def read_calls(folder: Path) -> Iterator[CallRecord]:
    for number, data in read_own_lines(path := member(folder, USAGE)):
        yield _validated(CallRecord, data, f"{path}:{number}")


def read_trace(folder: Path, only: TrialKey | None = None) -> Iterator[trace.TracedCall]:
    """Every request in the order written, those held back or refused too."""
    bodies: dict[str, Any] = {}
    with _naming_damage(folder):
        lines = _request_lines(folder, bodies)
        yield from trace.decode((each for each in lines if only in (None, each[0])), bodies)


def read_trace_by_trial(folder: Path) -> dict[TrialKey, Iterator[trace.TracedCall]]:
    """The file is read once. A trial's requests are put together only as they are taken."""
    bodies: dict[str, Any] = {}
    lines: dict[TrialKey, list[Any]] = {}
    with _naming_damage(folder):
        for key, line in _request_lines(folder, bodies):
            lines.setdefault(key, []).append(line)

    def calls(key: TrialKey) -> Iterator[trace.TracedCall]:
        with _naming_damage(folder):
            yield from trace.decode(((key, line) for line in lines.pop(key)), bodies)

    return {key: calls(key) for key in lines}


def _request_lines(folder: Path, bodies: dict[str, Any]) -> Iterator[tuple[TrialKey, Any]]:
    lines = read_own_lines(member(folder, TRACE))
    return trace.request_lines((data for _, data in lines), bodies)


@contextmanager
def _naming_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / TRACE}: damaged ({error!r}). Restore it from a copy."
        ) from None


def _validated(model: type[R], data: Any, place: object) -> R:
    try:
        record: R = _adapter(model).validate_python(data, context=LENIENT)
        return record
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{place}: {'.'.join(map(str, first['loc']))}: {describe(first)}"
        ) from None


def _planned(trials: dict[TrialKey, StoredTrial], key: TrialKey, path: Path) -> StoredTrial:
    if key not in trials:
        raise InputError(f"{path}: {MANIFEST} has no trial {key}. Keep each run's files together.")
    return trials[key]
