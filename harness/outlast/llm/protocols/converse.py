"""Reads Amazon Bedrock's Converse API, by converting it to Anthropic's Messages.

The two APIs have the same structure under different names.
"""

import base64
import json
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, at, objects, parsed
from outlast.llm.prompt.messages import compact_json
from outlast.llm.protocols.parts import without

PROMPT_FIELDS = ("toolConfig",)
EVENT_STREAM = "application/vnd.amazon.eventstream"
_CONVERSE_FIELDS = {"modelId", "toolConfig", "inferenceConfig", "additionalModelRequestFields"}
_USAGE_NAMES = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
}
# A frame of the binary stream is a prelude, headers, a JSON payload and a checksum. The prelude
# holds the frame's length, the length of its headers, and a checksum of its own.
_PRELUDE = struct.Struct(">III")
_CHECKSUM_BYTES = 4
# The group is the byte that gives the length of the event's type, which follows it.
_EVENT_TYPE = re.compile(rb":event-type\x07\x00(.)", re.S)


def matches(body: Record) -> bool:
    """Whether a body is a Converse request. Its blocks have no `type`, only a single key."""
    first = at(body, "messages.0.content.0")
    untyped = isinstance(first, dict) and len(first) == 1 and "type" not in first
    return "messages" in body and (untyped or bool(body.keys() & _CONVERSE_FIELDS))


def as_messages(body: Record) -> Record:
    """Returns a Converse request as the body of a Messages request."""
    fields = as_dict(body, "additionalModelRequestFields") | without(body, *_CONVERSE_FIELDS)
    if "modelId" in body:
        fields["model"] = body["modelId"]
    if isinstance(body["messages"], list):
        fields["messages"] = list(map(_message, body["messages"]))
    fields["system"] = _convert_list(body.get("system"), _block)
    if config := as_dict(body, "toolConfig"):
        fields["tools"] = _convert_list(config.get("tools"), _tool)
        for kind, choice in as_dict(config, "toolChoice").items():
            fields["tool_choice"] = {"type": kind, **as_dict(choice)}
    return fields


def usage(event: Any) -> Record:
    """Returns the token counts of a response or an event, under Anthropic's names."""
    counts = as_dict(event, "usage") or as_dict(event, "metadata", "usage")
    return {
        anthropic_name: counts[name]
        for name, anthropic_name in _USAGE_NAMES.items()
        if name in counts
    }


def whole_body(events: Sequence[Record]) -> Record | None:
    """Assembles a response or its stream into a Messages body. Returns None for another API."""
    blocks: dict[str, Record] = {}
    for event in events:
        if message := as_dict(event, "output", "message"):
            return as_dict(_message(message))
        update = as_dict(event, "contentBlockStart") or as_dict(event, "contentBlockDelta")
        if delta := as_dict(update, "start") or as_dict(update, "delta"):
            index = as_str(update.get("contentBlockIndex"))
            _append_delta(blocks.setdefault(index, {}), delta)
    for block in blocks.values():
        if tool_use := as_dict(block, "toolUse"):
            tool_use["input"] = parsed(as_str(tool_use.get("input")) or "{}")
    return {"content": list(map(_block, blocks.values()))} if blocks else None


def stream_events(data: bytes) -> Iterator[Any]:
    """Yields the events of Bedrock's binary stream as its SDKs do, and skips damaged frames."""
    start = 0
    while start + _PRELUDE.size <= len(data):
        length, headers_length, _ = _PRELUDE.unpack_from(data, start)
        frame = data[start : start + length]
        start += max(length, _PRELUDE.size)
        content, checksum = frame[:-_CHECKSUM_BYTES], frame[-_CHECKSUM_BYTES:]
        if zlib.crc32(content).to_bytes(_CHECKSUM_BYTES) == checksum:
            yield _read_frame(frame[_PRELUDE.size :], headers_length)


def _read_frame(frame: bytes, headers_length: int) -> Any:
    """Returns the event in a frame whose prelude has been removed."""
    payload = json.loads(frame[headers_length:-_CHECKSUM_BYTES] or b"{}")
    type_header = _EVENT_TYPE.search(frame[:headers_length])
    if type_header is None:
        return {"error": payload}
    type_length = ord(type_header[1])
    event_type = frame[type_header.end() :][:type_length].decode()
    if event_type == "chunk":  # A chunk wraps an event of the model's own API.
        return json.loads(base64.b64decode(payload["bytes"]))
    return {event_type: payload}


def _append_delta(block: Record, delta: Record) -> None:
    for name, value in delta.items():
        if isinstance(value, dict):
            block[name] = as_dict(block, name)
            _append_delta(block[name], value)
        else:
            block[name] = as_str(block.get(name)) + as_str(value)


def _message(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    return message | {"content": _convert_list(message.get("content"), _block)}


def _convert_list(entries: Any, convert: Callable[[Record], Record]) -> Any:
    """Converts each entry of a list. A `cachePoint` entry becomes a marker on the one before."""
    if not isinstance(entries, list):
        return entries
    converted: list[Record] = []
    for entry in objects(entries):
        if "cachePoint" not in entry:
            converted.append(convert(entry))
        elif converted:
            lifetime = {"ttl": ttl} if (ttl := at(entry, "cachePoint.ttl")) else {}
            converted[-1] = converted[-1] | {"cache_control": {"type": "ephemeral", **lifetime}}
    return converted


def _block(block: Record) -> Record:
    if use := as_dict(block, "toolUse"):
        identity = {"id": use.get("toolUseId"), "name": use.get("name")}
        return {"type": "tool_use", **identity, "input": use.get("input", {})}
    if result := as_dict(block, "toolResult"):
        content = _convert_list(result.get("content"), _block)
        return {"type": "tool_result", "tool_use_id": result.get("toolUseId"), "content": content}
    if thought := as_dict(block, "reasoningContent"):
        reasoning = as_dict(thought, "reasoningText") or thought
        signature = reasoning.get("signature") or thought.get("redactedContent")
        return {"type": "thinking", "thinking": reasoning.get("text"), "signature": signature}
    if "json" in block:
        return {"type": "text", "text": compact_json(block["json"])}
    return {"type": "text" if "text" in block else "attachment", **block}


def _tool(tool: Record) -> Record:
    if not (spec := as_dict(tool, "toolSpec")):
        return tool
    return without(spec, "inputSchema") | {"input_schema": at(spec, "inputSchema.json")}
