"""Simulates the model behind the server: makes a reply and its usage for each request."""

import asyncio
import time
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from outlast.errors import InputError
from outlast.llm.prompt.compaction import SummaryPass
from outlast.llm.prompt.filler import generate
from outlast.llm.prompt.messages import Message, Request, compact_json
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.server_protocol import Completion, RequestRefused, ServerProtocol
from outlast.llm.providers.dialect import DEFAULT_MODEL, Dialect
from outlast.llm.providers.edit_settings import Edit, read_edits
from outlast.llm.providers.profile import Provider
from outlast.llm.simulator.attachments import with_attachments_as_text
from outlast.llm.simulator.edits.editor import ContextEditor, EditedRequest, ServerCompaction
from outlast.llm.simulator.edits.passes import summary_pass
from outlast.llm.simulator.lifetimes import TwoLifetimeSimulator

DEFAULT_REPLY_TOKENS = 16
_RECENT_REQUESTS = 4
_NO_REPLY = Message.of({"role": "assistant", "content": ""})

ReplyPart = str | Mapping[str, Any]
"""Text, or a tool call such as {"name": "read", "arguments": {"path": "a.py"}}."""
ScriptedReply = ReplyPart | Sequence[ReplyPart]


class ReplyScript:
    """A queue of replies that are given in order, one to a call. Any thread may add more."""

    def __init__(self) -> None:
        self.remaining: deque[Message] = deque()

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
    """A model that answers with scripted or filler text, and edits and caches like its provider."""

    def __init__(
        self, provider: Provider, window: int, seed: object, delay: float, script: ReplyScript
    ) -> None:
        self.name = provider.model or DEFAULT_MODEL
        self.window = window
        self._seed, self._delay, self._script = seed, delay, script
        self._simulator = TwoLifetimeSimulator(provider, window, seed)
        self._editor = ContextEditor(provider.assumptions, self._simulator.counter, window)
        self._dialect = Dialect(provider, "")
        # A message's tokens stay cached while it is referenced. Keeping the last few requests saves
        # tokenizing the messages that the next request repeats.
        self._recent: deque[Request] = deque(maxlen=_RECENT_REQUESTS)

    def count(self, request: Request) -> tuple[int, int | None]:
        """Returns a prompt's tokens after any clearing, and before it if the request has edits."""
        edits = read_edits(request.params)
        clearing = [edit for edit in edits if not edit.compacts]
        before = self._size(self._edit(request, ()).request) if edits else None
        return self._size(self._edit(request, clearing).request), before

    async def answer(
        self, request: Request, protocol: ServerProtocol, ceiling: float
    ) -> Completion:
        """Returns the completion for a request, after its edits and the simulated delay.

        An output limit below `ceiling` is filled. A higher one is taken for a mere upper bound, and
        gets a short reply.
        """
        if fault := self._dialect.fault(request):
            raise RequestRefused(f"The request has {fault}.", "messages")
        seen, cleared, compaction = self._edit(request, read_edits(request.params))
        now = time.monotonic()
        completion = Completion(
            request.params.get("model") or self.name,
            _NO_REPLY,
            Usage(0, 0, 0, 0),
            compaction=self._summarise(compaction, protocol, now) if compaction else None,
            cleared=cleared if request.params.get("context_management") else None,
        )
        wait = self._delay
        if not (compaction and compaction.ends_call):
            reply, output, cut_by = self._make_reply(seen, protocol, ceiling)
            forecast = self._simulator.read(seen, now)
            wait += (forecast.ttft_ms or 0) / 1000
            self._simulator.write(forecast, reply, now + wait)
            usage = self._simulator.split_by_lifetime(forecast.usage(output))
            completion = replace(completion, reply=reply, usage=usage, cut_by=cut_by)
        await asyncio.sleep(wait)
        return completion

    def _edit(self, request: Request, edits: Sequence[Edit]) -> EditedRequest:
        self._recent.append(request)
        scale = self._simulator.counter.model.scale
        return self._editor.edit(with_attachments_as_text(request, scale), edits)

    def _size(self, request: Request) -> int:
        return self._simulator.counter.size(request)

    def _summarise(
        self, compaction: ServerCompaction, protocol: ServerProtocol, now: float
    ) -> SummaryPass:
        """Returns the pass that summarises. Its prompt must fit the window, like any other."""
        protocol.allowed_output(self._size(compaction.source), 0, self.window)
        summary = summary_pass(self._simulator, compaction, now)
        return summary._replace(usage=self._simulator.split_by_lifetime(summary.usage))

    def _make_reply(
        self, request: Request, protocol: ServerProtocol, ceiling: float
    ) -> tuple[Message, int, Literal["limit", "window"] | None]:
        """Returns the reply, its tokens, and what cut it short, if anything did.

        A scripted reply is given whole. A generated one fills an output limit below `ceiling`.
        """
        prompt = self._size(request)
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
