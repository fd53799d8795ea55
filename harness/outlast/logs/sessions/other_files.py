"""Recognises files that are no log of a format that we read, so that a refusal can say why."""

import re
from contextlib import closing, suppress
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.text import read_lines

SCENARIO = "it is a scenario. Play it with `outlast run`."
PLAIN_TEXT = "it is not JSON."
EMPTY = "it is empty."
_HEAD_BYTES = 262_144
_OTHER_LOGS = {
    "a log of Inspect": rb'(?s)\APK\x03\x04.*_journal/|\A\s*\{[^{]*"eval"\s*:\s*\{',
    "Aider's chat history": rb"\A\s*# aider chat started",
    "a HAR file": rb'\A\s*\{\s*"log"\s*:\s*\{',
    "a log of Kimi Code": rb'\A\{\s*"type":\s*"metadata".*"protocol_version"',
}
# The first pattern that the start of the file matches gives the reason.
_REASONS = {
    rb"\APK\x03\x04": "it is a zip archive. Unpack it, and name the folder.",
    rb"(?s)\A.{257}ustar": "it is a tar archive. Unpack it, and name the folder.",
    rb"\ASQLite format": "it is a database, but not OpenCode's.",
    rb"\APAR1": "it is a Parquet file. Export it as JSON.",
    rb"\A(%PDF|[^{\[]{0,200}[\x00-\x08])": "it is a binary file.",
    rb"\A\s*\Z": EMPTY,
    rb'(?m)^turns\s*:|\A# Made by `outlast import`|(?s:\A\s*\{.*"turns"\s*:\s*\[)': SCENARIO,
    rb'\A"?[\w. -]+"?(,"?[\w. -]*"?){3,}\r?\n': "it is a CSV file. Export it as JSON.",
}
_STARTS_JSON = re.compile(rb'(?m)^\s*(\{\s*["}]|\[\s*[\[{\]])')


def why_not_a_log(path: Path) -> str | None:
    """Return a clause that says what else the file is, or None if it may be a log of JSON."""
    if (head := _head(path)) is None:
        return None
    matches = (reason for pattern, reason in _REASONS.items() if re.search(pattern, head))
    return _other_log(head) or next(matches, None if _STARTS_JSON.search(head) else PLAIN_TEXT)


def may_be_scenario(path: Path) -> bool:
    """Whether a file that is neither a log nor a sound scenario may be meant as a scenario."""
    reason = why_not_a_log(path)
    return reason in (SCENARIO, EMPTY) or (reason == PLAIN_TEXT and not path.suffix)


def is_other_log(path: Path) -> bool:
    """Whether the file is the log of a tool that we know of, and do not read."""
    return bool(_other_log(_head(path) or b""))


def _other_log(head: bytes) -> str | None:
    names = (name for name, pattern in _OTHER_LOGS.items() if re.search(pattern, head))
    return next((f"it is {name}." for name in names), None)


def _head(path: Path) -> bytes | None:
    """Return the start of the file, or None if it cannot be opened or decompressed."""
    head = bytearray()
    with suppress(InputError), closing(read_lines(path)) as lines:
        while len(head) < _HEAD_BYTES and (line := next(lines, None)):
            head += line[:_HEAD_BYTES]
        return bytes(head)
    return None
