"""The routes: chat completions answered by the simulator, and the list of models."""

import asyncio
import time
from collections import deque

from aiohttp import web
from aiohttp.typedefs import Handler

from outlast.apis.chat import PATH, Completion, Refusal, check_size, read_request
from outlast.inputs import limits
from outlast.providers.dialect import DEFAULT_MODEL
from outlast.providers.profile import DEFAULT_LIMIT, Provider
from outlast.scenario.prose import generate
from outlast.server.faults import Faults
from outlast.simulator.cache import Simulator
from outlast.wire.messages import Message, Request

DEFAULT_REPLY = 16
_REQUESTS_HELD = 4


def make_app(
    provider: Provider,
    *,
    context_limit: int | None = None,
    seed: object = 0,
    delay: float = 0,
    faults: Faults | None = None,
) -> web.Application:
    """`delay` is the seconds before each answer starts, beyond the profile's prefill time."""
    window = context_limit or provider.context_limit or DEFAULT_LIMIT
    model = _Model(provider, window, seed, delay, faults or Faults())
    app = web.Application(client_max_size=limits.REQUEST_BYTES, middlewares=[_openai_errors])
    app.add_routes([web.post(f"/v1{PATH}", model.complete), web.get("/v1/models", model.describe)])
    return app


class _Model:
    def __init__(
        self, provider: Provider, window: int, seed: object, delay: float, faults: Faults
    ) -> None:
        self.name = provider.model or DEFAULT_MODEL
        self.window, self.seed, self.delay, self.faults = window, seed, delay, faults
        self.simulator = Simulator(provider, window, seed)
        # While a message lives it stays laid out in tokens, and the next request repeats most.
        self.recent: deque[Request] = deque(maxlen=_REQUESTS_HELD)

    async def describe(self, http: web.Request) -> web.Response:
        model = {"id": self.name, "object": "model", "created": 0, "owned_by": "outlast"}
        listed = [{**model, "max_model_len": self.window}]
        return web.json_response({"object": "list", "data": listed})

    async def complete(self, http: web.Request) -> web.StreamResponse:
        if (http.content_length or 0) > limits.REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(limits.REQUEST_BYTES, http.content_length or 0)
        request = read_request(await http.read())
        stream = bool(request.params.get("stream"))
        if (failed := await self.faults.strike(http, stream)) is not None:
            return failed
        completion = await self._answer(request)
        if not stream:
            return web.Response(body=completion.whole(), content_type="application/json")
        options = request.params.get("stream_options") or {}
        events = completion.events(with_usage=bool(options.get("include_usage")))
        return web.Response(body=b"".join(events), content_type="text/event-stream")

    async def _answer(self, request: Request) -> Completion:
        self.recent.append(request)
        prompt = self.simulator.counter.size(request)
        output = request.output_limit or max(1, min(DEFAULT_REPLY, self.window - prompt))
        check_size(prompt, output, self.window)
        text = generate(f"{self.seed} {prompt} {request.messages[-1].key}", output)
        now = time.monotonic()
        forecast = self.simulator.read(request, now)
        wait = self.delay + (forecast.ttft_ms or 0) / 1000
        reply = Message.of({"role": "assistant", "content": text})
        self.simulator.write(forecast, reply, now + wait)
        await asyncio.sleep(wait)
        model = request.params.get("model") or self.name
        finish_reason = "length" if request.output_limit else "stop"
        return Completion(model, text, finish_reason, forecast.usage(output))


@web.middleware
async def _openai_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as error:
        refusal = error
    except web.HTTPRequestEntityTooLarge:
        most = limits.REQUEST_BYTES // limits.MEGABYTE
        refusal = Refusal(f"The body is larger than the limit of {most} MB.", status=413)
    except web.HTTPClientError as error:
        routes = "This server has POST /v1/chat/completions and GET /v1/models."
        refusal = Refusal(f"{error.reason}. {routes}", status=error.status)
    except (web.RequestPayloadError, ConnectionError):
        refusal = Refusal("The body is cut off, or its encoding is damaged.")
    return web.json_response(refusal.body, status=refusal.status)
