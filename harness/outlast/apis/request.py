"""Chat Completions, Anthropic Messages and Responses bodies, as wire requests."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from outlast.apis import anthropic, responses
from outlast.apis.parts import markers
from outlast.inputs.fields import Record
from outlast.wire.messages import MARKERS, Message, Request, Tools

PROMPT_FIELDS = ("messages", "input", "system", "instructions", "tools")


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
    field, api = ("messages", anthropic) if "messages" in body else ("input", responses)
    entries = body[field]
    if field == "input" and isinstance(entries, str):
        entries = [{"role": "user", "content": entries}]
    if not isinstance(entries, list):
        raise ValueError(f"`{field}` is not a list")
    system = body.get("system") or body.get("instructions")
    messages = [Message.of({"role": "system", "content": system})] if system else []
    places: list[int | None] = [None] * len(messages)
    for index, entry in enumerate(entries):
        found = _checked(api.as_chat, entry)
        if not found:
            raise ValueError(f"{field}[{index}] is not a well-formed message")
        messages += found
        places += [index] * len(found)
    params = {name: value for name, value in body.items() if name not in PROMPT_FIELDS}
    return Converted(Request(tuple(messages), _tools(body.get("tools")), params), tuple(places))


def reply_messages(body: Record) -> tuple[Message, ...]:
    """What the model wrote in a Messages or Responses body, as a later request would hold it."""
    if isinstance(output := body.get("output"), list):
        return tuple(message for item in output for message in _checked(responses.as_chat, item))
    if isinstance(content := body.get("content"), list):
        return tuple(_checked(anthropic.as_chat, {"role": "assistant", "content": content}))
    return ()


def _checked(split: Callable[[Any], Iterable[Record]], entry: Any) -> list[Message]:
    """The wire messages of one entry, or none if it is malformed."""
    try:
        return [message for message in map(Message.of, split(entry)) if message.key]
    except (AttributeError, KeyError, TypeError):
        return []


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
    return {"type": "function", "function": function} | markers(tool)
