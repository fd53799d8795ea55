"""Results go to standard output or a file, and the rest to `logging`, which the CLI prints.

Scenarios, logs and endpoints are not trusted to drive the user's terminal.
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
_QUIET_SECONDS = 1
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with control characters, other than tab and newline, spelt out as JSON escapes."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def note(message: str) -> None:
    _LOGGER.info(printable(message))


def warn(message: str) -> None:
    _LOGGER.warning(printable(message))


def complain(message: str) -> None:
    _LOGGER.error(printable(message))


@contextmanager
def progress(total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """Gives a function to call with each amount done. Long work shows a bar, on a terminal."""
    if _STDERR not in _LOGGER.handlers or not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread would make forking workers unsafe
    scaled = unit == "B"
    with tqdm(
        total=total, unit=unit, unit_scale=scaled, delay=_QUIET_SECONDS, miniters=1, leave=False
    ) as bar:
        yield bar.update


@contextmanager
def printing() -> Iterator[None]:
    """Within this, what is logged goes to stderr, and nowhere else."""
    level, propagates = _LOGGER.level, _LOGGER.propagate
    _LOGGER.addHandler(_STDERR)
    _LOGGER.setLevel(logging.INFO)
    _LOGGER.propagate = False
    try:
        yield
    finally:
        _LOGGER.removeHandler(_STDERR)
        _LOGGER.setLevel(level)
        _LOGGER.propagate = propagates


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        with suppress(OSError):  # there is nowhere left to say so
            _print(f"{label}{record.getMessage()}\n", sys.stderr)


_STDERR = _Stderr()


def emit(result: str, output: Path | None = None, *, private: bool = False) -> None:
    """Print a result, or save it. A reader that leaves early does not change the exit code."""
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
    """Or Python would try to flush it again as it exits, and complain."""
    with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def _print(text: str, stream: TextIO | None) -> None:
    if stream is None:  # the shell closed it, as with >&-
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        discard(stream)
        raise
