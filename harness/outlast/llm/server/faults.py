"""Makes requests fail on purpose, to test a client's retries. No fault touches the cache."""

import asyncio
import random
from collections.abc import Sequence
from itertools import islice

from aiohttp import web

from outlast.errors import InputError, suggest
from outlast.llm.prompt.messages import Message, json_bytes
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol
from outlast.llm.server.json_bodies import json_response

KINDS = ("429", "5xx", "cut", "stall")
_KEEP_ALIVE_SECONDS = 0.1
_STALL_KEEP_ALIVES = 30
_EVENTS_BEFORE_CUT = 2
_BYTES_CUT_OFF = 20


class Faults:
    """Fails a share of the requests, `rate`, each in one of the ways named in `kinds`.

    `429` and `5xx` answer with that status. `cut` drops the connection in the middle of a reply,
    and `stall` sends only keep-alives before it drops the connection.
    """

    def __init__(self, rate: float = 0, kinds: Sequence[str] = KINDS, seed: object = 0) -> None:
        if not 0 <= rate <= 1:
            raise InputError(f"--fail-rate {rate:g}: this is a share. Use 0 to 1, such as 0.2.")
        for kind in kinds:
            if kind not in KINDS:
                raise InputError(f"--fault: unknown fault {kind!r}. {suggest(kind, KINDS)}")
        self._rate, self._kinds = rate, kinds
        self._random = random.Random(f"faults {seed}")

    async def inject(
        self, http_request: web.Request, protocol: ServerProtocol, stream: bool
    ) -> web.StreamResponse | None:
        """Returns a failed response if chance picks this request, and otherwise None."""
        if self._random.random() >= self._rate:
            return None
        kind = self._random.choice(self._kinds)
        if kind == "429":
            refusal = RequestRefused(
                "Rate limit reached (injected).", code="rate_limit_exceeded", status=429
            )
            headers = {"retry-after-ms": "50"}
            return web.json_response(protocol.error(refusal), status=429, headers=headers)
        if kind == "5xx":
            status = self._random.choice((500, 502, 503))
            refusal = RequestRefused("The server had an error (injected).", status=status)
            return json_response(protocol.error(refusal), status)
        response = web.StreamResponse()
        response.content_type = "text/event-stream" if stream else "application/json"
        await response.prepare(http_request)
        if kind == "cut":
            await response.write(_start_of_reply(protocol, stream))
        else:
            for _ in range(_STALL_KEEP_ALIVES):
                await response.write(b": keep-alive\n\n" if stream else b"\n")
                await asyncio.sleep(_KEEP_ALIVE_SECONDS)
        if http_request.transport:
            http_request.transport.close()
        return response


def _start_of_reply(protocol: ServerProtocol, stream: bool) -> bytes:
    reply = Message.of({"role": "assistant", "content": "This reply breaks off"})
    body = protocol.response_body(Completion("cut", reply))
    if stream:
        return b"".join(islice(protocol.events(body, {}), _EVENTS_BEFORE_CUT))
    return json_bytes(body)[:-_BYTES_CUT_OFF]
