"""Reads OpenCode's exported sessions.

A message is made of parts, and a tool part holds both the call and its result. Version 1 nests a
message as `info` and `parts`. Version 2 is flat, and is converted to version 1 first.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.paths import env_path
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import as_time, count, dollars, text, usage_excluding_cache
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    LoggedPurpose,
    ModelCall,
    paragraphs,
)

_STEP_PARTS = ("text", "reasoning", "tool", "step-finish")
_SUB_AGENT_TOOLS = ("task", "subagent")
_INJECTED_ROLES = ("synthetic", "system", "shell", "skill")
_KNOWN_PARTS = (
    *_STEP_PARTS, "agent", "compaction", "file", "patch", "retry", "snapshot", "step-start",
    "subtask",
)  # fmt: skip


def usual_folders() -> dict[Path, str]:
    """Returns each folder in which OpenCode keeps its logs, with their glob pattern."""
    data = env_path("XDG_DATA_HOME") or Path.home() / ".local/share"
    database = data / "opencode" / (env_path("OPENCODE_DB") or "opencode*.db")
    return {database.parent: database.name}


def sniff(records: list[Record]) -> bool:
    messages = objects(records[0].get("messages"))
    if any(as_dict(message, "info") and "parts" in message for message in messages):
        return True
    is_export = bool(as_dict(records[0], "info"))
    return is_export and any(
        "role" not in message and message.get("type") == "user" for message in messages
    )


def read(source: LogFile) -> Iterator[Log]:
    logs = [
        log_of(as_dict(export, "info"), objects(export.get("messages")))
        for export in source.records()
    ]
    for log in logs:
        started = sum(call.name in _SUB_AGENT_TOOLS for call in log.calls)
        # A sub-agent's own export has its parent's session id.
        exported = sum(other.session == log.session for other in logs) - 1
        if started > exported:
            log.faults.append(
                f"an export lacks its sub-agents, and this session started {started:,}. Their "
                "calls are left out unless you give their exports too, or else opencode.db."
            )
    yield from logs


def log_of(session: Record, messages: Iterable[Record]) -> Log:
    """Builds the log of one session from its record and its messages."""
    log = Log(
        session=as_str(session.get("parentID") or session.get("id")),
        is_subagent=bool(session.get("parentID")),
        title=as_str(session.get("title")),
        version=as_str(session.get("version")),
    )
    transcript = log.main
    transcript.directory = as_str(
        session.get("directory") or as_dict(session, "location").get("directory")
    )
    undone_from = as_str(as_dict(session, "revert").get("messageID"))
    replies_before: dict[str, int] = {}
    replies = 0
    undone = False
    compaction_request: Record = {}
    for message in messages:
        if "info" in message:
            info, parts = as_dict(message, "info"), objects(message.get("parts"))
        else:
            info, parts = _to_version_1(message)
        message_id, role = as_str(info.get("id")) or "-", as_str(info.get("role"))
        replies_before[message_id] = replies
        undone |= message_id == undone_from
        log.unknown.update(
            f"{as_str(part.get('type'))} part"
            for part in parts
            if part.get("type") not in _KNOWN_PARTS
        )
        if role == "assistant":
            purpose: LoggedPurpose = "summary" if info.get("summary") is True else "step"
            replies += _add_replies(log, info, parts, "abandoned" if undone else purpose)
            if purpose == "summary" and not (undone or info.get("error") or _is_running(info)):
                first_kept = as_dict(info, "metadata").get("keepID")
                first_kept = first_kept or compaction_request.get("tail_start_id")
                kept = replies - replies_before.get(as_str(first_kept), replies)
                automatic = compaction_request.get("auto") is True or info.get("reason") == "auto"
                transcript.compact(
                    LoggedCompaction(paragraphs(*map(_part_text, parts)), kept, automatic)
                )
        elif role == "user" and not undone:
            is_injected = all(part.get("synthetic") for part in parts if _part_text(part))
            transcript.user(paragraphs(*map(_part_text, parts)), injected=is_injected)
            compaction_request = next(
                (part for part in parts if part.get("type") == "compaction"), {}
            )
        elif role in _INJECTED_ROLES and not undone:
            transcript.inject(paragraphs(*map(_part_text, parts)))
        elif role not in ("user", "idle", *_INJECTED_ROLES) and not role.endswith("-switched"):
            log.unknown[f"{role} message"] += 1
    return log


def _is_running(info: Record) -> bool:
    return info.get("status") == "running"


def _to_version_1(message: Record) -> tuple[Record, list[Record]]:
    """Converts a message of version 2 to the `info` and `parts` of version 1."""
    kind = as_str(message.get("type"))
    texts = [message.get(key) for key in ("text", "summary", "recent", "command", "output")]
    parts = objects(message.get("content")) or [{"type": "text", "text": text(texts)}]
    info = {**message, "role": kind, "modelID": as_dict(message, "model").get("id")}
    tokens = as_dict(message, "tokens")
    if reasoning := count(tokens.get("reasoning")):
        # Version 2 always counts reasoning beside the output.
        output = (count(tokens.get("output")) or 0) + reasoning
        info["tokens"] = tokens | {"output": output, "total": None}
    if kind == "compaction":
        info |= {"role": "assistant", "summary": True}
    return info, parts


def _add_replies(log: Log, info: Record, parts: list[Record], purpose: LoggedPurpose) -> int:
    """Adds a call for each step of a message, and returns how many join the conversation."""
    steps: list[list[Record]] = [[]]  # Old versions had several steps in a message.
    for part in parts:
        steps[-1].append(part)
        if part.get("type") == "step-finish":
            steps.append([])
    steps = [step for step in steps if any(part.get("type") in _STEP_PARTS for part in step)]
    time = as_time(as_dict(info, "time").get("created"))
    for step in steps:
        usage_record = step[-1]
        if not as_dict(usage_record, "tokens"):
            # The message's usage belongs to a step only if that step is the only one.
            usage_record = info if len(steps) == 1 else {}
        usage = replace(
            _usage(as_dict(usage_record, "tokens")), billed_cost=dollars(usage_record.get("cost"))
        )
        # Version 2 may not name the model that wrote a summary.
        last_model = log.main.billed[-1].model if log.main.billed and purpose == "summary" else ""
        call = ModelCall(time, as_str(info.get("modelID")) or last_model, usage)
        if purpose == "step":
            log.main.reply(call)
        else:
            log.main.bill(call, purpose)
        for part in step:
            _add_part(log, call, part)
            time = as_time(as_dict(part, "state", "time").get("end")) or time
    return len(steps) if purpose == "step" else 0


def _part_text(part: Record) -> str:
    """Returns the text that the model was sent for a text or image part."""
    is_text = part.get("type") == "text" and not part.get("ignored")
    return text(part) if is_text or as_str(part.get("mime")).startswith("image/") else ""


def _add_part(log: Log, reply: ModelCall, part: Record) -> None:
    kind, state = as_str(part.get("type")), as_dict(part, "state")
    if kind == "text":
        reply.write(text(part))
    elif kind == "reasoning":
        reply.think(text(part.get("text")))
    elif kind == "tool":
        call = log.main.call(
            reply, "", as_str(part.get("tool") or part.get("name")), state.get("input")
        )
        call.output = text(
            [
                text(state.get("output") or state.get("content") or state.get("error")),
                *_images(state),
            ]
        )
        call.failed = state.get("status") != "completed"
        if as_dict(state, "time").get("compacted"):
            log.warnings.append("OpenCode cleared old tool results. The scenario keeps them.")


def _images(state: Record) -> list[str]:
    return [_part_text(attachment) for attachment in objects(state.get("attachments"))]


def _usage(tokens: Record) -> Usage:
    cache = as_dict(tokens, "cache")
    counts = (tokens.get("input"), cache.get("read"), cache.get("write"), tokens.get("output"))
    usage = usage_excluding_cache(*counts, tokens.get("reasoning") or None)
    prompt, output, reasoning = usage.prompt_tokens, usage.output_tokens, usage.reasoning_tokens
    if prompt is None or output is None or reasoning is None:
        return usage
    # Some versions count reasoning inside the output, others beside it.
    if reasoning > output or count(tokens.get("total")) == prompt + output + reasoning:
        return replace(usage, output_tokens=output + reasoning)
    return usage
