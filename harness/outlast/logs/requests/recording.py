"""A recording: the folder that `outlast record` writes, format 1.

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
from outlast.io.read.json_files import read_json
from outlast.io.read.models import check_format
from outlast.io.write.saving import write_failure
from outlast.llm.prompt.messages import json_bytes
from outlast.llm.protocols.response import Response, read_response
from outlast.logs.requests.lines import Damaged, read_records, warn_of

FORMAT = 1
MANIFEST, REQUESTS, RESPONSES = RECORDING_MANIFEST, "requests.jsonl", "responses.jsonl"


class RecordingWriter:
    def __init__(self, folder: Path, upstream: str) -> None:
        self._folder, self.count = folder, 0
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise InputError(f"--out {folder}: this folder is not empty. Name a new one.")
            folder.chmod(0o700)
            keep_out_of_git(folder)
            created = datetime.now(UTC).isoformat(timespec="seconds")
            with closing(_WholeLines(folder / MANIFEST)) as manifest:
                manifest.add(
                    json_bytes({"format": FORMAT, "created": created, "upstream": upstream})
                )
            self._requests = _WholeLines(folder / REQUESTS)
            self._responses = _WholeLines(folder / RESPONSES)
        except OSError as error:
            raise write_failure(f"--out {folder}", error, "Choose another place.") from None

    def request(self, line: bytes) -> int:
        """Gives its index."""
        self._requests.add(line)
        self.count += 1
        return self.count - 1

    def response(self, line: bytes) -> None:
        self._responses.add(line)

    def close(self) -> None:
        self._requests.close()
        self._responses.close()
        if not self.count:  # so that the same command can be tried again
            for name in (MANIFEST, REQUESTS, RESPONSES):
                (self._folder / name).unlink(missing_ok=True)


class _WholeLines:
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
    """Each line of requests.jsonl, with its place and its response."""
    manifest, asked, answered = (member(folder, name) for name in (MANIFEST, REQUESTS, RESPONSES))
    check_format(read_json(manifest), FORMAT, manifest, required=True)
    responses: dict[int, Response] = {}
    damaged = []
    for number, line in read_records(answered, sys.maxsize):
        if isinstance(line, Damaged):
            damaged.append(line)
            continue
        try:
            read = read_response(line["response"], dict(line["headers"]), int(line["status"]))
            responses[int(line["request"])] = replace(read, latency_ms=float(line["latency_ms"]))
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            damaged.append(Damaged(f"{answered}:{number}: this is not a response."))
    warn_of(damaged)
    for count, (number, line) in enumerate(read_records(asked, sys.maxsize)):
        if not isinstance(line, dict):
            yield f"{asked}:{number}", line, Response()
            continue
        # Damage can join or split lines, so a count of them is only the second choice.
        index = given if type(given := line.get("index")) is int else count
        yield f"{asked}:{number}", line, responses.pop(index, Response())
