"""How a stream ends in each API, and what its counts are worth if it was cut or damaged."""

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
    counting = (
        n for n in reversed(range(len(events))) if read_usage(events[n]).output_tokens is not None
    )
    if (last := next(counting, None)) is None:
        return False
    if at(events[last], "type") in _OPENING_EVENTS:
        return not intact or (read_usage(events[last]).output_tokens or 0) <= _LARGEST_PLACEHOLDER
    if at(events[last], "candidates.0"):
        # Gemini counts what it has sent so far, so only a later event could have changed that.
        return gemini_is_cut(events) and any(isinstance(e, str) for e in events[last:])
    # Some chat servers give a running count with each piece of the reply.
    running = at(events[last], "choices.0.delta")
    return bool(running) and not intact and not any(map(stop_reason, events[last::-1]))


def gemini_is_cut(events: Sequence[Any]) -> bool:
    """Whether this is a stream of Gemini's in which no event gives a reason for finishing."""
    is_gemini = any(at(event, "candidates.0") for event in events[:1])
    return is_gemini and not any(at(e, "candidates.0.finishReason") for e in reversed(events))


def lacks_its_delta(events: Sequence[Any]) -> bool:
    """Whether Anthropic's stream has a placeholder for its output, and no event that corrects it.

    A gateway that streams a reply which it already has may give the real count at the start.
    """
    kinds = (at(event, "type") for event in reversed(events))
    if "message_delta" in kinds:
        return False
    start = next((event for event in events if at(event, "message.usage")), None)
    return start is not None and (read_usage(start).output_tokens or 0) <= _LARGEST_PLACEHOLDER
