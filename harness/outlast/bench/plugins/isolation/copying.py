"""Copies an object that a user made, so that each conversation has its own."""

import gc
from collections.abc import Callable
from copy import deepcopy
from logging import Logger
from types import FunctionType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
_NEVER_COPIED = (str, bytes, int, float, type, FunctionType, ModuleType, Logger)
_PICKLE_PROTOCOL = 4  # This is the one that deepcopy uses.


def deep_copy_or_share(original: T, stand_in: Callable[[Any], object] = lambda part: None) -> T:
    """Return a deep copy that shares whatever cannot be copied, such as locks and sockets.

    `stand_in` is called with each part, at any depth. Any result but None replaces that part.
    """
    memo: dict[int, object] = {}
    seen: dict[int, object] = {}
    stack: list[object] = [original]
    while stack:
        part = stack.pop()
        if id(part) in seen or isinstance(part, _NEVER_COPIED):
            continue
        seen[id(part)] = part
        if (replacement := stand_in(part)) is not None:
            memo[id(part)] = replacement
        elif _can_be_copied(part):
            stack += gc.get_referents(part)
        else:
            memo[id(part)] = part
    return deepcopy(original, memo)


def _can_be_copied(part: object) -> bool:
    try:
        return bool(hasattr(part, "__deepcopy__") or part.__reduce_ex__(_PICKLE_PROTOCOL))
    except Exception:
        return False
