"""The `llm` of an arm over messages: the trial's own model, as a method or as `openai` clients."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from outlast.bench.context.arm import Env
from outlast.bench.context.context import Context, Tool
from outlast.bench.context.items import Verbatim
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols import chat_server as chat
from outlast.llm.protocols.server_protocol import Completion, RequestRefused
from outlast.llm.providers.dialect import DEFAULT_MODEL

if TYPE_CHECKING:
    import openai

SUMMARY_TOKENS = 1_000
"""The allowance of a call that names none. It is that of the `summarise` arm."""
_CEILING = 16_000  # a limit this high is the most that a library allows, not a length that it wants
_running: ContextVar["ArmCalls"] = ContextVar("account")


@dataclass
class ArmCalls:
    """Where one conversation's arm is charged. It is open while that arm is being called."""

    env: Env | None = None
    calls: int = 0
    _one_at_a_time: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def opened(self, env: Env) -> Iterator[None]:
        self.env, token = env, _running.set(self)
        try:
            yield
        finally:
            self.env = None
            _running.reset(token)

    def charge(self, request: Request, allowance: int) -> Completion:
        # A library may keep the first client that it was given. The running trial pays.
        payer = _running.get(self)
        if (env := payer.env) is None:
            raise RequestRefused(
                "The trial's model can be called only while its arm is being called."
            )
        context = _as_context(request)
        with payer._one_at_a_time:
            payer.calls += 1
            prompt, text = env.tokens(context), env.complete(context, allowance)
        if text is None:
            chat.allowed_output(prompt, allowance, env.limit)
            raise RequestRefused("The model refused the call as too long, or wrote no text.")
        reply = Message.of({"role": "assistant", "content": text})
        usage = Usage(prompt, 0, 0, env.tokens(text))
        return Completion(request.params.get("model") or DEFAULT_MODEL, reply, usage)


class LLM:
    """Calls to the trial's model. Each is charged, recorded, budgeted and replayed as a summary."""

    def __init__(self, account: ArmCalls) -> None:
        self._account = account

    def complete(
        self, messages: Sequence[Mapping[str, Any]], max_tokens: int = SUMMARY_TOKENS
    ) -> str:
        """The reply's text. It raises if the call does not fit the window, or gets no text."""
        body = json.loads(json.dumps({"messages": messages, "max_tokens": max_tokens}))
        return self._account.charge(
            chat.read_request(body, {}, {}), max_tokens or SUMMARY_TOKENS
        ).reply.text

    @cached_property
    def client(self) -> "openai.OpenAI":
        from outlast.bench.plugins.in_process import client

        return client(self._answer)

    @cached_property
    def async_client(self) -> "openai.AsyncOpenAI":
        from outlast.bench.plugins.in_process import async_client

        return async_client(self._answer)

    def _answer(self, request: Request) -> Completion:
        limit = request.output_limit
        return self._account.charge(
            request, limit if limit and limit < _CEILING else SUMMARY_TOKENS
        )


def _as_context(request: Request) -> Context:
    functions = [tool.get("function", tool) for tool in request.tools.body] if request.tools else []
    return Context(
        items=tuple(Verbatim(message.text, message=message) for message in request.messages),
        tools=tuple(
            Tool(each.get("name", ""), each.get("description") or "", each.get("parameters") or {})
            for each in functions
        ),
    )
