"""A conversation put into the words that one provider expects."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from outlast.llm.prompt.messages import (
    MARKERS,
    Interned,
    Message,
    Request,
    Tools,
    compact_json,
    shared_length,
    system_length,
)
from outlast.llm.prompt.salt import session_id
from outlast.llm.prompt.validity import marker_fault, marker_holders
from outlast.llm.providers.profile import Provider
from outlast.llm.providers.secrets import hide_secrets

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
        self._adds_fields = fields = bool(quirks.assistant_fields or quirks.tool_call_fields)
        self._rewrites = self._marker != _MARKER or fields or quirks.reasoning_field != _REASONING
        self._spelling = compact_json([self._marker, self._marks_replies, quirks.model_dump()])
        self._given: tuple[Message, ...] = ()
        self._said: list[Message] = []
        self._last: tuple[tuple[Message, ...], list[int]] = ((), [])
        self._sound: Request | None = None
        """The last request, if its only markers are those that we added."""
        self._markers_given, self._markers_said = _Markers(), _Markers()
        self._lock = threading.Lock()  # a live fan-out's conversations share it

    def request(self, messages: tuple[Message, ...], tools: Tools | None, limit: int) -> Request:
        quirks = self._quirks
        params = {**self._params, quirks.output_limit: limit}
        with self._lock:
            added = self._markers_to_add(messages, tools)
            if added or self._rewrites:
                messages = self._spelt(messages, added)
            if tools and self._rewrites:
                tools = _once(tools, self._spelling, self._rewrite_tools)
            if quirks.markers == "prompt_cache_breakpoint" and (
                self._markers_said(messages) or (tools and tools.marked)
            ):
                # Or OpenAI would add a breakpoint of its own, and bill for writing it.
                params.setdefault("prompt_cache_options", {"mode": "explicit"})
            request = Request(messages, tools, params)
            is_ours = added and self._marks_replies and "cache_control" not in params
            self._sound = request if is_ours else None
        return request

    def fault(self, request: Request) -> str | None:
        """What the provider would refuse in the request's markers."""
        if not self._limits_markers or request is self._sound:
            return None
        messages = request.messages
        with self._lock:
            marked = [messages[at] for at in self._markers_said(messages) if at < len(messages) - 1]
        holders = marker_holders(Request((*marked, *messages[-1:]), request.tools))
        return marker_fault(holders, request.params.get("cache_control"))

    def _markers_to_add(self, messages: tuple[Message, ...], tools: Tools | None) -> list[int]:
        """The positions of the messages that get one."""
        if self._marks_replies and not self._quirks.cache_control:
            return []
        marked, added = self._markers_given(messages), []
        if self._quirks.cache_control and not (marked or (tools and tools.marked)):
            ends = {system_length(messages) - 1, len(messages) - 1}
            marked = added = [at for at in ends if at >= 0]
        if self._marks_replies:
            return added
        # Responses takes no marker on a reply, so the nearest message before it gets that one.
        hosts = []
        for at in marked:
            while at >= 0 and messages[at].role == "assistant":
                at -= 1
            hosts.append(at)
        return [*added, *(at for at in hosts if at >= 0 and at not in marked)]

    def _spelt(self, messages: tuple[Message, ...], marked: list[int]) -> tuple[Message, ...]:
        same = shared_length(self._given, messages)
        self._given, self._said[same:] = messages, map(self._message, messages[same:])
        plain = {at: self._said[at] for at in marked}
        for at in marked:  # in place, as each copy of a long prompt takes time
            self._said[at] = _once(messages[at], (self._spelling, "marked"), self._marked)
        (before, was_marked), said = self._last, tuple(self._said)
        self._last = said, marked
        for at, message in plain.items():
            self._said[at] = message
        # Others will ask where the two part, and only the markers' places need a look.
        moved = [at for at in (*was_marked, *marked) if at < same and before[at] is not said[at]]
        shared_length(before, said, at_least=min([same, *moved]))
        return said

    def _message(self, message: Message) -> Message:
        return _once(message, self._spelling, self._rewrite_message) if self._rewrites else message

    def _marked(self, message: Message) -> Message:
        """In one step, as each copy of a long message is serialised and hashed."""
        if not self._rewrites:
            return with_marker(message)
        marked = Message.of(self._rewritten(_marked_body(message.body), message))
        marked.key = self._message(message).key
        return marked

    def _rewrite_message(self, message: Message) -> Message:
        may_change = self._adds_fields or message.has_marker or _REASONING in message.body
        return Message.of(self._rewritten(message.body, message)) if may_change else message

    def _rewritten(self, given: dict[str, Any], message: Message) -> dict[str, Any]:
        body = dict(self._respelt(given))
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
        return body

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
    marked = Message.of(_marked_body(message.body))
    marked.key = message.key  # a cache sees no marker
    return marked


def _marked_body(body: dict[str, Any]) -> dict[str, Any]:
    if not (content := body.get("content")):
        return {**body, **_MARKER}
    *earlier, last = content if isinstance(content, list) else [content]
    part = last if isinstance(last, dict) else {"type": "text", "text": last}
    return {**body, "content": [*earlier, {**part, **_MARKER}]}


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


class _Markers:
    """Where a prompt's markers stand. It looks only at what differs from the last prompt."""

    def __init__(self) -> None:
        self._messages: tuple[Message, ...] = ()
        self._found: list[int] = []

    def __call__(self, messages: tuple[Message, ...]) -> list[int]:
        if messages is not self._messages:
            same = shared_length(self._messages, messages)
            new = [at for at, each in enumerate(messages[same:], same) if each.has_marker]
            self._messages, self._found = messages, [at for at in self._found if at < same] + new
        return self._found


def _once(value: T, key: object, change: Callable[[T], T]) -> T:
    """`change(value)`, remembered for as long as the value lives."""
    if key not in value.memo:
        result = change(value)
        value.memo[key] = None if result is value else result  # or it would hold itself
    return value.memo[key] or value
