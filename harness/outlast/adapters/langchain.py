"""Runs LangChain's agent middleware as an arm.

The script supplies the model's replies and the tools' results, so no agent is run. The adapter
keeps the agent's state itself, and calls the hooks in the order that `create_agent` would.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from outlast.adapters import TOOLS_CHANGED_ADVICE, requires_extra
from outlast.adapters.round_trip import restore_unedited
from outlast.bench.context.arm import Env
from outlast.bench.plugins.awaiting import resolved
from outlast.bench.plugins.isolation.copying import deep_copy_or_share
from outlast.bench.plugins.messages.llm import SUMMARY_TOKENS
from outlast.bench.plugins.messages.message_view import InvalidResult, MessageView
from outlast.bench.plugins.messages.messages_arm import AdaptedArm, MessagesArm
from outlast.llm.prompt.messages import Message

with requires_extra("langchain"):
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
    from outlast.adapters.langchain_model import TrialModel, block_other_models, name_of

__all__ = ["as_arm", "model"]

model = TrialModel()
"""The running trial's model. Use it in middleware that needs a model or keeps one in a global."""


def as_arm(
    *middleware: AgentMiddleware[Any, Any] | Sequence[AgentMiddleware[Any, Any]],
    context: Any = None,
    summary_tokens: int = SUMMARY_TOKENS,
) -> AdaptedArm:
    """Return an arm that runs `middleware`, given as it would be to `create_agent`.

    `context` becomes `runtime.context`. Each conversation gets its own copy of both, in which every
    chat model is replaced by the trial provider's model of that name, or else by the trial's own.
    It writes `summary_tokens` tokens when simulated, and at most that many when live.
    """
    groups = [given if isinstance(given, Sequence) else [given] for given in middleware]
    layers = [layer for group in groups for layer in group]
    if not layers or not all(isinstance(layer, AgentMiddleware) for layer in layers):
        raise TypeError("as_arm takes AgentMiddleware objects, as create_agent does.")
    name = "-".join(layer.name for layer in layers)
    return AdaptedArm(name, partial(_MiddlewareArm, layers, context, summary_tokens))


class _MiddlewareArm(MessagesArm):
    """Holds one conversation's agent state, and runs the middleware's hooks on it."""

    trials_model = "outlast.adapters.langchain.model"

    def __init__(self, middleware: list[Any], context: Any, summary_tokens: int) -> None:
        super().__init__()
        self._model = TrialModel(max_tokens=summary_tokens)
        self._models = [self._model]
        self._middleware, context = deep_copy_or_share((middleware, context), self._replace_model)
        self._runtime = Runtime(context=context)
        channels = create_agent(self._model, middleware=self._middleware).builder.channels
        self._reducers = {
            name: channel.operator
            for name, channel in channels.items()
            if isinstance(channel, BinaryOperatorAggregate)
        }
        self._state: dict[str, Any] = {"messages": []}
        self._stored_history: list[Message] = []
        """The state's messages in OpenAI's format, as the runner will pass them back."""

    def rewrite(self, view: MessageView, env: Env) -> tuple[list[Message], list[Message]]:
        for trial_model in self._models:
            trial_model.profile = {"max_input_tokens": env.limit}
        with block_other_models():
            self._sync_state(view.history)
            self._run_hooks("before_model", self._middleware)
            sent = self._messages_for_model(view)
        stored = map(to_openai, self._state["messages"])
        self._stored_history = restore_unedited(stored, view.history)
        prompt = restore_unedited(map(to_openai, sent), view.messages)
        return [*view.system, *self._stored_history], prompt

    def _replace_model(self, part: object) -> TrialModel | None:
        """Return a trial model to use in place of `part`, if `part` is a chat model."""
        if not isinstance(part, BaseChatModel):
            return None
        own_limit = None if isinstance(part, TrialModel) else getattr(part, "max_tokens", None)
        limit = self._model.max_tokens
        max_tokens = min(own_limit or limit, limit)
        self._models.append(TrialModel(named=name_of(part), max_tokens=max_tokens))
        return self._models[-1]

    def _sync_state(self, history: Sequence[Message]) -> None:
        """Bring the state up to `history`, running the hooks for the new messages."""
        # The state's own objects are reused, as middleware may rely on their ids and metadata.
        known: dict[Message, deque[AnyMessage]] = defaultdict(deque)
        for message, native in zip(self._stored_history, self._state["messages"], strict=True):
            known[message].append(native)
        tool_names = {call_id: name for message in history for call_id, name, _ in message.calls}
        reused = [known[message].popleft() if known[message] else None for message in history]
        natives = [
            native or from_openai(message, tool_names)
            for native, message in zip(reused, history, strict=True)
        ]
        # Hooks run from the latest reply on, but never again for a message that is in the state.
        reply_indexes = (i for i, message in enumerate(history) if message.role == "assistant")
        after_reused = (i + 1 for i, native in enumerate(reused) if native)
        first_new = max([0, *reply_indexes, *after_reused])
        self._state["messages"] = []
        self._update_state({"messages": natives[:first_new]})
        replies = (native for native in reversed(natives) if isinstance(native, AIMessage))
        last_reply = next(replies, AIMessage(""))
        for native in natives[first_new:]:
            self._add_message(native, last_reply)
        if natives[first_new:] and not last_reply.tool_calls:
            self._run_hooks("before_agent", self._middleware)

    def _add_message(self, message: AnyMessage, reply: AIMessage) -> None:
        """Add a message to the state, with the hooks that it triggers. `reply` is the latest."""
        if isinstance(message, ToolMessage):
            call = next(call for call in reply.tool_calls if call["id"] == message.tool_call_id)
            writer, context = self._runtime.stream_writer, self._runtime.context
            runtime = ToolRuntime(self._state, context, {}, writer, message.tool_call_id, None)
            request = ToolCallRequest(call, None, self._state, runtime)
            result = self._wrap_in_hooks("wrap_tool_call", lambda _: message)(request)
            self._update_state(result if isinstance(result, Command) else {"messages": [result]})
            return
        if message is reply and self.last_usage:
            prompt, output = self.last_usage
            reply.usage_metadata = UsageMetadata(
                input_tokens=prompt, output_tokens=output, total_tokens=prompt + output
            )
        self._update_state({"messages": [message]})
        if message is reply:
            self._run_hooks("after_model", self._middleware[::-1])
            if not reply.tool_calls:
                self._run_hooks("after_agent", self._middleware[::-1])

    def _messages_for_model(self, view: MessageView) -> list[AnyMessage]:
        """Return the messages that `wrap_model_call` lets through. Its edits last one call."""
        captured: list[ModelRequest[Any]] = []

        def capture(request: ModelRequest[Any]) -> ModelResponse[Any]:
            captured.append(request)
            return ModelResponse([AIMessage("")])

        system = view.context.system
        tools: list[Any] = [
            {"name": tool.name, "description": tool.description, "parameters": {**tool.parameters}}
            for tool in view.context.tools
        ]
        added_tools = [tool for layer in self._middleware for tool in getattr(layer, "tools", ())]
        request = ModelRequest(
            model=self._model,
            messages=self._state["messages"],
            system_message=SystemMessage(system) if system else None,
            tools=[*tools, *added_tools],
            state=self._state,  # type: ignore[arg-type]
            runtime=self._runtime,
        )
        self._wrap_in_hooks("wrap_model_call", capture)(request)
        if not captured:
            raise InvalidResult("answered in the model's place, and the script needs the call")
        last = captured[-1]
        if last.tools != tools:
            self.advice = TOOLS_CHANGED_ADVICE
        return [last.system_message, *last.messages] if last.system_message else [*last.messages]

    def _run_hooks(self, name: str, middleware: Sequence[Any]) -> None:
        """Run each middleware's hook called `name`, or its async form, and apply the updates."""
        for layer in middleware:
            if hook := _overridden_hook(layer, name) or _overridden_hook(layer, f"a{name}"):
                self._update_state(resolved(hook({**self._state}, self._runtime)))

    def _wrap_in_hooks(self, name: str, handler: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Return `handler` wrapped in each middleware's hook `name`, the first outermost."""
        for layer in reversed(self._middleware):
            if hook := _overridden_hook(layer, name):
                handler = partial(self._call_hook, hook, handler)
            elif hook := _overridden_hook(layer, f"a{name}"):
                handler = partial(self._call_hook, hook, partial(_call_async, handler))
        return handler

    def _call_hook(self, hook: Callable[..., Any], inner: Callable[..., Any], request: Any) -> Any:
        result = resolved(hook(request, inner))
        self._update_state(getattr(result, "command", None))
        return getattr(result, "model_response", result)

    def _update_state(self, update: Any) -> None:
        """Apply a hook's update to the state, using LangGraph's reducer where a key has one."""
        changes = (update.update if isinstance(update, Command) else update) or {}
        if changes.get("jump_to") not in (None, "model"):
            raise InvalidResult(f"jumped to {changes['jump_to']!r}, and the script must go on")
        for key, value in changes.items():
            merges = key in self._reducers and key in self._state
            self._state[key] = self._reducers[key](self._state[key], value) if merges else value


def _overridden_hook(middleware: object, name: str) -> Callable[..., Any] | None:
    """Return the middleware's hook called `name`, or None if it only inherits the default."""
    inherited = getattr(type(middleware), name) is getattr(AgentMiddleware, name)
    return None if inherited else getattr(middleware, name)


async def _call_async(handler: Callable[[Any], Any], request: Any) -> Any:
    return handler(request)
