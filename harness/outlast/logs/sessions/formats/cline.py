"""Reads Cline's sessions.

A session is one JSON document of Anthropic's content blocks, with the usage on each reply. Tasks
from before that format are read by `cline_tasks`.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, at, objects
from outlast.io.read.paths import env_path
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import as_time, count, dollars, text, whole_prompt
from outlast.logs.sessions.formats import cline_tasks
from outlast.logs.sessions.formats.blocks import add_reply_blocks, answer_blocks
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    ModelCall,
    Transcript,
    UserMessage,
    paragraphs,
)

_EDITOR_SETTINGS = {"darwin": "Library/Application Support", "win32": "AppData/Roaming"}
_EXTENSION_TASKS = "Code/User/globalStorage/saoudrizwan.claude-dev/tasks"
_SHARE_LEFT_BY_COMPACTION = 0.6


def usual_folders() -> dict[Path, str]:
    """Return each folder in which Cline keeps its logs, with their glob pattern."""
    data = env_path("CLINE_DATA_DIR") or (env_path("CLINE_DIR") or Path.home() / ".cline") / "data"
    editor = Path.home() / _EDITOR_SETTINGS.get(sys.platform, ".config")
    tasks = dict.fromkeys((data / "tasks", editor / _EXTENSION_TASKS), "*/ui_messages.json")
    return {data / "sessions": "*/*.messages.json*", **tasks}


def sniff(records: list[Record]) -> bool:
    document = records[0]
    messages = objects(document.get("messages"))
    has_header = bool(messages) and {"version", "sessionId"} <= document.keys()
    has_usage = any("inputTokens" in as_dict(message, "metrics") for message in messages)
    return has_header or has_usage or cline_tasks.sniff(records)


def read(source: LogFile) -> Iterator[Log]:
    records = list(source.records())
    if cline_tasks.sniff(records):
        yield cline_tasks.read_task(records, source.path)
    else:
        yield from map(_read_session, records)


def _read_session(document: Record) -> Log:
    log = Log(session=as_str(document.get("sessionId")))
    transcript = log.main
    transcript.instruct(text(document.get("system_prompt")))
    transcript.directory = cline_tasks.working_directory(paragraphs(*transcript.system))
    asked_at = None
    for message in objects(document.get("messages")):
        content, time = _with_files_as_text(message.get("content")), as_time(message.get("ts"))
        if message.get("role") == "assistant":
            model, usage = as_str(at(message, "modelInfo.id")), _usage(as_dict(message, "metrics"))
            _note_any_compaction(log, usage)
            # A reply's own time is that of its end.
            reply = ModelCall(asked_at or time, model, usage, as_str(message.get("id")))
            add_reply_blocks(transcript, transcript.reply(reply), content, log)
            asked_at = None
        else:
            transcript.user(answer_blocks(transcript, content))
            asked_at = time
    if _lacks_writes(transcript):
        log.faults.append(
            "Cline logged hits in Claude's cache, but no writes. At list prices, what was written "
            "counts as plain input, which costs a fifth less."
        )
    return log


def _with_files_as_text(content: Any) -> Any:
    """Return a message's content, with each file that the user attached as the text that it is."""
    if not isinstance(content, list):
        return content
    return [
        paragraphs(as_str(block.get("path")), text(block.get("content")))
        if at(block, "type") == "file" and "content" in block
        else block
        for block in content
    ]


def _usage(metrics: Record) -> Usage:
    names = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens")
    prompt, cached, written, output = (count(metrics.get(name)) for name in names)
    prompt = whole_prompt(prompt, cached, written)
    return Usage(prompt, cached, written, output, billed_cost=dollars(metrics.get("cost")))


def _note_any_compaction(log: Log, usage: Usage) -> None:
    """Add a compaction if the next call's prompt is far smaller than the last.

    Cline keeps the whole history in this file, and its compactions elsewhere.
    """
    transcript = log.main
    before = transcript.billed[-1].usage.prompt_tokens if transcript.billed else None
    if before and usage.prompt_tokens and usage.prompt_tokens < before * _SHARE_LEFT_BY_COMPACTION:
        opens_turn = isinstance(transcript.events[-1], UserMessage)
        question = [transcript.events.pop()] if opens_turn else []
        transcript.compact(LoggedCompaction(""))
        transcript.events += question
        log.warnings.append("a sharp fall in the prompt is replayed as a compaction.")


def _lacks_writes(transcript: Transcript) -> bool:
    usages = [call.usage for call in transcript.billed if "claude" in call.model]
    has_hits = any(usage.cached_tokens for usage in usages)
    return has_hits and not any(usage.cache_write_tokens for usage in usages)
