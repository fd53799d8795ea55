"""Reads JSON and JSON Lines, with errors that name the line.

`read_json_lines` is the only reader of JSON Lines. Callers differ in what a damaged line means to
them, so each gives it a `DamagePolicy`.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.text import read_lines, read_text


class DamagedLine(NamedTuple):
    """A line that does not hold exactly one JSON value."""

    number: int
    data: bytes
    problem: str
    """A message that names the place, what is wrong there and the fix."""

    @property
    def is_unfinished(self) -> bool:
        """Whether this is a last line whose writer is still at work, or was killed."""
        return not self.data.endswith((b"\n", b"\r"))


DamagePolicy = Callable[[DamagedLine], Iterable[Any]]
"""A function that raises, or returns the values to yield in place of a damaged line."""


def refuse_damage(line: DamagedLine) -> Iterable[Any]:
    """Raise an error for any damaged line."""
    raise InputError(line.problem)


def skip_unfinished(line: DamagedLine) -> Iterable[Any]:
    """Leave out an unfinished last line, and raise an error for any other damaged line."""
    return [] if line.is_unfinished else refuse_damage(line)


def yield_damage(line: DamagedLine) -> Iterable[Any]:
    """Yield the `DamagedLine` itself, for a caller that must know where the gap is."""
    return [line]


def read_json_lines(
    path: Path,
    on_damage: DamagePolicy = refuse_damage,
    *,
    limit: int = limits.LOG_BYTES,
    shape: Any = Any,
) -> Generator[tuple[int, Any]]:
    """Yield the number and the JSON value of each line that is not blank.

    `shape` is a msgspec Struct of the fields that the caller uses. A line that fits it is yielded
    as one, which saves time and memory. Any other line is yielded as plain JSON.
    """
    decode = msgspec.json.Decoder(shape).decode
    for number, line in enumerate(read_lines(path, limit), 1):
        try:
            value = decode(line)
        except (msgspec.DecodeError, ValueError, RecursionError):
            for value in _parse_unusual_line(line, path, number, on_damage):
                yield number, value
        else:
            yield number, value


def first_lines(path: Path, count: int) -> list[bytes]:
    """Return the first lines that are not blank, by which JSON Lines is told from a document."""
    with closing(read_lines(path)) as lines:
        unmarked = (line.removeprefix(BOM_UTF8) for line in lines)
        return list(islice(filter(bytes.strip, unmarked), count))


def read_json(path: Path, limit: int = limits.LOG_BYTES) -> Any:
    return parse_json(read_text(path, limit), path)


def parse_json(text: str | bytes, source: object, first_line: int = 1) -> Any:
    """Return the value in `text`. Errors name `source`, where the text starts on `first_line`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{source}:{first_line + error.lineno - 1}:{error.colno}"
        raise InputError(f"{place}: not valid JSON: {error.msg}. Repair or remove it.") from None
    except RecursionError:
        raise InputError(f"{source}:{first_line}: the JSON nests too deeply. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"{source}:{first_line}: not valid JSON: {error}. Repair it.") from None


def _parse_unusual_line(
    line: bytes, path: Path, number: int, on_damage: DamagePolicy
) -> Iterable[Any]:
    """Return the values of a line that msgspec refused.

    The standard library is slower, but accepts lone surrogates and NaN, and names the column of an
    error.
    """
    # Joining files leaves their byte-order marks at the start of lines.
    data = line.removeprefix(BOM_UTF8).strip()
    if not data:
        return []
    try:
        return [parse_json(data.decode(errors="surrogatepass"), path, number)]
    except UnicodeDecodeError:
        problem = f"{path}:{number}: this is not UTF-8 or UTF-16 text. Save it as UTF-8."
    except InputError as error:
        problem = str(error)
    return on_damage(DamagedLine(number, line, problem))
