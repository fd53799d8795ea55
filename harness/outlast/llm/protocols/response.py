"""A raw response in any API, whole or streamed, folded into its usage, reply and failure."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from outlast.io.read.fields import at, objects, parsed
from outlast.llm.prompt.messages import Message, compact_json
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols import anthropic, converse, gemini, responses, streams
from outlast.llm.protocols.chat import ChatReply
from outlast.llm.protocols.failures import Failure, read_failure, stop_reason
from outlast.llm.protocols.request import reply_messages
from outlast.llm.protocols.sse import COMMENT, EventReader, ServerSentEvent
from outlast.llm.protocols.usage import ServiceDetails, read_served, read_usage

SIMULATOR_NAME = "outlast-simulator"
"""The `Server` header of every response from `outlast serve`."""

_STREAM_START = re.compile(r"(data|event|id|retry|error)?:")
_LONGEST_START = len("event:")
_REPORTING_COMMENTS = ("energy", "cost")
_AT_THE_LIMIT = ("length", "max_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Response:
    usage: Usage = field(default_factory=Usage)
    reply: tuple[Message, ...] = ()
    """What the model wrote. Responses gives a message for each item."""
    id: str | None = None
    """The name by which a later request can continue this one."""
    failure: Failure | None = None
    complete: bool = False
    """Whether all of it arrived and could be read."""
    foreign: bool = False
    """Not cut off, but not a model's reply at all: a web page, say."""
    latency_ms: float | None = None
    cut: bool = False
    """Whether the model stopped at the output limit."""
    served: ServiceDetails = field(default_factory=ServiceDetails)
    finished: bool = False
    """Whether the model got to its end, though the stream may have lost an event or its usage."""
    counts_lost: bool = False
    """Whether it is a stream that was cut or damaged before it gave its final usage."""

    @property
    def message(self) -> Message | None:
        whole = responses.joined(self.reply)
        return whole[-1] if whole else None

    @property
    def failed(self) -> bool:
        """Whether the model never read the prompt."""
        return self.failure is not None and self.usage.prompt_tokens is None


def read_response(
    raw: Any, headers: Mapping[str, str] | None = None, status: int = 200
) -> Response:
    """`raw` is a parsed body, a list of parsed events, the text of either, or None."""
    if raw is None:
        return Response(failure=read_failure(status, None) if status >= 400 else None)
    if isinstance(raw, list):
        raw = "".join(f"data: {compact_json(event)}\n\n" for event in raw)
    reader = ResponseReader(headers, status)
    reader.feed(raw if isinstance(raw, str | bytes) else compact_json(raw))
    return reader.finish()


class ResponseReader:
    """Reads a response as it arrives. Its first bytes tell a stream from JSON; labels can lie."""

    def __init__(self, headers: Mapping[str, str] | None = None, status: int = 200) -> None:
        self.answering = False
        """Whether a stream has brought its first token: of text, reasoning or a tool call."""
        self.events: list[Any] = []
        """Each parsed event so far, or the one body."""
        self.ended = False
        """Whether a stream has said that it is over."""
        self._headers, self._status = headers, status
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pieces: list[str] = []
        self._opening = ""
        self._stream: EventReader | None = None
        self._failure: Failure | None = None
        self._finished = self._cut = self._corrupt = False
        self._reply = ChatReply()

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
            # Without `alt=sse`, Gemini streams one array.
            for each in objects(body) if at(body, "0.candidates") else [body]:
                self._read_body(each, "message")
            done = at(body, "stop_reason") or at(body, "status") in ("completed", "incomplete")
            self._finished = self._reply.begun or bool(done)
        else:
            corrupt = self._corrupt
            for event in self._stream.finish():
                self._read_event(event)
            # Half an event at the very end is a cut, which matters only if the usage is missing.
            self._corrupt = corrupt
            if self._failure is None:
                self._failure = read_failure(self._status, self.text, self._headers)
        usage = read_usage(self.events, self._headers)
        counted = usage.prompt_tokens is not None
        whole = self.ended or (self._stream is None and counted)
        (reply, name), served = self._written(), read_served(self.events)
        finished = self._finished or (whole and (counted or self._reply.begun or bool(reply)))
        foreign = not finished and self._stream is None and _is_foreign(self.events[0])
        response = Response(
            usage, reply, name, self._failure, finished, foreign, None, self._cut, served, finished
        )
        return response if self._stream is None else self._checked(response)

    def _checked(self, streamed: Response) -> Response:
        """A stream's response, without what a cut or a corrupt event makes untrue."""
        intact = self.ended and not (self._corrupt or streams.lacks_its_delta(self.events))
        usage = streamed.usage
        if streams.output_is_provisional(self.events, intact=intact):
            usage = replace(usage, output_tokens=None, reasoning_tokens=None)
        counted = usage.output_tokens is not None
        complete = streamed.finished and (intact or (counted and not self._corrupt))
        lost = not (intact or counted or self._failure) or streams.gemini_is_cut(self.events)
        return replace(streamed, usage=usage, complete=complete, counts_lost=lost)

    def _written(self) -> tuple[tuple[Message, ...], str | None]:
        if message := self._reply.message():
            return (message,), None
        events = objects(self.events)
        plain = next((event for event in events if event.get("type") in (None, "message")), {})
        bodies = (api.whole_body(events) for api in (anthropic, gemini, converse, responses))
        body = next(filter(None, bodies), plain)
        return reply_messages(body), name if isinstance(name := body.get("id"), str) else None

    def _read_event(self, event: ServerSentEvent) -> None:
        if event.name == COMMENT:
            name, _, value = event.data.partition(" ")
            if name in _REPORTING_COMMENTS:
                self.events.append({name: parsed(value)})
        elif event.data.strip().strip('"') == streams.DONE:
            self.ended = True
        elif event.name == "error":
            body = parsed(event.data)
            self._read_body(body if at(body, "error") else {"error": body}, "delta")
        elif isinstance(body := parsed(event.data), str) and "\n" in body:
            for line in body.split("\n"):  # some servers leave out the blank line between events
                self._read_event(ServerSentEvent(event.name, line))
        else:
            self._corrupt |= not self.ended and streams.is_corrupt(event, body)
            self._read_body(body, "delta")

    def _read_body(self, body: Any, holder: str) -> None:
        self.events.append(body)
        self._failure = self._failure or read_failure(self._status, body, self._headers)
        choice = at(body, "choices.0")
        self._reply.add(at(choice, holder))
        self._finished |= bool(at(choice, "finish_reason"))
        self._cut |= stop_reason(body) in _AT_THE_LIMIT
        if self._stream is not None:
            kind = str(at(body, "type"))
            self.answering |= self._reply.written or kind.endswith(("block_delta", ".delta"))
            self.ended |= kind in streams.LAST_EVENTS


def _is_foreign(body: Any) -> bool:
    if isinstance(body, str):
        return body.strip()[:1] not in ("", "{")
    return not (isinstance(body, dict) and ("choices" in body or "output" in body))
