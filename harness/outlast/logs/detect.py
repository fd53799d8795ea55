"""Telling a log's format from its content, and reading it."""

from collections.abc import Callable
from pathlib import Path

from outlast.errors import InputError
from outlast.inputs.fields import Record
from outlast.ledger.folder import is_run
from outlast.logs.formats import atif, claude_code, codex, messages, opencode, pi, trace
from outlast.logs.records import read_records
from outlast.logs.transcript import Log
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
        return TRACE if is_recording(path) or is_run(path) else None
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
