"""Results go to standard output or a file, and the rest to `logging`, which the CLI prints.

Scenarios, logs and endpoints are not trusted to drive the user's terminal.
"""

import logging
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from outlast.errors import InputError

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
        print(label + record.getMessage(), file=sys.stderr, flush=True)


_STDERR = _Stderr()


def check_writable(path: Path | None) -> None:
    """Refuse a bad destination before any work is done."""
    if path is None:
        return
    nearest = next(place for place in (path, *path.absolute().parents) if os.access(place, os.F_OK))
    if path.is_dir():
        raise InputError(f"--output {path}: this is a folder. Name a file.")
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise InputError(f"--output {path}: cannot write to {nearest}. Choose another.")


def emit(result: str, output: Path | None = None) -> None:
    """Print a result, or save it."""
    text = printable(result.rstrip("\n")) + "\n"
    if output is None:
        encoding = sys.stdout.encoding or "utf-8"
        sys.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
        sys.stdout.flush()
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"--output {output}: {error.strerror}. Choose another place.") from None
