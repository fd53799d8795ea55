"""Offers the trial's model as a LangChain chat model, and blocks calls to any other model."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.exceptions import ContextOverflowError, ModelInvalidRequestError
from langchain_core.language_models import BaseChatModel, LangSmithParams, ModelProfile
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tracers.context import register_configure_hook
from langsmith import tracing_context

from outlast.adapters.langchain_messages import PROVIDER, to_openai
from outlast.bench.plugins.messages.llm import LLM, SUMMARY_TOKENS, ArmCalls
from outlast.llm.protocols.server_protocol import RequestRefused
from outlast.llm.providers.profile import DEFAULT_LIMIT


class TrialModel(BaseChatModel):
    """A chat model whose calls go to the running trial's model, and are charged to the arm."""

    named: str | None = None
    """The model that the middleware asked for. It answers if the trial's provider lists it."""
    max_tokens: int = SUMMARY_TOKENS
    profile: ModelProfile | None = ModelProfile(max_input_tokens=DEFAULT_LIMIT)
    # A hit in the user's own LangChain cache would make a call free.
    cache: bool | None = False

    @property
    def _llm_type(self) -> str:
        return PROVIDER

    def _get_ls_params(self, stop: list[str] | None = None, **settings: Any) -> LangSmithParams:
        """Name the provider, as LangChain trusts only usage from the model's own provider."""
        return {**super()._get_ls_params(stop, **settings), "ls_provider": PROVIDER}

    def _generate(self, messages: list[BaseMessage], *_: Any, **settings: Any) -> ChatResult:
        max_tokens = min(settings.get("max_tokens") or self.max_tokens, self.max_tokens)
        try:
            text = LLM(ArmCalls()).complete([*map(to_openai, messages)], max_tokens, self.named)
        except RequestRefused as refusal:
            too_long = refusal.code == "context_length_exceeded"
            error_type = ContextOverflowError if too_long else ModelInvalidRequestError
            raise error_type(str(refusal)) from None
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **settings: Any) -> ChatResult:
        """Generate without a thread, so that concurrent calls keep their order for a replay."""
        return self._generate(messages, **settings)


def name_of(model: BaseChatModel) -> str | None:
    """Return the name by which a chat model's provider knows it, if it has one."""
    if isinstance(model, TrialModel):
        return model.named
    return model._get_ls_params().get("ls_model_name")


class _OtherModelGuard(BaseCallbackHandler):
    """A callback that raises an error when any chat model but the trial's is called."""

    raise_error = run_inline = True

    def on_chat_model_start(self, serialized: dict[str, Any], *_: Any, **details: Any) -> None:
        if (details.get("metadata") or {}).get("ls_provider") != PROVIDER:
            raise ModelInvalidRequestError(
                f"it calls {serialized.get('name', 'a model')}, which would be neither charged nor "
                "simulated. Make that an attribute of the middleware, or call "
                "outlast.adapters.langchain.model in its place"
            )


_guard: ContextVar[_OtherModelGuard | None] = ContextVar("guard", default=None)
register_configure_hook(_guard, inheritable=True)


@contextmanager
def block_other_models() -> Iterator[None]:
    """Refuse calls to other chat models inside the block, and send no traces to LangSmith."""
    token = _guard.set(_OtherModelGuard())
    try:
        with tracing_context(enabled=False):
            yield
    finally:
        _guard.reset(token)
