"""The trial's model as a LangChain chat model, and a guard against any other."""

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
from outlast.bench.plugins.llm import LLM, SUMMARY_TOKENS, ArmCalls
from outlast.llm.protocols.server_protocol import RequestRefused
from outlast.llm.providers.profile import DEFAULT_LIMIT


class TrialModel(BaseChatModel):
    max_tokens: int = SUMMARY_TOKENS
    profile: ModelProfile | None = ModelProfile(max_input_tokens=DEFAULT_LIMIT)
    cache: bool | None = False  # a hit in the user's own cache would be a free call

    @property
    def _llm_type(self) -> str:
        return PROVIDER

    def _get_ls_params(self, stop: list[str] | None = None, **settings: Any) -> LangSmithParams:
        """Reported usage counts only if it is from the model's own provider."""
        return {**super()._get_ls_params(stop, **settings), "ls_provider": PROVIDER}

    def _generate(self, messages: list[BaseMessage], *_: Any, **settings: Any) -> ChatResult:
        allowance = min(settings.get("max_tokens") or self.max_tokens, self.max_tokens)
        try:
            text = LLM(ArmCalls()).complete([*map(to_openai, messages)], allowance)
        except RequestRefused as refusal:
            too_long = refusal.code == "context_length_exceeded"
            raise (ContextOverflowError if too_long else ModelInvalidRequestError)(
                str(refusal)
            ) from None
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **settings: Any) -> ChatResult:
        """Not on a thread, so that calls made together keep their order, and can be replayed."""
        return self._generate(messages, **settings)


class _Guard(BaseCallbackHandler):
    raise_error = run_inline = True

    def on_chat_model_start(self, serialized: dict[str, Any], *_: Any, **about: Any) -> None:
        if (about.get("metadata") or {}).get("ls_provider") != PROVIDER:
            raise ModelInvalidRequestError(
                f"it calls {serialized.get('name', 'a model')}, which would be neither charged nor "
                "simulated. Make that an attribute of the middleware, or call "
                "outlast.adapters.langchain.model in its place"
            )


_guard: ContextVar[_Guard | None] = ContextVar("guard", default=None)
register_configure_hook(_guard, inheritable=True)


@contextmanager
def only_the_trials_model() -> Iterator[None]:
    """Nothing goes to LangSmith either."""
    token = _guard.set(_Guard())
    try:
        with tracing_context(enabled=False):
            yield
    finally:
        _guard.reset(token)
