"""Giving each conversation its own copy of an object that a user made."""

import gc
from collections.abc import Callable
from copy import deepcopy
from logging import Logger
from types import FunctionType, ModuleType
from typing import Any, TypeVar

T = TypeVar("T")
_NEVER_COPIED = (str, bytes, int, float, type, FunctionType, ModuleType, Logger)


def own_copy(original: T, stand_in: Callable[[Any], object] = lambda part: None) -> T:
    """A deep copy that shares what cannot be copied, such as locks and sockets.

    Where `stand_in` gives something for a part, at any depth, the copy has that instead.
    """
    ready: dict[int, object] = {}
    seen: dict[int, object] = {}
    waiting: list[object] = [original]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, _NEVER_COPIED):
            continue
        seen[id(part)] = part
        if (other := stand_in(part)) is not None:
            ready[id(part)] = other
        elif _can_be_copied(part):
            waiting += gc.get_referents(part)
        else:
            ready[id(part)] = part
    return deepcopy(original, ready)


def _can_be_copied(part: object) -> bool:
    try:
        return bool(hasattr(part, "__deepcopy__") or part.__reduce_ex__(4))
    except Exception:
        return False
