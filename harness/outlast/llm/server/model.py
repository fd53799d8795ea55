"""Simulates the model behind the server: makes a reply and its usage for each request."""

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

DEFAULT_REPLY_TOKENS = 16
_RECENT_REQUESTS = 4

ReplyPart = str | Mapping[str, Any]
"""Text, or a tool call such as {"name": "read", "arguments": {"path": "a.py"}}."""
ScriptedReply = ReplyPart | Sequence[ReplyPart]


class ReplyScript:
    """A queue of replies that are given in order, one to a call. Any thread may add more."""

    def __init__(self, replies: Iterable[ScriptedReply] = ()) -> None:
        self.remaining: deque[Message] = deque()
        self.add(*replies)

    def add(self, *replies: ScriptedReply) -> None:
        self.remaining.extend([_reply_message(reply) for reply in replies])


def _reply_message(reply: ScriptedReply) -> Message:
    parts = reply if isinstance(reply, list | tuple) else [reply]
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [_tool_call(part) for part in parts if not isinstance(part, str)]
    if not calls:
        return Message.of({"role": "assistant", "content": text})
    return Message.of({"role": "assistant", "content": text or None, "tool_calls": calls})


def _tool_call(part: Any) -> dict[str, Any]:
    match part:
        case {"name": str(name), **rest} if set(rest) <= {"arguments"}:
            if isinstance(arguments := rest.get("arguments", {}), dict):
                function = {"name": name, "arguments": compact_json(arguments)}
                call_id = f"call_{uuid.uuid4().hex[:24]}"
                return {"id": call_id, "type": "function", "function": function}
    raise InputError(
        f"cannot use {part!r:.80} as a reply. Give text, a tool call such as "
        '{"name": "read", "arguments": {"path": "a.py"}}, or a list of those.'
    )


class SimulatedModel:
    """A model that answers with scripted or filler text, and caches as its provider would."""

    def __init__(
        self, provider: Provider, window: int, seed: object, delay: float, script: ReplyScript
    ) -> None:
        self.name = provider.model or DEFAULT_MODEL
        self.window = window
        self._seed, self._delay, self._script = seed, delay, script
        self._simulator = Simulator(provider, window, seed)
        self._dialect = Dialect(provider, "")
        # A message's tokens stay cached while it is referenced. Keeping the last few requests saves
        # tokenizing the messages that the next request repeats.
        self._recent: deque[Request] = deque(maxlen=_RECENT_REQUESTS)

    def count(self, request: Request) -> int:
        """Returns the tokens in a request's prompt."""
        self._recent.append(request)
        return self._simulator.counter.size(request)

    async def answer(
        self, request: Request, protocol: ServerProtocol, ceiling: float
    ) -> Completion:
        """Returns the completion for a request, after the simulated delay.

        An output limit below `ceiling` is filled. A higher one is taken for a mere upper bound, and
        gets a short reply.
        """
        if fault := self._dialect.fault(request):
            raise RequestRefused(f"The request has {fault}.", "messages")
        reply, output, cut_by = self._make_reply(request, protocol, ceiling)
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

    def _make_reply(
        self, request: Request, protocol: ServerProtocol, ceiling: float
    ) -> tuple[Message, int, Literal["limit", "window"] | None]:
        """Returns the reply, its tokens, and what cut it short, if anything did.

        A scripted reply is given whole. A generated one fills an output limit below `ceiling`.
        """
        prompt = self.count(request)
        limit = request.output_limit
        default_length = max(1, min(DEFAULT_REPLY_TOKENS, self.window - prompt))
        allowed = protocol.allowed_output(
            prompt, default_length if limit is None else limit, self.window
        )
        if self._script.remaining:
            reply = self._script.remaining.popleft()
            return reply, self._simulator.counter.output(reply), None
        fills_limit = limit is not None and limit < ceiling
        wanted = (limit or 0) if fills_limit else default_length
        output = min(wanted, allowed)
        text = generate(f"{self._seed} {prompt} {request.messages[-1].key}", output)
        reply = Message.of({"role": "assistant", "content": text})
        if output < wanted:
            return reply, output, "window"
        return reply, output, "limit" if fills_limit else None
