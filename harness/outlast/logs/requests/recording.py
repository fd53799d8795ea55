"""Writes and reads a recording, which is the folder that `outlast record` makes.

Format 1 has three files:

recording.json   {"format", "created", "upstream"}
requests.jsonl   {"time", "path", "request", "index"}, written as each request arrives
responses.jsonl  {"request", "status", "latency_ms", "headers", "response"}, as each one ends.
                 `request` is that `index`, or else counts the lines of requests.jsonl from 0.
                 If a stream went on after its last event, a later line replaces the first.
"""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from outlast.bench.ledger.writer import keep_out_of_git
from outlast.errors import InputError
from outlast.io.read.folders import RECORDING_MANIFEST, member
from outlast.io.read.json_files import DamagedLine, read_json, read_json_lines, yield_damage
from outlast.io.read.models import check_format
from outlast.io.write.saving import write_failure
from outlast.llm.prompt.messages import json_bytes
from outlast.llm.protocols.response import Response, read_response
from outlast.logs.requests.damage import DamageWarnings

FORMAT = 1
REQUESTS = "requests.jsonl"
RESPONSES = "responses.jsonl"


class RecordingWriter:
    """Starts a recording in an empty folder that only its owner can read, and appends to it."""

    def __init__(self, folder: Path, upstream: str) -> None:
        self._folder = folder
        self.count = 0
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise InputError(f"--out {folder}: this folder is not empty. Name a new one.")
            folder.chmod(0o700)
            keep_out_of_git(folder)
            created = datetime.now(UTC).isoformat(timespec="seconds")
            with closing(_LineWriter(folder / RECORDING_MANIFEST)) as manifest:
                manifest.add(
                    json_bytes({"format": FORMAT, "created": created, "upstream": upstream})
                )
            self._requests = _LineWriter(folder / REQUESTS)
            self._responses = _LineWriter(folder / RESPONSES)
        except OSError as error:
            raise write_failure(f"--out {folder}", error, "Choose another place.") from None

    def request(self, line: bytes) -> int:
        """Append a line to requests.jsonl, and return the index of that request."""
        self._requests.add(line)
        self.count += 1
        return self.count - 1

    def response(self, line: bytes) -> None:
        """Append a line to responses.jsonl."""
        self._responses.add(line)

    def close(self) -> None:
        """Close the files. Delete them if no request came, so that the folder can be used again."""
        self._requests.close()
        self._responses.close()
        if not self.count:
            for name in (RECORDING_MANIFEST, REQUESTS, RESPONSES):
                (self._folder / name).unlink(missing_ok=True)


class _LineWriter:
    """A new file that only its owner can read. A line that fails to be written leaves no trace."""

    def __init__(self, path: Path) -> None:
        # A buffer would keep a refused line, and write it later under another's number.
        self._file = io.FileIO(path, "x", opener=partial(os.open, mode=0o600))
        self._size = 0

    def add(self, line: bytes) -> None:
        rest = memoryview(line + b"\n")
        self._file.seek(self._size)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            self._file.truncate(self._size)
            raise
        self._size = self._file.tell()

    def close(self) -> None:
        self._file.close()


def read_recording(folder: Path) -> Iterator[tuple[str, Any, Response]]:
    """Yield the place, the record and the response of each line of requests.jsonl.

    The record of a line that is not JSON is a `DamagedLine`.
    """
    manifest = member(folder, RECORDING_MANIFEST)
    check_format(read_json(manifest), FORMAT, manifest, required=True)
    responses = _read_responses(member(folder, RESPONSES))
    path = member(folder, REQUESTS)
    lines = read_json_lines(path, yield_damage, limit=sys.maxsize)
    for position, (number, record) in enumerate(lines):
        response = Response()
        if isinstance(record, dict):
            # Damage can join or split lines, so the position is used only if there is no index.
            index = record["index"] if type(record.get("index")) is int else position
            response = responses.pop(index, response)
        yield f"{path}:{number}", record, response


def _read_responses(path: Path) -> dict[int, Response]:
    """Return each response by the index of its request, and warn about damaged lines."""
    responses = {}
    damage = DamageWarnings()
    for number, line in read_json_lines(path, yield_damage, limit=sys.maxsize):
        if isinstance(line, DamagedLine):
            damage.add(line.problem, is_unfinished=line.is_unfinished)
            continue
        try:
            response = read_response(line["response"], dict(line["headers"]), int(line["status"]))
            latency_ms = float(line["latency_ms"])
            responses[int(line["request"])] = replace(response, latency_ms=latency_ms)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            damage.add(f"{path}:{number}: this is not a response.")
    damage.show()
    return responses
