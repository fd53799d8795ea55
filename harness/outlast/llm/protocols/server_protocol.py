"""Defines the interface, types and request checks that the server sides of the APIs share."""

import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from outlast.io.read.fields import Record
from outlast.llm.prompt.compaction import SummaryPass
from outlast.llm.prompt.messages import Message, Request, json_bytes
from outlast.llm.prompt.usage import Usage
from outlast.llm.providers.edit_settings import Edit, InvalidEdit, read_edits

MAX_REPLY_TOKENS = 128_000
_CHUNK_CHARACTERS = 200
_TYPE_NAMES = {str: "text", list: "a list", bool: "true or false", dict: "an object"}


class RequestRefused(Exception):
    """An error that the server answers a request with. `param` names the field at fault."""

    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.param, self.code, self.status = param, code, status


@dataclass(frozen=True)
class Completion:
    """A model's reply and its usage, before they are put into one API's format."""

    model: str
    reply: Message
    usage: Usage = field(default_factory=Usage)
    cut_by: Literal["limit", "window"] | None = None
    """Whether the output limit or the context window cut the reply short."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: int = field(default_factory=lambda: int(time.time()))
    compaction: SummaryPass | None = None
    """A compaction that came before the reply. `usage` leaves it out."""
    cleared: tuple[Record, ...] | None = None
    """What the server cleared, or None if the request has no `context_management`."""

    @property
    def only_compacts(self) -> bool:
        """Whether the call ended with its compaction, before any reply."""
        return self.compaction is not None and not self.usage.prompt_tokens


class ServerProtocol(Protocol):
    """The server's side of one API. Each implementation is a module."""

    ROUTE: str

    def read_request(
        self, body: Record, headers: Mapping[str, str], stored: "StoredResponseMessages"
    ) -> Request:
        """Returns the request in a body, or raises `RequestRefused`."""

    def allowed_output(self, prompt: int, output: int, window: int) -> int:
        """Returns how many of `output` tokens may be written, or raises `RequestRefused`."""

    def response_body(self, completion: Completion) -> Record:
        """Returns the response body for a completion."""

    def events(self, response: Record, request_body: Record) -> Iterator[bytes]:
        """Yields a response body as server-sent events."""

    def error(self, refusal: RequestRefused) -> Record:
        """Returns the error body for a refusal."""


StoredResponseMessages = Mapping[str, tuple[Message, ...]]
"""The conversations that a request may continue, by the id of their last reply."""


def check_types(body: Record, **types: type) -> None:
    """Refuses a body if a named field has the wrong type, or a tool is not an object."""
    for name, expected in types.items():
        if body.get(name) is not None and not isinstance(body[name], expected):
            raise RequestRefused(f"`{name}` must be {_TYPE_NAMES[expected]}.", name)
    if not all(isinstance(tool, dict) for tool in body.get("tools") or ()):
        raise RequestRefused("Each of `tools` must be an object.", "tools")


def check_limit(body: Record, name: str, minimum: int) -> None:
    """Refuses an output limit that is not a whole number of at least `minimum`."""
    if (limit := body.get(name)) is not None and (type(limit) is not int or limit < minimum):
        raise RequestRefused(f"`{name}` must be a whole number from {minimum} up.", name)


def checked_edits(body: Record, api: str | None) -> tuple[Edit, ...]:
    """Returns the edits that a body asks for. Refuses one that is invalid, or is another API's.

    Chat Completions, for which `api` is None, takes clearing, as gateways pass that on.
    """
    try:
        edits = read_edits(body)
    except InvalidEdit as invalid:
        raise RequestRefused(str(invalid), "context_management") from None
    for edit in edits:
        if edit.api != api and (api or edit.compacts):
            raise RequestRefused(f"This API has no edit {edit.type!r}.", "context_management")
    return edits


def check_reply_length(output: int, name: str) -> None:
    """Refuses an output limit above the longest reply. `name` is the field that set it."""
    if output > MAX_REPLY_TOKENS:
        raise RequestRefused(f"{name} is too large: the most is {MAX_REPLY_TOKENS}.", name)


def stream_chunks(text: str) -> Iterator[str]:
    """Splits a text into the chunks in which a stream delivers it."""
    return (
        text[start : start + _CHUNK_CHARACTERS] for start in range(0, len(text), _CHUNK_CHARACTERS)
    )


def data_event(data: Record) -> bytes:
    """Returns a server-sent event that has no name."""
    return b"data: %s\n\n" % json_bytes(data)


def named_event(kind: str, **fields: Any) -> bytes:
    """Returns a server-sent event whose name is also the `type` in its data."""
    return f"event: {kind}\n".encode() + data_event({"type": kind, **fields})
