"""OpenCode's export: messages made of parts, where a tool part holds both call and result."""

from dataclasses import replace
from pathlib import Path

from outlast.inputs.fields import Record, objects, record, word
from outlast.logs.fields import count, moment, text, usage_apart
from outlast.logs.transcript import Compacted, Log, ModelCall, paragraphs
from outlast.wire.usage import Usage

_WORK = ("text", "reasoning", "tool", "step-finish")
_PARTS = (
    *_WORK, "agent", "compaction", "file", "patch", "retry", "snapshot", "step-start", "subtask",
)  # fmt: skip


def matches(records: list[Record]) -> bool:
    messages = objects(records[0].get("messages"))
    return any(record(message, "info") and "parts" in message for message in messages)


def read(records: list[Record], path: Path) -> Log:
    log = Log()
    transcript, session = log.main, record(records[0], "info")
    transcript.directory = word(session.get("directory"))
    undone_from = word(record(session, "revert").get("messageID"))
    replies_before: dict[str, int] = {}
    replies, tail, undone = 0, "", False
    for message in objects(records[0].get("messages")):
        info, parts = record(message, "info"), objects(message.get("parts"))
        name = word(info.get("id")) or "-"
        replies_before[name] = replies
        undone |= name == undone_from
        log.unknown.update(
            f"{word(x.get('type'))} part" for x in parts if x.get("type") not in _PARTS
        )
        if undone:
            log.abandoned += info.get("role") == "assistant"
        elif info.get("role") not in ("user", "assistant"):
            log.unknown[f"{word(info.get('role'))} message"] += 1
        elif info.get("role") == "user":
            transcript.user(paragraphs(*(_said(part) for part in parts)))
            tail = next((word(x["tail_start_id"]) for x in parts if "tail_start_id" in x), "")
        elif info.get("summary") is not True:
            replies += _add_replies(log, info, parts)
        elif not info.get("error"):
            summary = paragraphs(*(_said(part) for part in parts))
            transcript.events.append(
                Compacted(summary, replies - replies_before.get(tail, replies))
            )
    return log


def _said(part: Record) -> str:
    is_text = part.get("type") == "text" and not part.get("ignored")
    return text(part) if is_text or word(part.get("mime")).startswith("image/") else ""


def _add_replies(log: Log, info: Record, parts: list[Record]) -> int:
    """Add a call for each step of a message, and return how many. Old versions had several."""
    steps: list[list[Record]] = [[]]
    for part in parts:
        steps[-1].append(part)
        if part.get("type") == "step-finish":
            steps.append([])
    steps = [step for step in steps if any(part.get("type") in _WORK for part in step)]
    time = moment(record(info, "time").get("created"))
    for step in steps:
        tokens = record(step[-1], "tokens") or (record(info, "tokens") if len(steps) == 1 else {})
        reply = log.main.reply(ModelCall(time, word(info.get("modelID")), _usage(tokens)))
        for part in step:
            _add_part(log, reply, part)
            time = moment(record(part, "state", "time").get("end")) or time
    return len(steps)


def _add_part(log: Log, reply: ModelCall, part: Record) -> None:
    kind, state = word(part.get("type")), record(part, "state")
    if kind == "text":
        reply.write(text(part))
    elif kind == "reasoning":
        reply.think(text(part.get("text")))
    elif kind == "tool":
        call = log.main.call(reply, "", word(part.get("tool")), state.get("input"))
        call.output = text([state.get("output") or state.get("error"), *_images(state)])
        call.failed = state.get("status") != "completed"
        if record(state, "time").get("compacted"):
            log.warnings.append("OpenCode cleared old tool results. The scenario keeps them.")


def _images(state: Record) -> list[str]:
    return [_said(attachment) for attachment in objects(state.get("attachments"))]


def _usage(tokens: Record) -> Usage:
    cache = record(tokens, "cache")
    counts = (tokens.get("input"), cache.get("read"), cache.get("write"), tokens.get("output"))
    usage = usage_apart(*counts, tokens.get("reasoning") or None)
    prompt, output, reasoning = usage.prompt_tokens, usage.output_tokens, usage.reasoning_tokens
    if prompt is None or output is None or reasoning is None:
        return usage
    # Some versions count reasoning inside the output, others beside it.
    if reasoning > output or count(tokens.get("total")) == prompt + output + reasoning:
        return replace(usage, output_tokens=output + reasoning)
    return usage
