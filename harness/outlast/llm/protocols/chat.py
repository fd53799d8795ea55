"""Writes Chat Completions requests, and assembles their replies.

Requests already have this form throughout the package, so they need no conversion.
"""

from typing import Any

from outlast.io.read.fields import at
from outlast.llm.prompt.messages import REASONING_FIELDS, Message, Request

PATH = "/chat/completions"
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}
LEAST_OUTPUT = 1
HEADERS: dict[str, str] = {}


def auth(key: str | None) -> dict[str, str]:
    """Returns the header that carries the key, if there is a key."""
    return {"Authorization": f"Bearer {key}"} if key else {}


def write(request: Request) -> bytes:
    return request.json()


class ChatReply:
    """An assistant message, put together from one whole message or from many deltas."""

    def __init__(self) -> None:
        self.begun = False
        """Whether any message or delta has arrived, even an empty one."""
        self.has_output = False
        """Whether any text, reasoning or tool call has arrived."""
        self._texts: dict[str, list[str]] = {"content": []}
        self._calls: dict[str, dict[str, list[str]]] = {}

    def add(self, delta: Any) -> None:
        """Adds a whole message or one delta. Anything that is not an object is ignored."""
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
        self.has_output |= any((*self._texts.values(), self._calls, delta.get("reasoning_details")))

    def message(self) -> Message | None:
        """Returns the message so far, or None if nothing has arrived."""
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
