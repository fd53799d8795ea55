"""A log's file as records, be it JSON Lines or one JSON document, finished or not."""

from collections.abc import Callable
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from outlast.errors import InputError
from outlast.inputs import limits
from outlast.inputs.json_files import parse_json, read_json_lines
from outlast.inputs.text import read_text
from outlast.logs.fields import Record, objects, record

_BANNER_CHARACTERS = 2_000


def read_records(path: Path, warn: Callable[[str], None], most: int | None = None) -> list[Record]:
    """The objects of JSON Lines or of an array, or a document's one. `most` limits lines."""

    def on_torn(number: int) -> None:
        warn(f"line {number} of {path.name} is unfinished. The whole records are imported.")

    if _opens_with_a_whole_line(path):
        lines = read_json_lines(path, on_torn)
        values = [value for _, value in islice(lines, most)]
    else:
        values = [_document(path, warn)]
    return objects(values[0] if len(values) == 1 and isinstance(values[0], list) else values)


def _opens_with_a_whole_line(path: Path) -> bool:
    try:
        with closing(read_json_lines(path)) as lines:  # type: ignore[type-var]
            next(lines, None)
    except InputError:
        return False
    return True


def _document(path: Path, warn: Callable[[str], None]) -> Any:
    text = read_text(path, limits.LOG_BYTES).lstrip("\ufeff")
    # `opencode export` may print a banner first.
    start = 0 if text.lstrip().startswith("[") else text.find("{", 0, _BANNER_CHARACTERS)
    if start < 0:
        return None
    try:
        return parse_json(text[start:], path, 1 + text.count("\n", 0, start))
    except InputError:
        if (document := _salvaged(text[start:])) is None:
            raise
    warn(f"{path.name} is unfinished. The whole records are imported.")
    return document


def _salvaged(text: str) -> Any:
    """A document that only lacks its end, without the entry that may have been cut."""
    try:
        document = from_json(text, allow_partial=True)
        closed = from_json(f"[{text}", allow_partial=True)
    except (ValueError, TypeError):
        return None
    if len(closed) != 1:
        return None
    key = next(reversed(record(document)), "")
    entries = record(document).get(key) if key else document
    if isinstance(entries, list) and entries:
        entries.pop()
    return document
