"""Writing a run folder. Each line is on disk before the next call starts."""

import json
import os
import re
import sys
import threading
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
from outlast.io.read.folders import member
from outlast.io.read.text import read_byte_lines, read_lines
from outlast.io.write.saving import (
    PRIVATE_FILE,
    USUAL_FILE,
    make_private_folder,
    save,
    write_failure,
)
from outlast.llm.prompt.messages import json_bytes

RESULTS = Path("results")
LOCK, GITIGNORE = ".lock", ".gitignore"
_DEFAULT_PARENTS = (RESULTS, RESULTS / "nightly")
_DEFAULT_NAME = re.compile(r"\d{8}-\d{6}-")
_LOGS = (TRACE, USAGE, TRIALS)
_VALUE_LINE = b'{"id":"'


class LedgerEntry(NamedTuple):
    """One finished call."""

    record: CallRecord
    traced: EncodedRequest | None
    """None if the trace has it already, or if no trace is kept."""


class RunWriter:
    def __init__(self, folder: Path, files: dict[str, BinaryIO], stored: set[str]) -> None:
        self._folder, self._files = folder, files
        self._stored = set(map(hash, stored))  # half the room of the ids themselves
        self._lock = threading.Lock()

    def add(self, entry: LedgerEntry | TrialEnd) -> None:
        with self._lock:
            if isinstance(entry, TrialEnd):
                self._append(TRIALS, json_bytes(entry.model_dump()) + b"\n")
                return
            # The trace goes first: a resume can rebuild the usage line from it.
            if traced := entry.traced:
                new = [line for id_, line in traced.values.items() if hash(id_) not in self._stored]
                self._stored.update(map(hash, traced.values))
                self._append(TRACE, b"".join([*new, traced.line]))
            self._append(USAGE, json_bytes(entry.record.as_dict()) + b"\n")

    def amend(self, manifest: Manifest) -> None:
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
                file.close()  # nothing may follow a torn line
            problem = f"{self._folder / name}: cannot write: {error.strerror}"
            raise CutShort(f"{problem}. Make room for it.") from None


def default_folder(subject: str, parent: Path = RESULTS) -> Path:
    """A name that is free, of the form <time>-<subject>."""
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
    return any(each.imported or each.includes_hidden_files for each in manifest.scenarios.values())


def refuse_if_taken(folder: Path) -> None:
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
    """Hold the folder: start the run `new` in it, or with None, go on with the one there."""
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
            files = {name: stack.enter_context(_continued(folder / name, mode)) for name in _LOGS}
            if new:
                _write_manifest(folder, new)
        except Timeout:
            raise InputError(f"{folder}: another process holds it. Wait for that to end.") from None
        except OSError as error:
            raise write_failure(folder, error, "Use another.") from None
        yield RunWriter(folder, files, _stored_ids(folder / TRACE))


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    text = json.dumps(manifest.model_dump(mode="json"), indent=2)
    save(folder / MANIFEST, [text.encode(), b"\n"], private=holds_private_text(manifest))


def _continued(path: Path, mode: int) -> BinaryIO:
    """Open for appending, after the last whole line. A new file gets `mode`."""
    if (found := member(path.parent, path.name)) != path:
        found.rename(path)
    path.touch(mode)
    with path.open("rb") as file:
        resaved = file.read(2) not in (b'{"', b"{", b"")
    if resaved:  # compressed, or by an editor in another encoding
        save(path, (line.encode(errors="backslashreplace") for _, line in read_lines(path)))
    with path.open("rb+") as file:
        last = b"\n"
        for last in read_byte_lines(path, sys.maxsize):  # noqa: B007
            pass
        file.seek(0, os.SEEK_END)
        if not last.endswith(b"\n"):
            try:
                json.loads(last)
                file.write(b"\n")
            except ValueError:
                file.truncate(file.tell() - len(last))
    return path.open("ab", buffering=0)


def _stored_ids(trace: Path) -> set[str]:
    lines = read_byte_lines(trace, sys.maxsize)
    return {line.split(b'"', 4)[3].decode() for line in lines if line.startswith(_VALUE_LINE)}
