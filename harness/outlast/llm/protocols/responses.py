"""OpenAI's Responses."""

from collections.abc import Iterable, Iterator, Sequence

from outlast.io.read.fields import Record, as_dict, as_str, at
from outlast.llm.prompt.messages import Message, Request, compact_json, json_bytes
from outlast.llm.protocols import chat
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

PATH = "/responses"
STREAMED = {"stream": True}
LEAST_OUTPUT = 16
LAST_EVENTS = ("response.completed", "response.incomplete")
_CLIENT_CALLS = ("function_call", "custom_tool_call")
# The server adds these to its output. Clients send them back or not, to the same effect.
_BOOKKEEPING = ("id", "status")

HEADERS, auth = chat.HEADERS, chat.auth


def write(request: Request) -> bytes:
    body: Record = {"store": False} | without(request.params, *CHAT_LIMITS, "reasoning_effort")
    if effort := request.params.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort, **as_dict(body, "reasoning")}
    body["max_output_tokens"] = max(LEAST_OUTPUT, request.output_limit or 0)
    if request.tools:
        body["tools"] = list(map(_tool, request.tools.body))
    # The system prompt is an item too, since `instructions` cannot carry a marker.
    body["input"] = [item for message in request.messages for item in _items(message)]
    return json_bytes(body)


def _tool(tool: Record) -> Record:
    """Not strict, as in Chat Completions. Here the default would rewrite its schema."""
    if "function" not in tool:
        return tool
    return {"type": "function", **tool["function"], "strict": bool(at(tool, "function.strict"))}


def _items(message: Message) -> Iterator[Record]:
    kind = "output_text" if message.role == "assistant" else "input_text"
    parts = [_part(part, kind) for part in content_parts(message)]
    if message.role == "tool":
        content = message.body.get("content") or ""
        result = {"type": "function_call_output", "call_id": message.body["tool_call_id"]}
        yield result | {"output": content if isinstance(content, str) else parts}
    elif parts or not message.calls:
        parts = parts or [{"type": kind, "text": ""}]
        yield {"type": "message", "role": message.role, "content": parts}
    for call_id, name, arguments in message.calls:
        yield {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}


def _part(part: Record, kind: str) -> Record:
    if part.get("type") == "image_url":
        return {"type": "input_image", "image_url": at(part, "image_url.url")} | markers(part)
    return part | {"type": kind} if "text" in part else part


def read_item(item: Record) -> Part | None:
    """None for a message, and for an item that we do not know."""
    kind, call_id = as_str(item.get("type")), item.get("call_id")
    if kind == "reasoning":
        shown = item.get("content") or item.get("summary")
        return ReasoningPart(shown, item.get("encrypted_content"))
    if kind.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        return CallPart(call_id, item.get("name") or kind.removesuffix("_call"), arguments)
    return ResultPart(call_id, item.get("output")) if kind.endswith("_call_output") else None


def is_model_item(item: Record) -> bool:
    return isinstance(read_item(item), ReasoningPart | CallPart) or item.get("role") == "assistant"


def as_chat(item: Record) -> Iterator[Record]:
    """One message for each item, so parallel calls are several messages."""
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
    """With the items of each reply as one message: its reasoning, its text, then its calls."""
    whole: list[Message] = []
    for message in messages:
        last = whole[-1] if whole and whole[-1].role == message.role == "assistant" else None
        if last and message.calls:
            calls = [*last.body.get("tool_calls", ()), *message.body["tool_calls"]]
            whole[-1] = Message.of(last.body | {"tool_calls": calls})
        elif last and "reasoning_content" in last.body and not (last.text or last.calls):
            thought = {"reasoning_content": last.reasoning + message.reasoning}
            whole[-1] = Message.of(last.body | message.body | thought)
        else:
            whole.append(message)
    return tuple(whole)


def whole_body(events: Sequence[Record]) -> Record | None:
    """The body that a stream adds up to, if it is one of this API."""
    bodies = [event["response"] for event in events if isinstance(event.get("response"), dict)]
    items = [e.get("item") for e in events if e.get("type") == "response.output_item.done"]
    body: Record = bodies[-1] if bodies else {}
    return {**body, "output": items} if items and not body.get("output") else body or None
