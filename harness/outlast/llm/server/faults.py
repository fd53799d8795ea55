"""Failures on purpose, to try a client's retries. None of them touches the cache."""

import asyncio
import random
from collections.abc import Sequence
from itertools import islice

from aiohttp import web

from outlast.errors import InputError, suggest
from outlast.llm.prompt.messages import Message, json_bytes
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol

KINDS = ("429", "5xx", "cut", "stall")
_KEEP_ALIVE_SECONDS = 0.1
_STALL_KEEP_ALIVES = 30


class Faults:
    def __init__(self, rate: float = 0, kinds: Sequence[str] = KINDS, seed: object = 0) -> None:
        if not 0 <= rate <= 1:
            raise InputError(f"--fail-rate {rate:g}: this is a share. Use 0 to 1, such as 0.2.")
        for kind in kinds:
            if kind not in KINDS:
                raise InputError(f"--fault: unknown fault {kind!r}. {suggest(kind, KINDS)}")
        self._rate, self._kinds = rate, kinds
        self._chance = random.Random(f"faults {seed}")

    async def strike(
        self, http: web.Request, front: ServerProtocol, stream: bool
    ) -> web.StreamResponse | None:
        """Fail this request, if it is its turn."""
        if self._chance.random() >= self._rate:
            return None
        kind = self._chance.choice(self._kinds)
        if kind == "429":
            limited = RequestRefused(
                "Rate limit reached (injected).", None, "rate_limit_exceeded", 429
            )
            body = front.error(limited)
            return web.json_response(body, status=429, headers={"retry-after-ms": "50"})
        if kind == "5xx":
            status = self._chance.choice((500, 502, 503))
            body = front.error(RequestRefused("The server had an error (injected).", status=status))
            return web.json_response(body, status=status)
        response = web.StreamResponse()
        response.content_type = "text/event-stream" if stream else "application/json"
        await response.prepare(http)
        if kind == "cut":
            reply = Message.of({"role": "assistant", "content": "This reply breaks off"})
            whole = front.whole(Completion("cut", reply))
            start = b"".join(islice(front.events(whole, {}), 2))
            await response.write(start if stream else json_bytes(whole)[:-20])
        else:
            for _ in range(_STALL_KEEP_ALIVES):
                await response.write(b": keep-alive\n\n" if stream else b"\n")
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
        if http.transport:
            http.transport.close()
        return response
