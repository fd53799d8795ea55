"""Builds the web application that answers three APIs from the simulator.

It also serves the routes that compact and that count tokens, and the list of models.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from outlast.io.read import limits
from outlast.io.read.fields import Record
from outlast.llm.prompt.compaction import compaction_message
from outlast.llm.prompt.messages import Message
from outlast.llm.protocols import anthropic_server as anthropic
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols import compact_server as compact
from outlast.llm.protocols import responses_server as responses
from outlast.llm.protocols.response import SIMULATOR_NAME
from outlast.llm.protocols.server_protocol import RequestRefused, ServerProtocol
from outlast.llm.providers.profile import DEFAULT_LIMIT, Provider
from outlast.llm.server.faults import Faults
from outlast.llm.server.json_bodies import json_response, read_json_object
from outlast.llm.server.model import ReplyScript, SimulatedModel

_PROTOCOLS: tuple[ServerProtocol, ...] = (chat, anthropic, responses, compact)
_MAX_STORED_RESPONSES = 1_000
# Agents send an output limit this high with every call, and want a short reply.
_SHORT_REPLY_CEILING = 16_000


@dataclass(frozen=True)
class ServedCall:
    """A call that was answered or refused."""

    path: str
    request: Record
    response: Record
    """The whole body, even if it went out as a stream."""
    status: int
    time: float
    """When the request arrived, in seconds since 1970."""


def make_app(
    provider: Provider,
    *,
    context_limit: int | None = None,
    seed: object = 0,
    delay: float = 0,
    faults: Faults | None = None,
    script: ReplyScript | None = None,
    on_call: Callable[[ServedCall], None] = lambda call: None,
) -> web.Application:
    """Returns a web application that answers as a model with this provider's profile.

    `delay` is the seconds before each answer starts, beyond the profile's prefill time. `on_call`
    runs before each answer is sent, but not for injected faults or token counts.
    """
    window = context_limit or provider.context_limit or DEFAULT_LIMIT
    model = SimulatedModel(provider, window, seed, delay, script or ReplyScript())
    routes = _Routes(model, faults or Faults(), on_call)
    app = web.Application(client_max_size=limits.REQUEST_BYTES, middlewares=[_errors_as_json])
    for protocol in _PROTOCOLS:
        # Clients of Chat Completions rely on a reply of exactly their limit.
        ceiling = math.inf if protocol is chat and script is None else _SHORT_REPLY_CEILING
        app.router.add_post(protocol.ROUTE, partial(routes.answer, protocol, ceiling))
    for counting_protocol in (anthropic, responses):
        app.router.add_post(counting_protocol.COUNT_ROUTE, partial(routes.count, counting_protocol))
    app.router.add_get("/v1/models", routes.list_models)
    app.on_response_prepare.append(_add_server_header)
    return app


async def _add_server_header(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = SIMULATOR_NAME


class _Routes:
    """The request handlers, and the stored responses that `previous_response_id` may name."""

    def __init__(
        self, model: SimulatedModel, faults: Faults, on_call: Callable[[ServedCall], None]
    ) -> None:
        self._model, self._faults, self._on_call = model, faults, on_call
        self._stored: dict[str, tuple[Message, ...]] = {}

    async def list_models(self, http_request: web.Request) -> web.Response:
        name, window = self._model.name, self._model.window
        model: Record = {"id": name, "object": "model", "created": 0, "owned_by": "outlast"}
        model |= {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
        listed = [{**model, "max_model_len": window, "max_input_tokens": window}]
        return json_response({"object": "list", "data": listed, "has_more": False})

    async def count(self, protocol: Any, http_request: web.Request) -> web.Response:
        """Answers a request to count a prompt's tokens."""
        request = protocol.read_prompt(
            await _read_body(http_request), http_request.headers, self._stored
        )
        return json_response(protocol.token_count_body(*self._model.count(request)))

    async def answer(
        self, protocol: ServerProtocol, ceiling: float, http_request: web.Request
    ) -> web.StreamResponse:
        """Answers a model call, whole or as a stream.

        An output limit of `ceiling` or more gets a short reply. A lower limit is filled.
        """
        body = await _read_body(http_request)
        arrived = time.time()
        stream = bool(body.get("stream"))
        try:
            request = protocol.read_request(body, http_request.headers, self._stored)
            failure = await self._faults.inject(http_request, protocol, stream)
            if failure is not None:
                return failure
            completion = await self._model.answer(request, protocol, ceiling)
        except RequestRefused as refusal:
            error = protocol.error(refusal)
            self._on_call(ServedCall(http_request.path, body, error, refusal.status, arrived))
            raise
        response_body = protocol.response_body(completion)
        if protocol is responses and body.get("store") is not False:
            # A request that continues this one does not inherit its instructions.
            history = request.messages[1:] if body.get("instructions") else request.messages
            if completion.compaction:
                history = (compaction_message(completion.compaction.block),)
            reply = () if completion.only_compacts else (completion.reply,)
            self._store(response_body["id"], (*history, *reply))
        self._on_call(ServedCall(http_request.path, body, response_body, 200, arrived))
        if not stream:
            return json_response(response_body)
        events = b"".join(protocol.events(response_body, body))
        return web.Response(body=events, content_type="text/event-stream")

    def _store(self, response_id: str, conversation: tuple[Message, ...]) -> None:
        self._stored[response_id] = conversation
        if len(self._stored) > _MAX_STORED_RESPONSES:
            oldest_id = next(iter(self._stored))
            del self._stored[oldest_id]


async def _read_body(request: web.Request) -> Record:
    if (request.content_length or 0) > limits.REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(limits.REQUEST_BYTES, request.content_length or 0)
    return await read_json_object(request)


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turns a refused or unreadable request into an error body that the API's clients can read."""
    try:
        return await handler(request)
    except RequestRefused as error:
        refusal = error
    except RecursionError:
        refusal = RequestRefused("The body is not valid JSON: it is nested too deeply.")
    except web.HTTPRequestEntityTooLarge:
        megabytes = limits.REQUEST_BYTES // limits.MEGABYTE
        refusal = RequestRefused(
            f"The body is larger than the limit of {megabytes} MB.", status=413
        )
    except web.HTTPClientError as error:
        routes = f"POST {', '.join(protocol.ROUTE for protocol in _PROTOCOLS)} and GET /v1/models"
        refusal = RequestRefused(f"{error.reason}. This server has {routes}.", status=error.status)
    except (web.RequestPayloadError, ConnectionError):
        refusal = RequestRefused("The body is cut off, or its encoding is damaged.")
    protocol: ServerProtocol = anthropic if anthropic.ROUTE in request.path else chat
    return json_response(protocol.error(refusal), refusal.status)
