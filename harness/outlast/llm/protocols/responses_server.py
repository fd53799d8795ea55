"""Speaks the server's side of OpenAI's Responses API. The module is a `ServerProtocol`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from outlast.io.read.fields import Record, at, objects
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols.deferred_tools import before_search
from outlast.llm.protocols.request import convert
from outlast.llm.protocols.responses import LEAST_OUTPUT, PATH, joined
from outlast.llm.protocols.server_protocol import (
    Completion,
    RequestRefused,
    StoredResponseMessages,
    check_limit,
    check_reply_length,
    check_types,
    checked_edits,
    named_event,
    stream_chunks,
)
from outlast.llm.providers.edit_settings import COMPACT_NOW

ROUTE = f"/v1{PATH}"
COUNT_ROUTE = f"{ROUTE}/input_tokens"

_OTHER_APIS_FIELDS = (
    "messages", "system", "max_tokens", "max_completion_tokens", "reasoning_effort", "n",
    "response_format", "cache_control",
)  # fmt: skip
_ROLES = ("user", "assistant", "system", "developer")
_CALL_TEXT_FIELDS = {"function_call": "arguments", "custom_tool_call": "input"}

error = chat.error


def read_request(
    body: Record, headers: Mapping[str, str], stored: StoredResponseMessages
) -> Request:
    """Returns the request in a body, with any stored history that it continues.

    Raises `RequestRefused` if OpenAI would refuse the request.
    """
    _check_fields(body)
    checked_edits(body, "responses")
    if isinstance(body["input"], list):
        if at(body["input"][-1], "type") == COMPACT_NOW:
            body = {**body, "input": body["input"][:-1], COMPACT_NOW: True}
        for index, item in enumerate(body["input"]):
            _check_item(f"input[{index}]", item)
    # `strict: false` only undoes this API's default, and adds nothing to the prompt.
    tools = [
        {name: value for name, value in tool.items() if (name, value) != ("strict", False)}
        for tool in map(before_search, body.get("tools") or ())
    ]
    try:
        request = convert({**body, "tools": tools}).request
    except ValueError as malformed:
        raise RequestRefused(f"{malformed}.", "input") from None
    history_start = 1 if body.get("instructions") else 0
    instructions = request.messages[:history_start]
    history = (*_stored_history(body, stored), *request.messages[history_start:])
    if not history and body.get(COMPACT_NOW):
        raise RequestRefused("There is nothing to compact.", "input")
    _check_pairs(history)
    params = {**request.params, "max_tokens": body.get("max_output_tokens")}
    return replace(request, messages=instructions + joined(history), params=params)


# A request to count tokens has the same form as a request for a reply.
read_prompt = read_request


def _check_fields(body: Record) -> None:
    check_types(body, model=str, instructions=str, tools=list, stream=bool)
    check_types(body, previous_response_id=str)
    for name in _OTHER_APIS_FIELDS:
        if name in body:
            raise _unknown_parameter(name)
    if at(body, "stream_options.include_usage") is not None:
        raise _unknown_parameter("stream_options.include_usage")
    for name in ("model", "input"):
        if not body.get(name):
            raise _missing_parameter(name)
    check_limit(body, "max_output_tokens", LEAST_OUTPUT)
    for index, tool in enumerate(body.get("tools") or ()):
        if tool.get("type") not in (None, "function"):
            continue
        for name in ("type", "name"):
            if not tool.get(name):
                raise _missing_parameter(f"tools[{index}].{name}")


def _check_item(place: str, item: Any) -> None:
    if not isinstance(item, dict):
        raise RequestRefused(f"`{place}` must be an object.", place)
    for name in ("tool_calls", "tool_call_id", "reasoning_content", "cache_control"):
        if name in item:
            raise _unknown_parameter(f"{place}.{name}")
    kind, role = item.get("type") or "message", item.get("role")
    if kind == "function_call" and not isinstance(item.get("arguments"), str):
        raise RequestRefused(f"`{place}.arguments` must be text.", f"{place}.arguments")
    if kind == COMPACT_NOW:
        raise RequestRefused(f"A `{COMPACT_NOW}` must be the final input item.", place)
    if kind == "compaction" and not item.get("encrypted_content"):
        raise _missing_parameter(f"{place}.encrypted_content")
    if kind == "message" and role not in _ROLES:
        raise RequestRefused(
            f"Invalid value: {role!r}. Supported: {', '.join(_ROLES)}.", f"{place}.role"
        )
    if kind not in ("message", "function_call_output"):
        return
    field = "content" if kind == "message" else "output"
    if not isinstance(item.get(field), str | list):
        raise _missing_parameter(f"{place}.{field}")
    text_type, wrong_text_type = (
        ("output_text", "input_text") if role == "assistant" else ("input_text", "output_text")
    )
    for index, part in enumerate(objects(item[field])):
        where = f"{place}.{field}[{index}]"
        if part.get("type") in ("text", wrong_text_type):
            raise RequestRefused(
                f"Invalid value: {part['type']!r}. Text here is {text_type!r}.", where
            )
        if "cache_control" in part:
            raise _unknown_parameter(f"{where}.cache_control")
        if role == "assistant" and "prompt_cache_breakpoint" in part:
            raise _unknown_parameter(f"{where}.prompt_cache_breakpoint")


def _stored_history(body: Record, stored: StoredResponseMessages) -> tuple[Message, ...]:
    if not (response_id := body.get("previous_response_id")):
        return ()
    if body.get("conversation"):
        raise RequestRefused("`previous_response_id` excludes `conversation`.", "conversation")
    if response_id not in stored:
        message = f"Previous response with id '{response_id}' not found."
        raise RequestRefused(message, "previous_response_id", "previous_response_not_found")
    return stored[response_id]


def _check_pairs(messages: tuple[Message, ...]) -> None:
    """Refuses a tool call or a result without its partner. A result may come any time later."""
    unanswered: dict[str, None] = {}
    for message in messages:
        unanswered |= dict.fromkeys(call[0] for call in message.calls)
        if message.role == "tool":
            if (call_id := str(message.body["tool_call_id"])) not in unanswered:
                orphan = f"No tool call found for function call output with call_id {call_id}."
                raise RequestRefused(orphan, "input")
            del unanswered[call_id]
    if unanswered:
        call_id = next(iter(unanswered))
        raise RequestRefused(f"No tool output found for function call {call_id}.", "input")


def _unknown_parameter(name: str) -> RequestRefused:
    return RequestRefused(f"Unknown parameter: '{name}'.", name, "unknown_parameter")


def _missing_parameter(name: str) -> RequestRefused:
    return RequestRefused(
        f"Missing required parameter: '{name}'.", name, "missing_required_parameter"
    )


def allowed_output(prompt: int, output: int, window: int) -> int:
    """Returns `output`, or raises `RequestRefused` if a reply that long does not fit."""
    if prompt + output > window:
        too_long = "Your input exceeds the context window of this model."
        raise RequestRefused(too_long, "input", "context_length_exceeded")
    check_reply_length(output, "max_output_tokens")
    return output


def token_count_body(tokens: int, before_edits: int | None) -> Record:
    """Returns the response body for a count of tokens."""
    return {"object": "response.input_tokens", "input_tokens": tokens}


def response_body(completion: Completion) -> Record:
    """Returns the response body for a completion."""
    reply, usage = completion.reply, completion.usage
    status = "incomplete" if completion.cut_by else "completed"
    output: list[Record] = []
    if completion.compaction:
        output.append(completion.compaction.block)
        usage = completion.compaction.added_to(usage)
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        message = {"type": "message", "role": "assistant", "content": [part]}
        output.append({"id": f"msg_{completion.id}", "status": status, **message})
    custom_ids = {call["id"] for call in reply.body.get("tool_calls", ()) if "custom" in call}
    for call_id, name, text in reply.calls:
        kind = "custom_tool_call" if call_id in custom_ids else "function_call"
        call = {"type": kind, "call_id": call_id, "name": name, _CALL_TEXT_FIELDS[kind]: text}
        output.append({"id": f"fc_{call_id}", "status": status, **call})
    return {
        "id": f"resp_{completion.id}",
        "object": "response",
        "created_at": completion.created,
        "model": completion.model,
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if completion.cut_by else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": usage.prompt_tokens,
            "input_tokens_details": {
                "cached_tokens": usage.cached_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
            "output_tokens": usage.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": (usage.prompt_tokens or 0) + (usage.output_tokens or 0),
        },
    }


def events(response: Record, request_body: Record) -> Iterator[bytes]:
    """Yields a response body as server-sent events."""
    sequence_numbers = count()

    def event(kind: str, **fields: Any) -> bytes:
        return named_event(f"response.{kind}", sequence_number=next(sequence_numbers), **fields)

    in_progress = {"status": "in_progress", "usage": None, "incomplete_details": None}
    yield event("created", response={**response, **in_progress, "output": []})
    for index, item in enumerate(response["output"]):
        text_field = _CALL_TEXT_FIELDS.get(item["type"])
        empty: Record = {text_field: ""} if text_field else {"content": []}
        opened = {**item, **empty, "status": "in_progress"} if "status" in item else item
        yield event("output_item.added", output_index=index, item=opened)
        for kind, fields in _item_events(item):
            yield event(kind, item_id=item["id"], output_index=index, **fields)
        yield event("output_item.done", output_index=index, item=item)
    yield event(response["status"], response=response)


def _item_events(item: Record) -> Iterator[tuple[str, Record]]:
    """Yields the type and the fields of each event between an item's start and its end."""
    if item["type"] == "compaction":
        yield "compaction.compacting", {}
        return
    if item["type"] == "function_call":
        for piece in stream_chunks(item["arguments"]):
            yield "function_call_arguments.delta", {"delta": piece}
        yield "function_call_arguments.done", {"arguments": item["arguments"]}
        return
    if item["type"] == "custom_tool_call":
        yield "custom_tool_call_input.delta", {"delta": item["input"]}
        yield "custom_tool_call_input.done", {"input": item["input"]}
        return
    (part,) = item["content"]
    yield "content_part.added", {"content_index": 0, "part": part | {"text": ""}}
    for piece in stream_chunks(part["text"]):
        yield "output_text.delta", {"content_index": 0, "delta": piece, "logprobs": []}
    yield "output_text.done", {"content_index": 0, "text": part["text"], "logprobs": []}
    yield "content_part.done", {"content_index": 0, "part": part}
