"""Prints results, messages and progress bars.

Results go to standard output or a file. Messages go to `logging`, which the CLI prints on stderr.
Control characters are escaped in both, since scenarios, logs and endpoints are not trusted to drive
the user's terminal.
"""

import io
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from outlast.io.write.saving import save, write_failure

PIPE_CLOSED = "The pipe was closed, so the rest of the output is left out."
_LOGGER = logging.getLogger("outlast")
_BAR_DELAY_SECONDS = 1
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Return `text` with control characters, other than tab and newline, as JSON escapes."""
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def note(message: str) -> None:
    """Log a message for the user's information."""
    _LOGGER.info(printable(message))


def warn(message: str) -> None:
    _LOGGER.warning(printable(message))


@contextmanager
def warning_once() -> Iterator[None]:
    """Log each distinct message only once, until the block ends."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        was_seen = record.getMessage() in seen
        seen.add(record.getMessage())
        return not was_seen

    _LOGGER.addFilter(is_new)
    try:
        yield
    finally:
        _LOGGER.removeFilter(is_new)


def log_error(message: str) -> None:
    """Log an error message, without raising."""
    _LOGGER.error(printable(message))


@contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Yield a function to call with each amount done. On a terminal, long work shows a bar."""
    if _STDERR_HANDLER not in _LOGGER.handlers or not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # The monitor's thread would make it unsafe to fork workers.
    is_bytes = unit == "B"
    with tqdm(
        total=total,
        unit=unit,
        unit_scale=is_bytes,
        delay=_BAR_DELAY_SECONDS,
        miniters=1,
        leave=False,
    ) as bar:
        yield bar.update


@contextmanager
def printing() -> Iterator[None]:
    """Send Outlast's log messages to stderr, and nowhere else, until the block ends."""
    level, propagates = _LOGGER.level, _LOGGER.propagate
    _LOGGER.addHandler(_STDERR_HANDLER)
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.propagate = False
    try:
        yield
    finally:
        _LOGGER.removeHandler(_STDERR_HANDLER)
        _LOGGER.setLevel(level)
        _LOGGER.propagate = propagates


class _StderrHandler(logging.Handler):
    """Prints log records on stderr, with `warning: ` or `error: ` before the serious ones."""

    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        with suppress(OSError):  # With stderr broken, there is nowhere to report the failure.
            _print(f"{label}{record.getMessage()}\n", sys.stderr)


_STDERR_HANDLER = _StderrHandler()


def emit(result: str, output: Path | None = None, *, private: bool = False) -> None:
    """Print a result, or save it to `output`. A closed pipe does not change the exit code."""
    text = printable(result.rstrip("\n")) + "\n"
    try:
        if output is None:
            _print(text, sys.stdout)
        else:
            save(output, [text.replace("\n", os.linesep).encode()], private=private)
    except BrokenPipeError:
        note(PIPE_CLOSED)
    except OSError as error:
        place = f"--output {output}" if output else "standard output"
        raise write_failure(place, error, "Choose another place.") from None


def use_utf8_when_redirected() -> None:
    """Make a redirected stdout or stderr UTF-8, where Windows would use a legacy code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def discard(stream: TextIO) -> None:
    """Point a broken stream at the null device, so that Python's flush at exit does not fail."""
    with suppress(OSError), Path(os.devnull).open("wb") as null_device:
        os.dup2(null_device.fileno(), stream.fileno())


def _print(text: str, stream: TextIO | None) -> None:
    if stream is None:  # The shell closed the stream, as `>&-` does.
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        discard(stream)
        raise
