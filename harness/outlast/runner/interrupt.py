"""Ctrl-C during a live run: the call in flight is paid for, so give it a moment to be recorded."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from outlast.display.terminal import note

GRACE_SECONDS = 5


@contextmanager
def stopping_gently(stopping: threading.Event) -> Iterator[None]:
    main = threading.main_thread()
    if threading.current_thread() is not main or not hasattr(signal, "pthread_kill"):
        yield
        return
    insist = threading.Timer(GRACE_SECONDS, signal.pthread_kill, (main.ident, signal.SIGINT))

    def handle(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        note("\nStopping after the call in flight. Press Ctrl-C again to abandon it.")
        insist.start()

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        insist.cancel()
        signal.signal(signal.SIGINT, previous)
