"""Reads the session logs of Pi, and of OpenClaw, which shares its format.

A log is JSON Lines under a `session` header. Each entry names its parent, so the entries form a
tree. Replies off the live branch are billed as abandoned.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import isclose
from pathlib import Path

from outlast.io.read.fields import Record, as_dict, as_str
from outlast.io.read.paths import env_path
from outlast.logs.sessions.fields import as_time, count, dollars, text, usage_excluding_cache
from outlast.logs.sessions.formats.blocks import add_reply_blocks, tool_definitions
from outlast.logs.sessions.records import LogFile, live_entries
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    LoggedPurpose,
    ModelCall,
    paragraphs,
)

_BOOKKEEPING = ("custom", "label", "mode_change", "model_change", "session_init", "title", "usage")
_NOT_MODELS = ("gateway-injected", "delivery-mirror")


def usual_folders() -> dict[Path, str]:
    """Returns each folder in which Pi keeps its logs, with their glob pattern."""
    home = env_path("PI_CODING_AGENT_DIR") or Path.home() / ".pi/agent"
    return {env_path("PI_CODING_AGENT_SESSION_DIR") or home / "sessions": "**/*.jsonl"}


def sniff(records: list[Record]) -> bool:
    messages = [as_dict(entry, "message") for entry in records if entry.get("type") == "message"]
    has_header = any(entry.get("type") == "session" for entry in records)
    return any(message and (has_header or "stopReason" in message) for message in messages)


def read(source: LogFile) -> Iterator[Log]:
    log, records = Log(), list(source.records())
    transcript = log.main
    live = live_entries(records, "id", "parentId")
    replies_before: dict[str, int] = {}
    replies: list[ModelCall] = []
    last_reply: Record = {}
    level = level_sent = records[0].get("thinkingLevel")
    for position, entry in enumerate(records):
        kind, message = as_str(entry.get("type")), as_dict(entry, "message")
        replies_before[as_str(entry.get("id")) or str(position)] = len(replies)
        if as_dict(entry, "usage") and kind != "message":
            model = as_str(entry.get("model")) or (replies[-1].model if replies else "")
            is_ping = entry.get("kind") == "cache_warm"
            purpose: LoggedPurpose = "ping" if is_ping else "side" if kind == "usage" else "summary"
            transcript.bill(_model_call(entry, entry, model), purpose)
        if message.get("role") == "toolResult" and as_dict(message, "usage"):
            model = _model_of_tool(message, last_reply)
            transcript.bill(_model_call(entry, message, model), "side")
        if kind == "session":
            log.session, transcript.directory = as_str(entry.get("id")), as_str(entry.get("cwd"))
        elif kind == "session_info":
            log.title = as_str(entry.get("name"))
        elif message.get("role") == "assistant":
            # Users cycle through thinking levels, so only the level at a reply counts.
            if level != level_sent:
                transcript.change("parameters")
            level_sent = level
            last_reply = message
            _add_reply(log, entry, replies, is_live=position in live)
        elif position not in live:
            continue
        elif kind == "message":
            _add_input(log, message)
        elif kind == "compaction":
            first_kept_id = as_str(
                entry.get("firstKeptEntryId", count(entry.get("firstKeptEntryIndex")))
            )
            kept = len(replies) - replies_before.get(first_kept_id, len(replies))
            transcript.compact(LoggedCompaction(text(entry.get("summary")), kept))
        elif kind in ("custom_message", "branch_summary"):
            transcript.inject(text(entry.get("content") or entry.get("summary")))
        elif kind == "context_edit":
            transcript.change("history")
            log.warnings.append("Pi edited messages that it had sent. The scenario keeps them.")
        elif kind == "thinking_level_change":
            level = entry.get("thinkingLevel")
        elif kind not in _BOOKKEEPING:
            log.unknown[kind] += 1
    yield log


def _model_call(entry: Record, holder: Record, model: str) -> ModelCall:
    """Builds a call from the usage in `holder`, which is the entry or its message."""
    raw_usage = as_dict(holder, "usage")
    usage = usage_excluding_cache(
        *map(raw_usage.get, ("input", "cacheRead", "cacheWrite", "output"))
    )
    usage = replace(usage, billed_cost=dollars(as_dict(raw_usage, "cost").get("total")))
    if written_1h := count(raw_usage.get("cacheWrite1h")):
        usage = replace(usage, cache_write_1h_tokens=min(written_1h, usage.cache_write_tokens or 0))
    call = ModelCall(as_time(holder.get("timestamp") or entry.get("timestamp")), model, usage)
    call.finished = holder.get("stopReason") not in ("error", "aborted")
    return call


def _model_name(message: Record) -> str:
    """Returns the model that answered, which a router may have chosen, or else the one asked."""
    return as_str(message.get("responseModel") or message.get("model"))


def _model_of_tool(result: Record, reply: Record) -> str:
    """Returns the model of the calls that a tool made itself, or "" if it is not known.

    The log does not name it. It is taken for the reply's, unless the recorded costs show another
    price. Then the recorded cost is the only true one.
    """
    own_rate, reply_rate = _recorded_output_rate(result), _recorded_output_rate(reply)
    is_same_model = own_rate is None or isclose(own_rate, reply_rate or 0, rel_tol=0.01)
    return _model_name(result) or (_model_name(reply) if is_same_model else "")


def _recorded_output_rate(message: Record) -> float | None:
    """Returns the dollars that Pi recorded for each output token, or None if it recorded none."""
    cost, tokens = as_dict(message, "usage", "cost"), count(as_dict(message, "usage").get("output"))
    if not dollars(cost.get("total")):
        return None
    return (dollars(cost.get("output") or cost["total"]) or 0) / (tokens or 1)


def _add_reply(log: Log, entry: Record, replies: list[ModelCall], *, is_live: bool) -> None:
    """Adds an assistant message, unless it is a duplicate or a request that got no answer."""
    message = as_dict(entry, "message")
    call = _model_call(entry, message, _model_name(message))
    # OpenClaw logs a reply's text and usage a second time when it delivers it.
    repeats_usage = call.usage.prompt_tokens and replies and replies[-1].usage == call.usage
    if call.model in _NOT_MODELS:
        log.main.inject(text(message.get("content")) if is_live else "")
    elif (
        repeats_usage
        and not message.get("responseId")
        and call.model == replies[-1].model
        and text(message.get("content")) == replies[-1].text
    ):
        log.repeated += 1
    elif call.finished or call.usage.prompt_tokens:
        # A call that failed without usage is skipped, as it has no answer to send back.
        if is_live:
            replies.append(log.main.reply(call))
            log.provider = as_str(message.get("provider"))
        else:
            log.main.bill(call, "abandoned")
        add_reply_blocks(log.main, call, message.get("content"), log)


def _add_input(log: Log, message: Record) -> None:
    """Adds a message that the model did not write, according to its role."""
    role, content = as_str(message.get("role")), text(message.get("content"))
    if role == "toolResult":
        log.main.answer(as_str(message.get("toolCallId")), content, bool(message.get("isError")))
    elif role == "user":
        log.main.user(content)
    elif role == "bashExecution":
        if not message.get("excludeFromContext"):
            log.main.user(paragraphs(text(message.get("command")), text(message.get("output"))))
    elif role in ("custom", "hookMessage", "developer", "system"):
        tools = tool_definitions(message.get("toolsAdded"))
        log.main.instruct(paragraphs(content, *map(text, as_dict(message, "sections").values())))
        if not log.main.billed:
            log.main.definitions += tools
        if tools or message.get("toolsRemoved"):
            log.main.change("tools")
    else:
        log.unknown[f"{role} message"] += 1
