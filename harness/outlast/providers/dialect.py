"""A conversation put into the words that one provider expects."""

from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from outlast.providers.profile import Provider
from outlast.providers.secrets import hide_secrets
from outlast.wire.messages import MARKERS, Interned, Message, Request, Tools
from outlast.wire.salt import session_id
from outlast.wire.validity import marker_fault, marker_holders

T = TypeVar("T", bound=Interned)

DEFAULT_MODEL = "default"
_REASONING = "reasoning_content"
_MARKER = {"cache_control": {"type": "ephemeral"}}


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
        self._marker = _marker_of(provider)
        self._marks_replies = provider.api != "responses"
        claude = quirks.cache_control and provider.cache.rule == "breakpoint"
        self._limits_markers = claude or provider.api == "anthropic"
        fields = quirks.assistant_fields or quirks.tool_call_fields
        self._rewrites = self._marker != _MARKER or fields or quirks.reasoning_field != _REASONING
        self._marked = _once_each(with_marker)
        self._message = _once_each(self._rewrite_message)
        self._tools = _once_each(self._rewrite_tools)

    def request(self, messages: tuple[Message, ...], tools: Tools | None, limit: int) -> Request:
        quirks = self._quirks
        params = {**self._params, quirks.output_limit: limit}
        if quirks.cache_control and not _has_markers(messages, tools):
            ends = (Request(messages).system_length - 1, len(messages) - 1)
            messages = tuple([self._marked(m) if i in ends else m for i, m in enumerate(messages)])
        if not self._marks_replies:
            messages = self._marked_before_replies(messages)
        if self._rewrites:
            messages, tools = tuple(map(self._message, messages)), tools and self._tools(tools)
        if quirks.markers == "prompt_cache_breakpoint" and _has_markers(messages, tools):
            # Or OpenAI would add a breakpoint of its own, and bill for writing it.
            params.setdefault("prompt_cache_options", {"mode": "explicit"})
        return Request(messages, tools, params)

    def fault(self, request: Request) -> str | None:
        """What the provider would refuse in the request's markers."""
        if not self._limits_markers:
            return None
        return marker_fault(marker_holders(request), request.params.get("cache_control"))

    def _marked_before_replies(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """Responses takes no marker on a reply, so the nearest message before it gets that one."""
        moved, host = list(messages), None
        for index, message in enumerate(messages):
            if message.role != "assistant":
                host = index
            elif host is not None and _has_markers((message,), None):
                moved[host] = self._marked(messages[host])
        return tuple(moved)

    def _rewrite_message(self, message: Message) -> Message:
        body = dict(self._respelt(message.body))
        if isinstance(body.get("content"), list):
            takes = self._marks_replies or message.role != "assistant"
            body["content"] = [self._respelt(part, is_part=takes) for part in body["content"]]
        if _REASONING in body and self._quirks.reasoning_field != _REASONING:
            thought, name = body.pop(_REASONING), self._quirks.reasoning_field
            body |= {} if name == "none" else {name: thought}
        if message.role == "assistant":
            body = _with_defaults(body, self._quirks.assistant_fields)
        if message.calls:
            fields = self._quirks.tool_call_fields
            body["tool_calls"] = [
                _with_defaults(self._respelt(c), fields) for c in body["tool_calls"]
            ]
        return Message.of(body)

    def _rewrite_tools(self, tools: Tools) -> Tools:
        return Tools.of([self._respelt(tool) for tool in tools.body])

    def _respelt(self, holder: Any, *, is_part: bool = False) -> Any:
        """With its marker as this provider writes them. OpenAI takes them on content parts only."""
        if not isinstance(holder, dict) or not any(holder.get(name) for name in MARKERS):
            return holder
        bare = {name: value for name, value in holder.items() if name not in MARKERS}
        return bare | self._marker if is_part or "cache_control" in self._marker else bare


def with_marker(message: Message) -> Message:
    """The message with a cache marker on its last content part."""
    content = message.body.get("content")
    if not content:
        return Message.of({**message.body, **_MARKER})
    *earlier, last = content if isinstance(content, list) else [content]
    part = last if isinstance(last, dict) else {"type": "text", "text": last}
    return Message.of({**message.body, "content": [*earlier, {**part, **_MARKER}]})


def _marker_of(provider: Provider) -> dict[str, dict[str, str]]:
    if provider.quirks.markers == "none":
        return {}
    if provider.quirks.markers == "prompt_cache_breakpoint":
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return (
        {"cache_control": {"type": "ephemeral", "ttl": "1h"}} if provider.cache.hourly else _MARKER
    )


def _with_defaults(body: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return body | {name: value for name, value in defaults.items() if body.get(name) is None}


def _has_markers(messages: tuple[Message, ...], tools: Tools | None) -> bool:
    return bool(tools and tools.marked) or any(
        message.marked or (len(message.parts) > 1 and any(mark for _, mark in message.parts))
        for message in messages
    )


def _once_each(change: Callable[[T], T]) -> Callable[[T], T]:
    """`change`, remembered for as long as each value lives."""
    changed: WeakKeyDictionary[T, T | None] = WeakKeyDictionary()

    def remembered(value: T) -> T:
        try:
            return changed[value] or value
        except KeyError:
            result = change(value)
            # An entry that held its own key would never be freed.
            changed[value] = None if result is value else result
            return result

    return remembered
