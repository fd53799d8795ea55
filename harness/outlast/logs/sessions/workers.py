"""Reads log files on worker processes, which send back only what a function makes of each log."""

import gc
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

from outlast.errors import InputError
from outlast.logs.sessions.detect import read_logs
from outlast.logs.sessions.transcript import Log
from outlast.parallel.processes import map_in_order, process_pool
from outlast.parallel.stopping import stopping_at_once

Result = TypeVar("Result")

_BATCH_BYTES = 4_000_000


@dataclass
class FileResults(Generic[Result]):
    """What a function made of each log in one file, and the error that ended the work, if any."""

    path: Path
    results: list[Result] = field(default_factory=list)
    other_files: list[Path] = field(default_factory=list)
    """The real paths of the other files that belong to these logs."""
    read_error: InputError | None = None
    work_error: InputError | None = None


def work_on_files(
    work: Callable[[Log], Result], paths: Iterator[Path], sizes: Mapping[Path, int], jobs: int
) -> Iterator[FileResults[Result]]:
    """Yields the results of each file, in order. `paths` is read only a little ahead of them."""
    # The first log is done here, so that the workers inherit the modules and prices that it loads.
    for path in paths:
        yield (file := _work_on_file(work, path))
        if jobs > 1 and file.results:
            break
    else:
        return
    # This process is one of the jobs, which saves starting a worker and sending its results back.
    with stopping_at_once(), process_pool(jobs - 1) as (executor, workers):
        task = partial(_work_on_batch, pickle.dumps(work))
        for files in map_in_order(executor, workers, task, _batches(paths, sizes), helping=True):
            yield from files


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pauses the garbage collector. Logs hold no cycles, and searching for them is slow."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _batches(paths: Iterator[Path], sizes: Mapping[Path, int]) -> Iterator[list[Path]]:
    """Groups small files, since handing one to a worker takes about as long as reading it."""
    batch, size = [], 0
    for path in paths:
        batch.append(path)
        size += sizes[path]
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _work_on_batch(pickled_work: bytes, paths: list[Path]) -> list[FileResults[Any]]:
    return [_work_on_file(_unpickled(pickled_work), path) for path in paths]


# A worker keeps one copy of the function, so that the prices that it has looked up stay with it.
_unpickled = lru_cache(maxsize=1)(pickle.loads)


@gc_paused()
def _work_on_file(work: Callable[[Log], Result], path: Path) -> FileResults[Result]:
    file = FileResults[Result](path)
    try:
        for log in read_logs(path):
            file.other_files += [part.resolve() for part in log.other_files]
            try:
                file.results.append(work(log))
            except InputError as error:
                file.work_error = error
                break
    except InputError as error:
        file.read_error = error
    return file
