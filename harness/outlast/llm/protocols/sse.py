"""Parses server-sent events as they arrive. Unlike the SDK's parser, it keeps comments."""

import re
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")


class ServerSentEvent(NamedTuple):
    name: str
    """The `event` field, which is usually empty, or COMMENT."""
    data: str


COMMENT = ":"


class EventReader:
    """Turns the pieces of a stream, split anywhere, into whole events."""

    def __init__(self) -> None:
        self._partial_line: list[str] = []
        self._ended_with_cr = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, text: str) -> list[ServerSentEvent]:
        """Returns the events that this piece of the stream completes."""
        if not text:
            return []
        # A "\r\n" may be split between two pieces, and is still one line ending.
        unread = text.removeprefix("\n") if self._ended_with_cr else text
        self._ended_with_cr = text.endswith("\r")
        *lines, rest = _LINE_END.split(unread)
        if lines:
            lines[0] = "".join([*self._partial_line, lines[0]])
            self._partial_line.clear()
        self._partial_line.append(rest)
        return [event for line in lines if (event := self._read_line(line))]

    def finish(self) -> list[ServerSentEvent]:
        """Returns the stream's last event, if no blank line followed it."""
        return self.feed("\r\r")

    def _read_line(self, line: str) -> ServerSentEvent | None:
        if not line:
            event = ServerSentEvent(self._name, "\n".join(self._data)) if self._data else None
            self._name, self._data = "", []
            return event
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not field:
            return ServerSentEvent(COMMENT, value)
        if field == "data":
            self._data.append(value)
        elif field == "event":
            self._name = value
        elif field == "error":  # This is not standard, but older llama.cpp servers send it.
            return ServerSentEvent("error", value)
        return None
