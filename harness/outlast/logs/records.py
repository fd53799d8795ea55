"""A log's file as records: JSON Lines or one JSON document, finished or not, a list or a tree."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from outlast.errors import InputError
from outlast.inputs import limits
from outlast.inputs.fields import Record, objects, record
from outlast.inputs.json_files import parse_json, read_json_lines
from outlast.inputs.text import read_text

_BANNER_CHARACTERS = 2_000
_OPENING = re.compile(r"\{|\[\s*[\[{]")
_HALF_VALUE = re.compile(r"[\w.+\\-]{0,6}")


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
        with closing(read_json_lines(path)) as lines:
            next(lines, None)
    except InputError:
        return False
    return True


def _document(path: Path, warn: Callable[[str], None]) -> Any:
    whole = read_text(path, limits.LOG_BYTES)
    # `opencode export` may print a banner first, and pasted JSON may have kept its fence.
    if not (opening := _OPENING.search(whole, 0, _BANNER_CHARACTERS)):
        return None
    text = whole[opening.start() :].rstrip().removesuffix("```")
    try:
        return parse_json(text, path, 1 + whole.count("\n", 0, opening.start()))
    except InputError as error:
        if "Extra data" in str(error) and whole[: opening.start()].strip():
            raise InputError(f"{path}:1: this line is not JSON. Remove it.") from None
        if not _is_cut_off(text) or (document := _salvaged(text)) is None:
            raise
    warn(f"{path.name} is unfinished. The whole records are imported.")
    return document


def _is_cut_off(text: str) -> bool:
    """Whether all that is wrong with this JSON is that its end is missing."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError) and (
            error.msg.startswith("Unterminated") or bool(_HALF_VALUE.fullmatch(text, error.pos))
        )
    return False


def _salvaged(text: str) -> Any:
    """The start of a document, without the entry that may have been cut."""
    try:
        document = from_json(text, allow_partial=True)
    except (ValueError, TypeError):
        return None
    entries = next(reversed(record(document).values()), document)
    if isinstance(entries, list) and entries:
        entries.pop()
    return document


def live_branch(parents: Sequence[int | None], leaf: int | None) -> set[int]:
    """The positions from `leaf` up to its root. Each parent must come before its child.

    Going back to an earlier message leaves the old branch in the file.
    """
    live = set()
    while leaf is not None:
        live.add(leaf)
        leaf = parents[leaf]
    return live
