"""Represents Chat Completions requests, with their messages interned.

Interning makes equal messages one object. Each is therefore serialised, hashed and tokenised once,
and comparing two prompts only compares pointers.
"""

import hashlib
import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, count
from operator import attrgetter, is_not
from typing import Any, ClassVar, Self, cast
from weakref import WeakValueDictionary

import orjson

MARKERS = ("cache_control", "prompt_cache_breakpoint")
"""The keys by which a request marks the end of a prefix to cache."""
REASONING_FIELDS = ("reasoning_content", "reasoning")
SYSTEM_ROLES = ("system", "developer")
# A change to any of these empties the cache. Output limits and sampling settings do not.
CACHE_PARAMS = (
    "model", "prompt_cache_key", "promptCacheKey", "prompt_cache_isolation_key", "cache_salt",
    "reasoning_effort", "reasoning", "thinking", "output_config",
)  # fmt: skip
OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens")
DIGEST_LENGTH = 24

_PLAIN_MESSAGE_KEYS = (("role", "content"), ("role", "tool_call_id", "content"))
_LONG_PROMPT_MESSAGES = 24
_SLICE_LENGTHS = (256, 16)
_COMPARISONS_KEPT = 4
_recent_comparisons: tuple[tuple[object, object, int], ...] = ()
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def compact_json(value: Any) -> str:
    return _compact(value)


def json_bytes(value: Any) -> bytes:
    """Return `value` as compact JSON in UTF-8, which is how requests are sent and stored."""
    try:
        return orjson.dumps(value)
    except TypeError:
        # orjson refuses a lone surrogate, which backslashreplace writes as its JSON escape.
        return _compact(value).encode("utf-8", "backslashreplace")


def digest(data: bytes) -> str:
    """Return a shortened SHA-256 of `data`, in hexadecimal."""
    return hashlib.sha256(data).hexdigest()[:DIGEST_LENGTH]


class Interned:
    """A JSON value of which only one instance exists. Get it with `of`, and never change it."""

    _instances: ClassVar[WeakValueDictionary[tuple[type, bytes], Any]] = WeakValueDictionary()
    _lock: ClassVar = threading.Lock()

    def __init__(self, body: Any, data: bytes) -> None:
        self.body = body
        self.json = data
        self.id = digest(data)
        self.memo: dict[object, Any] = {}
        """Cached results for this value, such as its tokens, keyed by what computed them."""

    @classmethod
    def of(cls, body: Any) -> Self:
        """Return the one instance for `body`, which is created if none is alive."""
        # The copy saves memory, since orjson allocates many times the room that it fills.
        data = bytes(memoryview(json_bytes(body)))
        instance: Self | None = cls._instances.get((cls, data))
        if instance is None:
            with cls._lock:  # Two threads must not each make their own instance.
                instance = cast(Self, cls._instances.setdefault((cls, data), cls(body, data)))
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).of, (self.body,)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.json[:200]!r})"


class Message(Interned):
    """One message of a prompt, in the form of Chat Completions."""

    body: dict[str, Any]

    def __init__(self, body: Any, data: bytes) -> None:
        super().__init__(body, data)
        # Most messages are plain text, and setting their properties at once is much faster.
        has_only_text = tuple(body) in _PLAIN_MESSAGE_KEYS and {*map(type, body.values())} == {str}
        if has_only_text and all(body.values()):
            self.role = body["role"]
            self.text = body["content"]
            self.key = self.id
            self.parts = ((self.text, False),)
            self.reasoning = ""
            self.calls = ()
            self.marked = self.has_marker = False

    @cached_property
    def role(self) -> str:
        return str(self.body.get("role"))

    @cached_property
    def parts(self) -> tuple[tuple[str, bool], ...]:
        """The content as texts, each with whether it carries a cache marker."""
        content = self.body.get("content") or ""
        listed = content if isinstance(content, list) else [content]
        return tuple([(_part_text(part), _is_marked(part)) for part in listed])

    @cached_property
    def text(self) -> str:
        return "".join(text for text, _ in self.parts)

    @cached_property
    def reasoning(self) -> str:
        texts = (self.body.get(name) for name in REASONING_FIELDS)
        return next((text for text in texts if text and isinstance(text, str)), "")

    @cached_property
    def calls(self) -> tuple[tuple[str, str, str], ...]:
        """The id, name and arguments of each tool call."""
        return tuple(map(_call_fields, self.body.get("tool_calls") or ()))

    @cached_property
    def marked(self) -> bool:
        """Whether a cache marker stands at the very end of the message."""
        holders = (self.body, *(self.body.get("tool_calls") or ()))
        return self.parts[-1][1] or any(map(_is_marked, holders))

    @cached_property
    def has_marker(self) -> bool:
        """Whether a cache marker stands anywhere in the message."""
        return self.marked or any(marked for _, marked in self.parts)

    @cached_property
    def key(self) -> str:
        """A hash of what a cache sees of the message.

        It ignores cache markers, and whether the text came as a string or as one part.
        """
        texts = [text for text, _ in self.parts if text]
        visible = {
            "role": self.body.get("role"),
            "name": self.body.get("name"),
            "tool_call_id": self.body.get("tool_call_id"),
            "content": texts[0] if len(texts) == 1 else texts,
            "reasoning": self.reasoning,
            "reasoning_details": self.body.get("reasoning_details"),
            "calls": self.calls,
        }
        fields = [(name, value) for name, value in visible.items() if value]
        # Most messages are already in this form, and need not be hashed again.
        return self.id if fields == [*self.body.items()] else digest(json_bytes(dict(fields)))


class Tools(Interned):
    """A request's whole list of tool definitions."""

    body: list[Any]

    @cached_property
    def unmarked(self) -> list[Any]:
        """The definitions without their cache markers."""
        return [_without_markers(tool) for tool in self.body]

    @cached_property
    def marked(self) -> bool:
        """Whether any definition carries a cache marker."""
        return any(map(_is_marked, self.body))

    @cached_property
    def key(self) -> str:
        """A hash of what a cache sees of the definitions."""
        return digest(json_bytes(self.unmarked))


@dataclass(frozen=True)
class Request:
    """The body of a Chat Completions request."""

    messages: tuple[Message, ...]
    tools: Tools | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    """Every other field of the body: the model, the output limit, a cache key."""

    @classmethod
    def from_body(cls, body: Mapping[str, Any]) -> Self:
        params = {key: value for key, value in body.items() if key not in ("messages", "tools")}
        tools = Tools.of(body["tools"]) if body.get("tools") else None
        return cls(tuple(map(Message.of, body["messages"])), tools, params)

    def body(self) -> dict[str, Any]:
        tools = {"tools": self.tools.body} if self.tools else {}
        return {**self.params, **tools, "messages": [message.body for message in self.messages]}

    def json(self, **more_params: Any) -> bytes:
        """Return the body as bytes, put together from parts that are already serialised."""
        params = json_bytes({**self.params, **more_params})[1:-1]
        opening = [params] if params else []
        if self.tools:
            opening.append(b'"tools":' + self.tools.json)
        # The pieces are joined once, as each copy of a long prompt takes fresh memory.
        pieces = [*map(attrgetter("json"), self.messages)] or [b""]
        pieces[0] = b"{" + b",".join([*opening, b'"messages":[' + pieces[0]])
        pieces[-1] += b"]}"
        return b",".join(pieces)

    @cached_property
    def system_length(self) -> int:
        return system_length(self.messages)

    @cached_property
    def cache_params(self) -> dict[str, Any]:
        """The parameters of this request whose change would empty the cache."""
        given = filter(self.params.__contains__, CACHE_PARAMS)
        return {key: self.params[key] for key in given if self.params[key] is not None}

    @property
    def output_limit(self) -> int | None:
        limit = self.params.get("max_completion_tokens") or self.params.get("max_tokens")
        return limit if isinstance(limit, int) else None


def system_length(messages: Sequence[Message]) -> int:
    """Return how many system or developer messages open the prompt."""
    for index, message in enumerate(messages):
        if message.role not in SYSTEM_ROLES:
            return index
    return len(messages)


def shared_length(first: Sequence[object], second: Sequence[object], at_least: int = 0) -> int:
    """Return how many leading entries of the two sequences are the very same objects.

    `at_least` is a number of entries that the caller already knows to be shared.
    """
    global _recent_comparisons
    if type(first) is not tuple or type(second) is not tuple or len(first) < _LONG_PROMPT_MESSAGES:
        return _scan_from(at_least, first, second)
    # In one call, many parts of the runner compare the same two prompts. Keeping the last answers
    # helps to hold a call with 3,000 messages within 1.5 times the CPU of one with 100.
    for earlier_first, earlier_second, length in _recent_comparisons:
        if earlier_first is first and earlier_second is second:
            return length
    if at_least:
        length = _scan_from(at_least, first, second)
    else:
        length = len(first) if _is_prefix(first, second) else _scan_in_slices(first, second)
    _recent_comparisons = ((first, second, length), *_recent_comparisons[: _COMPARISONS_KEPT - 1])
    return length


def _is_prefix(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Whether `second` starts with all of `first`.

    `<=` on tuples skips identical entries without touching them. Our entries have no order, so it
    raises TypeError at the first pair that differs.
    """
    try:
        return first[-1] is second[len(first) - 1] and first <= second
    except (IndexError, TypeError):
        return False


def _scan_in_slices(first: tuple[Any, ...], second: tuple[Any, ...]) -> int:
    """Return the index of the first difference. Equal slices, compared in C, are skipped."""
    start = 0
    for length in _SLICE_LENGTHS:
        while (part := first[start : start + length]) and part == second[start : start + length]:
            start += len(part)
    return _scan_from(start, first, second)


def _scan_from(start: int, first: Sequence[object], second: Sequence[object]) -> int:
    """Return the index of the first difference from `start` on, or the shorter length."""
    differences = compress(count(start), map(is_not, first[start:], second[start:]))
    return next(differences, min(len(first), len(second)))


def _is_marked(holder: Any) -> bool:
    return isinstance(holder, dict) and any(map(holder.get, MARKERS))


def _without_markers(holder: Any) -> Any:
    if not isinstance(holder, dict):
        return holder
    return {key: value for key, value in holder.items() if key not in MARKERS}


def _part_text(part: Any) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, dict) and isinstance(part.get("text"), str):
        return str(part["text"])
    if isinstance(part, dict) and part.get("type") == "compaction" and "content" in part:
        return str(part["content"] or "")
    # An image's bytes are not text tokens, but a different image is a different prompt.
    return f"[attachment {digest(json_bytes(_without_markers(part)))}]"


def _call_fields(call: Mapping[str, Any]) -> tuple[str, str, str]:
    function = call.get("function") or call.get("custom") or {}
    arguments = function.get("arguments", function.get("input", ""))
    arguments_text = arguments if isinstance(arguments, str) else compact_json(arguments)
    return str(call.get("id", "")), str(function.get("name", "")), arguments_text
