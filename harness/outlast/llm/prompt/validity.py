"""Finds what a strict provider would refuse in a request's messages and cache markers.

Each check returns a phrase that describes the first problem, for an error message, or None.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from outlast.llm.prompt.messages import Message, Request

MOST_MARKERS = 4
_ROLES = ("system", "developer", "user", "assistant", "tool")


def shape_fault(message: Any) -> str | None:
    """Returns why a value is not a Chat Completions message, or None if it is one."""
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
    """Describes the first orphan tool result or unanswered tool call, if there is one."""
    unanswered: list[str] = []
    caller_index = 0
    for index, message in enumerate(messages):
        if message.role == "tool":
            call_id = str(message.body.get("tool_call_id"))
            if call_id not in unanswered:
                return f"an orphan tool result: message {index} answers no open call ({call_id})"
            unanswered.remove(call_id)
        elif unanswered:
            break
        elif message.calls:
            unanswered = [call_id for call_id, _, _ in message.calls]
            caller_index = index
    if unanswered:
        return f"an unanswered tool call: message {caller_index} gets no result for {unanswered[0]}"
    return None


def marker_fault(holders: Iterable[Any], automatic: Any = None) -> str | None:
    """Describes what Claude would refuse in the `cache_control` markers of a request.

    `holders` are its tools and content blocks, in prompt order. `automatic` is its top-level
    `cache_control`, which marks the last block.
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
    if lifetimes != sorted(lifetimes):  # "1h" sorts before "5m", which is the order required.
        return "a 1h cache marker after a 5m one, which Anthropic refuses"
    return None


def marker_holders(request: Request) -> Iterator[Any]:
    """Yields the parts of a request that may carry a cache marker, in Claude's order."""
    if request.tools and request.tools.marked:
        yield from request.tools.body
    for message in request.messages:
        if message.marked or len(message.parts) > 1:
            content = message.body.get("content")
            if isinstance(content, list):
                yield from content
            yield from message.body.get("tool_calls") or ()
            if "cache_control" in message.body:
                yield message.body
    if request.messages and not request.messages[-1].marked:
        yield {}  # This stands for the last block, which a top-level marker would mark.


def _lifetime(marker: Any) -> Any:
    """Returns a marker's ttl, or None if the marker is malformed."""
    if not isinstance(marker, dict) or marker.get("type") != "ephemeral":
        return None
    return marker.get("ttl") or "5m"
