"""Keeping what arms print out of our results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout


@contextmanager
def arms_print_to_stderr() -> Iterator[None]:
    with redirect_stdout(sys.stderr):
        yield
