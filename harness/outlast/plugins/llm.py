"""The `llm` of an arm over messages: the trial's own model, as a method or as `openai` clients."""

import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import TYPE_CHECKING, Any

from outlast.apis.chat import PATH, Completion, Refusal, read_request
from outlast.context.arm import Env
from outlast.context.context import Context, Tool
from outlast.context.items import Verbatim
from outlast.providers.dialect import DEFAULT_MODEL
from outlast.wire.messages import Request
from outlast.wire.usage import Usage

if TYPE_CHECKING:
    import httpx2
    import openai

SUMMARY_TOKENS = 1_000
"""The allowance of a call that names none. It is that of the `summarise` arm."""
_lent: ContextVar["LLM"] = ContextVar("llm")


class LLM:
    """Calls to the trial's model. Each is charged, recorded, budgeted and replayed as a summary."""

    def __init__(self) -> None:
        self._env: Env | None = None
        self._one_at_a_time = threading.Lock()
        self._calls = 0

    def complete(
        self, messages: Sequence[Mapping[str, Any]], max_tokens: int = SUMMARY_TOKENS
    ) -> str:
        """The reply's text. It raises if the call does not fit the window, or gets no text."""
        body = {"messages": messages, "max_tokens": max_tokens}
        return self._answer(read_request(json.dumps(body).encode())).text

    @cached_property
    def client(self) -> "openai.OpenAI":
        from outlast.plugins.in_process import client

        return client(self._respond)

    @cached_property
    def async_client(self) -> "openai.AsyncOpenAI":
        from outlast.plugins.in_process import async_client

        return async_client(self._respond)

    def _respond(self, http: "httpx2.Request") -> "httpx2.Response":
        from outlast.plugins.in_process import refused, replied

        try:
            if not http.url.path.endswith(PATH):
                raise Refusal(f"llm's clients have {PATH} only, not {http.url.path}.", status=404)
            request = read_request(http.content)
            return replied(request, self._answer(request))
        except Refusal as refusal:
            return refused(refusal)

    def _answer(self, request: Request) -> Completion:
        # A library may keep the first client that it was given. The running trial pays.
        payer = _lent.get(self)
        if (env := payer._env) is None:
            raise Refusal("llm works only while its arm is being called.")
        context, allowance = _as_context(request), request.output_limit or SUMMARY_TOKENS
        with payer._one_at_a_time:
            payer._calls += 1
            prompt, text = env.tokens(context), env.complete(context, allowance)
        if text is not None:
            usage = Usage(prompt, 0, None, env.tokens(text))
            return Completion(request.params.get("model") or DEFAULT_MODEL, text, "stop", usage)
        if prompt + allowance > env.limit:
            raise Refusal(
                f"This model's maximum context length is {env.limit} tokens, and the call needs "
                f"{prompt + allowance}. Send less.",
                "messages",
                "context_length_exceeded",
            )
        raise Refusal("The model refused the call as too long, or wrote no text.")


@contextmanager
def lending(llm: LLM, env: Env) -> Iterator[None]:
    """For the length of one call of an arm."""
    llm._env, token = env, _lent.set(llm)
    try:
        yield
    finally:
        llm._env = None
        _lent.reset(token)


def running_llm() -> LLM:
    """That of the arm which is being called."""
    return _lent.get(LLM())


def calls_made(llm: LLM) -> int:
    return llm._calls


def _as_context(request: Request) -> Context:
    functions = [tool.get("function", tool) for tool in request.tools.body] if request.tools else []
    return Context(
        items=tuple(Verbatim(message.text, message=message) for message in request.messages),
        tools=tuple(
            Tool(each.get("name", ""), each.get("description") or "", each.get("parameters") or {})
            for each in functions
        ),
    )
