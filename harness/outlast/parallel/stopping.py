"""Stops work on Ctrl-C or SIGTERM alike: at once, or after the live calls in flight."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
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
