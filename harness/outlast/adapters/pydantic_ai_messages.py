"""OpenAI messages as a pydantic-ai agent would hold them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.usage import RequestUsage

from outlast.adapters.round_trip import as_object
from outlast.llm.prompt.messages import Message

MODEL = "outlast"
_PROVIDER = "openai"


def continued(
    held: Sequence[ModelMessage],
    held_as: Sequence[Message],
    history: Sequence[Message],
    last_usage: tuple[int, int] | None,
) -> list[ModelMessage]:
    """`history`, starting with what the agent `held`, unless the script has rewritten that."""
    names = {call_id: name for message in history for call_id, name, _ in message.calls}
    if len(history) < len(held_as) or not all(map(_alike, held_as, history)):
        return [*_converted(history, names, None)]
    thoughts = {message.reasoning for message in history}
    dropped = {message.reasoning for message in held_as} - thoughts
    old = [_without(message, dropped) for message in held] if dropped else held
    return [*old, *_converted(history[len(held_as) :], names, last_usage)]


def _alike(held: Message, now: Message) -> bool:
    """But for reasoning, which a script may drop when its turn is over."""
    return held is now or (held.role, held.text, held.calls) == (now.role, now.text, now.calls)


def _without(message: ModelMessage, thoughts: set[str]) -> ModelMessage:
    if isinstance(message, ModelRequest):
        return message
    parts = [
        p for p in message.parts if not isinstance(p, ThinkingPart) or p.content not in thoughts
    ]
    return replace(message, parts=parts)


def _converted(
    messages: Sequence[Message], names: Mapping[str, str], usage: tuple[int, int] | None
) -> Iterator[ModelMessage]:
    prompt, output = usage or (0, 0)
    for from_model, run in groupby(messages, lambda message: message.role == "assistant"):
        if not from_model:
            yield ModelRequest([_request_part(message, names) for message in run])
            continue
        for message in run:
            counts = RequestUsage(input_tokens=prompt, output_tokens=output)
            parts = [*_response_parts(message)]
            yield ModelResponse(parts, usage=counts, model_name=MODEL, provider_name=_PROVIDER)


def _request_part(message: Message, names: Mapping[str, str]) -> ModelRequestPart:
    if message.role == "tool":
        call_id = message.body["tool_call_id"]
        return ToolReturnPart(names[call_id], message.text, call_id)
    return (
        UserPromptPart(message.text) if message.role == "user" else SystemPromptPart(message.text)
    )


def _response_parts(message: Message) -> Iterator[ModelResponsePart]:
    if message.reasoning:
        yield ThinkingPart(message.reasoning, id="reasoning_content", provider_name=_PROVIDER)
    if message.text or not message.calls:
        yield TextPart(message.text)
    for call_id, name, arguments in message.calls:
        parsed = as_object(arguments)
        yield ToolCallPart(name, parsed if parsed == {"input": arguments} else arguments, call_id)
