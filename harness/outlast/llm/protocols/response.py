"""Parses a response of any API, whole or streamed, into its usage, reply and failure."""

import codecs
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from outlast.io.read.fields import Record, at, objects, parsed
from outlast.llm.prompt.compaction import has_summary, is_compaction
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
# Some servers report these figures in the comments of a stream.
_REPORTING_COMMENTS = ("energy", "cost")
_OUTPUT_LIMIT_REASONS = ("length", "max_tokens", "max_output_tokens")


@dataclass(frozen=True)
class Response:
    """Everything that could be read from an endpoint's response."""

    usage: Usage = field(default_factory=Usage)
    reply: tuple[Message, ...] = ()
    """What the model wrote. Responses gives a message for each item."""
    id: str | None = None
    """The id by which a later request can continue this one."""
    failure: Failure | None = None
    complete: bool = False
    """Whether the whole response arrived and could be read."""
    foreign: bool = False
    """Whether the body is not a model's reply at all, such as a web page, rather than a cut one."""
    latency_ms: float | None = None
    cut: bool = False
    """Whether the model stopped at the output limit."""
    served: ServiceDetails = field(default_factory=ServiceDetails)
    finished: bool = False
    """Whether the model got to its end, though the stream may have lost an event or its usage."""
    counts_lost: bool = False
    """Whether it is a stream that was cut or damaged before it gave its final usage."""
    compaction: Record | None = None
    """The block or item, as it came, in which the server summarised the history."""
    paused: bool = False
    """Whether the server stopped after its compaction, as it was asked to."""

    @property
    def message(self) -> Message | None:
        """The reply as one message, or None if there is no reply."""
        messages = responses.joined(self.reply)
        return messages[-1] if messages else None

    @property
    def failed(self) -> bool:
        """Whether the call failed before the model read the prompt."""
        return self.failure is not None and self.usage.prompt_tokens is None


def read_response(
    raw: Any, headers: Mapping[str, str] | None = None, status: int = 200
) -> Response:
    """Parses a finished response: a parsed body, a list of events, the text of either, or None."""
    if raw is None:
        return Response(failure=read_failure(status, None) if status >= 400 else None)
    if isinstance(raw, list):
        raw = "".join(f"data: {compact_json(event)}\n\n" for event in raw)
    reader = ResponseReader(headers, status)
    reader.feed(raw if isinstance(raw, str | bytes) else compact_json(raw))
    return reader.finish()


class ResponseReader:
    """Reads a response as it arrives. Call `feed` with each piece, and then `finish`.

    The first bytes tell a stream from JSON, because the Content-Type header can be wrong.
    """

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
        self._first_characters = ""
        self._stream: EventReader | None = None
        self._failure: Failure | None = None
        self._finished = self._cut = self._paused = self._corrupt = False
        self._reply = ChatReply()

    @property
    def text(self) -> str:
        """The raw text received so far."""
        return "".join(self._pieces)

    def feed(self, data: str | bytes) -> None:
        """Reads the next piece of the response."""
        text = data if isinstance(data, str) else self._decoder.decode(data)
        self._pieces.append(text)
        if self._stream is None and len(self._first_characters) < _LONGEST_START:
            text = self._first_characters = (self._first_characters + text).lstrip("\ufeff \t\r\n")
            if _STREAM_START.match(text):
                self._stream = EventReader()
        if self._stream is not None:
            for event in self._stream.feed(text):
                self._read_event(event)

    def finish(self) -> Response:
        """Returns the response, once nothing more will arrive."""
        if self._stream is None:
            self._finish_json()
        else:
            self._finish_stream(self._stream)
        streamed = self._stream is not None
        usage = read_usage(self.events, self._headers)
        chat_reply = self._reply.message()
        body = {} if chat_reply else _assembled_body(objects(self.events))
        reply = (chat_reply,) if chat_reply else reply_messages(body)
        has_usage = usage.prompt_tokens is not None
        reached_end = self.ended or (not streamed and has_usage)
        has_content = has_usage or self._reply.begun or bool(reply)
        finished = self._finished or (reached_end and has_content)
        response = Response(
            usage=usage,
            reply=reply,
            id=body["id"] if isinstance(body.get("id"), str) else None,
            failure=self._failure,
            complete=finished,
            foreign=not finished and not streamed and _is_foreign(self.events[0]),
            cut=self._cut,
            served=read_served(self.events),
            finished=finished,
            compaction=_last_compaction(body),
            paused=self._paused,
        )
        return self._with_stream_checks(response) if streamed else response

    def _finish_json(self) -> None:
        body = parsed(self.text.lstrip("\ufeff"))
        # Without `alt=sse`, Gemini streams one array.
        chunks = objects(body) if at(body, "0.candidates") else [body]
        for chunk in chunks:
            self._read_body(chunk, "message")
        stopped = at(body, "stop_reason") or at(body, "status") in ("completed", "incomplete")
        self._finished = self._reply.begun or bool(stopped)

    def _finish_stream(self, stream: EventReader) -> None:
        was_corrupt = self._corrupt
        for event in stream.finish():
            self._read_event(event)
        # Half an event at the very end is a cut, which matters only if the usage is missing.
        self._corrupt = was_corrupt
        if self._failure is None:
            self._failure = read_failure(self._status, self.text, self._headers)

    def _with_stream_checks(self, response: Response) -> Response:
        """Returns a stream's response without whatever a cut or a corrupt event makes untrue."""
        intact = self.ended and not (self._corrupt or streams.lacks_message_delta(self.events))
        usage = response.usage
        if streams.output_is_provisional(self.events, intact=intact):
            usage = replace(usage, output_tokens=None, reasoning_tokens=None)
        has_output_count = usage.output_tokens is not None
        complete = response.finished and (intact or (has_output_count and not self._corrupt))
        ends_without_count = not (intact or has_output_count or self._failure)
        lost = ends_without_count or streams.gemini_is_cut(self.events)
        return replace(response, usage=usage, complete=complete, counts_lost=lost)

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
            for line in body.split("\n"):  # Some servers leave out the blank line between events.
                self._read_event(ServerSentEvent(event.name, line))
        else:
            self._corrupt |= not self.ended and streams.is_corrupt(event, body)
            self._read_body(body, "delta")

    def _read_body(self, body: Any, reply_field: str) -> None:
        """Reads a body or an event. A chat choice holds its reply under `reply_field`."""
        self.events.append(body)
        self._failure = self._failure or read_failure(self._status, body, self._headers)
        choice = at(body, "choices.0")
        self._reply.add(at(choice, reply_field))
        self._finished |= bool(at(choice, "finish_reason"))
        reason = stop_reason(body)
        self._cut |= reason in _OUTPUT_LIMIT_REASONS
        self._paused |= reason == "compaction"
        if self._stream is not None:
            kind = str(at(body, "type"))
            self.answering |= self._reply.has_output or kind.endswith(("block_delta", ".delta"))
            self.ended |= kind in streams.LAST_EVENTS


def _assembled_body(events: list[Record]) -> Record:
    """Returns the one body that the events amount to, in any API but Chat Completions."""
    for api in (anthropic, gemini, converse, responses):
        body: Record | None = api.whole_body(events)
        if body:
            return body
    return next((event for event in events if event.get("type") in (None, "message")), {})


def _last_compaction(body: Record) -> Record | None:
    blocks = objects(body.get("output") or body.get("content"))
    return next((b for b in reversed(blocks) if is_compaction(b) and has_summary(b)), None)


def _is_foreign(body: Any) -> bool:
    if isinstance(body, str):
        return body.strip()[:1] not in ("", "{")
    return not (isinstance(body, dict) and ("choices" in body or "output" in body))
