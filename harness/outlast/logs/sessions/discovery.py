"""Finds session logs, in the paths that the user names or in the folders where agents keep them."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from outlast.errors import InputError
from outlast.io.read.folders import COMPRESSED, is_recording, is_run
from outlast.io.write.terminal import note, progress
from outlast.logs.sessions.detect import NotALog, list_of_formats, read_logs, usual_folders
from outlast.logs.sessions.transcript import Log
from outlast.logs.sessions.workers import work_on_files

Result = TypeVar("Result")

_LOG_SUFFIXES = ("", ".json", ".jsonl", ".ndjson", ".traj", ".log", ".db", *COMPRESSED)
_BESIDE_CLINE_TASK = ("api_conversation_history.json", "task_metadata.json")
_MOST_NAMED = 10
_BYTES_WORTH_A_WORKER = 4_000_000


@dataclass(frozen=True)
class SkippedFile:
    """A file or folder that gave no log, and why."""

    path: str
    reason: str


@dataclass
class LogFinder:
    """Reads the logs under `paths`, or with no paths, those in the agents' default folders."""

    paths: Sequence[Path]
    skipped: list[SkippedFile] = field(default_factory=list)
    repeatable: bool = False
    """Whether to order files by size alone, since a checkout or a copy changes their times."""
    ignored: Iterable[Path] = ()
    """The real paths of files that are known to be something else."""

    def logs(self) -> Iterator[Log]:
        """Yield the logs, the oldest file first, so that a copy comes after its original."""
        sizes = self._sizes_in_order()
        already_read = set(self.ignored)
        with progress(sum(sizes.values()), "B") as advance:
            for path, size in sizes.items():
                if (real_path := path.resolve()) not in already_read:
                    already_read.add(real_path)
                    for log in self._read(path):
                        already_read.update(part.resolve() for part in log.other_files)
                        yield log
                advance(size)

    def map(self, work: Callable[[Log], Result], jobs: int) -> Iterator[Result]:
        """Yield `work(log)` for each of `logs()`, in that order, reading on up to `jobs` processes.

        `work` and its results are pickled. A result should be far smaller than its log.
        """
        sizes = self._sizes_in_order()
        real_paths = {path: path.resolve() for path in sizes}
        already_read = set(self.ignored)
        total = sum(sizes.values())
        unread = (path for path in sizes if real_paths[path] not in already_read)
        jobs = max(1, min(jobs, total // _BYTES_WORTH_A_WORKER))
        with progress(total, "B") as advance:
            for file in work_on_files(work, unread, sizes, jobs):
                # A worker may have read a file before it was known to be part of another log.
                if real_paths[file.path] in already_read:
                    continue
                already_read.update([real_paths[file.path], *file.other_files])
                yield from file.results
                if file.work_error:
                    raise file.work_error
                if file.read_error:
                    self._skip_unreadable(file.path, file.read_error)
                advance(sizes[file.path])

    def skip(self, path: Path, reason: str) -> None:
        """Add `path` to `skipped`, without repeating the path at the start of the reason."""
        detail = re.sub(r"^:(?=\d)", "line ", reason.removeprefix(str(path)))
        self.skipped.append(SkippedFile(str(path), detail.lstrip(f": {os.sep}")))

    def nothing_found(self) -> InputError:
        """Return the error to raise if there was no log, with the reasons for skipping files."""
        if len(self.skipped) == 1 and [Path(self.skipped[0].path)] == [*self.paths]:
            return InputError(f"{self.skipped[0].path}: {self.skipped[0].reason}")
        where = ", ".join(map(str, self.paths)) or "the agents' own folders"
        why = "".join(f"\n  {file.path}: {file.reason}" for file in self.skipped[:_MOST_NAMED])
        formats = "" if list_of_formats() in why else f"\n{list_of_formats()}"
        return InputError(
            f"there is no log in {where}. Name a log, or a folder that holds some.{why}{formats}"
        )

    def _sizes_in_order(self) -> dict[Path, int]:
        """Return the size of each file that may be a log, in the order in which they are read."""
        files = self._files() if self.paths else _files_in_default_folders()
        stats = {
            path: _stat(path) for path in files if [path] == [*self.paths] or not _is_sidecar(path)
        }
        if self.repeatable:
            stats = {path: stat._replace(modified=0) for path, stat in stats.items()}
        # A sub-agent's file comes last, as its session may have read it by then.
        ordered = sorted(stats, key=lambda path: (_may_be_part_of_session(path), stats[path], path))
        return {path: stats[path].size for path in ordered}

    def _read(self, path: Path) -> Iterator[Log]:
        try:
            yield from read_logs(path)
        except InputError as error:
            self._skip_unreadable(path, error)

    def _skip_unreadable(self, path: Path, error: InputError) -> None:
        # Nobody should be told to repair a picture that lies beside the logs.
        may_be_log = path.is_dir() or path.suffix.lower() in _LOG_SUFFIXES
        if path in self.paths:
            self.skip(path, str(error))
        elif may_be_log or isinstance(error, NotALog):
            self.skip(path, str(error).removesuffix(f" {list_of_formats()}"))
        else:
            self.skip(path, "this is not a log that we know.")

    def _files(self) -> Iterator[Path]:
        for path in self.paths:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder. Check the path.")
            if not path.is_dir() or is_run(path):
                yield path
            elif files := list(self._walk(path)):
                yield from files
            else:
                self.skip(path, "there is no log in this folder. Name one that holds some.")

    def _walk(self, folder: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            self.skip(Path(error.filename), f"cannot read it: {error.strerror}.")

        for name, folders, files in os.walk(folder, onerror=unreadable):
            here = Path(name)
            if is_recording(here):
                folders.clear()
                yield here
            elif is_run(here) or here.name == ".git":
                folders.clear()
            else:
                yield from (here / file for file in files)


def _files_in_default_folders() -> Iterable[Path]:
    """Return the logs in the agents' own folders, and tell the user which folders those are."""
    files: list[Path] = []
    places = []
    for folder, pattern in usual_folders().items():
        matches = sorted(folder.glob(pattern))
        files += matches
        places.append(with_tilde(folder) + (f" ({len(matches):,})" if matches else ""))
    note(f"Looked in {', '.join(places)}.")
    return files


def with_tilde(folder: Path) -> str:
    """Return a path for people to read, with `~` for the home folder."""
    home = Path.home()
    return str("~" / folder.relative_to(home) if folder.is_relative_to(home) else folder)


class _FileStat(NamedTuple):
    modified: float
    size: int


def _stat(path: Path) -> _FileStat:
    try:
        status = path.stat()
    except OSError:
        return _FileStat(0, 0)  # Reading the file will report the error.
    return _FileStat(status.st_mtime, status.st_size)


def _may_be_part_of_session(path: Path) -> bool:
    """Whether the name is like a sub-agent's: agent-1.jsonl, or one with an extra dotted part."""
    usual_dots = 2 if path.suffix in COMPRESSED else 1
    return path.name.startswith("agent-") or path.name.count(".") > usual_dots


def _is_sidecar(path: Path) -> bool:
    """Whether this is a file that agents keep beside a log, and that is not a log itself."""
    if path.name in _BESIDE_CLINE_TASK:
        return path.with_name("ui_messages.json").exists()
    return (
        path.name.endswith((".meta.json", ".db-wal", ".db-shm"))
        or path.parent.name == "tool-results"
    )
