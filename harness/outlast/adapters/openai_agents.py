"""Runs the OpenAI Agents SDK's `call_model_input_filter` as an arm."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from outlast.adapters import requires_extra
from outlast.adapters.round_trip import restore_unedited
from outlast.bench.context.arm import Env
from outlast.bench.plugins.awaiting import resolved
from outlast.bench.plugins.isolation.copying import deep_copy_or_share
from outlast.bench.plugins.messages.message_view import InvalidResult, MessageView
from outlast.bench.plugins.messages.messages_arm import AdaptedArm, MessagesArm
from outlast.llm.prompt.messages import Message

with requires_extra("openai-agents"):
    from agents import Agent, Model, OpenAIChatCompletionsModel, RunConfig, trace
    from agents.models.chatcmpl_converter import Converter
    from agents.run import CallModelData, ModelInputData

__all__ = ["as_arm"]


def as_arm(input_filter: Callable[..., Any] | RunConfig, *, context: Any = None) -> AdaptedArm:
    """Return an arm that runs an input filter, given directly or in a `RunConfig`.

    As in the SDK, the filter is given the whole history at each call, and its result is not kept.
    It finds `context` in `data.context`, and the trial's model in `data.agent.model`. Each
    conversation gets its own copy of the filter and of `context`, in which every `Model` is
    replaced by the trial provider's model of that name, or else by the trial's own.
    """
    function = (
        input_filter.call_model_input_filter
        if isinstance(input_filter, RunConfig)
        else input_filter
    )
    if not callable(function):
        raise TypeError("as_arm takes a call_model_input_filter, or a RunConfig that has one.")
    name = getattr(function, "__name__", type(function).__name__)
    return AdaptedArm(name, partial(_InputFilterArm, function, context))


class _InputFilterArm(MessagesArm):
    """Passes one conversation's history through the filter before each call."""

    trials_model = "data.agent.model"

    def __init__(self, input_filter: Callable[..., Any], context: Any) -> None:
        super().__init__()
        self._model = OpenAIChatCompletionsModel("outlast", self.llm.async_client)
        self._filter, self._context = deep_copy_or_share(
            (input_filter, context), self._replace_model
        )

    def _replace_model(self, part: object) -> Model | None:
        """Return a model whose calls the trial charges, if `part` is a model."""
        if not isinstance(part, Model):
            return None
        name = getattr(part, "model", None)
        if not isinstance(name, str):
            return self._model
        return OpenAIChatCompletionsModel(name, self.llm.async_client)

    def rewrite(self, view: MessageView, env: Env) -> tuple[None, Sequence[Message]]:
        instructions = view.context.system or None
        items: list[Any] = [item for message in view.history for item in _to_items(message)]
        agent = Agent[Any]("outlast", instructions=instructions, model=self._model)
        data = CallModelData(ModelInputData(items, instructions), agent, self._context)
        # Without this, the trace of any run that the filter starts would be uploaded.
        with trace("outlast", disabled=True):
            result = resolved(self._filter(data))
        if not isinstance(result, ModelInputData):
            raise InvalidResult(f"returned {type(result).__name__}, not a ModelInputData")
        system = [{"role": "system", "content": result.instructions}] if result.instructions else []
        return None, restore_unedited([*system, *_to_messages(result.input)], view.messages)


def _to_items(message: Message) -> Iterator[dict[str, Any]]:
    """Yield the Responses items that the SDK's history would hold for a chat message."""
    if message.role == "tool":
        call_id = message.body["tool_call_id"]
        yield {"type": "function_call_output", "call_id": call_id, "output": message.text}
    elif message.role != "assistant":
        yield {"role": message.role, "content": message.text}
    else:
        if message.reasoning:
            summary = [{"type": "summary_text", "text": message.reasoning}]
            yield {"type": "reasoning", "id": f"rs_{message.id}", "summary": summary}
        if message.text or not message.calls:
            content = [{"type": "output_text", "text": message.text, "annotations": []}]
            header = {"type": "message", "id": f"msg_{message.id}", "status": "completed"}
            yield {**header, "role": "assistant", "content": content}
        for call_id, name, arguments in message.calls:
            yield {
                "type": "function_call",
                "call_id": call_id,
                "name": name,
                "arguments": arguments,
            }


def _to_messages(items: Sequence[Any]) -> Sequence[Any]:
    """Convert Responses items back to chat messages, keeping their reasoning."""
    return Converter.items_to_messages(
        items, model="outlast", should_replay_reasoning_content=lambda _: True
    )
