"""The simulated model: from a request to what it writes and what it used."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from outlast.errors import InputError
from outlast.io.read.fields import at
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, Request, compact_json
from outlast.llm.prompt.validity import marker_holders
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol
from outlast.llm.providers.dialect import DEFAULT_MODEL, Dialect
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.cache import Simulator

ReplyPart = str | Mapping[str, Any]
"""Text, or a tool call such as {"name": "read", "arguments": {"path": "a.py"}}."""
ScriptedReply = ReplyPart | Sequence[ReplyPart]


class ReplyScript:
    """Its replies are given in order, one to a call. Any thread may add more."""

    def __init__(self, replies: Iterable[ScriptedReply] = ()) -> None:
        self.left: deque[Message] = deque()
        self.add(*replies)

    def add(self, *replies: ScriptedReply) -> None:
        self.left.extend([_message(reply) for reply in replies])


def _message(reply: ScriptedReply) -> Message:
    pieces = reply if isinstance(reply, list | tuple) else [reply]
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    calls = [_call(piece) for piece in pieces if not isinstance(piece, str)]
    if not calls:
        return Message.of({"role": "assistant", "content": text})
    return Message.of({"role": "assistant", "content": text or None, "tool_calls": calls})


def _call(piece: Any) -> dict[str, Any]:
    match piece:
        case {"name": str(name), **rest} if set(rest) <= {"arguments"}:
            if isinstance(arguments := rest.get("arguments", {}), dict):
                function = {"name": name, "arguments": compact_json(arguments)}
                call_id = f"call_{uuid.uuid4().hex[:24]}"
                return {"id": call_id, "type": "function", "function": function}
    raise InputError(
        f"cannot use {piece!r:.80} as a reply. Give text, a tool call such as "
        '{"name": "read", "arguments": {"path": "a.py"}}, or a list of those.'
    )


DEFAULT_REPLY = 16
_REQUESTS_HELD = 4


class SimulatedModel:
    def __init__(
        self, provider: Provider, window: int, seed: object, delay: float, script: ReplyScript
    ) -> None:
        self.name, self.window = provider.model or DEFAULT_MODEL, window
        self._seed, self._delay, self._script = seed, delay, script
        self._simulator, self._dialect = Simulator(provider, window, seed), Dialect(provider, "")
        # While a message lives it stays laid out in tokens, and the next request repeats most.
        self._recent: deque[Request] = deque(maxlen=_REQUESTS_HELD)

    def count(self, request: Request) -> int:
        self._recent.append(request)
        return self._simulator.counter.size(request)

    async def answer(self, request: Request, front: ServerProtocol, ceiling: float) -> Completion:
        """An output limit from `ceiling` up is taken for no wish to have that much."""
        if fault := self._dialect.fault(request):
            raise RequestRefused(f"The request has {fault}.", "messages")
        reply, output, cut_by = self._write(request, front, ceiling)
        now = time.monotonic()
        forecast = self._simulator.read(request, now)
        wait = self._delay + (forecast.ttft_ms or 0) / 1000
        self._simulator.write(forecast, reply, now + wait)
        await asyncio.sleep(wait)
        holders = (request.params, *marker_holders(request))
        usage = forecast.usage(output)
        if any(at(holder, "cache_control.ttl") == "1h" for holder in holders):
            usage = replace(usage, cache_write_1h_tokens=usage.cache_write_tokens)
        model = request.params.get("model") or self.name
        return Completion(model, reply, usage, cut_by)

    def _write(
        self, request: Request, front: ServerProtocol, ceiling: float
    ) -> tuple[Message, int, Literal["limit", "window"] | None]:
        """A scripted reply is given whole. A generated one fills the output limit."""
        prompt, limit = self.count(request), request.output_limit
        usual = max(1, min(DEFAULT_REPLY, self.window - prompt))
        room = front.room(prompt, usual if limit is None else limit, self.window)
        if self._script.left:
            reply = self._script.left.popleft()
            return reply, self._simulator.counter.output(reply), None
        fills = limit is not None and limit < ceiling
        wanted = (limit or 0) if fills else usual
        output = min(wanted, room)
        text = generate(f"{self._seed} {prompt} {request.messages[-1].key}", output)
        reply = Message.of({"role": "assistant", "content": text})
        return reply, output, "window" if output < wanted else "limit" if fills else None
