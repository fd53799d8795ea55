"""What the three APIs have in common on the server: a refusal, a reply, and plain checks."""

import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from outlast.io.read.fields import Record
from outlast.llm.prompt.messages import Message, Request, json_bytes
from outlast.llm.prompt.usage import Usage

LONGEST_REPLY = 128_000
_PIECE_CHARACTERS = 200
_KINDS = {str: "text", list: "a list", bool: "true or false", dict: "an object"}


class RequestRefused(Exception):
    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message)
        self.param, self.code, self.status = param, code, status


@dataclass(frozen=True)
class Completion:
    """A reply to write."""

    model: str
    reply: Message
    usage: Usage = field(default_factory=Usage)
    cut_by: Literal["limit", "window"] | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    created: int = field(default_factory=lambda: int(time.time()))


class ServerProtocol(Protocol):
    """One API as a server speaks it. Each is a module."""

    ROUTE: str

    def read(
        self, body: Record, headers: Mapping[str, str], earlier: "StoredResponseMessages"
    ) -> Request:
        """The request, or else a Refusal."""

    def room(self, prompt: int, output: int, window: int) -> int:
        """How much of this output may be written, or else a Refusal."""

    def whole(self, completion: Completion) -> Record: ...

    def events(self, whole: Record, asked: Record) -> Iterator[bytes]:
        """The same reply as a stream."""

    def error(self, refusal: RequestRefused) -> Record: ...


StoredResponseMessages = Mapping[str, tuple[Message, ...]]
"""The conversations that a request may continue, by the id of their last reply."""


def check_kinds(body: Record, **kinds: type) -> None:
    for name, kind in kinds.items():
        if body.get(name) is not None and not isinstance(body[name], kind):
            raise RequestRefused(f"`{name}` must be {_KINDS[kind]}.", name)
    if not all(isinstance(tool, dict) for tool in body.get("tools") or ()):
        raise RequestRefused("Each of `tools` must be an object.", "tools")


def check_limit(body: Record, name: str, least: int) -> None:
    if (limit := body.get(name)) is not None and (type(limit) is not int or limit < least):
        raise RequestRefused(f"`{name}` must be a whole number from {least} up.", name)


def check_reply_length(output: int, name: str) -> None:
    if output > LONGEST_REPLY:
        raise RequestRefused(f"{name} is too large: the most is {LONGEST_REPLY}.", name)


def pieces(text: str) -> Iterator[str]:
    """A text as a stream delivers it."""
    return (text[at : at + _PIECE_CHARACTERS] for at in range(0, len(text), _PIECE_CHARACTERS))


def named_event(kind: str, **fields: Any) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), json_bytes({"type": kind, **fields}))
