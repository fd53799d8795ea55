"""JSON and JSON Lines, with errors that name the line."""

import json
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

from outlast.errors import InputError
from outlast.io.read import limits
from outlast.io.read.text import read_lines, read_text

OnBadLine = Callable[[int], None] | None


def parse_json(text: str | bytes, source: object, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"{source}:{first_line + error.lineno - 1}:{error.colno}"
        raise InputError(f"{place}: not valid JSON: {error.msg}. Repair or remove it.") from None
    except RecursionError:
        raise InputError(f"{source}:{first_line}: the JSON nests too deeply. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"{source}:{first_line}: not valid JSON: {error}. Repair it.") from None


def read_json(path: Path, limit: int = limits.LOG_BYTES) -> Any:
    return parse_json(read_text(path, limit), path)


def read_json_lines(
    path: Path,
    on_torn: OnBadLine = None,
    limit: int = limits.LOG_BYTES,
    on_damaged: OnBadLine = None,
) -> Generator[tuple[int, Any]]:
    """Each record with its line number. Blank lines are skipped.

    With `on_torn`, a last line that its writer never finished is reported to it and left out.
    `on_damaged` does the same for any other line that is not JSON.
    """
    for number, line in read_lines(path, limit):
        # Joining files leaves their byte-order marks at the start of lines.
        if text := line.lstrip("\ufeff").strip():
            try:
                record = parse_json(text, path, number)
            except InputError:
                if not (report := on_damaged if line.endswith(("\n", "\r")) else on_torn):
                    raise
                report(number)
            else:
                yield number, record


def read_own_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Of a file of ours: it may be of any size, and still being written, or torn by a kill."""
    return read_json_lines(path, on_torn=lambda number: None, limit=sys.maxsize)
