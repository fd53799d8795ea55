"""Pi, and OpenClaw, which shares its format: JSON Lines in a tree, under a `session` header."""

from pathlib import Path

from outlast.inputs.fields import Record, record, word
from outlast.logs.fields import count, moment, text, usage_apart
from outlast.logs.formats.blocks import add_reply_blocks
from outlast.logs.records import live_branch
from outlast.logs.transcript import Compacted, Log, ModelCall, paragraphs

_BOOKKEEPING = (
    "custom", "label", "mode_change", "model_change", "session", "session_info", "session_init",
    "thinking_level_change", "title",
)  # fmt: skip
_NOT_MODELS = ("gateway-injected", "delivery-mirror")


def matches(records: list[Record]) -> bool:
    return any(entry.get("type") == "message" and record(entry, "message") for entry in records)


def read(records: list[Record], path: Path) -> Log:
    log = Log()
    transcript = log.main
    live = _live(records)
    replies_before: dict[str, int] = {}
    replies: list[ModelCall] = []
    for at, entry in enumerate(records):
        kind, message = word(entry.get("type")), record(entry, "message")
        replies_before[word(entry.get("id")) or str(at)] = len(replies)
        if kind == "session":
            transcript.directory = word(entry.get("cwd"))
        elif at not in live:
            log.abandoned += message.get("role") == "assistant"
        elif message.get("role") == "assistant":
            _add_reply(log, entry, replies)
        elif kind == "message":
            _add_input(log, message)
        elif kind == "compaction":
            first = word(entry.get("firstKeptEntryId", count(entry.get("firstKeptEntryIndex"))))
            kept = len(replies) - replies_before.get(first, len(replies))
            transcript.events.append(Compacted(text(entry.get("summary")), kept))
        elif kind in ("custom_message", "branch_summary"):
            transcript.inject(text(entry.get("content") or entry.get("summary")))
        elif kind not in _BOOKKEEPING:
            log.unknown[kind] += 1
    return log


def _live(records: list[Record]) -> set[int]:
    positions: dict[str, int] = {}
    parents: list[int | None] = []
    for at, entry in enumerate(records):
        # Version 1 has no links: each entry follows the one before.
        is_root = not at or entry.get("parentId", "") is None
        parents.append(None if is_root else positions.get(word(entry.get("parentId")), at - 1))
        if name := word(entry.get("id")):
            positions[name] = at
    return live_branch(parents, len(records) - 1)


def _add_reply(log: Log, entry: Record, replies: list[ModelCall]) -> None:
    message = record(entry, "message")
    given = record(message, "usage")
    usage = usage_apart(*map(given.get, ("input", "cacheRead", "cacheWrite", "output")))
    if message.get("model") in _NOT_MODELS:
        log.main.inject(text(message.get("content")))
        return
    if message.get("stopReason") in ("error", "aborted") and not usage.prompt_tokens:
        return  # no answer came, and none is sent back
    if (
        usage.prompt_tokens
        and replies
        and replies[-1].usage == usage
        and _is_echo(message, replies)
    ):
        log.repeated += 1
        return
    time = moment(message.get("timestamp") or entry.get("timestamp"))
    replies.append(log.main.reply(ModelCall(time, word(message.get("model")), usage)))
    add_reply_blocks(log.main, replies[-1], message.get("content"), log)
    log.hour_long_cache |= bool(given.get("cacheWrite1h"))


def _is_echo(message: Record, replies: list[ModelCall]) -> bool:
    """OpenClaw logs a reply's text and usage a second time when it delivers it."""
    return not message.get("responseId") and text(message.get("content")) == replies[-1].text


def _add_input(log: Log, message: Record) -> None:
    role, content = word(message.get("role")), text(message.get("content"))
    if role == "toolResult":
        log.main.answer(word(message.get("toolCallId")), content, bool(message.get("isError")))
    elif role == "user":
        log.main.user(content)
    elif role == "bashExecution":
        if not message.get("excludeFromContext"):
            log.main.user(paragraphs(text(message.get("command")), text(message.get("output"))))
    elif role in ("custom", "hookMessage", "developer", "system"):
        log.main.instruct(content)
    else:
        log.unknown[f"{role} message"] += 1
