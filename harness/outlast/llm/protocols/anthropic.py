"""Anthropic's Messages."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from outlast.io.read.fields import Record, at, parsed
from outlast.llm.prompt.messages import Message, Request, compact_json, json_bytes
from outlast.llm.protocols.parts import (
    CHAT_LIMITS,
    CallPart,
    Part,
    ReasoningPart,
    ResultPart,
    content_parts,
    markers,
    without,
)

PATH = "/messages"
STREAMED = {"stream": True}
LEAST_OUTPUT = 1
# Every server that speaks this API knows this version, and later ones refuse a temperature.
HEADERS = {"anthropic-version": "2023-06-01"}
LAST_EVENTS = ("message_stop",)
_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")
_OPENAI_ONLY = ("reasoning_effort", "prompt_cache_key", "prompt_cache_options")
_BLANK = {"type": "text", "text": "(empty)"}


def auth(key: str | None) -> dict[str, str]:
    """Servers that speak this API differ in which of the two they read."""
    return {"x-api-key": key, "Authorization": f"Bearer {key}"} if key else {}


def write(request: Request) -> bytes:
    body = without(request.params, *CHAT_LIMITS, *_OPENAI_ONLY)
    body["max_tokens"] = request.output_limit
    if request.tools:
        body["tools"] = list(map(_tool, request.tools.body))
    if opening := request.messages[: request.system_length]:
        body["system"] = [block for message in opening for block in _blocks(message)]
    turns: list[Record] = []
    previous = ""
    for message in request.messages[request.system_length :]:
        if message.role == previous == "tool":
            turns[-1]["content"] += _blocks(message)
        else:  # most models refuse a later system message, so it goes as the user's
            role = "assistant" if message.role == "assistant" else "user"
            turns.append({"role": role, "content": _blocks(message)})
        previous = message.role
    return json_bytes(body | {"messages": turns})


def _tool(tool: Record) -> Record:
    if "function" not in tool:
        return tool
    function = tool["function"]
    schema = function.get("parameters") or {"type": "object"}
    return without(function, "parameters") | {"input_schema": schema} | markers(tool)


def _blocks(message: Message) -> list[Record]:
    parts = list(map(_block, content_parts(message)))
    blocks = [part for part in parts if part["type"] != "text" or part["text"].strip()]
    closing = markers(message.body)
    if parts and message.parts[-1][1] and not message.calls:
        closing = markers(parts[-1])
    if message.role == "tool":
        result: Record = {
            "type": "tool_result",
            "tool_use_id": _tool_id(message.body["tool_call_id"]),
        }
        if blocks and closing:
            blocks[-1] = without(blocks[-1], *closing)
        return [result | ({"content": blocks} if blocks else {}) | closing]
    for (call_id, name, arguments), call in zip(
        message.calls, message.body.get("tool_calls") or (), strict=True
    ):
        given = parsed(arguments or "{}")
        use: Record = {"type": "tool_use", "id": _tool_id(call_id), "name": name}
        use["input"] = given if isinstance(given, dict) else {"input": arguments}
        blocks.append(use | markers(call))
    *earlier, last = blocks or [_BLANK]
    return [*earlier, last | closing]


def _block(part: Record) -> Record:
    if part.get("type") != "image_url":
        return {"type": "text", **part}
    url = str(at(part, "image_url.url"))
    if inline := re.match(r"data:([^;,]+);base64,", url):
        source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    else:
        source = {"type": "url", "url": url}
    return {"type": "image", "source": source} | markers(part)


def _tool_id(call_id: Any) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", str(call_id))


def read_block(block: Any) -> Part | None:
    """None for text, pictures and whatever else is content as it stands."""
    match isinstance(block, dict) and block.get("type"):
        case "tool_use":
            return CallPart(block.get("id"), block.get("name"), block.get("input", {}))
        case "tool_result":
            failed = bool(block.get("is_error"))
            return ResultPart(block.get("tool_use_id"), block.get("content"), failed)
        case "thinking" | "redacted_thinking":
            return ReasoningPart(block.get("thinking"), block.get("data") or block.get("signature"))
    return None


def as_chat(message: Record) -> Iterator[Record]:
    """Tool results become messages of their own. A chat message stays as it is."""
    if not isinstance(message["role"], str):
        return
    content = message.get("content")
    if not isinstance(content, list) or not any(map(read_block, content)):
        yield message
        return
    rest: Record = {}
    for block in content:
        match part := read_block(block):
            case ResultPart():
                yield part.as_chat() | markers(block)
            case CallPart():
                call = part.as_chat(compact_json(part.arguments))
                rest.setdefault("tool_calls", []).append(call | markers(block))
            case ReasoningPart() if part.content:
                rest["reasoning_content"] = rest.get("reasoning_content", "") + part.content
            case ReasoningPart():
                rest.setdefault("reasoning_details", []).append(part.sealed)
            case None:
                rest.setdefault("content", []).append(block)
    if rest:
        yield {**message, "content": "", **rest}


def whole_body(events: Iterable[Record]) -> Record | None:
    """The body that a stream adds up to, if it is one of this API."""
    blocks: dict[str, Record] = {}
    message_id = None
    for event in events:
        kind, index = event.get("type"), str(event.get("index"))
        if kind == "message_start":
            message_id = at(event, "message.id")
        elif kind == "content_block_start" and isinstance(event.get("content_block"), dict):
            blocks[index] = dict(event["content_block"])
        elif kind == "content_block_delta" and index in blocks:
            for name in _GROWING_FIELDS:
                if isinstance(more := at(event, f"delta.{name}"), str):
                    blocks[index][name] = f"{blocks[index].get(name) or ''}{more}"
    for block in blocks.values():
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            block["input"] = json.loads(block.pop("partial_json"))
    return {"id": message_id, "content": list(blocks.values())} if blocks else None
