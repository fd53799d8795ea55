"""The APIs that a run can speak. Each module writes a request in its own form."""

from collections.abc import Mapping
from typing import Any, Protocol

from outlast.apis import anthropic, chat, responses
from outlast.wire.messages import Request


class Api(Protocol):
    PATH: str
    LEAST_OUTPUT: int
    """The lowest output limit that it takes."""

    @property
    def STREAMED(self) -> Mapping[str, Any]:
        """The fields that ask for a stream with usage."""

    def auth(self, key: str | None) -> dict[str, str]:
        """The headers that every request needs."""

    def write(self, request: Request) -> bytes: ...


APIS: dict[str, Api] = {"chat": chat, "anthropic": anthropic, "responses": responses}
