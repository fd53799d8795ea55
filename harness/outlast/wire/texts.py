"""Comparing the texts, or tokens, of two requests."""

import json
from typing import AnyStr


def common_prefix(first: AnyStr, second: AnyStr, start: int = 0) -> int:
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
