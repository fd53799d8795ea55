"""Telling a log's format from its content, and reading it."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import islice
from pathlib import Path
from types import ModuleType

from outlast.errors import InputError
from outlast.io.read.fields import Record
from outlast.io.read.folders import is_recording, is_run
from outlast.logs.sessions.formats import opencode_db
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log

Reader = Callable[[LogFile], Iterator[Log]]
# Each format's module and its test. The first that matches wins, so the more particular come first.
FORMATS = {
    "atif": ("atif", "sniff"),
    "opencode": ("opencode", "sniff"),
    "codex": ("codex", "sniff"),
    "gemini-cli": ("gemini_cli", "sniff"),
    "qwen-code": ("qwen_code", "sniff"),
    "pi": ("pi", "sniff"),
    "claude-code": ("claude_code", "sniff"),
    "otel": ("otel", "sniff"),
    "trace": ("trace", "sniff"),
    "mini-swe-agent": ("messages", "is_mini_swe_agent"),
    "openai-messages": ("messages", "sniff"),
}
# The first is enough for most logs, and a trace's lines are long.
_RECORDS_SNIFFED = (5, 15, 50, 1_000)


class NotALog(InputError):
    pass


def is_log(path: Path) -> bool:
    """Whether the content is that of an agent's log or a trace. A recording is one log."""
    return format_of(path) is not None


def format_of(path: Path) -> str | None:
    try:
        return _detect(LogFile(path))[0]
    except InputError:
        return None


def read_logs(path: Path) -> Iterator[Log]:
    """Each session that made a call. Most formats have one to a file."""
    source, found, unknown = LogFile(path), False, ""
    try:
        name, read = _detect(source)
        for log in read(source):
            log.format, log.path = name, path
            log.agents = [agent for agent in log.agents if agent.billed]
            log.faults += [] if found else source.faults
            log.warnings = list(dict.fromkeys(log.warnings))
            unknown = next(iter(log.unknown), unknown)
            if log.main.billed or log.agents:
                found = True
                yield log
    except RecursionError:
        raise InputError(f"{path}: the JSON nests too deeply. Flatten it.") from None
    if not found:
        odd = f", and records of the unknown type {unknown!r}" if unknown else ""
        raise InputError(f"{path}: this {name} log holds no model call{odd}. Choose another.")


def _detect(source: LogFile) -> tuple[str, Reader]:
    path = source.path
    if path.is_dir():
        if is_run(path) or is_recording(path):
            return "trace", _loaded("trace").read
        raise NotALog(f"{path}: this is a folder. Name one log, or use `outlast run {path}`.")
    if opencode_db.is_database(path):
        return "opencode", opencode_db.read
    records: list[Record] = []
    unread = source.records()
    for most in _RECORDS_SNIFFED:
        records += islice(unread, most - len(records))
        for name, (module, sniff) in FORMATS.items():
            if records and getattr(_loaded(module), sniff)(records):
                return name, _loaded(module).read
    raise NotALog(f"{path}: this is not a log that we know. Give one of: {', '.join(FORMATS)}.")


@cache
def _loaded(module: str) -> ModuleType:
    """Only when it is asked, as the last few need much of the package."""
    return import_module(f"outlast.logs.sessions.formats.{module}")
