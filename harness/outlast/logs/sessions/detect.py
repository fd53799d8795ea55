"""Detects a log's format from its content, and reads the log with that format's module."""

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
from outlast.logs.sessions.other_files import is_other_log, why_not_a_log
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log

Reader = Callable[[LogFile], Iterator[Log]]
# Each format has a module, and a function in it that recognises the format's records. The first
# match wins, so the more specific formats come first. An agent's module states its usual folders.
_AGENT_FORMATS = {
    "opencode": ("opencode", "sniff"),
    "codex": ("codex", "sniff"),
    "gemini-cli": ("gemini_cli", "sniff"),
    "qwen-code": ("qwen_code", "sniff"),
    "pi": ("pi", "sniff"),
    "claude-code": ("claude_code", "sniff"),
    "cline": ("cline", "sniff"),
    "copilot-cli": ("copilot_cli", "sniff"),
}
FORMATS = {
    "atif": ("atif", "sniff"),
    **_AGENT_FORMATS,
    "langfuse": ("langfuse", "sniff"),
    "openinference": ("otel", "is_openinference"),
    "otel": ("otel", "sniff"),
    "trace": ("trace", "sniff"),
    "mini-swe-agent": ("messages", "is_mini_swe_agent"),
    "openai-messages": ("messages", "sniff"),
}
# Detection tries this many records in turn. A few are usually enough, and a trace's are long.
_RECORDS_SNIFFED = (5, 15, 50, 1_000)


class NotALog(InputError):
    """The path holds no log of a known format, as opposed to a damaged one."""


def list_of_formats() -> str:
    """Return the sentence that names every format, to follow a refusal."""
    return f"The formats that we read are {', '.join(sorted(FORMATS))}."


def usual_folders() -> dict[Path, str]:
    """Return each folder in which an agent keeps its logs, with the glob pattern of those logs."""
    folders: dict[Path, str] = {}
    for module, _ in sorted(_AGENT_FORMATS.values()):
        folders |= _import_format(module).usual_folders()
    return folders


def is_log(path: Path) -> bool:
    """Whether the content is that of an agent's log or a trace. A recording is one log."""
    return format_of(path) is not None


def format_of(path: Path) -> str | None:
    """Return the name of the log's format, or None if `path` cannot be read as a log."""
    try:
        return require_format(path)
    except InputError:
        return None


def require_format(path: Path) -> str:
    """Return the name of the log's format, or raise the error that says why it has none."""
    return _detect(LogFile(path))[0]


def read_logs(path: Path) -> Iterator[Log]:
    """Yield each session in `path` that made a model call. Most formats have one to a file."""
    source = LogFile(path)
    has_yielded = False
    unknown_type = ""
    try:
        name, read = _detect(source)
        for log in read(source):
            log.format = name
            log.path = path
            log.agents = [agent for agent in log.agents if agent.billed]
            if not has_yielded:  # The file's faults are reported once, with its first session.
                log.faults += source.faults
            log.warnings = list(dict.fromkeys(log.warnings))
            unknown_type = next(iter(log.unknown), unknown_type)
            if log.main.billed or log.agents:
                has_yielded = True
                yield log
    except RecursionError:
        raise InputError(f"{path}: the JSON nests too deeply. Flatten it.") from None
    if not has_yielded:
        detail = f", and records of the unknown type {unknown_type!r}" if unknown_type else ""
        raise InputError(f"{path}: this {name} log holds no model call{detail}. Choose another.")


def _detect(source: LogFile) -> tuple[str, Reader]:
    path = source.path
    if path.is_dir():
        if is_run(path) or is_recording(path):
            return "trace", _import_format("trace").read
        raise InputError(f"{path}: this is a folder. Name one log, or use `outlast run {path}`.")
    if opencode_db.is_database(path):
        return "opencode", opencode_db.read
    try:
        detected = _sniff(source)
        # A few records of another tool's log may look like requests.
        if detected and not (detected[0] == "trace" and is_other_log(path)):
            return detected
    except InputError:
        if not why_not_a_log(path):
            raise
    reason = why_not_a_log(path) or "it is JSON of another kind."
    raise NotALog(f"{path}: this is not a log that we know: {reason} {list_of_formats()}")


def _sniff(source: LogFile) -> tuple[str, Reader] | None:
    records: list[Record] = []
    unread = source.records()
    for most in _RECORDS_SNIFFED:
        records += islice(unread, most - len(records))
        for name, (module, sniff) in FORMATS.items():
            if records and getattr(_import_format(module), sniff)(records):
                return name, _import_format(module).read
    return None


@cache
def _import_format(module: str) -> ModuleType:
    """Import a format's module on first use, as the last few import much of the package."""
    return import_module(f"outlast.logs.sessions.formats.{module}")
