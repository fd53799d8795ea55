"""Ctrl-C, and SIGTERM, which acts as it does."""

import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from outlast.io.write.terminal import note

GRACE_SECONDS = 5


def stopping_at_once() -> AbstractContextManager[None]:
    return _handling(signal.default_int_handler, signal.SIGTERM)


@contextmanager
def stopping_gently(stopping: threading.Event) -> Iterator[None]:
    """For a live run: the call in flight is paid for, so give it a moment to be recorded."""
    if not hasattr(signal, "pthread_kill"):
        yield
        return
    main = threading.main_thread()
    insist = threading.Timer(GRACE_SECONDS, signal.pthread_kill, (main.ident, signal.SIGINT))

    def handle(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        note("\nStopping after the call in flight. Press Ctrl-C again to abandon it.")
        insist.start()

    with _handling(handle, signal.SIGINT, signal.SIGTERM):
        try:
            yield
        finally:
            insist.cancel()


def together(
    tasks: Sequence[Callable[[], None]], threads: int, on_failure: Callable[[], None] = lambda: None
) -> None:
    """Do all the tasks, then raise the first failure. Unlike an executor, it can be abandoned."""
    waiting, failures = deque(tasks), []

    def work() -> None:
        with suppress(IndexError):  # none is left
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
def _handling(handler: Callable[[int, Any], object], *signals: int) -> Iterator[None]:
    in_main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in signals if in_main}
    try:
        yield
    finally:
        for number, earlier in previous.items():
            signal.signal(number, earlier)
