"""Gemini CLI: one JSON document, or JSON Lines in which a message is written again as it grows."""

from collections.abc import Iterator
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import as_time, count, text
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript, paragraphs

_NOT_SENT = ("info", "warning", "error")


def sniff(records: list[Record]) -> bool:
    has_header = "sessionId" in records[0] and "projectHash" in records[0]
    return has_header or any(line.get("type") == "gemini" and "tokens" in line for line in records)


def read(source: LogFile) -> Iterator[Log]:
    log = Log()
    messages: dict[str, Record] = {}
    undone: set[str] = set()
    for line in source.records():
        log.session = log.session or as_str(line.get("sessionId"))
        log.title = as_str((as_dict(line, "$set") or line).get("summary")) or log.title
        if line.get("kind") == "subagent" and source.path.parent.parent.name == "chats":
            log.session = source.path.parent.name
        if (first := as_str(line.get("$rewindTo"))) in messages:
            undone.update([*messages][[*messages].index(first) :])
        listed = objects((as_dict(line, "$set") or line).get("messages"))
        for message in [line] if "type" in line else listed:
            name = as_str(message.get("id")) or str(len(messages))
            messages[name] = messages.get(name, {}) | {k: v for k, v in message.items() if v}
    # The folder is named after the project: tmp/PROJECT/chats.
    chats = next(
        (folder for folder in source.path.absolute().parents if folder.name == "chats"), None
    )
    log.project_name = chats.parent.name if chats else ""
    asked = None
    for name, message in messages.items():
        kind = as_str(message.get("type"))
        if kind == "gemini":
            _add_reply(log.main, message, asked, is_live=name not in undone)
            ended = [call.get("timestamp") for call in objects(message.get("toolCalls"))]
            asked = as_time(ended[-1]) if ended else None
        elif kind == "user" and name not in undone:
            said, asked = said_in(message.get("content")), as_time(message.get("timestamp"))
            (log.main.inject if said.startswith("<session_context>") else log.main.user)(said)
        elif kind not in ("user", *_NOT_SENT):
            log.unknown[kind] += 1
    yield log


def said_in(parts: Any) -> str:
    """The text among the parts of a message of Gemini's API."""
    if not isinstance(parts, list):
        return text(parts)
    return text([part.get("text") for part in objects(parts) if not part.get("thought")])


def result_in(part: Record) -> str:
    response = as_dict(part, "functionResponse", "response")
    return text(response.get("output", response.get("error", response or None)))


def usage_of(prompt: Any, cached: Any, output: Any, thoughts: Any, total: Any) -> Usage:
    """Behind some APIs the output holds the thoughts, and behind others not. The total tells."""
    if not (sent := count(prompt)):
        return Usage()
    written = (count(output) or 0) + (count(thoughts) or 0)
    if (count(total) or 0) > sent:
        written = min(written, (count(total) or 0) - sent)
    return Usage(sent, count(cached) or 0, None, written, count(thoughts))


def _add_reply(
    transcript: Transcript, message: Record, asked: float | None, *, is_live: bool
) -> None:
    usage = usage_of(
        *map(as_dict(message, "tokens").get, ("input", "cached", "output", "thoughts", "total"))
    )
    time, model = asked or as_time(message.get("timestamp")), as_str(message.get("model"))
    call = ModelCall(
        time, model, usage, as_str(message.get("id")), text=said_in(message.get("content"))
    )
    if not is_live:
        transcript.bill(call, "abandoned")
        return
    transcript.reply(call)
    for thought in objects(message.get("thoughts")):
        call.think(paragraphs(text(thought.get("subject")), text(thought.get("description"))))
    for made in objects(message.get("toolCalls")):
        use = transcript.call(call, "", as_str(made.get("name")), made.get("args"))
        use.output = text([result_in(part) for part in objects(made.get("result"))])
        use.failed = made.get("status") != "success"
