"""What counts as a break. Run tables, `show` and `explain` all ask here."""

from dataclasses import dataclass
from typing import Literal

from outlast.wire.messages import Request, shared_length

Section = Literal["params", "tools", "system", "history"]


@dataclass(frozen=True)
class Difference:
    section: Section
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
