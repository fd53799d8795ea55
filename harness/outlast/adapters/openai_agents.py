"""The OpenAI Agents SDK's `call_model_input_filter`, as an arm."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from outlast.adapters import needing
from outlast.adapters.round_trip import as_first_spelt
from outlast.bench.context.arm import Env
from outlast.bench.plugins.copying import own_copy
from outlast.bench.plugins.message_view import InvalidResult, MessageView
from outlast.bench.plugins.messages_arm import AdaptedArm, MessagesArm, resolved
from outlast.llm.prompt.messages import Message

with needing("openai-agents"):
    from agents import Agent, Model, OpenAIChatCompletionsModel, RunConfig, trace
    from agents.models.chatcmpl_converter import Converter
    from agents.run import CallModelData, ModelInputData

__all__ = ["as_arm"]


def as_arm(input_filter: Callable[..., Any] | RunConfig, *, context: Any = None) -> AdaptedArm:
    """`context` is what the filter finds in `data.context`.

    As in the SDK, the filter is given the whole history at each call, and its result is not kept.
    `data.agent.model` is the trial's model. Each conversation gets a copy of the filter and of
    `context`, in which every `Model` is the trial's too.
    """
    found = (
        input_filter.call_model_input_filter
        if isinstance(input_filter, RunConfig)
        else input_filter
    )
    if not callable(found):
        raise TypeError("as_arm takes a call_model_input_filter, or a RunConfig that has one.")
    name = getattr(found, "__name__", type(found).__name__)
    return AdaptedArm(name, partial(_Filtered, found, context))


class _Filtered(MessagesArm):
    trials_model = "data.agent.model"

    def __init__(self, input_filter: Callable[..., Any], context: Any) -> None:
        super().__init__()
        self._model = OpenAIChatCompletionsModel("outlast", self.llm.async_client)
        self._filter, self._context = own_copy(
            (input_filter, context), lambda part: self._model if isinstance(part, Model) else None
        )

    def rewrite(self, view: MessageView, env: Env) -> tuple[None, Sequence[Message]]:
        instructions = view.context.system or None
        items: list[Any] = [item for message in view.history for item in _items(message)]
        agent = Agent[Any]("outlast", instructions=instructions, model=self._model)
        data = CallModelData(ModelInputData(items, instructions), agent, self._context)
        with trace("outlast", disabled=True):  # or a run that the filter starts is uploaded
            result = resolved(self._filter(data))
        if not isinstance(result, ModelInputData):
            raise InvalidResult(f"returned {type(result).__name__}, not a ModelInputData")
        system = [{"role": "system", "content": result.instructions}] if result.instructions else []
        return None, as_first_spelt([*system, *_messages(result.input)], view.messages)


def _items(message: Message) -> Iterator[dict[str, Any]]:
    """What the SDK's history holds for it."""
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
            said = {"type": "message", "id": f"msg_{message.id}", "status": "completed"}
            yield {**said, "role": "assistant", "content": content}
        for call_id, name, arguments in message.calls:
            yield {
                "type": "function_call",
                "call_id": call_id,
                "name": name,
                "arguments": arguments,
            }


def _messages(items: Sequence[Any]) -> Sequence[Any]:
    return Converter.items_to_messages(
        items, model="outlast", should_replay_reasoning_content=lambda _: True
    )
