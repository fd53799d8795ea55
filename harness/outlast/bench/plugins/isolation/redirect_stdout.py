"""Redirects what arms print to standard error, so that it cannot mix with Outlast's results."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout

_STDOUT, _STDERR = 1, 2


class _SharedRedirect:
    """Counts the users of the process's one redirect, so that the last to leave undoes it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._undo = ExitStack()
        self._users = 0

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                # If the shell closed standard output, its descriptor may be another file's.
                if sys.__stdout__:
                    self._undo.enter_context(_descriptor_redirected())
                self._undo.enter_context(redirect_stdout(sys.stderr))
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


_REDIRECT = _SharedRedirect()


@contextmanager
def arms_print_to_stderr() -> Iterator[None]:
    """Send standard output to standard error within the block. Threads may overlap."""
    _REDIRECT.enter()
    try:
        yield
    finally:
        _REDIRECT.leave()


@contextmanager
def _descriptor_redirected() -> Iterator[None]:
    """Redirect the file descriptor, since subprocesses and C libraries bypass `sys.stdout`."""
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
