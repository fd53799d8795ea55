"""Serves the address that a filter, a proxy or an agent takes for its model.

The server answers no model call itself. It hands each to the thread that plays the trial, where
calls are charged and recorded, and sends back what that thread decides.
"""

import asyncio
import re
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler

from outlast.io.read import limits
from outlast.io.read.fields import Record
from outlast.llm.protocols import anthropic_server, chat_server, gemini_server, responses_server
from outlast.llm.protocols.request import APIS
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol
from outlast.llm.server.json_bodies import invalid_json, json_response, read_json_object
from outlast.llm.server.listening import in_background

PROTOCOLS: dict[str, ServerProtocol] = {
    "chat": chat_server,
    "anthropic": anthropic_server,
    "responses": responses_server,
    "gemini": gemini_server,
}
_GEMINI_PATH = re.compile(r"/models/(?P<model>[^/]+):(?:(?P<stream>streamG)|g)enerateContent$")


@dataclass
class ProgramCall:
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
            self._send(json_response(body))

    def refuse(self, refusal: RequestRefused) -> None:
        self._send(json_response(self.protocol.error(refusal), refusal.status))

    def _send(self, response: web.Response) -> None:
        with suppress(InvalidStateError):  # The program has stopped waiting.
            self.response.set_result(response)


def serving(
    model: str, hand_over: Callable[[ProgramCall], None], routes: Iterable[web.RouteDef] = ()
) -> AbstractContextManager[str]:
    """Serve the APIs and any other `routes` on loopback, for a block that gets the address."""

    async def handle(request: web.Request) -> web.Response:
        if request.method != "POST":
            # Proxies probe their upstream in many ways, and any of them may pass.
            return json_response({"object": "list", "data": [{"id": model, "object": "model"}]})
        api, path_fields = _api_at(request.path)
        call = ProgramCall(api, await read_body(request) | path_fields, request.headers)
        hand_over(call)
        return await asyncio.wrap_future(call.response)

    app = web.Application(client_max_size=limits.REQUEST_BYTES, middlewares=[_refusals_as_json])
    app.add_routes([*routes, web.route("*", "/{path:.*}", handle)])
    return in_background(app)


@web.middleware
async def _refusals_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RequestRefused as refusal:
        return json_response(chat_server.error(refusal), refusal.status)


def _api_at(path: str) -> tuple[str, Record]:
    """Return the API of a path, and the fields that Gemini has there and not in the body.

    Only the path's end counts, since proxies differ in where /v1 goes.
    """
    if gemini := _GEMINI_PATH.search(path):
        return "gemini", {"model": gemini["model"], "stream": bool(gemini["stream"])}
    for name, api in APIS.items():
        if path.rstrip("/").endswith(api.PATH):
            return name, {}
    routes = ", ".join(PROTOCOLS[name].ROUTE for name in APIS)
    raise RequestRefused(f"Outlast answers POST {routes}, and not {path}.", status=404)


async def read_body(request: web.Request) -> Record:
    """Return the request's JSON object. A body that is cut off or too deep is refused too."""
    try:
        return await read_json_object(request)
    except (RecursionError, ConnectionError, web.RequestPayloadError) as error:
        raise invalid_json(error) from None
