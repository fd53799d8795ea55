"""Converts OpenAI chat messages to LangChain's message types, and back."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolCall,
    ToolMessage,
    convert_to_openai_messages,
)

from outlast.adapters.round_trip import arguments_as_dict
from outlast.llm.prompt.messages import Message, compact_json

PROVIDER = "outlast"


def from_openai(message: Message, tool_names: Mapping[str, str]) -> AnyMessage:
    """Return a message as a LangChain agent would hold it. `tool_names` is keyed by call id."""
    content = deepcopy(message.body.get("content") or "")
    if message.role == "tool":
        call_id = message.body["tool_call_id"]
        return ToolMessage(content, tool_call_id=call_id, name=tool_names.get(call_id))
    if message.role != "assistant":
        return HumanMessage(content) if message.role == "user" else SystemMessage(content)
    tool_calls = [
        ToolCall(name=name, args=arguments_as_dict(arguments), id=call_id)
        for call_id, name, arguments in message.calls
    ]
    return AIMessage(
        content,
        tool_calls=tool_calls,
        additional_kwargs={"reasoning_content": message.reasoning} if message.reasoning else {},
        response_metadata={"model_provider": PROVIDER},
    )


def to_openai(message: BaseMessage) -> dict[str, Any]:
    """Return the OpenAI chat message for a LangChain message."""
    if isinstance(message, ToolMessage):
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": message.content}
    if not isinstance(message, AIMessage):
        # The library's own conversion would drop a block's cache marker.
        return {"role": convert_to_openai_messages(message)["role"], "content": message.content}
    body: dict[str, Any] = {"role": "assistant", "content": message.content}
    if reasoning := message.additional_kwargs.get("reasoning_content"):
        body["reasoning_content"] = reasoning
    if message.tool_calls:
        calls = [*map(_call_to_openai, message.tool_calls)]
        body |= {"content": message.content or None, "tool_calls": calls}
    return body


def _call_to_openai(call: ToolCall) -> dict[str, Any]:
    function = {"name": call["name"], "arguments": compact_json(call["args"])}
    return {"id": call["id"], "type": "function", "function": function}
