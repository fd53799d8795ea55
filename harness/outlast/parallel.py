"""Runs tasks on threads, and stops work on Ctrl-C or SIGTERM, which are treated alike."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from outlast.io.write.terminal import note

GRACE_SECONDS = 5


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
