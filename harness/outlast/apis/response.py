"""A raw response, JSON or a stream of events, folded into its usage, reply and failure."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from outlast.apis.failures import Failure, read_failure
from outlast.apis.sse import COMMENT, Event, EventReader
from outlast.apis.usage import read_usage
from outlast.inputs.fields import at, parsed
from outlast.wire.messages import REASONING_FIELDS, Message
from outlast.wire.usage import Usage

_STREAM_START = re.compile(r"(data|event|id|retry|error)?:")
_LONGEST_START = len("event:")
_REPORTING_COMMENTS = ("energy", "cost")
# How Anthropic's Messages and OpenAI's Responses end a stream.
_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete")


@dataclass(frozen=True)
class Response:
    usage: Usage
    reply: Message | None
    """Of a chat completion. Other APIs give only their usage and failures."""
    failure: Failure | None
    complete: bool
    foreign: bool
    """Not cut off, but not a model's reply at all: a web page, say."""


def read_response(
    raw: str | bytes, headers: Mapping[str, str] | None = None, status: int = 200
) -> Response:
    reader = ResponseReader(headers, status)
    reader.feed(raw)
    return reader.finish()


class ResponseReader:
    """Reads a response as it arrives. Its first bytes tell a stream from JSON; labels can lie."""

    def __init__(self, headers: Mapping[str, str] | None = None, status: int = 200) -> None:
        self.answering = False
        """Whether a stream has brought its first token: of text, reasoning or a tool call."""
        self.ended = False
        """Whether a stream has said that it is over."""
        self._headers, self._status = headers, status
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pieces: list[str] = []
        self._opening = ""
        self._stream: EventReader | None = None
        self._events: list[Any] = []
        self._failure: Failure | None = None
        self._finished = False
        self._reply = _Reply()

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def feed(self, data: str | bytes) -> None:
        text = data if isinstance(data, str) else self._decoder.decode(data)
        self._pieces.append(text)
        if self._stream is None and len(self._opening) < _LONGEST_START:
            text = self._opening = (self._opening + text).lstrip("\ufeff \t\r\n")
            if _STREAM_START.match(text):
                self._stream = EventReader()
        for event in self._stream.feed(text) if self._stream else ():
            self._read_event(event)

    def finish(self) -> Response:
        if self._stream is None:
            body = parsed(self.text.lstrip("\ufeff"))
            self._read_body(body, "message")
            self._finished = self._reply.begun
        else:
            for event in self._stream.finish():
                self._read_event(event)
            if self._failure is None:
                self._failure = read_failure(self._status, self.text, self._headers)
        usage = read_usage(self._events, self._headers)
        counted = usage.prompt_tokens is not None
        whole = self.ended or (self._stream is None and counted)
        complete = self._finished or (whole and (counted or self._reply.begun))
        foreign = not complete and self._stream is None and _is_foreign(self._events[0])
        return Response(usage, self._reply.message(), self._failure, complete, foreign)

    def _read_event(self, event: Event) -> None:
        if event.name == COMMENT:
            name, _, value = event.data.partition(" ")
            if name in _REPORTING_COMMENTS:
                self._events.append({name: parsed(value)})
        elif event.data.strip() == "[DONE]":
            self.ended = True
        elif event.name == "error":
            body = parsed(event.data)
            self._read_body(body if at(body, "error") else {"error": body}, "delta")
        elif isinstance(body := parsed(event.data), str) and "\n" in body:
            for line in body.split("\n"):  # some servers leave out the blank line between events
                self._read_event(Event(event.name, line))
        else:
            self._read_body(body, "delta")

    def _read_body(self, body: Any, holder: str) -> None:
        self._events.append(body)
        self._failure = self._failure or read_failure(self._status, body, self._headers)
        choice = at(body, "choices.0")
        self._reply.add(at(choice, holder))
        self._finished |= bool(at(choice, "finish_reason"))
        if self._stream is not None:
            kind = str(at(body, "type"))
            self.answering |= self._reply.written or kind.endswith(("block_delta", ".delta"))
            self.ended |= kind in _LAST_EVENTS


class _Reply:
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


def _is_foreign(body: Any) -> bool:
    if isinstance(body, str):
        return body.strip()[:1] not in ("", "{")
    return not (isinstance(body, dict) and "choices" in body)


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
