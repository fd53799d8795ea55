"""Implements the `llm` parameter, through which an arm over messages calls the trial's model."""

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
"""The output limit of a call that sets none. The `summarise` arm uses the same."""
_LIBRARY_MAXIMUM = 16_000
"""An output limit this high is a library's maximum, and not a length that the arm wants."""
_PLACEHOLDER_MODELS = (DEFAULT_MODEL, "outlast")
"""Outlast itself gives these names to the trial's model, so they ask for no other."""
_open_account: ContextVar["ArmCalls"] = ContextVar("account")


@dataclass
class ArmCalls:
    """The account to which an arm's model calls are charged. It is open while the arm runs."""

    env: Env | None = None
    calls: int = 0
    _one_at_a_time: threading.Lock = field(default_factory=threading.Lock)

    @contextmanager
    def opened(self, env: Env) -> Iterator[None]:
        """Let the arm call the model through `env` within the block."""
        self.env = env
        token = _open_account.set(self)
        try:
            yield
        finally:
            self.env = None
            _open_account.reset(token)

    def charge(self, request: Request, allowance: int, model: str | None = None) -> Completion:
        """Send a request to `model` or the trial's, for a reply of up to `allowance` tokens."""
        # A library may keep the first client that it was given. The running trial pays.
        payer = _open_account.get(self)
        if (env := payer.env) is None:
            raise RequestRefused(
                "The trial's model can be called only while its arm is being called."
            )
        context = _as_context(request)
        with payer._one_at_a_time:
            payer.calls += 1
            prompt_tokens = env.tokens(context)
            text = env.complete(context, allowance, model)
        if text is None:
            # This raises the API's own error if the call does not fit the window.
            chat.allowed_output(prompt_tokens, allowance, env.limit)
            raise RequestRefused("The model refused the call as too long, or wrote no text.")
        reply = Message.of({"role": "assistant", "content": text})
        usage = Usage(prompt_tokens, 0, 0, env.tokens(text))
        return Completion(request.params.get("model") or DEFAULT_MODEL, reply, usage)


class LLM:
    """Calls the trial's model. Each call is charged, recorded and replayed as a summary is."""

    def __init__(self, account: ArmCalls) -> None:
        self._account = account

    def complete(
        self,
        messages: Sequence[Mapping[str, Any]],
        max_tokens: int = SUMMARY_TOKENS,
        model: str | None = None,
    ) -> str:
        """Return the reply's text. Raise if the call does not fit the window, or gets no text.

        `model` names another of the provider's models. One that it does not list means the trial's.
        """
        body = json.loads(json.dumps({"messages": messages, "max_tokens": max_tokens}))
        request = chat.read_request(body, {}, {})
        return self._account.charge(request, max_tokens or SUMMARY_TOKENS, model).reply.text

    @cached_property
    def client(self) -> "openai.OpenAI":
        """An `openai` client whose calls go to the trial's model."""
        from outlast.bench.plugins.messages.in_process import client

        return client(self.answer)

    @cached_property
    def async_client(self) -> "openai.AsyncOpenAI":
        """An async `openai` client whose calls go to the trial's model."""
        from outlast.bench.plugins.messages.in_process import async_client

        return async_client(self.answer)

    def answer(self, request: Request) -> Completion:
        """Return the model's completion for a request that came from a client or a program."""
        model = request.params.get("model")
        is_named = isinstance(model, str) and model not in _PLACEHOLDER_MODELS
        return self._account.charge(
            request, summary_allowance(request.output_limit), model if is_named else None
        )


def summary_allowance(output_limit: int | None) -> int:
    """Return how many tokens the model may write for an arm's call with this output limit."""
    return output_limit if output_limit and output_limit < _LIBRARY_MAXIMUM else SUMMARY_TOKENS


def _as_context(request: Request) -> Context:
    functions = [tool.get("function", tool) for tool in request.tools.body] if request.tools else []
    return Context(
        items=tuple(Verbatim(message.text, message=message) for message in request.messages),
        tools=tuple(
            Tool(spec.get("name", ""), spec.get("description") or "", spec.get("parameters") or {})
            for spec in functions
        ),
    )
