"""Converts OpenAI chat messages to pydantic-ai's message types."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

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

from outlast.adapters.round_trip import arguments_as_dict
from outlast.llm.prompt.messages import Message

MODEL = "outlast"
_PROVIDER = "openai"


def extend_history(
    stored: Sequence[ModelMessage],
    stored_as_openai: Sequence[Message],
    history: Sequence[Message],
    last_usage: tuple[int, int] | None,
) -> list[ModelMessage]:
    """Return `history` as pydantic-ai messages, reusing those that the agent has `stored`.

    `stored_as_openai` is the stored messages in OpenAI's format. If `history` does not start with
    them, the script has rewritten it, and all of it is converted afresh. `last_usage` is the prompt
    and output tokens of the previous call.
    """
    tool_names = {call_id: name for message in history for call_id, name, _ in message.calls}
    starts_alike = all(map(_same_except_reasoning, stored_as_openai, history))
    if len(history) < len(stored_as_openai) or not starts_alike:
        return [*_convert(history, tool_names, None)]
    current_reasoning = {message.reasoning for message in history}
    dropped = {message.reasoning for message in stored_as_openai} - current_reasoning
    old = [_without_reasoning(message, dropped) for message in stored] if dropped else stored
    return [*old, *_convert(history[len(stored_as_openai) :], tool_names, last_usage)]


def _same_except_reasoning(stored: Message, current: Message) -> bool:
    """Compare two messages, ignoring reasoning, which a script may drop after its turn."""
    content = attrgetter("role", "text", "calls")
    return stored is current or content(stored) == content(current)


def _without_reasoning(message: ModelMessage, dropped: set[str]) -> ModelMessage:
    if isinstance(message, ModelRequest):
        return message
    parts = [
        part
        for part in message.parts
        if not isinstance(part, ThinkingPart) or part.content not in dropped
    ]
    return replace(message, parts=parts)


def _convert(
    messages: Sequence[Message], tool_names: Mapping[str, str], usage: tuple[int, int] | None
) -> Iterator[ModelMessage]:
    """Yield a response for each assistant message, and a request for each run of the others."""
    prompt, output = usage or (0, 0)
    for from_model, group in groupby(messages, lambda message: message.role == "assistant"):
        if not from_model:
            yield ModelRequest([_request_part(message, tool_names) for message in group])
            continue
        for message in group:
            counts = RequestUsage(input_tokens=prompt, output_tokens=output)
            parts = [*_response_parts(message)]
            yield ModelResponse(parts, usage=counts, model_name=MODEL, provider_name=_PROVIDER)


def _request_part(message: Message, tool_names: Mapping[str, str]) -> ModelRequestPart:
    if message.role == "tool":
        call_id = message.body["tool_call_id"]
        return ToolReturnPart(tool_names[call_id], message.text, call_id)
    return (
        UserPromptPart(message.text) if message.role == "user" else SystemPromptPart(message.text)
    )


def _response_parts(message: Message) -> Iterator[ModelResponsePart]:
    if message.reasoning:
        yield ThinkingPart(message.reasoning, id="reasoning_content", provider_name=_PROVIDER)
    if message.text or not message.calls:
        yield TextPart(message.text)
    for call_id, name, arguments in message.calls:
        parsed = arguments_as_dict(arguments)
        is_free_text = parsed == {"input": arguments}
        yield ToolCallPart(name, parsed if is_free_text else arguments, call_id)
