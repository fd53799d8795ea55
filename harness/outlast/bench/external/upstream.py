"""Serves the address that a filter or a proxy takes for its model.

The server answers no model call itself. It hands each to the thread that plays the trial, where
calls are charged and recorded, and sends back what that thread decides.
"""

import asyncio
import json
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from aiohttp import web

from outlast.io.read import limits
from outlast.io.read.fields import Record
from outlast.llm.prompt.messages import json_bytes
from outlast.llm.protocols import anthropic_server, chat_server, responses_server
from outlast.llm.protocols.request import APIS
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol
from outlast.llm.server.listening import in_background

PROTOCOLS: dict[str, ServerProtocol] = {
    "chat": chat_server,
    "anthropic": anthropic_server,
    "responses": responses_server,
}


@dataclass
class ModelCall:
    """A program's request to the model, which waits until it is answered or refused."""

    api: str
    body: Record
    headers: Mapping[str, str]
    response: Future[web.Response] = field(default_factory=Future)

    @property
    def protocol(self) -> ServerProtocol:
        return PROTOCOLS[self.api]

    @property
    def is_abandoned(self) -> bool:
        """Whether the program stopped waiting before it had an answer."""
        return self.response.cancelled()

    def answer(self, completion: Completion) -> None:
        """Send the completion, as a stream if the request asked for one."""
        body = self.protocol.response_body(completion)
        if self.body.get("stream"):
            events = b"".join(self.protocol.events(body, self.body))
            self._send(web.Response(body=events, content_type="text/event-stream"))
        else:
            self._send(_json_response(body))

    def refuse(self, refusal: RequestRefused) -> None:
        self._send(_json_response(self.protocol.error(refusal), refusal.status))

    def _send(self, response: web.Response) -> None:
        with suppress(InvalidStateError):  # The program has stopped waiting.
            self.response.set_result(response)


def serving(model: str, hand_over: Callable[[ModelCall], None]) -> AbstractContextManager[str]:
    """Serve the three APIs on loopback for the length of a block, which gets the address."""

    async def handle(request: web.Request) -> web.Response:
        if request.method != "POST":
            # Proxies probe their upstream in many ways, and any of them may pass.
            return _json_response({"object": "list", "data": [{"id": model, "object": "model"}]})
        try:
            call = ModelCall(_api_at(request.path), await _read_body(request), request.headers)
        except RequestRefused as refusal:
            return _json_response(chat_server.error(refusal), refusal.status)
        hand_over(call)
        return await asyncio.wrap_future(call.response)

    app = web.Application(client_max_size=limits.REQUEST_BYTES)
    app.router.add_route("*", "/{path:.*}", handle)
    return in_background(app)


def _api_at(path: str) -> str:
    """Return the API of a path. Only its end counts, since proxies differ in where /v1 goes."""
    for name in PROTOCOLS:
        if path.rstrip("/").endswith(APIS[name].PATH):
            return name
    routes = ", ".join(protocol.ROUTE for protocol in PROTOCOLS.values())
    raise RequestRefused(f"Outlast answers POST {routes}, and not {path}.", status=404)


async def _read_body(request: web.Request) -> Record:
    try:
        body = json.loads(await request.read())
    except (ValueError, RecursionError, ConnectionError, web.RequestPayloadError) as error:
        raise RequestRefused(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise RequestRefused("The body must be a JSON object.")
    return body


def _json_response(body: Record, status: int = 200) -> web.Response:
    return web.Response(body=json_bytes(body), status=status, content_type="application/json")
