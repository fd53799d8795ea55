"""Converts between OpenAI's Responses API and the Chat Completions form.

Where Chat Completions has one assistant message, Responses has several items: one for the
reasoning, one for the text, and one for each tool call.
"""

from collections.abc import Iterable, Iterator, Sequence

from outlast.io.read.fields import Record, as_dict, as_str, at
from outlast.llm.prompt.compaction import is_compaction
from outlast.llm.prompt.messages import OUTPUT_LIMITS, Message, Request, compact_json, json_bytes
from outlast.llm.protocols import chat
from outlast.llm.protocols.parts import (
    CallPart,
    Part,
    ReasoningPart,
    ResultPart,
    content_parts,
    markers,
    without,
)

PATH = "/responses"
STREAMED = {"stream": True}
LEAST_OUTPUT = 16
LAST_EVENTS = ("response.completed", "response.incomplete")
_CLIENT_CALLS = ("function_call", "custom_tool_call")
# The server adds these to its output. Clients send them back or not, to the same effect.
_BOOKKEEPING = ("id", "status")

HEADERS = chat.HEADERS
auth = chat.auth


def write(request: Request) -> bytes:
    """Returns a request as the body of a Responses call."""
    body: Record = {"store": False} | without(request.params, *OUTPUT_LIMITS, "reasoning_effort")
    if effort := request.params.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort, **as_dict(body, "reasoning")}
    body["max_output_tokens"] = max(LEAST_OUTPUT, request.output_limit or 0)
    if request.tools:
        body["tools"] = list(map(_tool, request.tools.body))
    # The system prompt is an item too, since `instructions` cannot carry a marker.
    body["input"] = [item for message in request.messages for item in _items(message)]
    return json_bytes(body)


def _tool(tool: Record) -> Record:
    """Converts a tool. It is strict only if it says so, as strict mode rewrites its schema."""
    if "function" not in tool:
        return tool
    return {"type": "function", **tool["function"], "strict": bool(at(tool, "function.strict"))}


def _items(message: Message) -> Iterator[Record]:
    text_type = "output_text" if message.role == "assistant" else "input_text"
    parts = [_part(part, text_type) for part in content_parts(message)]
    if message.role == "tool":
        content = message.body.get("content") or ""
        result = {"type": "function_call_output", "call_id": message.body["tool_call_id"]}
        yield result | {"output": content if isinstance(content, str) else parts}
    elif parts and all(map(is_compaction, parts)):
        yield from parts
    elif parts or not message.calls:
        parts = parts or [{"type": text_type, "text": ""}]
        yield {"type": "message", "role": message.role, "content": parts}
    for call_id, name, arguments in message.calls:
        yield {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def _part(part: Record, text_type: str) -> Record:
    if part.get("type") == "image_url":
        return {"type": "input_image", "image_url": at(part, "image_url.url")} | markers(part)
    return part | {"type": text_type} if "text" in part else part


def read_item(item: Record) -> Part | None:
    """Returns an item as a tool call, a tool result or reasoning, or None for any other item."""
    kind, call_id = as_str(item.get("type")), item.get("call_id")
    if kind == "reasoning":
        reasoning = item.get("content") or item.get("summary")
        return ReasoningPart(reasoning, item.get("encrypted_content"))
    if kind.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        return CallPart(call_id, item.get("name") or kind.removesuffix("_call"), arguments)
    return ResultPart(call_id, item.get("output")) if kind.endswith("_call_output") else None


def is_model_item(item: Record) -> bool:
    """Whether the model wrote this item."""
    return isinstance(read_item(item), ReasoningPart | CallPart) or item.get("role") == "assistant"


def as_chat(item: Record) -> Iterator[Record]:
    """Yields an item as a chat message. Parallel calls are therefore several messages."""
    kind = item.get("type") or "message"
    match part := read_item(item):
        case None if kind == "message":
            yield {"role": item["role"], "content": item.get("content")}
        case CallPart() if kind in _CLIENT_CALLS:
            call = part.as_chat(part.arguments or "")
            yield {"role": "assistant", "content": "", "tool_calls": [call]}
        case ResultPart():
            yield part.as_chat()
        case ReasoningPart():
            text = "".join(piece["text"] for piece in part.content or ())
            sealed = part.sealed or (None if text else item.get("id") or kind)
            details = {"reasoning_details": [sealed]} if sealed else {}
            yield {"role": "assistant", "content": "", "reasoning_content": text, **details}
        case _ if kind == "additional_tools":
            yield {"role": "developer", "content": compact_json(item["tools"])}
        case _ if isinstance(kind, str):
            ignored = () if kind == "item_reference" else _BOOKKEEPING
            opaque = {name: item[name] for name in sorted(item) if name not in ignored}
            yield {"role": "user" if kind == "agent_message" else "assistant", "content": [opaque]}


def joined(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Merges the items of each reply into one message: its reasoning, text, then tool calls."""
    merged: list[Message] = []
    for message in messages:
        if not merged or not merged[-1].role == message.role == "assistant":
            merged.append(message)
            continue
        last = merged[-1]
        if message.calls:
            calls = [*last.body.get("tool_calls", ()), *message.body["tool_calls"]]
            merged[-1] = Message.of(last.body | {"tool_calls": calls})
        elif "reasoning_content" in last.body and not (last.text or last.calls):
            reasoning = {"reasoning_content": last.reasoning + message.reasoning}
            merged[-1] = Message.of(last.body | message.body | reasoning)
        else:
            merged.append(message)
    return tuple(merged)


def whole_body(events: Sequence[Record]) -> Record | None:
    """Assembles a stream's events into a response body. Returns None for another API's stream."""
    bodies = [event["response"] for event in events if isinstance(event.get("response"), dict)]
    items = [
        event.get("item") for event in events if event.get("type") == "response.output_item.done"
    ]
    body: Record = bodies[-1] if bodies else {}
    if items and not body.get("output"):
        return {**body, "output": items}
    return body or None
