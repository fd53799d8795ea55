"""OpenCode's sessions: messages made of parts, where a tool part holds both call and result."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import as_time, count, dollars, text, usage_apart
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import (
    Log,
    LoggedCompaction,
    LoggedPurpose,
    ModelCall,
    paragraphs,
)

_WORK = ("text", "reasoning", "tool", "step-finish")
_NOTES = ("synthetic", "system", "shell", "skill")
_PARTS = (
    *_WORK, "agent", "compaction", "file", "patch", "retry", "snapshot", "step-start", "subtask",
)  # fmt: skip


def sniff(records: list[Record]) -> bool:
    messages, is_export = objects(records[0].get("messages")), as_dict(records[0], "info")
    flat = (is_export and "role" not in each and each.get("type") == "user" for each in messages)
    return any(as_dict(message, "info") and "parts" in message for message in messages) or any(flat)


def read(source: LogFile) -> Iterator[Log]:
    for export in source.records():
        yield log_of(as_dict(export, "info"), objects(export.get("messages")))


def log_of(session: Record, messages: Iterable[Record]) -> Log:
    log = Log(
        session=as_str(session.get("parentID") or session.get("id")),
        title=as_str(session.get("title")),
    )
    transcript = log.main
    transcript.directory = as_str(
        session.get("directory") or as_dict(session, "location").get("directory")
    )
    undone_from = as_str(as_dict(session, "revert").get("messageID"))
    replies_before: dict[str, int] = {}
    replies, undone = 0, False
    asking: Record = {}
    for message in messages:
        info, parts = (
            (as_dict(message, "info"), objects(message.get("parts")))
            if "info" in message
            else _unflattened(message)
        )
        name, role = as_str(info.get("id")) or "-", as_str(info.get("role"))
        replies_before[name] = replies
        undone |= name == undone_from
        log.unknown.update(
            f"{as_str(x.get('type'))} part" for x in parts if x.get("type") not in _PARTS
        )
        if role == "assistant":
            purpose: LoggedPurpose = "summary" if info.get("summary") is True else "step"
            replies += _add_replies(log, info, parts, "abandoned" if undone else purpose)
            if purpose == "summary" and not (undone or info.get("error")):
                kept = replies - replies_before.get(as_str(asking.get("tail_start_id")), replies)
                automatic = asking.get("auto") is True or info.get("reason") == "auto"
                transcript.compact(
                    LoggedCompaction(paragraphs(*map(_said, parts)), kept, automatic)
                )
        elif role == "user" and not undone:
            transcript.user(paragraphs(*map(_said, parts)))
            asking = next((part for part in parts if part.get("type") == "compaction"), {})
        elif role in _NOTES and not undone:
            transcript.inject(paragraphs(*map(_said, parts)))
        elif role not in ("user", *_NOTES) and not role.endswith("-switched"):
            log.unknown[f"{role} message"] += 1
    return log


def _unflattened(message: Record) -> tuple[Record, list[Record]]:
    """A message of version 2, in the form of version 1."""
    kind = as_str(message.get("type"))
    said = [message.get(key) for key in ("text", "summary", "recent", "command", "output")]
    parts = objects(message.get("content")) or [{"type": "text", "text": text(said)}]
    info = {**message, "role": kind, "modelID": as_dict(message, "model").get("id")}
    return info | ({"role": "assistant", "summary": True} if kind == "compaction" else {}), parts


def _add_replies(log: Log, info: Record, parts: list[Record], purpose: LoggedPurpose) -> int:
    """Add a call for each step of a message, and return how many it goes on from."""
    steps: list[list[Record]] = [[]]  # old versions had several
    for part in parts:
        steps[-1].append(part)
        if part.get("type") == "step-finish":
            steps.append([])
    steps = [step for step in steps if any(part.get("type") in _WORK for part in step)]
    time = as_time(as_dict(info, "time").get("created"))
    for step in steps:
        holder = step[-1] if as_dict(step[-1], "tokens") else info if len(steps) == 1 else {}
        usage = replace(_usage(as_dict(holder, "tokens")), billed_cost=dollars(holder.get("cost")))
        call = ModelCall(time, as_str(info.get("modelID")), usage)
        if purpose == "step":
            log.main.reply(call)
        else:
            log.main.bill(call, purpose)
        for part in step:
            _add_part(log, call, part)
            time = as_time(as_dict(part, "state", "time").get("end")) or time
    return len(steps) * (purpose == "step")


def _said(part: Record) -> str:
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
    return [_said(attachment) for attachment in objects(state.get("attachments"))]


def _usage(tokens: Record) -> Usage:
    cache = as_dict(tokens, "cache")
    counts = (tokens.get("input"), cache.get("read"), cache.get("write"), tokens.get("output"))
    usage = usage_apart(*counts, tokens.get("reasoning") or None)
    prompt, output, reasoning = usage.prompt_tokens, usage.output_tokens, usage.reasoning_tokens
    if prompt is None or output is None or reasoning is None:
        return usage
    # Some versions count reasoning inside the output, others beside it.
    if reasoning > output or count(tokens.get("total")) == prompt + output + reasoning:
        return replace(usage, output_tokens=output + reasoning)
    return usage
