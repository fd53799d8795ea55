"""The lines of a trace, read so that a damaged one spoils itself alone."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.json_files import parse_json
from outlast.io.read.text import read_byte_lines
from outlast.io.write.terminal import warn

_MOST_NAMED = 5


class Damaged(NamedTuple):
    """It stands in place of a record that cannot be read."""

    problem: str
    """The place, and what is wrong there."""
    unfinished: bool = False
    """Whether it is a last line that may still be being written."""
    reported: bool = False
    """Whether the reader's caller has taken on telling the user."""


def read_records(path: Path, limit: int = limits.LOG_BYTES) -> Iterator[tuple[int, Any]]:
    """The number and the JSON value of each line that is not blank."""
    lines = (part for line in read_byte_lines(path, limit) for part in _split(line))
    for number, line in enumerate(lines, 1):
        # Joining files leaves their byte-order marks at the start of lines.
        if data := line.removeprefix(b"\xef\xbb\xbf").strip():
            unfinished = not line.endswith((b"\n", b"\r"))
            try:
                record = parse_json(data.decode(errors="surrogatepass"), path, number)
            except UnicodeDecodeError:
                problem = f"{path}:{number}: this is not UTF-8 or UTF-16 text. Save it as UTF-8."
                record = Damaged(problem, unfinished)
            except InputError as error:
                record = Damaged(str(error), unfinished)
            yield number, record


def warn_of(damaged: list[Damaged]) -> None:
    for each in damaged[:_MOST_NAMED]:
        warn(f"{each.problem} This {'unfinished ' * each.unfinished}line is left out.")
    if more := len(damaged[_MOST_NAMED:]):
        warn(f"More damaged lines are left out: {more:,}.")


def _split(line: bytes) -> list[bytes]:
    """A carriage return ends a line only in a file that has no line feeds."""
    return [line] if line.endswith(b"\n") else line.splitlines(keepends=True)
