"""What a strict provider would refuse in a list of messages."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from outlast.llm.prompt.messages import Message, Request

MOST_MARKERS = 4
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


def marker_fault(holders: Iterable[Any], automatic: Any = None) -> str | None:
    """What Claude refuses in the `cache_control` of these tools and blocks, in prompt order.

    `automatic` is the request's top-level one, which marks the last block.
    """
    markers = [holder.get("cache_control") for holder in holders if isinstance(holder, dict)]
    if automatic and markers and markers[-1]:
        if _lifetime(markers[-1]) != _lifetime(automatic):
            return "a top-level cache_control whose ttl differs from the last block's"
    else:
        markers.append(automatic)
    lifetimes = [_lifetime(marker) for marker in markers if marker]
    if len(lifetimes) > MOST_MARKERS:
        return f"{len(lifetimes)} cache markers, and Anthropic takes at most {MOST_MARKERS}"
    if not all(lifetime in ("5m", "1h") for lifetime in lifetimes):
        return "a cache_control that is not {type: ephemeral} with a ttl of 5m or 1h"
    if lifetimes != sorted(lifetimes):
        return "a 1h cache marker after a 5m one, which Anthropic refuses"
    return None


def marker_holders(request: Request) -> Iterator[Any]:
    """The parts of a request that may carry a marker, in Claude's order."""
    yield from request.tools.body if request.tools and request.tools.marked else ()
    for message in request.messages:
        if message.marked or len(message.parts) > 1:
            content = message.body.get("content")
            yield from content if isinstance(content, list) else ()
            yield from message.body.get("tool_calls") or ()
            yield from [message.body] if "cache_control" in message.body else ()
    if request.messages and not request.messages[-1].marked:
        yield {}  # the last block, which a top-level marker would take


def _lifetime(marker: Any) -> Any:
    ephemeral = isinstance(marker, dict) and marker.get("type") == "ephemeral"
    return marker.get("ttl") or "5m" if ephemeral else None
