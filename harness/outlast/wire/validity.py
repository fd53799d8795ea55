"""What a strict provider would refuse in a list of messages."""

from collections.abc import Sequence
from typing import Any

from outlast.wire.messages import Message

_ROLES = ("system", "developer", "user", "assistant", "tool")


def shape_fault(message: Any) -> str | None:
    """Why this cannot be an OpenAI message, if it cannot."""
    if not isinstance(message, dict):
        return f"is a {type(message).__name__}, not an object with a role and content"
    if message.get("role") not in _ROLES:
        return f"has the role {message.get('role')!r}, not one of {', '.join(_ROLES)}"
    if not isinstance(message.get("content"), str | list | None):
        return "has content that is neither text nor a list of parts"
    calls = message.get("tool_calls") or []
    if not isinstance(calls, list) or not all(
        isinstance(call, dict) and isinstance(call.get("function", call.get("custom")), dict)
        for call in calls
    ):
        return "has tool_calls that are not a list of function calls"
    return None


def pairing_fault(messages: Sequence[Message]) -> str | None:
    """The first orphan tool result or unanswered tool call, if there is one."""
    waiting: list[str] = []
    asked_at = 0
    for index, message in enumerate(messages):
        if message.role == "tool":
            call_id = str(message.body.get("tool_call_id"))
            if call_id not in waiting:
                return f"an orphan tool result: message {index} answers no open call ({call_id})"
            waiting.remove(call_id)
        elif waiting:
            break
        elif message.calls:
            waiting, asked_at = [call[0] for call in message.calls], index
    if waiting:
        return f"an unanswered tool call: message {asked_at} gets no result for {waiting[0]}"
    return None
