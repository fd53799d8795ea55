"""Writes a run folder. Each line is on disk before the next call starts."""

import json
import os
import re
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from filelock import FileLock, Timeout

from outlast.bench.ledger.folder import MANIFEST, TRACE, TRIALS, USAGE, read_manifest
from outlast.bench.ledger.records import CallRecord, Manifest, TrialEnd
from outlast.bench.ledger.request_log import EncodedRequest
from outlast.errors import CutShort, InputError
from outlast.io.read import limits
from outlast.io.read.folders import member
from outlast.io.read.text import read_lines
from outlast.io.write.saving import (
    PRIVATE_FILE,
    USUAL_FILE,
    make_private_folder,
    save,
    write_failure,
)
from outlast.llm.prompt.messages import json_bytes

RESULTS = Path("results")
LOCK = ".lock"
GITIGNORE = ".gitignore"
_DEFAULT_PARENTS = (RESULTS, RESULTS / "nightly")
_DEFAULT_NAME = re.compile(r"\d{8}-\d{6}-")
_LOGS = (TRACE, USAGE, TRIALS)
_VALUE_ID = re.compile(rb'\{"id":"([^"]*)')


class LedgerEntry(NamedTuple):
    """What is written for one finished call."""

    record: CallRecord
    traced: EncodedRequest | None
    """The call's request, or None if the trace has it already or no trace is kept."""


class RunWriter:
    """Appends to the files of a run folder, from any thread. `open_folder` makes one."""

    def __init__(self, folder: Path, files: dict[str, BinaryIO], stored: set[str]) -> None:
        self._folder = folder
        self._files = files
        # These stand for the values that the trace holds, in half the memory of their ids.
        self._id_hashes = set(map(hash, stored))
        self._lock = threading.Lock()

    def add(self, entry: LedgerEntry | TrialEnd) -> None:
        """Write a finished call, or the end of a trial."""
        with self._lock:
            if isinstance(entry, TrialEnd):
                self._append(TRIALS, json_bytes(entry.model_dump()) + b"\n")
                return
            # The trace goes first: a resume can rebuild the usage line from it.
            if traced := entry.traced:
                new_values = [
                    line for id_, line in traced.values.items() if hash(id_) not in self._id_hashes
                ]
                self._id_hashes.update(map(hash, traced.values))
                self._append(TRACE, b"".join([*new_values, traced.line]))
            self._append(USAGE, json_bytes(entry.record.as_dict()) + b"\n")

    def amend(self, manifest: Manifest) -> None:
        """Replace run.json."""
        try:
            _write_manifest(self._folder, manifest)
        except OSError as error:
            raise write_failure(self._folder, error, "Check its permissions.") from None

    def _append(self, name: str, data: bytes) -> None:
        try:
            while data:
                data = data[self._files[name].write(data) :]
        except OSError as error:
            for file in self._files.values():
                file.close()  # Nothing may be written after a partial line.
            problem = f"{self._folder / name}: cannot write: {error.strerror}"
            raise CutShort(f"{problem}. Make room for it.") from None


def default_folder(subject: str, parent: Path = RESULTS) -> Path:
    """Return a path in `parent` that does not exist yet, named <time>-<subject>."""
    name = re.sub(r"[^\w.-]+", "-", subject)[:60]
    first = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    paths = (parent / (first if number == 1 else f"{first}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def keep_out_of_git(folder: Path) -> None:
    """Give a private folder a .gitignore for itself, if `default_folder` chose its place.

    A folder that the user named gets none, because it may be a baseline that is to be committed.
    """
    if folder.parent in _DEFAULT_PARENTS and _DEFAULT_NAME.match(folder.name):
        save(folder / GITIGNORE, [b"*\n"], private=True)


def holds_private_text(manifest: Manifest) -> bool:
    """Whether the run's folder holds the text of a log, or of a hidden file such as `.env`."""
    scenarios = manifest.scenarios.values()
    return any(scenario.imported or scenario.includes_hidden_files for scenario in scenarios)


def refuse_if_taken(folder: Path) -> None:
    """Raise if `folder` is a file, or already holds a run."""
    try:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"--out {folder}: this is a file. Name a new folder.")
        files = [member(folder, name) for name in (MANIFEST, *_LOGS)]
        if any(file.exists() and file.stat().st_size for file in files):
            raise InputError(
                f"--out {folder}: it already holds a run. Name a new folder, or use --resume."
            )
    except OSError as error:
        raise InputError(f"--out {folder}: {error.strerror}. Name another folder.") from None


@contextmanager
def open_folder(folder: Path, new: Manifest | None) -> Iterator[RunWriter]:
    """Lock `folder` and yield its writer. Start the run `new`, or if that is None, resume."""
    private = holds_private_text(new or read_manifest(folder))
    with ExitStack() as stack:
        try:
            if private:
                make_private_folder(folder, (MANIFEST, *_LOGS, LOCK, GITIGNORE))
                keep_out_of_git(folder)
            else:
                folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder / LOCK, blocking=False))
            stack.callback((folder / LOCK).unlink, missing_ok=True)
            if new:
                refuse_if_taken(folder)
            for name in (MANIFEST, *_LOGS) if private else ():
                with suppress(FileNotFoundError, PermissionError):
                    member(folder, name).chmod(PRIVATE_FILE)
            mode = PRIVATE_FILE if private else USUAL_FILE
            files = {name: stack.enter_context(_open_log(folder / name, mode)) for name in _LOGS}
            if new:
                _write_manifest(folder, new)
        except Timeout:
            raise InputError(
                f"{folder}: another process is writing to this folder. Wait for it to finish."
            ) from None
        except OSError as error:
            raise write_failure(folder, error, "Use another.") from None
        yield RunWriter(folder, files, _stored_ids(folder / TRACE))


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    text = json.dumps(manifest.model_dump(mode="json"), indent=2)
    save(folder / MANIFEST, [text.encode(), b"\n"], private=holds_private_text(manifest))


def _open_log(path: Path, mode: int) -> BinaryIO:
    """Open a JSON Lines file for appending after its last whole line. A new file gets `mode`."""
    existing = member(path.parent, path.name)
    if existing != path:
        existing.rename(path)
    path.touch(mode)
    if _was_converted(path):
        lines = read_lines(path, sys.maxsize)
        save(path, (re.sub(rb"\r\Z", b"\n", line) for line in lines))
    _end_at_whole_line(path)
    return path.open("ab", buffering=0)


def _was_converted(path: Path) -> bool:
    """Whether the file was compressed, or saved in another encoding or with carriage returns."""
    with path.open("rb") as file:
        first_line = file.readline(limits.REQUEST_BYTES)
    return first_line[:2] not in (b'{"', b"{", b"") or b"\r{" in first_line


def _end_at_whole_line(path: Path) -> None:
    """End the last line if only its line feed is missing, and remove it if more is missing."""
    last_line = b"".join(deque(read_lines(path, sys.maxsize), maxlen=1))
    if not last_line or last_line.endswith(b"\n"):
        return
    with path.open("rb+") as file:
        file.seek(0, os.SEEK_END)
        try:
            json.loads(last_line)
            file.write(b"\n")
        except ValueError:
            file.truncate(file.tell() - len(last_line))


def _stored_ids(trace: Path) -> set[str]:
    """Return the ids of the values in trace.jsonl, without the cost of parsing their bodies."""
    lines = read_lines(trace, sys.maxsize)
    return {match[1].decode() for match in map(_VALUE_ID.match, lines) if match}
