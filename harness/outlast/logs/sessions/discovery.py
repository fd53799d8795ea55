"""Finding logs: in the folders that the user names, or where each agent keeps them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from outlast.errors import InputError
from outlast.io.read.folders import COMPRESSED, is_recording, is_run
from outlast.io.read.paths import expand_home
from outlast.io.write.terminal import note, progress
from outlast.logs.sessions.detect import NotALog, read_logs
from outlast.logs.sessions.transcript import Log

_LOG_SUFFIXES = ("", ".json", ".jsonl", ".ndjson", ".traj", ".log", ".db", *COMPRESSED)


@dataclass(frozen=True)
class SkippedFile:
    path: str
    reason: str


@dataclass
class LogFinder:
    """The logs under some paths. With none, those that the usual agents keep for this user."""

    paths: Sequence[Path]
    skipped: list[SkippedFile] = field(default_factory=list)
    repeatable: bool = False
    """Whether to go by size alone, as a checkout or a copy gives files other times."""

    def logs(self) -> Iterator[Log]:
        """One at a time, the oldest file first, so that a copy comes after its original."""
        files = self._files() if self.paths else _at_home()
        sizes = {path: _stat(path) for path in files}
        if self.repeatable:
            sizes = {path: (0, size) for path, (_, size) in sizes.items()}
        taken: set[Path] = set()
        with progress(sum(size for _, size in sizes.values()), "B") as advance:
            # A sub-agent's file comes last, as its session may have read it by then.
            for path in sorted(sizes, key=lambda path: (_is_part(path), sizes[path], path)):
                if (real := path.resolve()) not in taken and not _is_companion(path):
                    taken.add(real)
                    for log in self._read(path):
                        taken.update(part.resolve() for part in log.other_files)
                        yield log
                advance(sizes[path][1])

    def skip(self, path: Path, reason: str) -> None:
        within = re.sub(r"^:(?=\d)", "line ", reason.removeprefix(str(path)))
        self.skipped.append(SkippedFile(str(path), within.lstrip(f": {os.sep}")))

    def nothing_found(self) -> InputError:
        if len(self.skipped) == 1 and [Path(self.skipped[0].path)] == [*self.paths]:
            return InputError(f"{self.skipped[0].path}: {self.skipped[0].reason}")
        where = ", ".join(map(str, self.paths)) or "the agents' own folders"
        why = "".join(f"\n  {each.path}: {each.reason}" for each in self.skipped[:10])
        return InputError(
            f"there is no log in {where}. Name a log, or a folder that holds some.{why}"
        )

    def _read(self, path: Path) -> Iterator[Log]:
        try:
            yield from read_logs(path)
        except InputError as error:
            # Nobody should be told to repair a picture that lies beside the logs.
            may_be_log = path.is_dir() or path.suffix.lower() in _LOG_SUFFIXES
            explained = path in self.paths or (may_be_log and not isinstance(error, NotALog))
            self.skip(path, str(error) if explained else "this is not a log that we know.")

    def _files(self) -> Iterator[Path]:
        for path in self.paths:
            if not path.exists():
                raise InputError(f"{path}: no such file or folder. Check the path.")
            if not path.is_dir() or is_run(path):
                yield path
            elif files := list(self._inside(path)):
                yield from files
            else:
                self.skip(path, "there is no log in this folder. Name one that holds some.")

    def _inside(self, folder: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            self.skip(Path(error.filename), f"cannot read it: {error.strerror}.")

        for name, folders, files in os.walk(folder, onerror=unreadable):
            here = Path(name)
            if is_recording(here):
                yield here
            if is_recording(here) or is_run(here) or here.name == ".git":
                folders.clear()
            else:
                yield from (here / file for file in files)


def homes() -> dict[Path, str]:
    """Each folder that an agent keeps its logs in, and the pattern of their names."""
    home = Path.home()

    def given(variables: str, *defaults: Path) -> list[Path]:
        value = next(filter(None, map(os.environ.get, variables.split())), "")
        return [Path(expand_home(value))] if value else [*defaults]

    config, data = (
        given("XDG_CONFIG_HOME", home / ".config")[0],
        given("XDG_DATA_HOME", home / ".local/share")[0],
    )
    claude = given("CLAUDE_CONFIG_DIR", home / ".claude", config / "claude")
    codex, pi = (
        given("CODEX_HOME", home / ".codex")[0],
        given("PI_CODING_AGENT_DIR", home / ".pi/agent")[0],
    )
    opencode = data / "opencode" / given("OPENCODE_DB", Path("opencode*.db"))[0]
    qwen = given("QWEN_RUNTIME_DIR QWEN_HOME", home / ".qwen")[0]
    return {
        **{folder / "projects": "**/*.jsonl*" for folder in claude},
        **{codex / name: "**/*.jsonl*" for name in ("sessions", "archived_sessions")},
        opencode.parent: opencode.name,
        given("PI_CODING_AGENT_SESSION_DIR", pi / "sessions")[0]: "**/*.jsonl",
        given("GEMINI_CLI_HOME", home)[0] / ".gemini/tmp": "*/chats/**/*.json*",
        **{qwen / name: "*/chats/*.json*" for name in ("projects", "tmp")},
    }


def _at_home() -> Iterable[Path]:
    found = {folder: sorted(folder.glob(pattern)) for folder, pattern in homes().items()}
    places = (
        f"{_shortened(folder)}{f' ({len(files):,})' if files else ''}"
        for folder, files in found.items()
    )
    note(f"Looked in {', '.join(places)}.")
    return [path for files in found.values() for path in files]


def _shortened(folder: Path) -> str:
    home = Path.home()
    return str("~" / folder.relative_to(home) if folder.is_relative_to(home) else folder)


def _stat(path: Path) -> tuple[float, int]:
    try:
        return (status := path.stat()).st_mtime, status.st_size
    except OSError:
        return 0, 0  # reading it will say why


def _is_part(path: Path) -> bool:
    return path.name.startswith("agent-") or path.name.count(".") > 1 + (path.suffix in COMPRESSED)


def _is_companion(path: Path) -> bool:
    """What agents keep beside a log, and is none."""
    return (
        path.name.endswith((".meta.json", ".db-wal", ".db-shm"))
        or path.parent.name == "tool-results"
    )
