"""How two requests, or their texts, differ; and what counts as a break, and as a miss."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from outlast.llm.prompt.messages import Request, shared_length

RequestSection = Literal["params", "tools", "system", "history"]
NOTHING = "(nothing)"
_LEAD, _FOLLOW = 30, 60


@dataclass(frozen=True)
class Difference:
    section: RequestSection
    message: int | None = None
    """The index of the first message that differs."""


def first_difference(before: Request, after: Request) -> Difference | None:
    """Where `after` first changes what `before` sent. None if it only appends."""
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
    """Whether a hit falls short by more than rounding explains.

    A `forecast` knows the provider's block, but not its tokenizer. Going by the provider's own
    earlier count it is the other way round, and some round hits down by 256 tokens.
    """
    tokens, share = (16, 0.05) if forecast else (256, 0.02)
    return expected - cached > max(block, tokens, share * expected)


def common_prefix(first: Any, second: str | bytes | bytearray, start: int = 0) -> int:
    """How much of `first` is at the head of `second[start:]`. It bisects, so it runs in C."""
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
    """JSON in one spelling. Libraries write arguments again with other spacing and escapes."""
    try:
        return json.dumps(json.loads(arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return arguments


def excerpts(before: str, after: str) -> tuple[str, str]:
    """Both texts, around the place where they part."""
    parting = common_prefix(before, after)
    start, end = max(0, parting - _LEAD), parting + _FOLLOW

    def cut(text: str) -> str:
        return f"{'…' * (start > 0)}{text[start:end]}{'…' * (len(text) > end)}" or NOTHING

    return cut(before), cut(after)
