"""Keeping what arms print out of our results."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

_STDOUT, _STDERR = 1, 2


class _Diversion:
    """A process has one standard output, so the last thread to leave puts it back."""

    def __init__(self) -> None:
        self._lock, self._undo, self._users = threading.Lock(), ExitStack(), 0

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                if sys.__stdout__:  # if the shell closed it, its number may be another file's
                    self._undo.enter_context(_descriptor_diverted())
                self._undo.enter_context(redirect_stdout(sys.stderr))
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_DIVERSION = _Diversion()


@contextmanager
def arms_print_to_stderr() -> Iterator[None]:
    _DIVERSION.enter()
    try:
        yield
    finally:
        _DIVERSION.leave()


@contextmanager
def _descriptor_diverted() -> Iterator[None]:
    """Subprocesses and C libraries write to the descriptor, and know nothing of sys.stdout."""
    _flush()
    original = os.dup(_STDOUT)
    os.dup2(_STDERR, _STDOUT)
    try:
        yield
    finally:
        _flush()
        os.dup2(original, _STDOUT)
        os.close(original)


def _flush() -> None:
    if sys.__stdout__:
        sys.__stdout__.flush()
    if os.name == "posix":
        ctypes.pythonapi.fflush(None)
