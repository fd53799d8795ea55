"""Runs tasks on threads or processes, and stops work on Ctrl-C or SIGTERM alike."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

from outlast.io.write.terminal import note

Workers = tuple[Executor, int]
"""An executor, and how many tasks it runs at once."""
Task = TypeVar("Task")
Result = TypeVar("Result")

GRACE_SECONDS = 5
WORKER_DIED = "a worker process died. If that happens again, try --jobs 1."
_QUEUED_PER_WORKER = 4
_MAX_WINDOWS_WORKERS = 61  # ProcessPoolExecutor refuses more there.
_PR_SET_PDEATHSIG = 1


def stopping_at_once() -> AbstractContextManager[None]:
    """Return a context in which SIGTERM raises `KeyboardInterrupt`, as Ctrl-C does."""
    return _signal_handler(signal.default_int_handler, signal.SIGTERM)


@contextmanager
def stopping_gently(stopping: threading.Event) -> Iterator[None]:
    """Make the first Ctrl-C or SIGTERM only set the `stopping` event.

    A live call in flight is already paid for, so it gets `GRACE_SECONDS` to be recorded. After
    that, or on a second signal, `KeyboardInterrupt` is raised.
    """
    if not hasattr(signal, "pthread_kill"):
        yield
        return
    main = threading.main_thread()
    interrupt_timer = threading.Timer(
        GRACE_SECONDS, signal.pthread_kill, (main.ident, signal.SIGINT)
    )

    def handle(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        note("\nStopping after the call in flight. Press Ctrl-C again to abandon it.")
        interrupt_timer.start()

    with _signal_handler(handle, signal.SIGINT, signal.SIGTERM):
        try:
            yield
        finally:
            interrupt_timer.cancel()


def run_on_threads(
    tasks: Sequence[Callable[[], None]], threads: int, on_failure: Callable[[], None] = lambda: None
) -> None:
    """Run all the tasks on `threads` threads, and then raise the first failure, if any.

    `on_failure` is called as soon as a task fails. The threads are daemons, unlike an executor's,
    so an interrupted program can exit without waiting for them.
    """
    waiting = deque(tasks)
    failures: list[BaseException] = []

    def work() -> None:
        with suppress(IndexError):  # `popleft` raises this when no task is left.
            while True:
                task = waiting.popleft()
                try:
                    task()
                except BaseException as failure:
                    failures.append(failure)
                    on_failure()

    workers = [threading.Thread(target=work, daemon=True) for _ in range(threads)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    if failures:
        raise failures[0]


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


@contextmanager
def _signal_handler(handler: Callable[[int, Any], object], *signals: int) -> Iterator[None]:
    """Install `handler` for the block. Off the main thread, Python allows none, so do nothing."""
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in signals if in_main}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            signal.signal(number, previous_handler)
