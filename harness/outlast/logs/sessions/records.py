"""A log's file as records: JSON Lines or one JSON document, finished or not, a list or a tree."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
from pydantic_core import from_json

from outlast.io.read import limits
from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.json_files import parse_json
from outlast.io.read.text import read_blocks, read_byte_lines, read_text

_BANNER_CHARACTERS = 2_000
_FIRST_LINES = 3
_OPENING = re.compile(r"\{|\[\s*[\[{]")
_HALF_VALUE = re.compile(r"[\w.+\\-]{0,6}")
_BETWEEN_VALUES = re.compile(r"[\s\ufeff\0]*")
_MOST_LINES_NAMED = 5
_UNDECODED = (msgspec.DecodeError, ValueError, RecursionError)


@dataclass
class LogFile:
    """One file, or a folder that is one log."""

    path: Path
    _unfinished: bool = False
    _damaged: dict[int, None] = field(default_factory=dict)

    def records(self, needed: Any = Any) -> Iterator[Record]:
        """The objects of JSON Lines or of an array, or a document's one.

        `needed` is a TypedDict of the keys that matter. Skipping the others saves most of the time.
        """
        if not self._is_lines:
            yield from _objects_in(self._documents)
            return
        decoder, done = msgspec.json.Decoder(needed), 0
        for block in read_blocks(self.path):
            try:
                values = decoder.decode_lines(block) if len(block) <= limits.REQUEST_BYTES else None
            except _UNDECODED:
                values = None
            if values is None or {*map(type, values)} - {dict}:
                yield from self._line_by_line(decoder, after=done)
                return
            yield from values
            done += len(block)

    def head(self, most: int) -> list[Record]:
        return list(islice(self.records(), most))

    def leave_out(self, line: int) -> None:
        self._damaged[line] = None

    @property
    def faults(self) -> list[str]:
        """Of what has been read so far."""
        found = [f"{self.path.name} is unfinished. Its whole records count."] * self._unfinished
        if self._damaged:
            named = ", ".join(map(str, islice(self._damaged, _MOST_LINES_NAMED)))
            more = len(self._damaged) - _MOST_LINES_NAMED
            named += f" and {more:,} more" if more > 0 else ""
            found.append(f"left out what is not valid JSON in {self.path.name}: line {named}.")
        return found

    @cached_property
    def _is_lines(self) -> bool:
        """An indented document has no whole object on a line, and a log's first may be damaged."""
        with closing(read_byte_lines(self.path)) as lines:
            first = list(islice(filter(bytes.strip, lines), _FIRST_LINES))
        opened = (line.removeprefix(b"\xef\xbb\xbf") for line in first if first[0].strip() != b"[")
        return any(line[:1] == b"{" and _values(line)[0] for line in opened)

    def _line_by_line(self, decoder: msgspec.json.Decoder[Any], after: int) -> Iterator[Record]:
        """From that byte on, so that what is odd costs its own line alone."""
        for number, line in enumerate(read_byte_lines(self.path), 1):
            if (after := after - len(line)) >= 0:
                continue
            try:
                value = decoder.decode(line)
            except _UNDECODED:
                value = self._odd_line(number, line)
            yield from [value] if type(value) is dict else objects(value)

    def _odd_line(self, number: int, line: bytes) -> list[Any]:
        """msgspec takes no lone surrogate or byte-order mark, nor two records on one line."""
        values, whole = _values(line)
        # `opencode export` may print a banner first, and pasted JSON may keep its fence.
        is_framing = b"{" not in line and (number == 1 or line.startswith(b"```"))
        if not (whole or is_framing) and line.endswith(b"\n"):
            self.leave_out(number)
        elif not (whole or is_framing):
            self._unfinished = True
        return values

    @cached_property
    def _documents(self) -> list[Any]:
        whole = read_text(self.path, limits.LOG_BYTES)
        if not (opening := _OPENING.search(whole, 0, _BANNER_CHARACTERS)):
            return []
        text = whole[opening.start() :].rstrip().removesuffix("```")
        values, complete = _values(text)
        if complete:
            return values
        if _is_cut_off(text) and (document := _salvaged(text)) is not None:
            self._unfinished = True
            return [document]
        return [parse_json(text, self.path, 1 + whole.count("\n", 0, opening.start()))]


def _objects_in(documents: list[Any]) -> Iterator[Record]:
    for document in documents:
        yield from objects(document if isinstance(document, list) else [document])


def _values(data: bytes | str) -> tuple[list[Any], bool]:
    """The JSON values that stand one after another, and whether nothing else follows them."""
    values: list[Any] = []
    try:
        text = data if isinstance(data, str) else data.decode(errors="surrogatepass")
        at, decoder = 0, json.JSONDecoder()
        while (gap := _BETWEEN_VALUES.match(text, at)) and gap.end() < len(text):
            value, at = decoder.raw_decode(text, gap.end())
            values.append(value)
    except (ValueError, RecursionError):
        return values, False
    return values, True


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
    entries = next(reversed(as_dict(document).values()), document)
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


def live_entries(entries: list[Record], own_key: str, parent_key: str) -> set[int]:
    """The same for a log whose last entry is its leaf. One with no link follows the one before."""
    positions: dict[str, int] = {}
    parents: list[int | None] = []
    for at, entry in enumerate(entries):
        is_root = not at or entry.get(parent_key, "") is None
        parents.append(None if is_root else positions.get(as_str(entry.get(parent_key)), at - 1))
        if name := as_str(entry.get(own_key)):
            positions[name] = at
    return live_branch(parents, len(entries) - 1) if entries else set()
