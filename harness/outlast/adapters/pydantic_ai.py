"""pydantic-ai's history processors and compaction, as an arm.

Each call is one run of a real agent, which goes on from the messages of the last. Its request is
caught on the way out.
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

from outlast.adapters import OTHER_TOOLS, needing
from outlast.adapters.round_trip import as_first_spelt
from outlast.bench.context.arm import Env
from outlast.bench.plugins.copying import own_copy
from outlast.bench.plugins.in_process import async_client
from outlast.bench.plugins.llm import SUMMARY_TOKENS
from outlast.bench.plugins.message_view import InvalidResult, MessageView
from outlast.bench.plugins.messages_arm import AdaptedArm, MessagesArm, resolved
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.prompt.usage import Usage
from outlast.llm.protocols.server_protocol import Completion

with needing("pydantic-ai"):
    from pydantic_ai import Agent, DeferredToolRequests, ExternalToolset, ToolDefinition
    from pydantic_ai.capabilities import AbstractCapability, ProcessHistory, WrapperCapability
    from pydantic_ai.messages import ModelMessage
    from pydantic_ai.models import Model, override_allow_model_requests
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    from outlast.adapters.pydantic_ai_messages import MODEL, continued

__all__ = ["as_arm"]

# Its first run prints a banner, and asks the internet for a newer version.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

Strategy = AbstractCapability[Any] | Callable[..., Any]
_aside = ContextVar("aside", default=False)
"""Whether a request to the model is a strategy's own, and not the conversation's."""
_ONE_RUN_AT_A_TIME = threading.Lock()  # the switch that bars other models is a global
_ANOTHER_MODEL = (
    "calls a model that would be neither charged nor simulated. Use ctx.model in its place"
)
_PLACEHOLDER = Message.of({"role": "assistant", "content": "(The script's reply goes here.)"})


def as_arm(
    *strategies: Strategy | Sequence[Strategy],
    deps: Any = None,
    summary_tokens: int = SUMMARY_TOKENS,
) -> AdaptedArm:
    """Give history processors, or what `Agent` takes as `capabilities`. `deps` is its `ctx.deps`.

    Each conversation gets a copy, in which every model is the trial's. That writes
    `summary_tokens` when simulated, and at most so many when live.
    """
    listed = [s for each in strategies for s in (each if isinstance(each, Sequence) else [each])]
    if not listed or not all(isinstance(s, AbstractCapability) or callable(s) for s in listed):
        raise TypeError("as_arm takes history processors or capabilities, as Agent does.")
    name = getattr(listed[-1], "__name__", type(listed[-1]).__name__)
    capabilities = [s if isinstance(s, AbstractCapability) else ProcessHistory(s) for s in listed]
    return AdaptedArm(name, partial(_Capabilities, capabilities, deps, summary_tokens))


class _Capabilities(MessagesArm):
    trials_model = "ctx.model"

    def __init__(self, capabilities: list[Any], deps: Any, summary_tokens: int) -> None:
        super().__init__()
        self._given, self._summary_tokens = (capabilities, deps), summary_tokens
        self._agent: Agent[Any, Any] | None = None
        self._own_agents: list[Agent[Any, Any]] = []
        self._caught: list[Request] = []
        self._history: list[ModelMessage] = []
        self._kept: list[Message] = []
        """The same, as the runner will hand it back."""

    def rewrite(self, view: MessageView, env: Env) -> tuple[list[Message], list[Message]]:
        agent = self._agent = self._agent or self._start(env.limit)
        history = continued(self._history, self._kept, view.history, self.last_usage)
        self._caught.clear()
        with _ONE_RUN_AT_A_TIME, override_allow_model_requests(False):
            try:
                self._history = resolved(self._run(agent, history, view))
            except RuntimeError as error:
                if "ALLOW_MODEL_REQUESTS" in str(error):
                    raise InvalidResult(_ANOTHER_MODEL) from None
                raise
        if len(self._caught) != 1:
            raise InvalidResult(f"made {len(self._caught)} requests where the script has one")
        (request,) = self._caught
        offered = [tool["function"]["name"] for tool in request.tools.body] if request.tools else []
        if offered != [tool.name for tool in view.context.tools]:
            self.advice = OTHER_TOOLS
        sent = as_first_spelt((message.body for message in request.messages), view.messages)
        self._kept = sent[request.system_length :]
        return [*view.system, *self._kept], sent

    def _start(self, window: int) -> Agent[Any, Any]:
        self._side_model = _CaughtModel(self._charge, window)
        capabilities, self._deps = own_copy(self._given, self._stand_in)
        model = _CaughtModel(self._answer, window)
        agent = Agent[Any, Any](
            model,
            output_type=[str, DeferredToolRequests],
            capabilities=[_Aside(each) for each in capabilities],
        )
        agent.instrument = False
        return agent

    def _stand_in(self, part: Any) -> object:
        """Agents are not copied: their model is overridden for the length of a run."""
        if isinstance(part, ProcessHistory) and inspect.isroutine(part.processor):
            names = inspect.getclosurevars(inspect.unwrap(part.processor))
            used = (*names.globals.values(), *names.nonlocals.values())
            self._own_agents += [each for each in used if isinstance(each, Agent)]
        elif isinstance(part, Agent):
            self._own_agents.append(part)
            return part
        elif _names_a_model(part):
            part = copy(part)
            part.model = self._side_model
            return own_copy(part, self._stand_in)
        return self._side_model if isinstance(part, Model) else None

    async def _run(
        self, agent: Agent[Any, Any], history: list[ModelMessage], view: MessageView
    ) -> list[ModelMessage]:
        tools = [
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema={**tool.parameters} or {"type": "object", "properties": {}},
            )
            for tool in view.context.tools
        ]
        with ExitStack() as overrides:
            for own in self._own_agents:
                overrides.enter_context(own.override(model=self._side_model))
            result = await agent.run(
                message_history=history,
                instructions=view.context.system or None,
                toolsets=[ExternalToolset(tools)],
                deps=self._deps,
                infer_name=False,
            )
        return result.all_messages()[:-1]

    def _answer(self, request: Request) -> Completion:
        if _aside.get():
            return self._charge(request)
        self._caught.append(request)
        return Completion(MODEL, _PLACEHOLDER, Usage(0, 0, 0, 0))

    def _charge(self, request: Request) -> Completion:
        most = self._summary_tokens
        completion = self.account.charge(request, min(request.output_limit or most, most))
        text = completion.reply.text
        if "</summary>" not in request.messages[-1].text or "</summary>" in text:
            return completion
        # InContextCompaction asks for these tags, and would throw bare filler away at every call.
        tagged = Message.of({"role": "assistant", "content": f"<summary>{text}</summary>"})
        return replace(completion, reply=tagged)


class _CaughtModel(OpenAIChatModel):
    """The only model that may be called during a run."""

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


class _Aside(WrapperCapability[Any]):
    """Marks the hooks in which a strategy may call the conversation's own model."""

    async def process_history(self, *arguments: Any, **keywords: Any) -> Any:
        with _marked_aside():
            return await super().process_history(*arguments, **keywords)

    async def compact_history(self, *arguments: Any, **keywords: Any) -> Any:
        with _marked_aside():
            return await super().compact_history(*arguments, **keywords)


def _names_a_model(part: object) -> bool:
    """As "openai:gpt-5" does."""
    named = getattr(part, "model", None) if isinstance(part, AbstractCapability) else None
    return isinstance(named, str) and ":" in named


@contextmanager
def _marked_aside() -> Iterator[None]:
    token = _aside.set(True)
    try:
        yield
    finally:
        _aside.reset(token)
