"""Chat Completions, Anthropic Messages and Responses bodies, as wire requests."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from outlast.wire.messages import MARKERS, Message, Request, Tools, compact_json

Json = dict[str, Any]

_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "thinking", "redacted_thinking")
PROMPT_FIELDS = ("messages", "input", "system", "instructions", "tools")
# The server adds these to its output. Clients send them back or not, to the same effect.
_BOOKKEEPING = ("id", "status")


@dataclass(frozen=True)
class Converted:
    request: Request
    places: tuple[int | None, ...]
    """Each message's index in the body. None for a top-level system prompt."""


def is_request(body: Any) -> bool:
    """Whether this asks a model for a reply. A request for embeddings has `input` too."""
    if not isinstance(body, dict):
        return False
    given = body.get("input")
    if isinstance(given, list):
        return not given or any(isinstance(item, dict) for item in given)
    embeds = "encoding_format" in body or "embed" in str(body.get("model"))
    return "messages" in body or (isinstance(given, str) and not embeds)


def convert(body: Mapping[str, Any]) -> Converted:
    """Raises ValueError, which names the part that no API would accept."""
    field, split = ("messages", _from_message) if "messages" in body else ("input", _from_item)
    entries = body[field]
    if field == "input" and isinstance(entries, str):
        entries = [{"role": "user", "content": entries}]
    if not isinstance(entries, list):
        raise ValueError(f"`{field}` is not a list")
    system = body.get("system") or body.get("instructions")
    messages = [Message.of({"role": "system", "content": system})] if system else []
    places: list[int | None] = [None] * len(messages)
    for index, entry in enumerate(entries):
        found = _checked(split, entry)
        if not found:
            raise ValueError(f"{field}[{index}] is not a well-formed message")
        messages += found
        places += [index] * len(found)
    params = {name: value for name, value in body.items() if name not in PROMPT_FIELDS}
    return Converted(Request(tuple(messages), _tools(body.get("tools")), params), tuple(places))


def reply_messages(body: Any) -> tuple[Message, ...]:
    """What the model wrote in a Messages or Responses body, as a later request would hold it."""
    if not isinstance(body, dict):
        return ()
    if isinstance(output := body.get("output"), list):
        return tuple(message for item in output for message in _checked(_from_item, item))
    if isinstance(content := body.get("content"), list):
        return tuple(_checked(_from_message, {"role": "assistant", "content": content}))
    return ()


def _checked(split: Callable[[Any], Iterable[Json]], entry: Any) -> list[Message]:
    """The wire messages of one entry, or none if it is malformed."""
    try:
        return [message for message in map(Message.of, split(entry)) if message.key]
    except (AttributeError, KeyError, TypeError):
        return []


def _from_message(message: Json) -> Iterator[Json]:
    """A chat message as it is. Anthropic's tool results become messages of their own."""
    if not isinstance(message["role"], str):
        return
    content = message.get("content")
    if not isinstance(content, list) or not any(_type(b) in _ANTHROPIC_BLOCKS for b in content):
        yield message
        return
    rest: Json = {}
    for block in content:
        kind = _type(block)
        if kind == "tool_result":
            yield _result(block.get("tool_use_id"), block.get("content")) | _markers(block)
        elif kind == "tool_use":
            call = _call(block.get("id"), block.get("name"), compact_json(block.get("input", {})))
            rest.setdefault("tool_calls", []).append(call | _markers(block))
        elif kind == "thinking" and block.get("thinking"):
            rest["reasoning_content"] = rest.get("reasoning_content", "") + block["thinking"]
        elif kind in _ANTHROPIC_BLOCKS:
            sealed = block.get("data") or block.get("signature")
            rest.setdefault("reasoning_details", []).append(sealed)
        else:
            rest.setdefault("content", []).append(block)
    if rest:
        yield {**message, "content": "", **rest}


def _from_item(item: Json) -> Iterator[Json]:
    """One message for each item of a Responses input, so parallel calls are several messages."""
    kind = item.get("type") or "message"
    if kind == "message":
        yield {"role": item["role"], "content": item.get("content")}
    elif kind in ("function_call", "custom_tool_call"):
        arguments = item.get("arguments", item.get("input", ""))
        call = _call(item.get("call_id"), item.get("name"), arguments)
        yield {"role": "assistant", "content": "", "tool_calls": [call]}
    elif kind.endswith("_call_output"):
        yield _result(item.get("call_id"), item.get("output"))
    elif kind == "reasoning":
        parts = item.get("content") or item.get("summary") or ()
        text = "".join(part["text"] for part in parts)
        sealed = item.get("encrypted_content") or (None if text else item.get("id") or kind)
        details = {"reasoning_details": [sealed]} if sealed else {}
        yield {"role": "assistant", "content": "", "reasoning_content": text, **details}
    else:
        ignored = () if kind == "item_reference" else _BOOKKEEPING
        part = {name: item[name] for name in sorted(item) if name not in ignored}
        yield {"role": "assistant", "content": [part]}


def _tools(tools: Any) -> Tools | None:
    if not isinstance(tools or [], list):
        raise ValueError("`tools` is not a list")
    # A deferred tool stays out of the prompt until a search finds it.
    listed = [t for t in tools or () if not (isinstance(t, dict) and t.get("defer_loading"))]
    return Tools.of(list(map(_chat_tool, listed))) if listed else None


def _chat_tool(tool: Any) -> Any:
    """A function in the shape of Chat Completions, with its keys still in the order sent."""
    if not isinstance(tool, dict) or "function" in tool:
        return tool
    if "input_schema" not in tool and tool.get("type") != "function":
        return tool
    function = {
        "parameters" if name == "input_schema" else name: value
        for name, value in tool.items()
        if name not in ("type", *MARKERS)
    }
    return {"type": "function", "function": function} | _markers(tool)


def _call(call_id: Any, name: Any, arguments: Any) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _result(call_id: Any, content: Any) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def _markers(holder: Json) -> Json:
    return {name: holder[name] for name in MARKERS if name in holder}


def _type(block: Any) -> Any:
    return block.get("type") if isinstance(block, dict) else None
