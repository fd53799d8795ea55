"""Adapts a conversation's requests to what one provider expects.

Arms write Chat Completions messages, with cache markers in Anthropic's `cache_control` form. This
module adds the profile's parameters, places markers where the provider needs them, writes them in
its form, and adds or renames the message fields that its quirks name. It runs on every call, so
each message is rewritten once, and only the part of a prompt that changed is looked at again.
"""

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
    """Builds one trial's requests for a provider.

    Simulated trials use it too, so that the simulator sees what would be sent.
    """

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
        is_claude = quirks.cache_control and provider.cache.rule == "breakpoint"
        self._limits_markers = is_claude or provider.api == "anthropic"
        self._adds_fields = bool(quirks.assistant_fields or quirks.tool_call_fields)
        self._rewrites = (
            self._marker != _MARKER or self._adds_fields or quirks.reasoning_field != _REASONING
        )
        self._memo_key = compact_json([self._marker, self._marks_replies, quirks.model_dump()])
        """Dialects that rewrite alike have the same key, and so share rewritten messages."""
        self._last_input: tuple[Message, ...] = ()
        self._converted: list[Message] = []
        """The last input's messages, rewritten but without the markers that are added here."""
        self._last_output: tuple[Message, ...] = ()
        self._last_marked: list[int] = []
        self._known_valid: Request | None = None
        """The last request, if its only markers were added here, so that it needs no check."""
        self._input_markers = _MarkerFinder()
        self._output_markers = _MarkerFinder()
        self._lock = threading.Lock()  # The conversations of a live fan-out share one dialect.

    def request(
        self, messages: tuple[Message, ...], tools: Tools | None, limit: int, *, cached: bool = True
    ) -> Request:
        """Returns the request to send, in which `limit` is the most output tokens.

        Without `cached`, no marker is added, and the provider is asked to add none of its own.
        """
        quirks = self._quirks
        params = {**self._params, quirks.output_limit: limit}
        with self._lock:
            added = self._markers_to_add(messages, tools) if cached else []
            if added or self._rewrites:
                messages = self._convert_all(messages, added)
            if tools and self._rewrites:
                tools = _memoized(tools, self._memo_key, self._rewrite_tools)
            if quirks.markers == "prompt_cache_breakpoint" and (
                not cached or self._output_markers.positions(messages) or (tools and tools.marked)
            ):
                # Otherwise OpenAI would add a breakpoint of its own, and bill for writing it.
                params.setdefault("prompt_cache_options", {"mode": "explicit"})
            request = Request(messages, tools, params)
            only_added_markers = added and self._marks_replies and "cache_control" not in params
            self._known_valid = request if only_added_markers else None
        return request

    def fault(self, request: Request) -> str | None:
        """Returns why the provider would refuse the request's markers, or None if it would not."""
        if not self._limits_markers or request is self._known_valid:
            return None
        messages = request.messages
        with self._lock:
            positions = self._output_markers.positions(messages)
        marked = [messages[index] for index in positions if index < len(messages) - 1]
        holders = marker_holders(Request((*marked, *messages[-1:]), request.tools))
        return marker_fault(holders, request.params.get("cache_control"))

    def _markers_to_add(self, messages: tuple[Message, ...], tools: Tools | None) -> list[int]:
        """Returns the positions of the messages that need a cache marker added."""
        if self._marks_replies and not self._quirks.cache_control:
            return []
        marked = self._input_markers.positions(messages)
        added: list[int] = []
        if self._quirks.cache_control and not (marked or (tools and tools.marked)):
            ends = {system_length(messages) - 1, len(messages) - 1}
            marked = added = [index for index in ends if index >= 0]
        if self._marks_replies:
            return added
        # The Responses API takes no marker on a reply, so the nearest message before it gets one.
        carriers = []
        for index in marked:
            while index >= 0 and messages[index].role == "assistant":
                index -= 1
            carriers.append(index)
        return [*added, *(index for index in carriers if index >= 0 and index not in marked)]

    def _convert_all(self, messages: tuple[Message, ...], marked: list[int]) -> tuple[Message, ...]:
        """Returns the messages in the provider's form, with markers added at `marked`."""
        unchanged = shared_length(self._last_input, messages)
        self._converted[unchanged:] = map(self._convert, messages[unchanged:])
        self._last_input = messages

        # The markers are put in place and taken out again, as copying a long prompt takes time.
        unmarked = {index: self._converted[index] for index in marked}
        marked_key = (self._memo_key, "marked")
        for index in marked:
            self._converted[index] = _memoized(messages[index], marked_key, self._convert_and_mark)
        output = tuple(self._converted)
        for index, message in unmarked.items():
            self._converted[index] = message

        # Other code will ask where this prompt and the last one first differ. Within the unchanged
        # part that can only be at a marker, so the answer is cheap here, and it is remembered.
        previous = self._last_output
        moved = [
            index
            for index in (*self._last_marked, *marked)
            if index < unchanged and previous[index] is not output[index]
        ]
        shared_length(previous, output, at_least=min([unchanged, *moved]))
        self._last_output = output
        self._last_marked = marked
        return output

    def _convert(self, message: Message) -> Message:
        if not self._rewrites:
            return message
        return _memoized(message, self._memo_key, self._rewrite_message)

    def _convert_and_mark(self, message: Message) -> Message:
        """Rewrites and marks a message in one step, as each copy is serialised and hashed."""
        if not self._rewrites:
            return with_marker(message)
        marked = Message.of(self._rewrite_body(_body_with_marker(message.body), message))
        marked.key = self._convert(message).key
        return marked

    def _rewrite_message(self, message: Message) -> Message:
        may_change = self._adds_fields or message.has_marker or _REASONING in message.body
        return Message.of(self._rewrite_body(message.body, message)) if may_change else message

    def _rewrite_body(self, original: dict[str, Any], message: Message) -> dict[str, Any]:
        body = dict(self._convert_marker(original))
        if isinstance(body.get("content"), list):
            takes_marker = self._marks_replies or message.role != "assistant"
            body["content"] = [
                self._convert_marker(part, is_part=takes_marker) for part in body["content"]
            ]
        if _REASONING in body and self._quirks.reasoning_field != _REASONING:
            reasoning = body.pop(_REASONING)
            if self._quirks.reasoning_field != "none":
                body[self._quirks.reasoning_field] = reasoning
        if message.role == "assistant":
            body = _with_defaults(body, self._quirks.assistant_fields)
        if message.calls:
            fields = self._quirks.tool_call_fields
            body["tool_calls"] = [
                _with_defaults(self._convert_marker(call), fields) for call in body["tool_calls"]
            ]
        return body

    def _rewrite_tools(self, tools: Tools) -> Tools:
        return Tools.of([self._convert_marker(tool) for tool in tools.body])

    def _convert_marker(self, holder: Any, *, is_part: bool = False) -> Any:
        """Returns a message body, content part or tool with its marker in the provider's form.

        OpenAI takes markers on content parts only, so one that stands elsewhere is dropped.
        """
        if not isinstance(holder, dict) or not any(holder.get(name) for name in MARKERS):
            return holder
        bare = {name: value for name, value in holder.items() if name not in MARKERS}
        return bare | self._marker if is_part or "cache_control" in self._marker else bare


def with_marker(message: Message) -> Message:
    """Returns the message with a cache marker on its last content part."""
    marked = Message.of(_body_with_marker(message.body))
    marked.key = message.key  # A marker is no part of the text that a cache matches.
    return marked


def _body_with_marker(body: dict[str, Any]) -> dict[str, Any]:
    if not (content := body.get("content")):
        return {**body, **_MARKER}
    *earlier, last = content if isinstance(content, list) else [content]
    part = last if isinstance(last, dict) else {"type": "text", "text": last}
    return {**body, "content": [*earlier, {**part, **_MARKER}]}


def _marker_of(provider: Provider) -> dict[str, dict[str, str]]:
    """Returns the field that marks a cache breakpoint for this provider, if it takes one."""
    if provider.quirks.markers == "none":
        return {}
    if provider.quirks.markers == "prompt_cache_breakpoint":
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    if provider.cache.is_one_hour:
        return {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
    return _MARKER


def _with_defaults(body: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    return body | {name: value for name, value in defaults.items() if body.get(name) is None}


class _MarkerFinder:
    """Finds a prompt's marked messages, looking only at what differs from the last prompt."""

    def __init__(self) -> None:
        self._messages: tuple[Message, ...] = ()
        self._positions: list[int] = []

    def positions(self, messages: tuple[Message, ...]) -> list[int]:
        if messages is not self._messages:
            unchanged = shared_length(self._messages, messages)
            kept = [index for index in self._positions if index < unchanged]
            changed = enumerate(messages[unchanged:], unchanged)
            self._positions = kept + [index for index, message in changed if message.has_marker]
            self._messages = messages
        return self._positions


def _memoized(value: T, key: object, change: Callable[[T], T]) -> T:
    """Returns `change(value)`, which is remembered under `key` for as long as the value lives."""
    if key not in value.memo:
        result = change(value)
        # None stands for an unchanged value, which would otherwise hold a reference to itself.
        value.memo[key] = None if result is value else result
    return value.memo[key] or value
