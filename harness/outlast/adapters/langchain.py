"""LangChain's agent middleware, as an arm. Its hooks run in the order of `create_agent`."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from outlast.adapters import OTHER_TOOLS, needing
from outlast.adapters.round_trip import as_first_spelt
from outlast.bench.context.arm import Env
from outlast.bench.plugins.copying import own_copy
from outlast.bench.plugins.llm import SUMMARY_TOKENS
from outlast.bench.plugins.message_view import InvalidResult, MessageView
from outlast.bench.plugins.messages_arm import AdaptedArm, MessagesArm, resolved
from outlast.llm.prompt.messages import Message

with needing("langchain"):
    from langchain.agents import create_agent
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.tools import ToolRuntime
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, AnyMessage, SystemMessage, ToolMessage
    from langchain_core.messages.ai import UsageMetadata
    from langgraph.channels import BinaryOperatorAggregate
    from langgraph.prebuilt.tool_node import ToolCallRequest
    from langgraph.runtime import Runtime
    from langgraph.types import Command

    from outlast.adapters.langchain_messages import from_openai, to_openai
    from outlast.adapters.langchain_model import TrialModel, only_the_trials_model

__all__ = ["as_arm", "model"]

model = TrialModel()
"""The running trial's model, for middleware that has none yet, or holds it in a global."""


def as_arm(
    *middleware: AgentMiddleware[Any, Any] | Sequence[AgentMiddleware[Any, Any]],
    context: Any = None,
    summary_tokens: int = SUMMARY_TOKENS,
) -> AdaptedArm:
    """Give what `create_agent` takes as `middleware`. `context` is its `runtime.context`.

    Each conversation gets a copy, in which every chat model is the trial's. That writes
    `summary_tokens` when simulated, and at most so many when live.
    """
    listed = [m for each in middleware for m in (each if isinstance(each, Sequence) else [each])]
    if not listed or not all(isinstance(each, AgentMiddleware) for each in listed):
        raise TypeError("as_arm takes AgentMiddleware objects, as create_agent does.")
    name = "-".join(each.name for each in listed)
    return AdaptedArm(name, partial(_Middleware, listed, context, summary_tokens))


class _Middleware(MessagesArm):
    trials_model = "outlast.adapters.langchain.model"

    def __init__(self, middleware: list[Any], context: Any, summary_tokens: int) -> None:
        super().__init__()
        self._model = TrialModel(max_tokens=summary_tokens)
        self._models = [self._model]
        self._middleware, context = own_copy((middleware, context), self._stand_in)
        self._runtime = Runtime(context=context)
        channels = create_agent(self._model, middleware=self._middleware).builder.channels
        self._reducers = {
            name: channel.operator
            for name, channel in channels.items()
            if isinstance(channel, BinaryOperatorAggregate)
        }
        self._state: dict[str, Any] = {"messages": []}
        self._kept: list[Message] = []
        """The state's messages, as the runner will hand them back."""

    def rewrite(self, view: MessageView, env: Env) -> tuple[list[Message], list[Message]]:
        for each in self._models:
            each.profile = {"max_input_tokens": env.limit}
        with only_the_trials_model():
            self._catch_up(view.history)
            self._run("before_model", self._middleware)
            sent = self._request(view)
        self._kept = as_first_spelt(map(to_openai, self._state["messages"]), view.history)
        return [*view.system, *self._kept], as_first_spelt(map(to_openai, sent), view.messages)

    def _stand_in(self, part: object) -> TrialModel | None:
        if not isinstance(part, BaseChatModel):
            return None
        own = None if isinstance(part, TrialModel) else getattr(part, "max_tokens", None)
        most = self._model.max_tokens
        self._models.append(TrialModel(max_tokens=min(own or most, most)))
        return self._models[-1]

    def _catch_up(self, history: Sequence[Message]) -> None:
        """Bring the state to `history`, with the hooks for what happened since the last call."""
        known: dict[Message, deque[AnyMessage]] = defaultdict(deque)
        for message, native in zip(self._kept, self._state["messages"], strict=True):
            known[message].append(native)
        names = {call_id: name for message in history for call_id, name, _ in message.calls}
        found = [known[message].popleft() if known[message] else None for message in history]
        replies = (at for at, message in enumerate(history) if message.role == "assistant")
        old = max([0, *replies, *(at + 1 for at, native in enumerate(found) if native)])
        natives = [
            native or from_openai(m, names) for native, m in zip(found, history, strict=True)
        ]
        self._state["messages"] = []
        self._update({"messages": natives[:old]})
        reply = next((m for m in reversed(natives) if isinstance(m, AIMessage)), AIMessage(""))
        for native in natives[old:]:
            self._receive(native, reply)
        if natives[old:] and not reply.tool_calls:
            self._run("before_agent", self._middleware)

    def _receive(self, message: AnyMessage, reply: AIMessage) -> None:
        if isinstance(message, ToolMessage):
            call = next(call for call in reply.tool_calls if call["id"] == message.tool_call_id)
            writer, context = self._runtime.stream_writer, self._runtime.context
            runtime = ToolRuntime(self._state, context, {}, writer, message.tool_call_id, None)
            request = ToolCallRequest(call, None, self._state, runtime)
            result = self._wrapped("wrap_tool_call", lambda _: message)(request)
            self._update(result if isinstance(result, Command) else {"messages": [result]})
            return
        if message is reply and self.last_usage:
            prompt, output = self.last_usage
            reply.usage_metadata = UsageMetadata(
                input_tokens=prompt, output_tokens=output, total_tokens=prompt + output
            )
        self._update({"messages": [message]})
        if message is reply:
            self._run("after_model", self._middleware[::-1])
            if not reply.tool_calls:
                self._run("after_agent", self._middleware[::-1])

    def _request(self, view: MessageView) -> list[AnyMessage]:
        """What reaches the model through `wrap_model_call`. Its edits are for this call alone."""
        reached: list[ModelRequest[Any]] = []

        def answer(request: ModelRequest[Any]) -> ModelResponse[Any]:
            reached.append(request)
            return ModelResponse([AIMessage("")])

        system = view.context.system
        tools: list[Any] = [
            {"name": tool.name, "description": tool.description, "parameters": {**tool.parameters}}
            for tool in view.context.tools
        ]
        request = ModelRequest(
            model=self._model,
            messages=self._state["messages"],
            system_message=SystemMessage(system) if system else None,
            tools=[*tools, *(t for each in self._middleware for t in getattr(each, "tools", ()))],
            state=self._state,  # type: ignore[arg-type]
            runtime=self._runtime,
        )
        self._wrapped("wrap_model_call", answer)(request)
        if not reached:
            raise InvalidResult("answered in the model's place, and the script needs the call")
        last = reached[-1]
        if last.tools != tools:
            self.advice = OTHER_TOOLS
        return [*filter(None, [last.system_message]), *last.messages]

    def _run(self, name: str, middleware: Sequence[Any]) -> None:
        for each in middleware:
            if hook := _own(each, name) or _own(each, f"a{name}"):
                self._update(resolved(hook({**self._state}, self._runtime)))

    def _wrapped(self, name: str, handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """`handler` inside each middleware's hook, the first outermost."""
        for each in reversed(self._middleware):
            if hook := _own(each, name):
                handler = partial(self._through, hook, handler)
            elif hook := _own(each, f"a{name}"):
                handler = partial(self._through, hook, partial(_awaitably, handler))
        return handler

    def _through(self, hook: Callable[..., Any], inner: Callable[..., Any], request: Any) -> Any:
        result = resolved(hook(request, inner))
        self._update(getattr(result, "command", None))
        return getattr(result, "model_response", result)

    def _update(self, update: Any) -> None:
        changes = (update.update if isinstance(update, Command) else update) or {}
        if changes.get("jump_to") not in (None, "model"):
            raise InvalidResult(f"jumped to {changes['jump_to']!r}, and the script must go on")
        for key, value in changes.items():
            merges = key in self._reducers and key in self._state
            self._state[key] = self._reducers[key](self._state[key], value) if merges else value


def _own(middleware: object, name: str) -> Callable[..., Any] | None:
    inherited = getattr(type(middleware), name) is getattr(AgentMiddleware, name)
    return None if inherited else getattr(middleware, name)


async def _awaitably(handler: Callable[[Any], Any], request: Any) -> Any:
    return handler(request)
