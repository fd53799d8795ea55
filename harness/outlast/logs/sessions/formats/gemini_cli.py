"""Reads Gemini CLI's session logs.

A log is one JSON document, or JSON Lines in which a message is written again as it grows. In the
second form, `$set` updates the session's fields and `$rewindTo` undoes messages.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.paths import env_path
from outlast.llm.prompt.usage import Usage
from outlast.logs.sessions.fields import as_time, count, text
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript, paragraphs

_NOT_SENT = ("info", "warning", "error")


def usual_folders() -> dict[Path, str]:
    """Return each folder in which Gemini CLI keeps its logs, with their glob pattern."""
    home = env_path("GEMINI_CLI_HOME") or Path.home()
    # Under macOS's sandbox, Gemini CLI may write only to the second folder.
    return {home / name: "*/chats/**/*.json*" for name in (".gemini/tmp", ".cache/.gemini/tmp")}


def sniff(records: list[Record]) -> bool:
    has_header = "sessionId" in records[0] and "projectHash" in records[0]
    return has_header or any(line.get("type") == "gemini" and "tokens" in line for line in records)


def read(source: LogFile) -> Iterator[Log]:
    log = Log()
    messages: dict[str, Record] = {}
    undone: set[str] = set()
    for line in source.records():
        log.session = log.session or as_str(line.get("sessionId"))
        session_fields = as_dict(line, "$set") or line
        log.title = as_str(session_fields.get("summary")) or log.title
        if line.get("kind") == "subagent" and source.path.parent.parent.name == "chats":
            log.session = source.path.parent.name
        if (first_undone := as_str(line.get("$rewindTo"))) in messages:
            ids = list(messages)
            undone.update(ids[ids.index(first_undone) :])
        listed = objects(session_fields.get("messages"))
        for message in [line] if "type" in line else listed:
            message_id = as_str(message.get("id")) or str(len(messages))
            messages[message_id] = messages.get(message_id, {}) | {
                k: v for k, v in message.items() if v
            }
    # The folder is named after the project: tmp/PROJECT/chats.
    chats = next(
        (folder for folder in source.path.absolute().parents if folder.name == "chats"), None
    )
    log.project_name = chats.parent.name if chats else ""
    request_time = None
    for message_id, message in messages.items():
        kind = as_str(message.get("type"))
        if kind == "gemini":
            _add_reply(log.main, message, request_time, is_live=message_id not in undone)
            ended = [call.get("timestamp") for call in objects(message.get("toolCalls"))]
            request_time = as_time(ended[-1]) if ended else None
        elif kind == "user" and message_id not in undone:
            user_text = text_of_parts(message.get("content"))
            request_time = as_time(message.get("timestamp"))
            add = log.main.inject if user_text.startswith("<session_context>") else log.main.user
            add(user_text)
        elif kind not in ("user", *_NOT_SENT):
            log.unknown[kind] += 1
    yield log


def text_of_parts(parts: Any) -> str:
    """Returns the text among the parts of a Gemini message, without the model's thoughts."""
    if not isinstance(parts, list):
        return text(parts)
    return text([part.get("text") for part in objects(parts) if not part.get("thought")])


def tool_result_text(part: Record) -> str:
    """Returns the output or error in a `functionResponse` part."""
    response = as_dict(part, "functionResponse", "response")
    return text(response.get("output", response.get("error", response or None)))


def usage_from_counts(prompt: Any, cached: Any, output: Any, thoughts: Any, total: Any) -> Usage:
    """Builds usage from Gemini's token counts.

    Behind some APIs the output count includes the thoughts, and behind others it does not. The
    total shows which.
    """
    if not (prompt_tokens := count(prompt)):
        return Usage()
    output_tokens = (count(output) or 0) + (count(thoughts) or 0)
    if (count(total) or 0) > prompt_tokens:
        output_tokens = min(output_tokens, (count(total) or 0) - prompt_tokens)
    return Usage(prompt_tokens, count(cached) or 0, None, output_tokens, count(thoughts))


def _add_reply(
    transcript: Transcript, message: Record, request_time: float | None, *, is_live: bool
) -> None:
    usage = usage_from_counts(
        *map(as_dict(message, "tokens").get, ("input", "cached", "output", "thoughts", "total"))
    )
    time, model = request_time or as_time(message.get("timestamp")), as_str(message.get("model"))
    call = ModelCall(
        time, model, usage, as_str(message.get("id")), text=text_of_parts(message.get("content"))
    )
    if not is_live:
        transcript.bill(call, "abandoned")
        return
    transcript.reply(call)
    for thought in objects(message.get("thoughts")):
        call.think(paragraphs(text(thought.get("subject")), text(thought.get("description"))))
    for tool_call in objects(message.get("toolCalls")):
        use = transcript.call(call, "", as_str(tool_call.get("name")), tool_call.get("args"))
        use.output = text([tool_result_text(part) for part in objects(tool_call.get("result"))])
        use.failed = tool_call.get("status") != "success"
