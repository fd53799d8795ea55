"""Telling a log's format from its content, and reading it."""

import os
from collections.abc import Callable
from pathlib import Path

from outlast.display.terminal import note, warn
from outlast.errors import InputError
from outlast.inputs.fields import Record
from outlast.logs.formats import atif, claude_code, codex, messages, opencode, pi, trace
from outlast.logs.records import read_records
from outlast.logs.transcript import Log
from outlast.traces.read import is_trace_folder
from outlast.traces.recording import is_recording

TRACE = "trace"
# The first that matches wins, so the more particular come first.
FORMATS: dict[str, tuple[Callable[[list[Record]], bool], Callable[[list[Record], Path], Log]]] = {
    "atif": (atif.matches, atif.read),
    "opencode": (opencode.matches, opencode.read),
    "codex": (codex.matches, codex.read),
    "pi": (pi.matches, pi.read),
    "claude-code": (claude_code.matches, claude_code.read),
    TRACE: (trace.matches, trace.read),
    "mini-swe-agent": (messages.is_mini_swe_agent, messages.read),
    "openai-messages": (messages.matches, messages.read),
}
_FIRST_LINES = 5  # enough for most logs; a trace's lines are long


def detect(path: Path) -> str | None:
    if path.is_dir():
        return TRACE if is_trace_folder(path) else None
    for most in (_FIRST_LINES, None):
        records = read_records(path, lambda _: None, most)
        for name, (matches, _) in FORMATS.items():
            if records and matches(records):
                return name
    return None


def read_log(path: Path) -> Log:
    name = detect(path)
    if name is None and path.is_dir():
        raise InputError(f"{path}: this is a folder. Name one log, or use `outlast run {path}`.")
    if name is None:
        raise InputError(
            f"{path}: this is not a log that we know. Give one of: {', '.join(FORMATS)}."
        )
    warnings: list[str] = []
    try:
        log = FORMATS[name][1]([] if name == TRACE else read_records(path, warnings.append), path)
    except RecursionError:
        raise InputError(f"{path}: the JSON nests too deeply. Flatten it.") from None
    if not log.main.replies:
        odd = "".join(f", and records of the unknown type {kind!r}" for kind in [*log.unknown][:1])
        raise InputError(f"{path}: this {name} log holds no model call{odd}. Choose another.")
    log.format = name
    log.agents = [agent for agent in log.agents if agent.replies]
    log.warnings = list(dict.fromkeys([*warnings, *log.warnings]))
    return log


def is_log(path: Path) -> bool:
    """Whether the content is that of an agent's log or a trace. A recording is one log."""
    try:
        return detect(path) is not None
    except InputError:
        return False


def find_logs(folder: Path) -> list[Path]:
    """The logs anywhere in a folder, but for the files that are part of another log."""
    logs, parts, skipped = [], set(), []
    for path in _candidates(folder):
        try:
            parts |= {part.resolve() for part in read_log(path).other_files}
            logs.append(path)
        except InputError as error:
            if is_log(path):
                warn(f"{error} It is skipped.")
            else:
                skipped.append(path)
    if skipped:
        more = f" and {len(skipped) - 1:,} more" if skipped[1:] else ""
        note(f"Skipped what is no log: {skipped[0]}{more}.")
    if not logs:
        raise InputError(f"{folder}: there is no log in this folder. Name one that holds some.")
    return [path for path in logs if path.resolve() not in parts]


def _candidates(folder: Path) -> list[Path]:
    found = []
    for name, folders, files in os.walk(folder):
        here = Path(name)
        if is_recording(here):
            found.append(here)
        if is_trace_folder(here) or here.name == ".git":
            folders.clear()
        else:
            found += [here / file for file in files]
    return sorted(found)
