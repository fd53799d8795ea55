"""Runs pydantic-ai's history processors and compaction capabilities as an arm.

Each call is one run of a real agent, which continues from the messages of the previous run. The
agent's request is intercepted before it is sent, and becomes the arm's request.
"""

import inspect
import os
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from outlast.adapters import TOOLS_CHANGED_ADVICE, requires_extra
from outlast.adapters.round_trip import restore_unedited
from outlast.bench.context.arm import Env
from outlast.bench.plugins.awaiting import resolved
from outlast.bench.plugins.isolation.copying import deep_copy_or_share
from outlast.bench.plugins.messages.in_process import async_client
from outlast.bench.plugins.messages.llm import SUMMARY_TOKENS
from outlast.bench.plugins.messages.message_view import InvalidResult, MessageView
from outlast.bench.plugins.messages.messages_arm import AdaptedArm, MessagesArm
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.server_protocol import Completion

with requires_extra("pydantic-ai"):
    from pydantic_ai import Agent, DeferredToolRequests, ExternalToolset, ToolDefinition
    from pydantic_ai.capabilities import AbstractCapability, ProcessHistory, WrapperCapability
    from pydantic_ai.messages import ModelMessage
    from pydantic_ai.models import Model, override_allow_model_requests
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    from outlast.adapters.pydantic_ai_messages import MODEL, extend_history

__all__ = ["as_arm"]

# Otherwise pydantic-ai's first run prints a banner, and checks online for a newer version.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

Strategy = AbstractCapability[Any] | Callable[..., Any]
_in_strategy_hook = ContextVar("in_strategy_hook", default=False)
"""Whether a request to the model is a strategy's own, and not the conversation's."""
# Runs must not overlap, because pydantic-ai's switch that blocks other models is a global.
_ONE_RUN_AT_A_TIME = threading.Lock()
_ANOTHER_MODEL = (
    "calls a model that would be neither charged nor simulated. Use ctx.model in its place"
)
_PLACEHOLDER = Message.of({"role": "assistant", "content": "(The script's reply goes here.)"})


def as_arm(
    *strategies: Strategy | Sequence[Strategy],
    deps: Any = None,
    summary_tokens: int = SUMMARY_TOKENS,
) -> AdaptedArm:
    """Return an arm that runs history processors, or what `Agent` takes as `capabilities`.

    `deps` becomes `ctx.deps`. Each conversation gets its own copy of both, in which every model is
    replaced by the trial provider's model of that name, or else by the trial's own. It writes
    `summary_tokens` tokens when simulated, and at most that many when live.
    """
    groups = [given if isinstance(given, Sequence) else [given] for given in strategies]
    listed = [strategy for group in groups for strategy in group]
    if not listed or not all(
        isinstance(item, AbstractCapability) or callable(item) for item in listed
    ):
        raise TypeError("as_arm takes history processors or capabilities, as Agent does.")
    name = getattr(listed[-1], "__name__", type(listed[-1]).__name__)
    capabilities = [
        item if isinstance(item, AbstractCapability) else ProcessHistory(item) for item in listed
    ]
    return AdaptedArm(name, partial(_CapabilitiesArm, capabilities, deps, summary_tokens))


class _CapabilitiesArm(MessagesArm):
    """Holds one conversation's agent and history, and runs the agent once for each call."""

    trials_model = "ctx.model"

    def __init__(self, capabilities: list[Any], deps: Any, summary_tokens: int) -> None:
        super().__init__()
        self._originals = (capabilities, deps)
        self._summary_tokens = summary_tokens
        self._agent: Agent[Any, Any] | None = None
        self._strategy_agents: list[tuple[Agent[Any, Any], Model]] = []
        """Each agent that a strategy runs, with the model that stands in for its own."""
        self._captured: list[Request] = []
        self._history: list[ModelMessage] = []
        self._stored_history: list[Message] = []
        """The history in OpenAI's format, as the runner will pass it back."""

    def rewrite(self, view: MessageView, env: Env) -> tuple[list[Message], list[Message]]:
        if self._agent is None:
            self._agent = self._build_agent(env.limit)
        history = extend_history(self._history, self._stored_history, view.history, self.last_usage)
        self._captured.clear()
        with _ONE_RUN_AT_A_TIME, override_allow_model_requests(False):
            try:
                self._history = resolved(self._run(self._agent, history, view))
            except RuntimeError as error:
                if "ALLOW_MODEL_REQUESTS" in str(error):
                    raise InvalidResult(_ANOTHER_MODEL) from None
                raise
        if len(self._captured) != 1:
            raise InvalidResult(f"made {len(self._captured)} requests where the script has one")
        (request,) = self._captured
        offered = [tool["function"]["name"] for tool in request.tools.body] if request.tools else []
        if offered != [tool.name for tool in view.context.tools]:
            self.advice = TOOLS_CHANGED_ADVICE
        sent = restore_unedited((message.body for message in request.messages), view.messages)
        self._stored_history = sent[request.system_length :]
        return [*view.system, *self._stored_history], sent

    def _build_agent(self, window: int) -> Agent[Any, Any]:
        self._window = window
        capabilities, self._deps = deep_copy_or_share(self._originals, self._replace_model)
        model = _InterceptedModel(self._answer, window)
        agent = Agent[Any, Any](
            model,
            output_type=[str, DeferredToolRequests],
            capabilities=[_MarkedCapability(capability) for capability in capabilities],
        )
        agent.instrument = False
        return agent

    def _replace_model(self, part: Any) -> object:
        """Return what the copy of a strategy uses in place of `part`, or None to copy it as usual.

        Agents are not copied. They are noted, and their model is overridden during each run.
        """
        if isinstance(part, ProcessHistory) and inspect.isroutine(part.processor):
            closure = inspect.getclosurevars(inspect.unwrap(part.processor))
            used = (*closure.globals.values(), *closure.nonlocals.values())
            for value in used:
                if isinstance(value, Agent):
                    self._replace_model(value)
        elif isinstance(part, Agent):
            self._strategy_agents.append((part, self._stand_in_for(part.model)))
            return part
        elif _names_a_model(part):
            part = copy(part)
            part.model = self._stand_in_for(part.model)
            return deep_copy_or_share(part, self._replace_model)
        return self._stand_in_for(part) if isinstance(part, Model) else None

    def _stand_in_for(self, model: Model | str | None) -> Model:
        """Return a model whose calls the trial charges, at the prices of the one that is named."""
        if isinstance(model, _InterceptedModel):
            return model
        name = model.model_name if isinstance(model, Model) else (model or "").split(":", 1)[-1]
        return _InterceptedModel(partial(self._charge, model=name or None), self._window)

    async def _run(
        self, agent: Agent[Any, Any], history: list[ModelMessage], view: MessageView
    ) -> list[ModelMessage]:
        """Run the agent once, and return its messages without the placeholder reply."""
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema={**tool.parameters} or {"type": "object", "properties": {}},
            )
            for tool in view.context.tools
        ]
        with ExitStack() as overrides:
            for strategy_agent, stand_in in self._strategy_agents:
                overrides.enter_context(strategy_agent.override(model=stand_in))
            result = await agent.run(
                message_history=history,
                instructions=view.context.system or None,
                toolsets=[ExternalToolset(tools)],
                deps=self._deps,
                infer_name=False,
            )
        return result.all_messages()[:-1]

    def _answer(self, request: Request) -> Completion:
        """Capture the conversation's request, or answer a strategy's own request."""
        if _in_strategy_hook.get():
            return self._charge(request)
        self._captured.append(request)
        return Completion(MODEL, _PLACEHOLDER, Usage(0, 0, 0, 0))

    def _charge(self, request: Request, model: str | None = None) -> Completion:
        """Send a strategy's own request to `model` or the trial's, and charge it to the arm."""
        limit = self._summary_tokens
        completion = self.account.charge(request, min(request.output_limit or limit, limit), model)
        text = completion.reply.text
        if "</summary>" not in request.messages[-1].text or "</summary>" in text:
            return completion
        # InContextCompaction asks for these tags, and would throw bare filler away at every call.
        tagged = Message.of({"role": "assistant", "content": f"<summary>{text}</summary>"})
        return replace(completion, reply=tagged)


class _InterceptedModel(OpenAIChatModel):
    """A model whose requests go to `answer`. No other model may be called during a run."""

    def __init__(self, answer: Callable[[Request], Completion], window: int) -> None:
        profile = OpenAIModelProfile(
            context_window=window,
            json_schema_transformer=None,
            openai_chat_thinking_field="reasoning_content",
            openai_chat_send_back_thinking_parts="field",
        )
        provider = OpenAIProvider(openai_client=async_client(answer))
        super().__init__(MODEL, provider=provider, profile=profile)

    async def request(self, *arguments: Any, **keywords: Any) -> Any:
        with override_allow_model_requests(True):
            return await super().request(*arguments, **keywords)

    @asynccontextmanager
    async def request_stream(self, *arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        with override_allow_model_requests(True):
            async with super().request_stream(*arguments, **keywords) as stream:
                yield stream


class _MarkedCapability(WrapperCapability[Any]):
    """Marks the hooks in which a strategy may call the conversation's own model."""

    async def process_history(self, *arguments: Any, **keywords: Any) -> Any:
        with _marking_strategy_hook():
            return await super().process_history(*arguments, **keywords)

    async def compact_history(self, *arguments: Any, **keywords: Any) -> Any:
        with _marking_strategy_hook():
            return await super().compact_history(*arguments, **keywords)


def _names_a_model(part: object) -> bool:
    """Return whether `part` is a capability that names its model, as in "openai:gpt-5"."""
    named = getattr(part, "model", None) if isinstance(part, AbstractCapability) else None
    return isinstance(named, str) and ":" in named


@contextmanager
def _marking_strategy_hook() -> Iterator[None]:
    token = _in_strategy_hook.set(True)
    try:
        yield
    finally:
        _in_strategy_hook.reset(token)
