"""Runs simulated trials and other tasks on worker processes or on a Dask cluster."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import TypeVar

from outlast.bench.ledger.records import TrialEnd
from outlast.bench.ledger.writer import LedgerEntry
from outlast.bench.plugins.redirect_stdout import arms_print_to_stderr
from outlast.bench.runner.caller import RunResources
from outlast.bench.runner.plan import TrialPlan
from outlast.bench.runner.trial import play
from outlast.errors import CutShort, InputError
from outlast.parallel import stopping_at_once

PlayedTrial = tuple[list[LedgerEntry], TrialEnd]
Workers = tuple[Executor, int]
"""An executor, and how many tasks it runs at once."""
Task = TypeVar("Task")
Result = TypeVar("Result")

_QUEUED_PER_WORKER = 4
_CONNECT_SECONDS = 10
_MAX_WINDOWS_WORKERS = 61  # ProcessPoolExecutor refuses more there.
_PR_SET_PDEATHSIG = 1
_WORKER_DIED = "a worker process died. If that happens again, try --jobs 1."
_pool_factory: ContextVar[Callable[[int], AbstractContextManager[Workers]]] = ContextVar("starter")


def play_on_workers(
    trials: Iterable[TrialPlan], jobs: int, scheduler: str | None, traces: bool
) -> Iterator[PlayedTrial]:
    """Play trials on workers, and yield each one's ledger entries and end.

    Results come in the order given, so the run folder is the same as that of a serial run.
    """
    with _cluster(scheduler) if scheduler else _pool(jobs) as (executor, workers):
        try:
            yield from _map_in_order(
                executor, workers, partial(_play_collecting, traces=traces), trials
            )
        except BrokenExecutor:
            raise CutShort(_WORKER_DIED) from None


def map_on_workers(
    work: Callable[[Task], Result], tasks: Iterable[Task], jobs: int, scheduler: str | None = None
) -> Iterator[Result]:
    """Yield `work(task)` for each task in order, using `jobs` processes or a cluster."""
    if jobs == 1 and not scheduler:
        yield from map(work, tasks)
        return
    pool = _cluster(scheduler) if scheduler else _pool(jobs)
    with stopping_at_once(), pool as (executor, workers):
        try:
            yield from _map_in_order(executor, workers, work, tasks)
        except BrokenExecutor:
            raise CutShort(_WORKER_DIED) from None
        except RecursionError:
            raise InputError("a log nests too deeply to go to a worker. Use --jobs 1.") from None


def map_after_warming_up(
    work: Callable[[Task], Result], tasks: Iterator[Task], jobs: int, scheduler: str | None = None
) -> Iterator[Result]:
    """Map like `map_on_workers`, but do the first task here, so workers inherit what it loads."""
    yield from map(work, islice(tasks, 1))
    yield from map_on_workers(work, tasks, jobs, scheduler)


def default_jobs() -> int:
    """Return the default number of jobs, which is one for each core.

    It is 1 where workers cannot start, or where starting them would run the calling program again.
    """
    is_safe = "outlast.cli" in sys.modules or multiprocessing.get_all_start_methods()[0] == "fork"
    can_start = is_safe and not multiprocessing.current_process().daemon
    return _within_limit(os.cpu_count() or 1) if can_start else 1


def _within_limit(jobs: int) -> int:
    return min(jobs, _MAX_WINDOWS_WORKERS) if sys.platform == "win32" else jobs


def _map_in_order(
    executor: Executor, workers: int, work: Callable[[Task], Result], tasks: Iterable[Task]
) -> Iterator[Result]:
    """Yield the results in order. Tasks may be large, so only a few are queued at a time."""
    queued: deque[Future[Result]] = deque()
    for task in tasks:
        queued.append(executor.submit(work, task))
        if len(queued) > _QUEUED_PER_WORKER * workers:
            yield queued.popleft().result()
    while queued:
        yield queued.popleft().result()


def _play_collecting(trial: TrialPlan, traces: bool) -> PlayedTrial:
    entries: list[LedgerEntry] = []
    with arms_print_to_stderr():
        return entries, play(trial, RunResources(entries.append, traces=traces))


def _start_worker() -> None:
    gc.freeze()  # Scanning the inherited objects would copy all of their memory.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_DFL)  # The worker then ends without a traceback.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if sys.platform == "linux":
        # That thread cannot run while an arm is stuck in C code, such as a regular expression.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))


def _end_with_parent() -> None:
    """End this worker once its parent is gone. A parent that is killed cannot stop it."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@contextmanager
def shared_pool() -> Iterator[None]:
    """Reuse the first pool that starts within the block, since new workers have cold caches."""
    started: list[Workers] = []

    def start(jobs: int) -> AbstractContextManager[Workers]:
        if not started:
            started.append(stack.enter_context(_new_pool(jobs)))
        return nullcontext(started[0])

    with stopping_at_once(), ExitStack() as stack:
        token = _pool_factory.set(start)
        stack.callback(_pool_factory.reset, token)
        yield


def _pool(jobs: int) -> AbstractContextManager[Workers]:
    return _pool_factory.get(_new_pool)(jobs)


@contextmanager
def _new_pool(jobs: int) -> Iterator[Workers]:
    others = set(multiprocessing.active_children())
    jobs = _within_limit(jobs)
    pool = ProcessPoolExecutor(jobs, initializer=_start_worker)
    try:
        yield pool, jobs
    except BaseException:
        # A signal may have reached this process alone, and nobody will read their results.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError("--scheduler needs Dask. In a clone: pip install '.[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise CutShort(f"--scheduler {address}: {error}. Check the address.") from None
    with client:
        try:
            yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
        except KilledWorker:
            raise CutShort("a trial kept killing its Dask worker. Try it with --jobs 1.") from None
