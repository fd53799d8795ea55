"""Anthropic's Messages."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from outlast.apis.parts import CallPart, Part, ResultPart, ThoughtPart, markers
from outlast.inputs.fields import Record, at, record
from outlast.wire.messages import compact_json

LAST_EVENTS = ("message_stop",)
_GROWING_FIELDS = ("text", "thinking", "signature", "partial_json")


def read_block(block: Any) -> Part | None:
    """None for text, pictures and whatever else is content as it stands."""
    match record(block).get("type"):
        case "tool_use":
            return CallPart(block.get("id"), block.get("name"), block.get("input", {}))
        case "tool_result":
            failed = bool(block.get("is_error"))
            return ResultPart(block.get("tool_use_id"), block.get("content"), failed)
        case "thinking" | "redacted_thinking":
            return ThoughtPart(block.get("thinking"), block.get("data") or block.get("signature"))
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
            case ThoughtPart() if part.content:
                rest["reasoning_content"] = rest.get("reasoning_content", "") + part.content
            case ThoughtPart():
                rest.setdefault("reasoning_details", []).append(part.sealed)
            case None:
                rest.setdefault("content", []).append(block)
    if rest:
        yield {**message, "content": "", **rest}


def whole_body(events: Iterable[Record]) -> Record | None:
    """The body that a stream adds up to, if it is one of this API."""
    blocks: dict[str, Record] = {}
    for event in events:
        kind, index = event.get("type"), str(event.get("index"))
        if kind == "content_block_start" and isinstance(event.get("content_block"), dict):
            blocks[index] = dict(event["content_block"])
        elif kind == "content_block_delta" and index in blocks:
            for name in _GROWING_FIELDS:
                if isinstance(more := at(event, f"delta.{name}"), str):
                    blocks[index][name] = f"{blocks[index].get(name) or ''}{more}"
    for block in blocks.values():
        with suppress(KeyError, TypeError, ValueError, RecursionError):
            block["input"] = json.loads(block.pop("partial_json"))
    return {"content": list(blocks.values())} if blocks else None
