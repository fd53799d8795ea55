"""Reads the JSON objects of a session log, and finds which of them are on its current branch.

A log is either JSON Lines or one JSON document. Its agent may still be writing it, so whatever is
whole is read, and whatever is not is listed in `LogFile.faults`.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from outlast.io.read import limits
from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.json_files import DamagedLine, first_lines, parse_json, read_json_lines
from outlast.io.read.text import read_text
from outlast.logs.sessions.shapes import Shape, as_shape

_LONGEST_BANNER = 2_000
"""How many characters of other output may come before a JSON document."""
_LINES_INSPECTED = 3
_MOST_LINES_NAMED = 5
_DOCUMENT_START = re.compile(r"\{|\[\s*[\[{]")
_PARTIAL_VALUE = re.compile(r"[\w.+\\-]{0,6}")
_BETWEEN_VALUES = re.compile(r"[\s\ufeff\0]*")


@dataclass
class LogFile:
    """One log on disk, which is a file or a folder, and the damage found in it so far."""

    path: Path
    _is_unfinished: bool = False
    _damaged_lines: dict[int, None] = field(default_factory=dict)
    """An ordered set of line numbers, as the file may be read more than once."""

    def records(self) -> Iterator[Record]:
        """Yield each top-level object, and each object of a top-level array."""
        for _, value in self._values(Any):
            yield from _records_in(value)

    def records_as(self, shape: type[Shape]) -> Iterator[Shape]:
        """Yield each of `records` as a `shape`, which is far quicker than decoding all its keys."""
        for _, value in self._values(shape):
            if type(value) is shape:
                yield value
            else:
                yield from (as_shape(record, shape) for record in _records_in(value))

    def head(self, most: int) -> list[Record]:
        """Return the first `most` records."""
        return list(islice(self.records(), most))

    def leave_out(self, line: int) -> None:
        """Note that the line with this number is damaged, so that `faults` names it."""
        self._damaged_lines[line] = None

    @property
    def faults(self) -> list[str]:
        """Messages about the damage in the part of the file that has been read."""
        faults = []
        if self._is_unfinished:
            faults.append(f"{self.path.name} is unfinished. Its whole records count.")
        if self._damaged_lines:
            numbers = ", ".join(map(str, islice(self._damaged_lines, _MOST_LINES_NAMED)))
            unnamed = len(self._damaged_lines) - _MOST_LINES_NAMED
            if unnamed > 0:
                numbers += f" and {unnamed:,} more"
            faults.append(f"left out what is not valid JSON in {self.path.name}: line {numbers}.")
        return faults

    def _values(self, shape: Any) -> Iterator[tuple[int, Any]]:
        if self._is_json_lines:
            return read_json_lines(self.path, self._recover_line, shape=shape)
        return enumerate(self._documents)

    @cached_property
    def _is_json_lines(self) -> bool:
        """Whether one of the first lines holds a whole object, as none of an indented file does.

        More than one line is inspected, because the first may be damaged.
        """
        lines = first_lines(self.path, _LINES_INSPECTED)
        if lines and lines[0].strip() == b"[":
            return False
        return any(line.startswith(b"{") and _leading_values(line)[0] for line in lines)

    def _recover_line(self, line: DamagedLine) -> list[Any]:
        """Return the whole records of a line that holds several or is damaged, and note damage."""
        values, is_complete = _leading_values(line.data)
        # `opencode export` may print a banner first, and pasted JSON may keep its Markdown fence.
        is_framing = b"{" not in line.data and (line.number == 1 or line.data.startswith(b"```"))
        if is_complete or is_framing:
            return values
        if line.is_unfinished:
            self._is_unfinished = True
        else:
            self.leave_out(line.number)
        return values

    @cached_property
    def _documents(self) -> list[Any]:
        """The top-level values of a file that is not JSON Lines."""
        file_text = read_text(self.path, limits.LOG_BYTES)
        start = _DOCUMENT_START.search(file_text, 0, _LONGEST_BANNER)
        if not start:
            return []
        text = file_text[start.start() :].rstrip().removesuffix("```")
        values, is_complete = _leading_values(text)
        if is_complete:
            return values
        if _is_cut_off(text) and (document := _parse_partial(text)) is not None:
            self._is_unfinished = True
            return [document]
        # Parsing once more raises the error that names the line.
        first_line = 1 + file_text.count("\n", 0, start.start())
        return [parse_json(text, self.path, first_line)]


def live_branch(parents: Sequence[int | None], leaf: int | None) -> set[int]:
    """Return the positions from `leaf` up to its root. Each parent must come before its child.

    When a user goes back to an earlier message, the abandoned branch stays in the file.
    """
    branch = set()
    while leaf is not None:
        branch.add(leaf)
        leaf = parents[leaf]
    return branch


def live_entries(entries: list[Record], own_key: str, parent_key: str) -> set[int]:
    """Return the positions of the entries on the branch that ends in the last entry.

    An entry has its id under `own_key`, and its parent's under `parent_key`. A null parent starts a
    new root. An entry whose parent is missing or unknown follows the entry before it.
    """
    positions: dict[str, int] = {}
    parents: list[int | None] = []
    for position, entry in enumerate(entries):
        parent_id = entry.get(parent_key, "")
        is_root = position == 0 or parent_id is None
        parents.append(None if is_root else positions.get(as_str(parent_id), position - 1))
        if entry_id := as_str(entry.get(own_key)):
            positions[entry_id] = position
    return live_branch(parents, len(entries) - 1) if entries else set()


def _records_in(value: Any) -> list[Record]:
    return [value] if isinstance(value, dict) else objects(value)


def _leading_values(data: bytes | str) -> tuple[list[Any], bool]:
    """Return the JSON values with which `data` starts, and whether nothing else follows them."""
    values: list[Any] = []
    decoder = json.JSONDecoder()
    position = 0
    try:
        text = data if isinstance(data, str) else data.decode(errors="surrogatepass")
        while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
            value, position = decoder.raw_decode(text, gap.end())
            values.append(value)
    except (ValueError, RecursionError):
        return values, False
    return values, True


def _is_cut_off(text: str) -> bool:
    """Whether all that is wrong with this JSON is that its end is missing."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        ends_in_string = error.msg.startswith("Unterminated")
        return ends_in_string or bool(_PARTIAL_VALUE.fullmatch(text, error.pos))
    except (ValueError, RecursionError):
        return False
    return False


def _parse_partial(text: str) -> Any:
    """Return a document that was cut off, without its last entry, which may be incomplete."""
    try:
        document = from_json(text, allow_partial=True)
    except (ValueError, TypeError):
        return None
    # The entries are the last field of an object, or else the document itself.
    entries = next(reversed(as_dict(document).values()), document)
    if isinstance(entries, list) and entries:
        entries.pop()
    return document
