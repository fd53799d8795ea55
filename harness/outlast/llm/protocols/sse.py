"""Server-sent events, read as they arrive. Unlike the SDK's reader, this one keeps comments."""

import re
from typing import NamedTuple

_LINE_END = re.compile(r"\r\n|\r|\n")


class ServerSentEvent(NamedTuple):
    name: str
    """The `event` field, which is usually empty, or COMMENT."""
    data: str


COMMENT = ":"


class EventReader:
    def __init__(self) -> None:
        self._unended: list[str] = []
        self._after_return = False
        self._name = ""
        self._data: list[str] = []

    def feed(self, text: str) -> list[ServerSentEvent]:
        """The events that this piece of the stream completes."""
        if not text:
            return []
        unread = text.removeprefix("\n") if self._after_return else text
        self._after_return = text.endswith("\r")
        *lines, rest = _LINE_END.split(unread)
        if lines:
            lines[0] = "".join([*self._unended, lines[0]])
            self._unended.clear()
        self._unended.append(rest)
        return [event for line in lines if (event := self._read(line))]

    def finish(self) -> list[ServerSentEvent]:
        """The last event, if no blank line followed it."""
        return self.feed("\r\r")

    def _read(self, line: str) -> ServerSentEvent | None:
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
        elif field == "error":  # not in the standard, but older llama.cpp servers send it
            return ServerSentEvent("error", value)
        return None
