"""OpenAI's Responses."""

from collections.abc import Iterator, Sequence

from outlast.apis.parts import CallPart, Part, ResultPart, ThoughtPart
from outlast.inputs.fields import Record, word

LAST_EVENTS = ("response.completed", "response.incomplete")
_CLIENT_CALLS = ("function_call", "custom_tool_call")
# The server adds these to its output. Clients send them back or not, to the same effect.
_BOOKKEEPING = ("id", "status")


def read_item(item: Record) -> Part | None:
    """None for a message, and for an item that we do not know."""
    kind, call_id = word(item.get("type")), item.get("call_id")
    if kind == "reasoning":
        shown = item.get("content") or item.get("summary")
        return ThoughtPart(shown, item.get("encrypted_content"))
    if kind.endswith("_call"):
        arguments = item.get("arguments") or item.get("input") or item.get("action")
        return CallPart(call_id, item.get("name") or kind.removesuffix("_call"), arguments)
    return ResultPart(call_id, item.get("output")) if kind.endswith("_call_output") else None


def is_model_item(item: Record) -> bool:
    return isinstance(read_item(item), ThoughtPart | CallPart) or item.get("role") == "assistant"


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
        case ThoughtPart():
            text = "".join(piece["text"] for piece in part.content or ())
            sealed = part.sealed or (None if text else item.get("id") or kind)
            details = {"reasoning_details": [sealed]} if sealed else {}
            yield {"role": "assistant", "content": "", "reasoning_content": text, **details}
        case _ if isinstance(kind, str):
            ignored = () if kind == "item_reference" else _BOOKKEEPING
            opaque = {name: item[name] for name in sorted(item) if name not in ignored}
            yield {"role": "assistant", "content": [opaque]}


def whole_body(events: Sequence[Record]) -> Record | None:
    """The body that a stream adds up to, if it is one of this API."""
    bodies = [event["response"] for event in events if isinstance(event.get("response"), dict)]
    items = [e.get("item") for e in events if e.get("type") == "response.output_item.done"]
    body: Record = bodies[-1] if bodies else {}
    return {**body, "output": items} if items and not body.get("output") else body or None
