"""Starts worker processes that end with their parent, and hands them tasks in order."""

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
from contextlib import contextmanager
from typing import TypeVar

from outlast.errors import CutShort

Workers = tuple[Executor, int]
"""An executor, and how many tasks it runs at once."""
Task = TypeVar("Task")
Result = TypeVar("Result")

_QUEUED_PER_WORKER = 4
_ENOUGH_PER_WORKER = 3
_MAX_WINDOWS_WORKERS = 61  # ProcessPoolExecutor refuses more there.
_PR_SET_PDEATHSIG = 1


def default_jobs() -> int:
    """Return the default number of jobs, which is one for each core.

    It is 1 where workers cannot start, or where starting them would run the calling program again.
    """
    is_safe = "outlast.cli" in sys.modules or multiprocessing.get_all_start_methods()[0] == "fork"
    can_start = is_safe and not multiprocessing.current_process().daemon
    return _within_limit(os.cpu_count() or 1) if can_start else 1


def _within_limit(jobs: int) -> int:
    return min(jobs, _MAX_WINDOWS_WORKERS) if sys.platform == "win32" else jobs


def map_in_order(
    executor: Executor,
    workers: int,
    work: Callable[[Task], Result],
    tasks: Iterable[Task],
    *,
    helping: bool = False,
) -> Iterator[Result]:
    """Yield the results in order. Tasks may be large, so only a few are queued at a time.

    With `helping`, this process does a task itself whenever the workers have enough to do.
    """
    queued: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            if helping and sum(not each.done() for each in queued) >= _ENOUGH_PER_WORKER * workers:
                queued.append(Future())
                queued[-1].set_result(work(task))
            else:
                queued.append(executor.submit(work, task))
            if len(queued) > _QUEUED_PER_WORKER * (workers + helping):
                yield queued.popleft().result()
        while queued:
            yield queued.popleft().result()
    except BrokenExecutor:
        raise CutShort("a worker process died. If that happens again, try --jobs 1.") from None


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
def process_pool(jobs: int) -> Iterator[Workers]:
    """Start `jobs` worker processes, which end with the block or with this process."""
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
