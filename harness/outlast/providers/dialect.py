"""A conversation put into the words that one provider expects."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from outlast.providers.profile import Provider
from outlast.providers.secrets import hide_secrets
from outlast.wire.messages import Message, Request, Tools, digest, json_bytes

DEFAULT_MODEL = "default"


class Dialect:
    """One per trial. Simulated trials use it too, so the simulator sees what would be sent."""

    def __init__(self, provider: Provider, salt: str) -> None:
        self._quirks = quirks = provider.quirks
        self._params: dict[str, Any] = {"model": provider.model or DEFAULT_MODEL}
        if quirks.temperature is not None:
            self._params["temperature"] = quirks.temperature
        for field in filter(None, (provider.cache.isolation_field, quirks.session_field)):
            self._params[field] = session_id(salt)
        # Requests are recorded, so the live endpoint puts the secrets back only as it sends.
        self._params |= hide_secrets(provider.body)
        self._completed = _once_each(self._with_fields)
        self._marked = _once_each(partial(with_marker, hourly=provider.cache.hourly))

    def request(self, messages: tuple[Message, ...], tools: Tools | None, limit: int) -> Request:
        quirks = self._quirks
        if quirks.assistant_fields or quirks.tool_call_fields:
            messages = tuple([self._completed(m) if m.role == "assistant" else m for m in messages])
        request = Request(messages, tools, {**self._params, quirks.output_limit: limit})
        if not quirks.cache_control or _has_markers(request):
            return request
        marked = list(messages)
        for index in {request.system_length - 1, len(messages) - 1} - {-1}:
            marked[index] = self._marked(marked[index])
        return Request(tuple(marked), tools, request.params)

    def _with_fields(self, reply: Message) -> Message:
        body = _with_defaults(reply.body, self._quirks.assistant_fields)
        if reply.calls:
            fields = self._quirks.tool_call_fields
            body["tool_calls"] = [_with_defaults(call, fields) for call in body["tool_calls"]]
        return Message.of(body)


def session_id(salt: str) -> str:
    """A trial's salt in a form that fits any header or id field."""
    return f"outlast-{digest(json_bytes(salt))}"


def with_marker(message: Message, *, hourly: bool = False) -> Message:
    """The message with a cache marker on its last content part."""
    marker = {"cache_control": {"type": "ephemeral", **({"ttl": "1h"} if hourly else {})}}
    content = message.body.get("content")
    if not content:
        return Message.of({**message.body, **marker})
    *earlier, last = content if isinstance(content, list) else [content]
    part = last if isinstance(last, dict) else {"type": "text", "text": last}
    return Message.of({**message.body, "content": [*earlier, {**part, **marker}]})


def _with_defaults(body: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return body | {name: value for name, value in defaults.items() if body.get(name) is None}


def _has_markers(request: Request) -> bool:
    return bool(request.tools and request.tools.marked) or any(
        message.marked or (len(message.parts) > 1 and any(mark for _, mark in message.parts))
        for message in request.messages
    )


def _once_each(change: Callable[[Message], Message]) -> Callable[[Message], Message]:
    """`change`, remembered for as long as each message lives."""
    changed: WeakKeyDictionary[Message, Message | None] = WeakKeyDictionary()

    def remembered(message: Message) -> Message:
        try:
            return changed[message] or message
        except KeyError:
            result = change(message)
            # An entry that held its own key would never be freed.
            changed[message] = None if result is message else result
            return result

    return remembered
