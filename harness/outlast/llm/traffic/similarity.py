"""Measures how alike two texts or messages are, in linear time.

A note here is a block that an agent adds to a message, such as a reminder between tags.
"""

import re
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from outlast.llm.prompt.difference import canonical, common_prefix
from outlast.llm.prompt.messages import Message

T = TypeVar("T")

SIMILAR = 0.8
"""From this similarity up, one text counts as an edit of the other."""
_NUMBERS_AND_IDS = re.compile(r"\b[a-f]*\d[\da-f]*\b|\d+")
_SHORTEST_QUOTE = 12
_OPENING_TAG = re.compile(r"<([\w-]+)[^<>]*>")


def common_ends(first: str, second: str) -> tuple[int, int]:
    """Returns the lengths of the common prefix, and of the common suffix of what is left."""
    start = common_prefix(first, second)
    return start, common_prefix(first[start:][::-1], second[start:][::-1])


def without_whitespace(text: str) -> str:
    """Returns the text without any white space."""
    return "".join(text.split())


def without_notes(text: str) -> str:
    """Removes a tagged block, such as a reminder, from each end, unless nothing would be left."""
    core = text.strip()
    if opening_tag := _OPENING_TAG.match(core):
        closing_tag = f"</{opening_tag[1]}>"
        if closing_tag in core:
            core = core.partition(closing_tag)[2].strip()
    if core.endswith(">"):
        tag_name = core.rpartition("</")[2].removesuffix(">")
        if tag_name and f"<{tag_name}" in core:
            core = core.rpartition(f"<{tag_name}")[0].strip()
    return core or text


def similarity(first: str, second: str) -> float:
    """Returns how alike two texts are, from 0 to 1.

    Each kind of likeness has its own band. Equal texts score 1, and 0.99 if only their spacing
    differs. A text inside the other scores from 0.95, and one that differs only in numbers and ids
    from 0.9. Any other pair scores up to 0.9, by the share that their common ends or lines make up.
    """
    if first == second:
        return 1.0
    short, long = sorted((without_whitespace(first), without_whitespace(second)), key=len)
    if not short:
        return 0.0
    if short == long:
        return 0.99
    common_end_length = sum(common_ends(short, long))
    if short in long:
        # "Yes" is in many texts. It is the same message only if a whole note was set beside it.
        lines_in_both = set(first.split("\n")) & set(second.split("\n"))
        is_whole_line = first.strip() in lines_in_both or second.strip() in lines_in_both
        if len(short) >= _SHORTEST_QUOTE or is_whole_line:
            return 0.95 + 0.03 * len(short) / len(long)
    bare_short, bare_long = _NUMBERS_AND_IDS.sub("", short), _NUMBERS_AND_IDS.sub("", long)
    if bare_short == bare_long or (len(bare_short) >= _SHORTEST_QUOTE and bare_short in bare_long):
        return 0.9 + 0.05 * common_end_length / len(long)
    shared_lines = set(first.split("\n")) & set(second.split("\n"))
    shared_line_length = sum(len(without_whitespace(line)) for line in shared_lines)
    return 0.9 * min(1.0, 2 * max(common_end_length, shared_line_length) / (len(short) + len(long)))


def cached_per_message(function: Callable[[Message], T]) -> Callable[[Message], T]:
    """Caches a function's result on each message, so that it is freed with the message."""

    @wraps(function)
    def once(message: Message) -> T:
        if function not in message.memo:
            message.memo[function] = function(message)
        result: T = message.memo[function]
        return result

    return once


@cached_per_message
def content_hash(message: Message) -> int:
    """Returns a hash of a message that ignores its ids, reasoning, spacing and order of keys."""
    calls = tuple((name, canonical(arguments)) for _, name, arguments in message.calls)
    text = without_whitespace(message.text)
    return hash((message.role, text, calls)) if text or calls else hash(message.key)


@cached_per_message
def call_ids(message: Message) -> frozenset[tuple[str, str]]:
    """Returns the ids of the tool calls that a message makes or answers, each with its role."""
    ids = [call[0] for call in message.calls] or [message.body.get("tool_call_id", "")]
    return frozenset((message.role, str(call_id)) for call_id in ids if call_id)


def is_generated(message: Message) -> bool:
    """Whether a model or a tool wrote the message."""
    return message.role in ("assistant", "tool")


def is_only_reasoning(message: Message) -> bool:
    return message.role == "assistant" and not message.text and not message.calls
