"""Claude Code: JSON Lines in a tree, with one response spread over several lines."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from outlast.apis.usage import read_usage
from outlast.errors import InputError
from outlast.inputs.fields import Record, record, word
from outlast.logs.fields import moment, text
from outlast.logs.formats.blocks import add_reply_blocks, answer_blocks
from outlast.logs.records import live_branch, read_records
from outlast.logs.transcript import Compacted, Log, ModelCall, Transcript

_SPOKEN = ("user", "assistant")
_BOOKKEEPING = (
    "agent-color", "agent-name", "agent-setting", "ai-title", "custom-title",
    "file-history-snapshot", "last-prompt", "mode", "permission-mode", "pr-link", "progress",
    "queue-operation", "result", "summary", "system", "tag", "worktree-state",
)  # fmt: skip
_ATTACHED_TEXT = ("content", "snippet", "planContent", "addedLines", "addedBlocks")
# These requests fork the main context, which their files do not hold.
_FORK = re.compile(r"agent-a(compact|prompt_suggestion|side_question)")


def matches(records: list[Record]) -> bool:
    return any(line.get("type") in _SPOKEN and record(line, "message") for line in records)


def read(records: list[Record], path: Path) -> Log:
    log = Log()
    main, *sides = _contexts(records)
    if not any(line.get("type") == "assistant" for line in main) and sides:
        main = sides.pop(0)  # a sub-agent's own file
    else:
        log.other_files = _agent_files(path, records)
        for file in log.other_files:
            if not _FORK.match(file.name):
                sides += _contexts(read_records(file, log.warnings.append))
    seen: set[str] = set()
    log.main = _transcript(main, log, seen)
    log.agents = [_transcript(side, log, seen) for side in sides]
    return log


def _agent_files(path: Path, records: list[Record]) -> list[Path]:
    session = next((word(line["sessionId"]) for line in records if line.get("sessionId")), "")
    nested = path.parent / path.name.partition(".jsonl")[0] / "subagents"
    beside = _agents_by_session(path.parent.absolute(), path.parent.stat().st_mtime_ns)
    return sorted({*nested.rglob("agent-*.jsonl*"), *beside.get(session, ())} - {path.absolute()})


@lru_cache(maxsize=1)
def _agents_by_session(folder: Path, changed: int) -> dict[str, list[Path]]:
    """Older versions put a sub-agent's file beside those of all the sessions."""
    found = defaultdict(list)
    for file in folder.glob("agent-*.jsonl"):
        with suppress(InputError):
            for line in read_records(file, lambda _: None, most=1):
                if line.get("isSidechain") and line.get("sessionId"):
                    found[word(line["sessionId"])].append(file)
    return found


def _contexts(records: list[Record]) -> list[list[Record]]:
    """The lines of the main context, then those of each side chain."""
    contexts: dict[str, list[Record]] = {"": []}
    owners: dict[str, str] = {}
    for line in records:
        uuid, owner = word(line.get("uuid")), word(line.get("parent_tool_use_id"))
        if uuid and uuid in owners:
            continue  # resuming a session can write its lines again
        if line.get("isSidechain"):
            parent = word(line.get("parentUuid") or line.get("logicalParentUuid"))
            owner = word(line.get("agentId")) or owners.get(parent) or uuid or "side"
        owners[uuid] = owner
        contexts.setdefault(owner, []).append(line)
    return list(contexts.values())


def _live(lines: list[Record]) -> set[int]:
    """The positions of the lines that lead to the last response."""
    positions: dict[str, int] = {}
    parents: list[int | None] = []
    previous, leaf, kept_tail = None, None, ""
    for at, line in enumerate(lines):
        parent = positions.get(word(line.get("parentUuid") or line.get("logicalParentUuid")))
        is_prompt = line.get("type") == "user" and not line.get("isCompactSummary")
        restarts = is_prompt and line.get("parentUuid", "") is None
        parents.append(previous if parent is None and not restarts else parent)
        if uuid := word(line.get("uuid")):
            positions[uuid] = at
        if uuid or line.get("type") in _SPOKEN:
            previous = at
        if _is_response(line):
            leaf = at
        if line.get("subtype") == "compact_boundary":
            kept_tail = word(_preserved(line).get("tailUuid"))
        elif line.get("isCompactSummary") and kept_tail:
            positions[kept_tail] = at  # what follows the kept lines follows the summary too
    return live_branch(parents, leaf)


def _preserved(boundary: Record) -> Record:
    return record(boundary, "compactMetadata", "preservedSegment")


def _response_id(line: Record) -> str:
    return word(record(line, "message").get("id") or line.get("requestId")) or str(id(line))


def _transcript(lines: list[Record], log: Log, seen: set[str]) -> Transcript:
    transcript = Transcript(directory=next((word(x["cwd"]) for x in lines if x.get("cwd")), ""))
    live = _live(lines)
    responses = {at: _response_id(x) for at, x in enumerate(lines) if _is_response(x)}
    # Parallel calls fork the tree, so a response is live if any of its lines is.
    live_ids = {responses[at] for at in live if at in responses}
    log.abandoned += len(set(responses.values()) - live_ids)
    replies: dict[str, ModelCall] = {}
    replies_before: dict[str, int] = {}
    asked, copied = None, False
    for at, line in enumerate(lines):
        kind, message = word(line.get("type")), record(line, "message")
        name = responses.get(at)
        if name in live_ids and name not in replies:
            if copied and name not in seen:
                transcript.inherit()  # a forked sub-agent starts with its parent's lines
            copied = name in seen
            started = asked or moment(line.get("timestamp"))
            replies[name] = transcript.reply(ModelCall(started, word(message.get("model"))))
            asked = None
        replies_before[word(line.get("uuid"))] = len(replies) - (name in replies)
        if name in replies:
            _add_response_line(transcript, replies[name], message, log)
        elif kind == "user":
            said = answer_blocks(transcript, message.get("content"))
            asked = moment(line.get("timestamp"))
            if at in live:
                _add_user_line(transcript, line, said)
        elif at in live and line.get("subtype") == "compact_boundary":
            head = replies_before.get(word(_preserved(line).get("headUuid")) or "-", len(replies))
            transcript.events.append(Compacted("", len(replies) - head))
        elif at in live and kind == "attachment":
            _add_attachment(transcript, record(line, "attachment"))
        elif at in live and line.get("subtype") == "microcompact_boundary":
            log.warnings.append("Claude Code cleared old tool results. The scenario keeps them.")
        elif kind not in (*_SPOKEN, "attachment", *_BOOKKEEPING):
            log.unknown[kind] += 1
    if copied:
        transcript.inherit()
    seen.update(replies)
    return transcript


def _is_response(line: Record) -> bool:
    return line.get("type") == "assistant" and record(line, "message").get("model") != "<synthetic>"


def _add_response_line(transcript: Transcript, reply: ModelCall, message: Record, log: Log) -> None:
    add_reply_blocks(transcript, reply, message.get("content"), log)
    usage, lifetimes = read_usage(message), record(message, "usage", "cache_creation")
    # Every line repeats the usage, and the output count grows as the response streams.
    if usage.prompt_tokens and (usage.output_tokens or 0) >= (reply.usage.output_tokens or 0):
        reply.usage = usage
    log.hour_long_cache |= bool(lifetimes.get("ephemeral_1h_input_tokens"))


def _add_user_line(transcript: Transcript, line: Record, said: str) -> None:
    if line.get("isCompactSummary"):
        last = transcript.events[-1] if transcript.events else None
        if isinstance(last, Compacted):
            last.text = said
        else:
            transcript.events.append(Compacted(said))
    elif line.get("isMeta") or re.fullmatch(r"(?s)<system-reminder>.*</system-reminder>\s*", said):
        transcript.inject(said)
    else:
        transcript.user(said)


def _add_attachment(transcript: Transcript, attachment: Record) -> None:
    kind = word(attachment.get("type"))
    if kind == "queued_command":
        transcript.user(text(attachment.get("prompt")))
    elif not kind.startswith("hook_") or kind == "hook_additional_context":
        # Files and memories hold their text one or two levels down.
        holders = (record(attachment, "content", "file"), record(attachment, "content"), attachment)
        holder = next(filter(None, holders), attachment)
        transcript.inject(text([text(holder.get(key)) for key in _ATTACHED_TEXT]))
