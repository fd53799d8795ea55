"""Amazon Bedrock's Converse, read as Anthropic's Messages: the two have the same structure."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from outlast.io.read.fields import Record, as_dict, as_str, at, objects, parsed
from outlast.llm.prompt.messages import compact_json

PROMPT_FIELDS = ("toolConfig",)
EVENT_STREAM = "application/vnd.amazon.eventstream"
_OWN_FIELDS = {"modelId", "toolConfig", "inferenceConfig", "additionalModelRequestFields"}
_USAGE = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
}
_PRELUDE, _CHECKSUM = struct.Struct(">III"), 4
_EVENT_TYPE = re.compile(rb":event-type\x07\x00(.)", re.S)


def matches(body: Record) -> bool:
    """Its blocks have no `type`: each is named by its only key."""
    first = at(body, "messages.0.content.0")
    untyped = isinstance(first, dict) and len(first) == 1 and "type" not in first
    return "messages" in body and (untyped or bool(body.keys() & _OWN_FIELDS))


def as_messages(body: Record) -> Record:
    fields = {name: value for name, value in body.items() if name not in _OWN_FIELDS}
    fields = as_dict(body, "additionalModelRequestFields") | fields
    if "modelId" in body:
        fields["model"] = body["modelId"]
    if isinstance(body["messages"], list):
        fields["messages"] = list(map(_message, body["messages"]))
    fields["system"] = _marked(body.get("system"), _block)
    if config := as_dict(body, "toolConfig"):
        fields["tools"] = _marked(config.get("tools"), _tool)
        for kind, choice in as_dict(config, "toolChoice").items():
            fields["tool_choice"] = {"type": kind, **as_dict(choice)}
    return fields


def usage(event: Any) -> Record:
    """Under Anthropic's names."""
    counts = as_dict(event, "usage") or as_dict(event, "metadata", "usage")
    return {ours: counts[theirs] for theirs, ours in _USAGE.items() if theirs in counts}


def whole_body(events: Sequence[Record]) -> Record | None:
    """The message that a reply or its stream adds up to, if it is one of this API."""
    blocks: dict[str, Record] = {}
    for event in events:
        if message := as_dict(event, "output", "message"):
            return as_dict(_message(message))
        step = as_dict(event, "contentBlockStart") or as_dict(event, "contentBlockDelta")
        if more := as_dict(step, "start") or as_dict(step, "delta"):
            _grow(blocks.setdefault(as_str(step.get("contentBlockIndex")), {}), more)
    for use in filter(None, (as_dict(block, "toolUse") for block in blocks.values())):
        use["input"] = parsed(as_str(use.get("input")) or "{}")
    return {"content": list(map(_block, blocks.values()))} if blocks else None


def stream_events(data: bytes) -> Iterator[Any]:
    """The events of Bedrock's binary stream, as its SDKs give them, but for a damaged frame's."""
    start = 0
    while start + _PRELUDE.size <= len(data):
        length, headers_length, _ = _PRELUDE.unpack_from(data, start)
        whole, start = data[start : start + length], start + max(length, _PRELUDE.size)
        if zlib.crc32(whole[:-_CHECKSUM]).to_bytes(_CHECKSUM) != whole[-_CHECKSUM:]:
            continue
        frame = whole[_PRELUDE.size :]
        payload = json.loads(frame[headers_length:-_CHECKSUM] or b"{}")
        if not (named := _EVENT_TYPE.search(frame[:headers_length])):
            yield {"error": payload}
        elif (kind := frame[named.end() :][: ord(named[1])].decode()) == "chunk":
            yield json.loads(base64.b64decode(payload["bytes"]))  # the model's own event
        else:
            yield {kind: payload}


def _grow(block: Record, more: Record) -> None:
    for name, value in more.items():
        if isinstance(value, dict):
            block[name] = as_dict(block, name)
            _grow(block[name], value)
        else:
            block[name] = as_str(block.get(name)) + as_str(value)


def _message(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    return message | {"content": _marked(message.get("content"), _block)}


def _marked(entries: Any, read: Callable[[Record], Record]) -> Any:
    """A cache point is an entry of its own, which marks the one before it."""
    if not isinstance(entries, list):
        return entries
    found: list[Record] = []
    for entry in objects(entries):
        if "cachePoint" not in entry:
            found.append(read(entry))
        elif found:
            lifetime = {"ttl": ttl} if (ttl := at(entry, "cachePoint.ttl")) else {}
            found[-1] = found[-1] | {"cache_control": {"type": "ephemeral", **lifetime}}
    return found


def _block(block: Record) -> Record:
    if use := as_dict(block, "toolUse"):
        named = {"id": use.get("toolUseId"), "name": use.get("name")}
        return {"type": "tool_use", **named, "input": use.get("input", {})}
    if result := as_dict(block, "toolResult"):
        content = _marked(result.get("content"), _block)
        return {"type": "tool_result", "tool_use_id": result.get("toolUseId"), "content": content}
    if thought := as_dict(block, "reasoningContent"):
        shown = as_dict(thought, "reasoningText") or thought
        sealed = shown.get("signature") or thought.get("redactedContent")
        return {"type": "thinking", "thinking": shown.get("text"), "signature": sealed}
    if "json" in block:
        return {"type": "text", "text": compact_json(block["json"])}
    return {"type": "text" if "text" in block else "attachment", **block}


def _tool(tool: Record) -> Record:
    if not (spec := as_dict(tool, "toolSpec")):
        return tool
    named = {name: value for name, value in spec.items() if name != "inputSchema"}
    return named | {"input_schema": at(spec, "inputSchema.json")}
