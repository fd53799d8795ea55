"""The body of a request in any API, as a wire request."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Protocol

from outlast.io.read.fields import Record, at
from outlast.llm.prompt.messages import MARKERS, Message, Request, Tools, json_bytes
from outlast.llm.protocols import anthropic, chat, converse, gemini, responses
from outlast.llm.protocols.parts import CHAT_LIMITS, markers


class Api(Protocol):
    PATH: str
    HEADERS: dict[str, str]
    LEAST_OUTPUT: int

    @property
    def STREAMED(self) -> Mapping[str, Any]:
        """The fields that ask for a stream with usage."""

    def auth(self, key: str | None) -> dict[str, str]: ...

    def write(self, request: Request) -> bytes: ...


APIS: dict[str, Api] = {"chat": chat, "anthropic": anthropic, "responses": responses}


def body_for(api: str, request: Request, room: int = 0, **fields: Any) -> bytes:
    """What goes on the wire. `room` is added to the output limit."""
    raised = {name: request.params[name] + room for name in CHAT_LIMITS if name in request.params}
    return APIS[api].write(replace(request, params={**request.params, **raised, **fields}))


def least_output(api: str, request: Request) -> int:
    """The lowest output limit that this request may have. Claude's must pass a thinking budget."""
    budget = at(request.params.get("thinking"), "budget_tokens")
    return max(APIS[api].LEAST_OUTPUT, budget + 1 if isinstance(budget, int) else 0)


_OWN_FIELDS = ("messages", "input", "system", "instructions", "tools")
PROMPT_FIELDS = (*_OWN_FIELDS, *gemini.PROMPT_FIELDS, *converse.PROMPT_FIELDS)
_ENTRIES_KEPT = 2_048


@dataclass(frozen=True)
class ParsedRequest:
    request: Request
    places: tuple[int | None, ...]
    """Each message's index in the body. None for a top-level system prompt."""
    may_be_stored: bool = False
    """Whether its API can keep the history on the server."""


def is_request(body: Any) -> bool:
    """Whether this asks a model for a reply. A request for embeddings has `input` too."""
    if not isinstance(body, dict):
        return False
    if gemini.matches(body):
        return True
    given = body.get("input")
    if isinstance(given, list):
        return not given or any(isinstance(item, dict) for item in given)
    embeds = "encoding_format" in body or "embed" in str(body.get("model"))
    return "messages" in body or (isinstance(given, str) and not embeds)


def convert(body: Record) -> ParsedRequest:
    """Raises ValueError, which names the part that no API would accept."""
    if "messages" not in body and gemini.matches(body):
        body = gemini.as_messages(body)
    elif converse.matches(body):
        body = converse.as_messages(body)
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
    declared = not tools and at(entries, "0.type") == "additional_tools"
    for index, entry in enumerate(entries):
        if declared and not index:
            tools = entry.get("tools")
            continue
        found = _of_json(api.as_chat, json_bytes(entry))
        if not found:
            raise ValueError(f"{field}[{index}] is not a well-formed message")
        messages += found
        places += [index] * len(found)
    params = {name: value for name, value in body.items() if name not in _OWN_FIELDS}
    request = Request(tuple(messages), _tools(tools), params)
    return ParsedRequest(request, tuple(places), api is responses)


def reply_messages(body: Record) -> tuple[Message, ...]:
    """What the model wrote in a Messages or Responses body, as a later request would hold it."""
    if isinstance(output := body.get("output"), list):
        return tuple(message for item in output for message in _checked(responses.as_chat, item))
    if isinstance(content := body.get("content"), list):
        return tuple(_checked(anthropic.as_chat, {"role": "assistant", "content": content}))
    return ()


@lru_cache(_ENTRIES_KEPT)
def _of_json(split: Callable[[Any], Iterable[Record]], entry: bytes) -> list[Message]:
    """Each request sends nearly all the entries of the one before."""
    return _checked(split, json.loads(entry))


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
