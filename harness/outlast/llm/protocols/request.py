"""Writes a request for any API, and parses a request body of any API into chat form."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

from outlast.io.read.fields import Record, at
from outlast.llm.prompt.messages import MARKERS, OUTPUT_LIMITS, Message, Request, Tools, json_bytes
from outlast.llm.protocols import anthropic, chat, converse, gemini, responses
from outlast.llm.protocols.parts import markers, without

_CONTENT_FIELDS = ("messages", "input", "system", "instructions", "tools")
PROMPT_FIELDS = (*_CONTENT_FIELDS, *gemini.PROMPT_FIELDS, *converse.PROMPT_FIELDS)
"""The fields of a body that hold the prompt, in any API."""
_CACHED_ENTRIES = 2_048


class Api(Protocol):
    """What a client needs in order to call one API. Each API is a module."""

    PATH: str
    HEADERS: dict[str, str]
    LEAST_OUTPUT: int
    """The lowest output limit that the API accepts."""

    @property
    def STREAMED(self) -> Mapping[str, Any]:
        """The fields that ask for a stream with usage."""

    def auth(self, key: str | None) -> dict[str, str]:
        """Returns the headers that carry the key."""

    def write(self, request: Request) -> bytes:
        """Returns the body to send."""


APIS: dict[str, Api] = {"chat": chat, "anthropic": anthropic, "responses": responses}


def body_for(api: str, request: Request, room: int = 0, **fields: Any) -> bytes:
    """Returns the bytes to send to an API, with `fields` added and `room` more output tokens."""
    raised = {name: request.params[name] + room for name in OUTPUT_LIMITS if name in request.params}
    return APIS[api].write(replace(request, params={**request.params, **raised, **fields}))


def least_output(api: str, request: Request) -> int:
    """Returns the request's lowest valid output limit. Claude's must exceed a thinking budget."""
    budget = at(request.params.get("thinking"), "budget_tokens")
    return max(APIS[api].LEAST_OUTPUT, budget + 1 if isinstance(budget, int) else 0)


@dataclass(frozen=True)
class ParsedRequest:
    """A request in chat form, and where its messages stood in the body that was sent."""

    request: Request
    places: tuple[int | None, ...]
    """Each message's index in the body. None for a top-level system prompt."""
    may_be_stored: bool = False
    """Whether its API can keep the history on the server."""


def is_request(body: Any) -> bool:
    """Whether a body asks a model for a reply. A request for embeddings has `input` too."""
    if not isinstance(body, dict):
        return False
    if gemini.matches(body):
        return True
    model_input = body.get("input")
    if isinstance(model_input, list):
        return not model_input or any(isinstance(item, dict) for item in model_input)
    is_embedding = "encoding_format" in body or "embed" in str(body.get("model"))
    return "messages" in body or (isinstance(model_input, str) and not is_embedding)


def convert(body: Record) -> ParsedRequest:
    """Parses a request body of any API. Raises a ValueError that names any malformed part."""
    if "messages" not in body and gemini.matches(body):
        body = gemini.as_messages(body)
    elif converse.matches(body):
        body = converse.as_messages(body)
    # Anthropic's reader also takes Chat Completions, whose messages it leaves as they are.
    field, api = ("messages", anthropic) if "messages" in body else ("input", responses)
    entries = body[field]
    if field == "input" and isinstance(entries, str):
        entries = [{"role": "user", "content": entries}]
    if not isinstance(entries, list):
        raise ValueError(f"`{field}` is not a list")
    system = body.get("system") or body.get("instructions")
    messages = [Message.of({"role": "system", "content": system})] if system else []
    places: list[int | None] = [None] * len(messages)
    tools = body.get("tools")
    # Codex declares its tools in the first item.
    first_item_is_tools = not tools and at(entries, "0.type") == "additional_tools"
    for index, entry in enumerate(entries):
        if first_item_is_tools and index == 0:
            tools = entry.get("tools")
            continue
        entry_messages = _cached_entry_messages(api.as_chat, json_bytes(entry))
        if not entry_messages:
            raise ValueError(f"{field}[{index}] is not a well-formed message")
        messages += entry_messages
        places += [index] * len(entry_messages)
    request = Request(tuple(messages), _tools(tools), without(body, *_CONTENT_FIELDS))
    return ParsedRequest(request, tuple(places), may_be_stored=api is responses)


def reply_messages(body: Record) -> tuple[Message, ...]:
    """Returns the reply in a Messages or Responses body, as a later request would hold it."""
    if isinstance(output := body.get("output"), list):
        return tuple(
            message for item in output for message in _entry_messages(responses.as_chat, item)
        )
    if isinstance(content := body.get("content"), list):
        return tuple(_entry_messages(anthropic.as_chat, {"role": "assistant", "content": content}))
    return ()


@lru_cache(_CACHED_ENTRIES)
def _cached_entry_messages(
    as_chat: Callable[[Any], Iterable[Record]], entry: bytes
) -> list[Message]:
    """Converts an entry only once, since each request repeats nearly all of the one before."""
    return _entry_messages(as_chat, json.loads(entry))


def _entry_messages(as_chat: Callable[[Any], Iterable[Record]], entry: Any) -> list[Message]:
    """Returns the chat messages that one entry of a body becomes, or none if it is malformed."""
    try:
        return [message for message in map(Message.of, as_chat(entry)) if message.key]
    except (AttributeError, KeyError, TypeError):
        return []


def _tools(tools: Any) -> Tools | None:
    if not isinstance(tools or [], list):
        raise ValueError("`tools` is not a list")
    # A deferred tool stays out of the prompt until a search finds it.
    loaded = [
        tool for tool in tools or () if not (isinstance(tool, dict) and tool.get("defer_loading"))
    ]
    return Tools.of(list(map(_chat_tool, loaded))) if loaded else None


def _chat_tool(tool: Any) -> Any:
    """Returns a function tool in the form of Chat Completions, with its keys in the order sent."""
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
