"""Reads logs of plain OpenAI messages.

The messages are an array, JSON Lines, or a list under `messages` or `history`. mini-swe-agent saves
this format, with each response beside its message.
"""

from collections.abc import Iterator
from dataclasses import replace

from outlast.io.read.fields import Record, as_dict, as_str, objects
from outlast.llm.prompt.messages import REASONING_FIELDS, SYSTEM_ROLES
from outlast.llm.protocols.responses import is_model_item
from outlast.llm.protocols.usage import read_usage
from outlast.logs.sessions.fields import as_time, count, dollars, text
from outlast.logs.sessions.formats.blocks import (
    add_model_item,
    add_reply_blocks,
    answer_blocks,
    tool_definitions,
)
from outlast.logs.sessions.formats.fenced import observe
from outlast.logs.sessions.records import LogFile
from outlast.logs.sessions.transcript import Log, ModelCall, Transcript

_OBSERVATIONS = ("<returncode>", "<exception>", "Observation:", "OBSERVATION:")


def sniff(records: list[Record]) -> bool:
    return any("role" in message and "message" not in message for message in _messages(records))


def is_mini_swe_agent(records: list[Record]) -> bool:
    document = records[0]
    return sniff(records) and (
        as_str(document.get("trajectory_format")).startswith("mini-swe-agent")
        or "mini_version" in as_dict(document, "info")
        or any(as_dict(message, "extra", "response") for message in _messages(records))
    )


def read(source: LogFile) -> Iterator[Log]:
    records = list(source.records())
    log, document = Log(), records[0] if len(records) == 1 else {}
    log.main.definitions = tool_definitions(document.get("tools"))
    log.main.directory = as_str(as_dict(document, "info", "config", "environment").get("cwd"))
    log.main.instruct(text(document.get("system")))
    messages = _messages(records)
    # In mini-swe-agent's text mode, whatever follows a reply answers its command.
    text_mode = is_mini_swe_agent(records) and not any(m.get("tool_calls") for m in messages)
    for message in messages:
        if message.get("is_demo"):
            log.main.user(text(message.get("content")))
        else:
            add_message(log, log.main, message, text_mode)
    for reply in log.replies:
        reply.model = reply.model or as_str(document.get("model"))
    calls_made = count(as_dict(document, "info", "model_stats").get("api_calls")) or 0
    replies_saved = len(log.main.replies)
    if calls_made > replies_saved:
        log.faults.append(
            f"the agent counted {calls_made} model calls, but saved only {replies_saved} replies."
        )
    yield log


def _messages(records: list[Record]) -> list[Record]:
    if len(records) == 1 and "role" not in records[0]:
        return objects(records[0].get("messages") or records[0].get("history"))
    return records


def add_message(log: Log, transcript: Transcript, message: Record, text_mode: bool = False) -> None:
    """Adds a message of any role. In `text_mode`, a user message is a command's result."""
    role, content = as_str(message.get("role")), message.get("content")
    failed = as_dict(message, "extra").get("returncode") not in (None, 0, "0")
    if role == "assistant" or message.get("object") == "response":
        _add_reply(log, transcript, message)
    elif role in SYSTEM_ROLES:
        transcript.instruct(text(content))
    elif role in ("tool", "function") or message.get("type") == "function_call_output":
        ids = message.get("tool_call_ids")
        call_id = as_str(ids[0] if isinstance(ids, list) and ids else message.get("tool_call_id"))
        output = text(message.get("output", content))
        if not transcript.answer(call_id or as_str(message.get("call_id")), output, failed):
            observe(transcript, output, failed)
    elif role == "user":
        user_text = answer_blocks(transcript, content)
        is_observation = message.get("message_type") == "observation" or user_text.startswith(
            _OBSERVATIONS
        )
        if (text_mode or is_observation) and not as_dict(message, "extra").get("interrupt_type"):
            observe(transcript, user_text, failed)
        elif as_dict(message, "extra").get("interrupt_type") == "FormatError":
            transcript.inject(user_text)
        else:
            transcript.user(user_text)
    elif role != "exit":
        log.unknown[role or as_str(message.get("type"))] += 1


def _add_reply(log: Log, transcript: Transcript, message: Record) -> None:
    extra = as_dict(message, "extra")
    response = as_dict(extra, "response") or message
    time = as_time(response.get("created") or extra.get("timestamp") or message.get("timestamp"))
    usage = read_usage(response)
    cost = usage.billed_cost or dollars(extra.get("cost"))
    usage = replace(usage, billed_cost=cost)
    reply = transcript.reply(
        ModelCall(time, as_str(response.get("model")), usage, as_str(response.get("id")))
    )
    add_to_reply(log, transcript, reply, message)


def add_to_reply(log: Log, transcript: Transcript, reply: ModelCall, message: Record) -> None:
    """Adds an assistant message's text, reasoning and tool calls to `reply`."""
    add_reply_blocks(transcript, reply, message.get("content"), log)
    for item in filter(is_model_item, objects(message.get("output"))):
        add_model_item(transcript, reply, item)
    if thought := next(filter(None, (as_str(message.get(key)) for key in REASONING_FIELDS)), ""):
        reply.think(thought)
    for call in objects(message.get("tool_calls")) or objects([message.get("function_call")]):
        function = as_dict(call, "function") or as_dict(call, "custom") or call
        arguments = function.get("arguments", function.get("input"))
        transcript.call(reply, as_str(call.get("id")), as_str(function.get("name")), arguments)
