"""Chat Completions: its route, what a request must be, and its replies and errors."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from outlast.inputs.fields import at
from outlast.wire.messages import REASONING_FIELDS, Message, Request, json_bytes
from outlast.wire.usage import Usage
from outlast.wire.validity import pairing_fault, shape_fault

PATH = "/chat/completions"
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
_CHUNK_CHARACTERS = 200
_LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
_TYPES: dict[str, tuple[type, str]] = {
    "model": (str, "text"),
    "tools": (list, "a list"),
    "stream": (bool, "true or false"),
    "stream_options": (dict, "an object"),
}
LONGEST_REPLY = 128_000


def auth(key: str | None) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"} if key else {}


class ChatReply:
    """An assistant message, put together from one whole message or from many deltas."""

    def __init__(self) -> None:
        self.begun = self.written = False
        self._texts: dict[str, list[str]] = {"content": []}
        self._calls: dict[str, dict[str, list[str]]] = {}

    def add(self, delta: Any) -> None:
        if not isinstance(delta, dict):
            return
        self.begun = True
        for name in ("content", *REASONING_FIELDS):
            if text := _text(delta.get(name)):
                self._texts.setdefault(name, []).append(text)
        calls = delta.get("tool_calls")
        for position, call in enumerate(calls if isinstance(calls, list) else ()):
            index = at(call, "index")
            parts = self._calls.setdefault(str(position if index is None else index), {})
            for path in ("id", "function.name", "function.arguments"):
                if text := _text(at(call, path)):
                    parts.setdefault(path, []).append(text)
        self.written |= any((*self._texts.values(), self._calls, delta.get("reasoning_details")))

    def message(self) -> Message | None:
        if not self.begun:
            return None
        body: dict[str, Any] = {"role": "assistant"}
        body |= {name: "".join(texts) for name, texts in self._texts.items()}
        if self._calls:
            body["tool_calls"] = [_tool_call(parts) for parts in self._calls.values()]
        return Message.of(body)


def _tool_call(parts: dict[str, list[str]]) -> dict[str, Any]:
    function = {
        "name": parts.get("function.name", [""])[0],
        "arguments": "".join(parts.get("function.arguments", ())),
    }
    return {"id": parts.get("id", [""])[0], "type": "function", "function": function}


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(text for part in content if isinstance(text := at(part, "text"), str))
    return content if isinstance(content, str) else ""


class Refusal(Exception):
    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


@dataclass(frozen=True)
class Completion:
    """A reply to write, as one object or as a stream of chunks."""

    model: str
    text: str
    finish_reason: str = "length"
    usage: Usage | None = None
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self) -> bytes:
        message = {"role": "assistant", "content": self.text}
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return self._object("chat.completion", choices=[choice], usage=_written(self.usage))

    def events(self, *, with_usage: bool) -> Iterator[bytes]:
        yield self._delta({"role": "assistant", "content": ""})
        for start in range(0, len(self.text), _CHUNK_CHARACTERS):
            yield self._delta({"content": self.text[start : start + _CHUNK_CHARACTERS]})
        yield self._delta({}, self.finish_reason)
        if with_usage:
            yield self._event(choices=[], usage=_written(self.usage))
        yield b"data: [DONE]\n\n"

    def _delta(self, delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _event(self, **fields: Any) -> bytes:
        return b"data: %s\n\n" % self._object("chat.completion.chunk", **fields)

    def _object(self, kind: str, **fields: Any) -> bytes:
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return json_bytes(head | fields)


def _written(usage: Usage | None) -> dict[str, Any] | None:
    return (
        None
        if usage is None
        else {
            "prompt_tokens": usage.prompt_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": (usage.prompt_tokens or 0) + (usage.output_tokens or 0),
            "prompt_tokens_details": {
                "cached_tokens": usage.cached_tokens,
                "cache_write_tokens": usage.cache_write_tokens,
            },
        }
    )


def read_request(data: bytes) -> Request:
    try:
        body = json.loads(data)
        _check(body)
        request = Request.from_body(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The body is not valid JSON: {error}.") from None
    if fault := pairing_fault(request.messages):
        raise Refusal(f"The messages hold {fault}.", "messages")
    return request


def check_size(prompt: int, output: int, window: int) -> None:
    if prompt + output > window:
        raise Refusal(
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{prompt + output} tokens ({prompt} in the messages, {output} in the completion).",
            "messages",
            "context_length_exceeded",
        )
    if output > LONGEST_REPLY:
        raise Refusal(f"max_tokens is too large: the most is {LONGEST_REPLY}.", "max_tokens")


def _check(body: Any) -> None:
    if not isinstance(body, dict):
        raise Refusal("The body must be a JSON object.")
    if not isinstance(body.get("messages"), list) or not body["messages"]:
        raise Refusal("`messages` must be a list of at least one message.", "messages")
    for index, message in enumerate(body["messages"]):
        if fault := shape_fault(message):
            raise Refusal(f"Message {index} {fault}.", f"messages[{index}]")
    for name, (kind, described) in _TYPES.items():
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise Refusal(f"`{name}` must be {described}.", name)
    if not all(isinstance(tool, dict) for tool in body.get("tools") or ()):
        raise Refusal("Each of `tools` must be an object.", "tools")
    for name in _LIMIT_NAMES:
        if (limit := body.get(name)) is not None and (type(limit) is not int or limit < 1):
            raise Refusal(f"`{name}` must be a whole number from 1 up.", name)
    if body.get("n") not in (None, 1):
        raise Refusal("This server gives one choice. Leave `n` out.", "n")
