"""A recording: the folder that `outlast record` writes, format 1.

recording.json   {"format", "created", "upstream"}
requests.jsonl   {"time", "path", "request"}, written as each request arrives
responses.jsonl  {"request", "status", "latency_ms", "headers", "response"}, as each one ends.
                 `request` counts the lines of requests.jsonl from 0.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

from outlast.apis.response import Response, read_response
from outlast.errors import InputError
from outlast.inputs.json_files import read_json, read_own_lines
from outlast.inputs.models import check_format
from outlast.providers.secrets import HIDDEN
from outlast.wire.messages import json_bytes

FORMAT = 1
MANIFEST, REQUESTS, RESPONSES = "recording.json", "requests.jsonl", "responses.jsonl"


def is_recording(path: Path) -> bool:
    return (path / MANIFEST).is_file()


class RecordingWriter:
    def __init__(self, folder: Path, upstream: str) -> None:
        self._folder, self._count = folder, 0
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if any(folder.iterdir()):
                raise InputError(f"--out {folder}: this folder is not empty. Name a new one.")
            folder.chmod(0o700)
            created = datetime.now(UTC).isoformat(timespec="seconds")
            with _private(folder / MANIFEST) as manifest:
                _write(manifest, {"format": FORMAT, "created": created, "upstream": upstream})
            self._requests = _private(folder / REQUESTS)
            self._responses = _private(folder / RESPONSES)
        except OSError as error:
            raise InputError(f"--out {folder}: {error.strerror}. Choose another place.") from None

    def request(self, line: dict[str, Any], secrets: Iterable[str]) -> int:
        """Gives its index."""
        _write(self._requests, line, secrets)
        self._count += 1
        return self._count - 1

    def response(self, line: dict[str, Any], secrets: Iterable[str]) -> None:
        _write(self._responses, line, secrets)

    def close(self) -> None:
        self._requests.close()
        self._responses.close()
        if not self._count:  # so that the same command can be tried again
            for name in (MANIFEST, REQUESTS, RESPONSES):
                (self._folder / name).unlink(missing_ok=True)


def read_recording(folder: Path) -> Iterator[tuple[str, Any, Response]]:
    """Each line of requests.jsonl, with its place and its response."""
    check_format(read_json(folder / MANIFEST), FORMAT, folder / MANIFEST, required=True)
    responses: dict[int, Response] = {}
    for number, line in read_own_lines(folder / RESPONSES):
        try:
            read = read_response(line["response"], dict(line["headers"]), int(line["status"]))
            responses[int(line["request"])] = replace(read, latency_ms=float(line["latency_ms"]))
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            raise InputError(
                f"{folder / RESPONSES}:{number}: this line is damaged. Remove it."
            ) from None
    for index, (number, line) in enumerate(read_own_lines(folder / REQUESTS)):
        yield f"{folder / REQUESTS}:{number}", line, responses.pop(index, Response())


def _private(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb")


def _write(file: BinaryIO, line: Any, secrets: Iterable[str] = ()) -> None:
    data = json_bytes(line)
    for secret in secrets:
        data = data.replace(json_bytes(secret)[1:-1], HIDDEN.encode())
    file.write(data + b"\n")
    file.flush()
