"""Represents the system prompt as sections that know which of their parts vary."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property


class Varies(IntEnum):
    """How often a text differs, from least to most. Lanes and copies are those of a fan-out."""

    NEVER = 0
    BY_LANE = 1
    BY_COPY = 2
    BY_CALL = 3


@dataclass(frozen=True)
class Section:
    """A stretch of the system prompt. One with a `name` is the value of a {{variable}}."""

    parts: tuple["str | Section", ...]
    varies: Varies = Varies.NEVER
    """How often the section's own text varies, leaving aside the variables inside it."""
    name: str = ""
    is_path: bool = False
    """Whether this variable is one of the scenario's `paths`."""

    @cached_property
    def text(self) -> str:
        return "".join(self.fragments())

    @cached_property
    def volatility(self) -> Varies:
        """How often anything in the section varies, including the variables inside it."""
        inner = (part.volatility for part in self.parts if isinstance(part, Section))
        return max([self.varies, *inner])

    def fragments(self) -> Iterator[str]:
        """Yield the strings that make up the text, in order."""
        for part in self.parts:
            if isinstance(part, str):
                yield part
            else:
                yield from part.fragments()

    def lift(self, chosen: Callable[["Section"], bool]) -> tuple["Section", list["Section"]]:
        """Move the chosen variables out of the text, so that the rest can be cached.

        Return this section with ${NAME} in place of each, and a NAME=value section for each.
        """
        parts: list[str | Section] = []
        definitions: list[Section] = []
        for part in self.parts:
            if isinstance(part, str):
                parts.append(part)
            elif chosen(part):
                parts.append(f"${{{part.name.upper()}}}")
                definitions.append(Section((f"{part.name.upper()}=", *part.parts), part.varies))
            else:
                inner, inner_definitions = part.lift(chosen)
                parts.append(inner)
                definitions += inner_definitions
        return (replace(self, parts=tuple(parts)) if definitions else self), definitions
