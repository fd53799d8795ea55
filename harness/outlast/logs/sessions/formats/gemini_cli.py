"""Reads Gemini CLI's session logs.

A log is one JSON document, or JSON Lines in which a message is written again as it grows. In the
second form, `$set` updates the session's fields, `$rewindTo` undoes messages, and `$patch`
changes or removes them.
"""

from collections.abc import Iterator
from pathlib import Path

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.io.read.paths import env_path
from outlast.logs.sessions.fields import as_time, text
from outlast.logs.sessions.formats.gemini_history import (
    SESSION_CONTEXT,
    MessageHistory,
    tool_output,
)
from outlast.logs.sessions.formats.gemini_parts import (
    text_of_parts,
    usage_from_counts,
)
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript, paragraphs

_COUNTS = ("input", "cached", "output", "thoughts", "total", "tool")
_NOT_SENT = ("info", "warning", "error")


def usual_folders() -> dict[Path, str]:
    """Returns each folder in which Gemini CLI keeps its logs, with their glob pattern."""
    home = env_path("GEMINI_CLI_HOME") or Path.home()
    # Under macOS's sandbox, Gemini CLI may write only to the second folder.
    return {home / name: "*/chats/**/*.json*" for name in (".gemini/tmp", ".cache/.gemini/tmp")}


def sniff(records: list[Record]) -> bool:
    has_header = "sessionId" in records[0] and "projectHash" in records[0]
    return has_header or any(line.get("type") == "gemini" and "tokens" in line for line in records)


def read(source: LogFile) -> Iterator[Log]:
    log = Log()
    history = MessageHistory()
    for line in source.records():
        log.session = log.session or as_str(line.get("sessionId"))
        session_fields = as_dict(line, "$set") or line
        log.title = as_str(session_fields.get("summary")) or log.title
        log.is_subagent |= line.get("kind") == "subagent"
        if line.get("kind") == "subagent" and source.path.parent.parent.name == "chats":
            log.session = source.path.parent.name
        if "type" in line:
            history.add(line)
        elif "$rewindTo" in line:
            history.rewind(as_str(line["$rewindTo"]))
        elif "$patch" in line:
            history.patch(as_dict(line, "$patch"))
        else:
            history.set_all(objects(session_fields.get("messages")))
    # The folder is named after the project: tmp/PROJECT/chats.
    chats = next(
        (folder for folder in source.path.absolute().parents if folder.name == "chats"), None
    )
    log.project_name = chats.parent.name if chats else ""
    _add_messages(log, history)
    yield log


def _add_messages(log: Log, history: MessageHistory) -> None:
    request_time = None
    for message_id, message in history.messages.items():
        kind, is_live = as_str(message.get("type")), message_id not in history.undone
        if kind == "gemini":
            _add_reply(log.main, message, request_time, is_live=is_live)
            ended = [call.get("timestamp") for call in objects(message.get("toolCalls"))]
            request_time = as_time(ended[-1]) if ended else None
        elif message_id in history.compactions and is_live:
            log.main.compact(history.compactions[message_id])
        elif kind == "user" and is_live:
            user_text = text_of_parts(message.get("content"))
            request_time = as_time(message.get("timestamp"))
            add = log.main.inject if user_text.startswith(SESSION_CONTEXT) else log.main.user
            add(user_text)
        elif kind not in ("user", *_NOT_SENT):
            log.unknown[kind] += 1
        if message_id in history.edited_after:
            log.main.change("history")
            log.warnings.append("Gemini CLI shortened what it had sent. The scenario keeps it all.")


def _add_reply(
    transcript: Transcript, message: Record, request_time: float | None, *, is_live: bool
) -> None:
    usage = usage_from_counts(*map(as_dict(message, "tokens").get, _COUNTS))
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
        use.output = tool_output(tool_call)
        use.failed = tool_call.get("status") != "success"
