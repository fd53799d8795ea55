"""Finds where two requests first differ, and says what counts as a cache miss.

A request that changes what the previous one sent, instead of only appending to it, is a *break*.
`difference_text.py` renders a difference for a person to read.
"""

import json
from dataclasses import dataclass
from typing import Any, Literal

from outlast.llm.prompt.messages import Request, shared_length

RequestSection = Literal["params", "tools", "system", "history"]
NOTHING = "(nothing)"
"""Stands for the side of a difference that has no text."""
SHORTEST_LIFETIME = 300
"""Seconds. Where a profile states no lifetime, a miss after a longer pause is taken for expiry."""
_CHARACTERS_BEFORE = 30
_CHARACTERS_AFTER = 60


@dataclass(frozen=True)
class Difference:
    """The place at which a request breaks with the previous one."""

    section: RequestSection
    message: int | None = None
    """The index of the first message that differs."""


def first_difference(before: Request, after: Request) -> Difference | None:
    """Return where `after` first changes what `before` sent, or None if it only appends."""
    if before.cache_params != after.cache_params:
        return Difference("params")
    if (before.tools and before.tools.key) != (after.tools and after.tools.key):
        return Difference("tools")
    for index in range(shared_length(before.messages, after.messages), len(before.messages)):
        if index == len(after.messages) or before.messages[index].key != after.messages[index].key:
            in_system = index < max(before.system_length, after.system_length)
            return Difference("system" if in_system else "history", index)
    return None


def is_miss(cached: int, expected: float, block: int, *, forecast: bool) -> bool:
    """Return whether `cached` falls short of `expected` by more than rounding explains.

    If `expected` is our `forecast`, it allows for the provider's block size but not its tokenizer.
    If it is the provider's own earlier count, the tokenizer is right but the rounding is unknown,
    and some providers round a hit down by 256 tokens.
    """
    slack_tokens, slack_share = (16, 0.05) if forecast else (256, 0.02)
    return expected - cached > max(block, slack_tokens, slack_share * expected)


def common_prefix(first: Any, second: str | bytes | bytearray, start: int = 0) -> int:
    """Return the length of the common prefix of `first` and `second[start:]`."""
    # Bisecting with `startswith` leaves the comparing to C, which is far faster than a loop.
    if second.startswith(first, start):
        return len(first)
    low, high = 0, min(len(first), len(second) - start)
    while low < high:
        middle = (low + high + 1) // 2
        if second.startswith(first[low:middle], start + low):
            low = middle
        else:
            high = middle - 1
    return low


def canonical(arguments: str) -> str:
    """Return JSON in a standard spelling, since libraries rewrite its spacing and its escapes."""
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def excerpts(before: str, after: str) -> tuple[str, str]:
    """Return a short piece of each text, from around the first character that differs."""
    position = common_prefix(before, after)
    start = max(0, position - _CHARACTERS_BEFORE)
    end = position + _CHARACTERS_AFTER

    def excerpt(text: str) -> str:
        opening = "…" if start > 0 else ""
        closing = "…" if len(text) > end else ""
        return f"{opening}{text[start:end]}{closing}" or NOTHING

    return excerpt(before), excerpt(after)
