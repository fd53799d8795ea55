"""The routes: three APIs answered by the simulator, their token counts, and the list of models."""

import json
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
from outlast.llm.prompt.messages import Message, json_bytes
from outlast.llm.protocols import anthropic_server as anthropic
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols import responses_server as responses
from outlast.llm.protocols.response import SIMULATOR_NAME
from outlast.llm.protocols.server_protocol import RequestRefused, ServerProtocol
from outlast.llm.providers.profile import DEFAULT_LIMIT, Provider
from outlast.llm.server.faults import Faults
from outlast.llm.server.model import ReplyScript, SimulatedModel

_FRONTS: tuple[ServerProtocol, ...] = (chat, anthropic, responses)
_RESPONSES_HELD = 1_000
# Agents send an output limit this high with every call, and want a short reply.
_AGENTS_CEILING = 16_000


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
    on_call: Callable[[ServedCall], None] = lambda served: None,
) -> web.Application:
    """`delay` is the seconds before each answer starts, beyond the profile's prefill time.

    `on_call` runs before the answer leaves. It hears nothing of injected faults or token counts.
    """
    window = context_limit or provider.context_limit or DEFAULT_LIMIT
    model = SimulatedModel(provider, window, seed, delay, script or ReplyScript())
    routes = _Routes(model, faults or Faults(), on_call)
    app = web.Application(client_max_size=limits.REQUEST_BYTES, middlewares=[_errors])
    for front in _FRONTS:
        # Clients of Chat Completions rely on a reply of exactly their limit.
        ceiling = math.inf if front is chat and script is None else _AGENTS_CEILING
        app.router.add_post(front.ROUTE, partial(routes.answer, front, ceiling))
    for counting in (anthropic, responses):
        app.router.add_post(counting.COUNT_ROUTE, partial(routes.count, counting))
    app.router.add_get("/v1/models", routes.describe)
    app.on_response_prepare.append(_identify)
    return app


async def _identify(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = SIMULATOR_NAME


class _Routes:
    def __init__(
        self, model: SimulatedModel, faults: Faults, on_call: Callable[[ServedCall], None]
    ) -> None:
        self._model, self._faults, self._on_call = model, faults, on_call
        self._stored: dict[str, tuple[Message, ...]] = {}

    async def describe(self, http: web.Request) -> web.Response:
        name, window = self._model.name, self._model.window
        model: Record = {"id": name, "object": "model", "created": 0, "owned_by": "outlast"}
        model |= {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
        listed = [{**model, "max_model_len": window, "max_input_tokens": window}]
        return _json({"object": "list", "data": listed, "has_more": False})

    async def count(self, front: Any, http: web.Request) -> web.Response:
        request = front.read_prompt(await _body(http), http.headers, self._stored)
        return _json(front.counted(self._model.count(request)))

    async def answer(
        self, front: ServerProtocol, ceiling: float, http: web.Request
    ) -> web.StreamResponse:
        body, arrived = await _body(http), time.time()
        stream = bool(body.get("stream"))
        try:
            request = front.read(body, http.headers, self._stored)
            if (failed := await self._faults.strike(http, front, stream)) is not None:
                return failed
            completion = await self._model.answer(request, front, ceiling)
        except RequestRefused as refusal:
            self._on_call(
                ServedCall(http.path, body, front.error(refusal), refusal.status, arrived)
            )
            raise
        whole = front.whole(completion)
        if front is responses and body.get("store") is not False:
            history = request.messages[bool(body.get("instructions")) :]
            self._store(whole["id"], (*history, completion.reply))
        self._on_call(ServedCall(http.path, body, whole, 200, arrived))
        if not stream:
            return _json(whole)
        events = b"".join(front.events(whole, body))
        return web.Response(body=events, content_type="text/event-stream")

    def _store(self, name: str, conversation: tuple[Message, ...]) -> None:
        self._stored[name] = conversation
        if len(self._stored) > _RESPONSES_HELD:
            del self._stored[next(iter(self._stored))]


async def _body(http: web.Request) -> Record:
    if (http.content_length or 0) > limits.REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(limits.REQUEST_BYTES, http.content_length or 0)
    try:
        body = json.loads(await http.read())
    except ValueError as error:
        raise RequestRefused(f"The body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise RequestRefused("The body must be a JSON object.")
    return body


def _json(body: Record, status: int = 200) -> web.Response:
    return web.Response(body=json_bytes(body), status=status, content_type="application/json")


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except RequestRefused as error:
        refusal = error
    except RecursionError:
        refusal = RequestRefused("The body is not valid JSON: it is nested too deeply.")
    except web.HTTPRequestEntityTooLarge:
        most = limits.REQUEST_BYTES // limits.MEGABYTE
        refusal = RequestRefused(f"The body is larger than the limit of {most} MB.", status=413)
    except web.HTTPClientError as error:
        routes = f"POST {', '.join(front.ROUTE for front in _FRONTS)} and GET /v1/models"
        refusal = RequestRefused(f"{error.reason}. This server has {routes}.", status=error.status)
    except (web.RequestPayloadError, ConnectionError):
        refusal = RequestRefused("The body is cut off, or its encoding is damaged.")
    front: ServerProtocol = anthropic if anthropic.ROUTE in request.path else chat
    return _json(front.error(refusal), refusal.status)
