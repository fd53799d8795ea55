"""The APIs that a run can speak. Each module writes a request in its own form."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

from outlast.apis import anthropic, chat, responses
from outlast.apis.parts import CHAT_LIMITS
from outlast.inputs.fields import at
from outlast.wire.messages import Request


class Api(Protocol):
    PATH: str
    HEADERS: dict[str, str]
    LEAST_OUTPUT: int

    @property
    def STREAMED(self) -> Mapping[str, Any]:
        """The fields that ask for a stream with usage."""

    def auth(self, key: str | None) -> dict[str, str]: ...

    def write(self, request: Request) -> bytes: ...


APIS: dict[str, Api] = {"chat": chat, "anthropic": anthropic, "responses": responses}


def body_for(api: str, request: Request, room: int = 0, **fields: Any) -> bytes:
    """What goes on the wire. `room` is added to the output limit."""
    raised = {name: request.params[name] + room for name in CHAT_LIMITS if name in request.params}
    return APIS[api].write(replace(request, params={**request.params, **raised, **fields}))


def least_output(api: str, request: Request) -> int:
    """The lowest output limit that this request may have. Claude's must pass a thinking budget."""
    budget = at(request.params.get("thinking"), "budget_tokens")
    return max(APIS[api].LEAST_OUTPUT, budget + 1 if isinstance(budget, int) else 0)
