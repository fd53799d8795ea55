"""Tells whether a stream has ended, and whether its counts hold if it was cut or damaged."""

import re
from collections.abc import Sequence
from typing import Any

from outlast.io.read.fields import at, parsed
from outlast.llm.protocols import anthropic, responses
from outlast.llm.protocols.failures import stop_reason
from outlast.llm.protocols.sse import ServerSentEvent
from outlast.llm.protocols.usage import read_usage

DONE = "[DONE]"
LAST_EVENTS = (*anthropic.LAST_EVENTS, *responses.LAST_EVENTS)
_CLOSING_EVENTS = (*LAST_EVENTS, "response.failed", "error")
_MAY_CLOSE = re.compile("|".join(map(re.escape, _CLOSING_EVENTS)))
_OPENING_EVENTS = ("message_start", "response.created", "response.in_progress")
# An opening event reports a few output tokens as a placeholder, which a later event corrects.
_LARGEST_PLACEHOLDER = 10
_REPLY_EVENT = re.compile(r"$|message|content_block|response\.")
_KEEP_ALIVE = re.compile(r"\W*(|null|ping|pong|keep.?alive|heartbeat)\W*", re.I)


def is_closing_line(line: str) -> bool:
    """Whether a client that has read this line of a stream waits for no more."""
    if not line.startswith("data:"):
        return False
    if (data := line.removeprefix("data:").strip()) == DONE:
        return True
    body = parsed(data) if _MAY_CLOSE.search(data) else None
    return at(body, "type") in _CLOSING_EVENTS or bool(at(body, "error"))


def is_corrupt(event: ServerSentEvent, body: Any) -> bool:
    """Whether an event that may have held part of the reply or its usage cannot be read."""
    if isinstance(body, dict) or not _REPLY_EVENT.match(event.name):
        return False
    return bool(event.name) or "{" in event.data or not _KEEP_ALIVE.fullmatch(event.data)


def output_is_provisional(events: Sequence[Any], *, intact: bool) -> bool:
    """Whether a stream's last count of its output dates from before the model had finished.

    `intact` says that the stream was ended properly, and that no event was corrupt.
    """
    index = _last_output_count(events)
    if index is None:
        return False
    event = events[index]
    if at(event, "type") in _OPENING_EVENTS:
        return not intact or _is_placeholder(event)
    if at(event, "candidates.0"):
        # Gemini counts what it has sent so far, so only a later event could have changed that.
        later_is_unreadable = any(isinstance(later, str) for later in events[index:])
        return later_is_unreadable and gemini_is_cut(events)
    # Some chat servers give a running count with each piece of the reply.
    is_running_count = bool(at(event, "choices.0.delta"))
    return is_running_count and not intact and not any(map(stop_reason, events[index::-1]))


def gemini_is_cut(events: Sequence[Any]) -> bool:
    """Whether this is a Gemini stream in which no event gives a reason for finishing."""
    is_gemini = any(at(event, "candidates.0") for event in events[:1])
    return is_gemini and not any(
        at(event, "candidates.0.finishReason") for event in reversed(events)
    )


def lacks_message_delta(events: Sequence[Any]) -> bool:
    """Whether Anthropic's stream has a placeholder for its output, and no event that corrects it.

    A gateway that streams a reply which it already has may give the real count at the start.
    """
    kinds = (at(event, "type") for event in reversed(events))
    if "message_delta" in kinds:
        return False
    start = next((event for event in events if at(event, "message.usage")), None)
    return start is not None and _is_placeholder(start)


def _last_output_count(events: Sequence[Any]) -> int | None:
    """Returns the index of the last event that counts output tokens, or None."""
    for index in reversed(range(len(events))):
        if read_usage(events[index]).output_tokens is not None:
            return index
    return None


def _is_placeholder(event: Any) -> bool:
    return (read_usage(event).output_tokens or 0) <= _LARGEST_PLACEHOLDER
