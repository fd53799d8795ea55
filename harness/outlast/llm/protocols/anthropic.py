"""Converts between Anthropic's Messages API and the Chat Completions form."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from outlast.io.read.fields import Record, as_dict, at, parsed
from outlast.llm.prompt.compaction import is_compaction
from outlast.llm.prompt.messages import OUTPUT_LIMITS, Message, Request, compact_json, json_bytes
from outlast.llm.protocols.parts import (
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
_DELTA_FIELDS = ("text", "thinking", "signature", "partial_json")
_OPENAI_ONLY = ("reasoning_effort", "prompt_cache_key", "prompt_cache_options")
_EMPTY_PLACEHOLDER = {"type": "text", "text": "(empty)"}


def auth(key: str | None) -> dict[str, str]:
    """Returns the key in two headers, since this API's servers differ in which they read."""
    return {"x-api-key": key, "Authorization": f"Bearer {key}"} if key else {}


def write(request: Request) -> bytes:
    """Returns a request as the body of a Messages call."""
    body = without(request.params, *OUTPUT_LIMITS, *_OPENAI_ONLY)
    body["max_tokens"] = request.output_limit
    if request.tools:
        body["tools"] = list(map(_tool, request.tools.body))
    if system_messages := request.messages[: request.system_length]:
        body["system"] = [block for message in system_messages for block in _blocks(message)]
    turns: list[Record] = []
    previous_role = ""
    for message in request.messages[request.system_length :]:
        # A compaction goes back in one turn with the reply that it opened.
        follows_compaction = bool(turns) and is_compaction(turns[-1]["content"][-1])
        joins_last_turn = message.role == "tool" or follows_compaction
        if joins_last_turn and message.role == previous_role:
            turns[-1]["content"] += _blocks(message)
        else:  # Most models refuse a later system message, so it goes as the user's.
            role = "assistant" if message.role == "assistant" else "user"
            turns.append({"role": role, "content": _blocks(message)})
        previous_role = message.role
    return json_bytes(body | {"messages": turns})


def _tool(tool: Record) -> Record:
    if "function" not in tool:
        return tool
    function = tool["function"]
    schema = function.get("parameters") or {"type": "object"}
    return without(function, "parameters") | {"input_schema": schema} | markers(tool)


def _blocks(message: Message) -> list[Record]:
    """Returns a message as content blocks, with its closing cache marker on the last of them."""
    parts = list(map(_content_block, content_parts(message)))
    # The API refuses a blank text block.
    blocks = [part for part in parts if part["type"] != "text" or part["text"].strip()]
    _, last_part_is_marked = message.parts[-1]
    if parts and last_part_is_marked and not message.calls:
        end_marker = markers(parts[-1])
    else:
        end_marker = markers(message.body)
    if message.role == "tool":
        return [_tool_result(message, blocks, end_marker)]
    blocks += _tool_uses(message)
    *earlier, last = blocks or [_EMPTY_PLACEHOLDER]
    return [*earlier, last | end_marker]


def _tool_result(message: Message, blocks: list[Record], end_marker: Record) -> Record:
    """Returns a `tool_result` block, which carries the marker in place of its last inner block."""
    result: Record = {"type": "tool_result", "tool_use_id": _tool_id(message.body["tool_call_id"])}
    if blocks:
        result["content"] = [*blocks[:-1], without(blocks[-1], *end_marker)]
    return result | end_marker


def _tool_uses(message: Message) -> Iterator[Record]:
    raw_calls = message.body.get("tool_calls") or ()
    for (call_id, name, arguments), raw_call in zip(message.calls, raw_calls, strict=True):
        tool_input = parsed(arguments or "{}")
        if not isinstance(tool_input, dict):
            tool_input = {"input": arguments}
        block = {"type": "tool_use", "id": _tool_id(call_id), "name": name, "input": tool_input}
        yield block | markers(raw_call)


def _content_block(part: Record) -> Record:
    if part.get("type") != "image_url":
        return {"type": "text", **part}
    url = str(at(part, "image_url.url"))
    if inline := re.match(r"data:([^;,]+);base64,", url):
        source = {"type": "base64", "media_type": inline[1], "data": url[inline.end() :]}
    else:
        source = {"type": "url", "url": url}
    return {"type": "image", "source": source} | markers(part)


def _tool_id(call_id: Any) -> str:
    """Replaces the characters that this API refuses in the id of a tool call."""
    return re.sub(r"[^a-zA-Z0-9_-]", "_", str(call_id))


def read_block(block: Any) -> Part | None:
    """Returns a block as a tool call, a tool result or reasoning, or None for plain content."""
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
    """Yields the Chat Completions messages that one message of this API amounts to.

    Each tool result becomes a message of its own. A message that is already in chat form is yielded
    as it is.
    """
    if not isinstance(message["role"], str):
        return
    content = message.get("content")
    if not isinstance(content, list) or not any(map(read_block, content)):
        yield message
        return
    other_fields: Record = {}
    for block in content:
        match part := read_block(block):
            case ResultPart():
                yield part.as_chat() | markers(block)
            case CallPart():
                call = part.as_chat(compact_json(part.arguments))
                other_fields.setdefault("tool_calls", []).append(call | markers(block))
            case ReasoningPart() if part.content:
                earlier = other_fields.get("reasoning_content", "")
                other_fields["reasoning_content"] = earlier + part.content
            case ReasoningPart():
                other_fields.setdefault("reasoning_details", []).append(part.sealed)
            case None:
                other_fields.setdefault("content", []).append(block)
    if other_fields:
        yield {**message, "content": "", **other_fields}


def whole_body(events: Iterable[Record]) -> Record | None:
    """Assembles a stream's events into a response body. Returns None for another API's stream."""
    blocks: dict[str, Record] = {}
    message_id = None
    for event in events:
        kind, index = event.get("type"), str(event.get("index"))
        if kind == "message_start":
            message_id = at(event, "message.id")
        elif kind == "content_block_start" and isinstance(event.get("content_block"), dict):
            blocks[index] = dict(event["content_block"])
        elif at(event, "delta.type") == "compaction_delta" and index in blocks:
            blocks[index] |= without(as_dict(event, "delta"), "type")
        elif kind == "content_block_delta" and index in blocks:
            for name in _DELTA_FIELDS:
                if isinstance(piece := at(event, f"delta.{name}"), str):
                    blocks[index][name] = f"{blocks[index].get(name) or ''}{piece}"
    for block in blocks.values():
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            block["input"] = json.loads(block.pop("partial_json"))
    return {"id": message_id, "content": list(blocks.values())} if blocks else None
