"""The system prompt, as sections that know which of their parts vary."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property


class Varies(IntEnum):
    """How often a text differs, from least to most."""

    NEVER = 0
    BY_LANE = 1
    BY_COPY = 2
    BY_CALL = 3


@dataclass(frozen=True)
class Section:
    """A stretch of the system prompt. One with a `name` is the value of a {{variable}}."""

    parts: tuple["str | Section", ...]
    varies: Varies = Varies.NEVER
    """Of its own text, not of the variables inside it."""
    name: str = ""
    is_path: bool = False

    @cached_property
    def text(self) -> str:
        return "".join(self.fragments())

    @cached_property
    def volatility(self) -> Varies:
        """How often anything in it varies."""
        inner = (part.volatility for part in self.parts if isinstance(part, Section))
        return max([self.varies, *inner])

    def fragments(self) -> Iterator[str]:
        for part in self.parts:
            yield from (part,) if isinstance(part, str) else part.fragments()

    def lift(self, chosen: Callable[["Section"], bool]) -> tuple["Section", list["Section"]]:
        """This section with each chosen variable named as ${NAME}, and their definitions."""
        parts: list[str | Section] = []
        definitions: list[Section] = []
        for part in self.parts:
            if isinstance(part, str):
                parts.append(part)
            elif chosen(part):
                parts.append(f"${{{part.name.upper()}}}")
                definitions.append(Section((f"{part.name.upper()}=", *part.parts), part.varies))
            else:
                inner, found = part.lift(chosen)
                parts.append(inner)
                definitions += found
        return (replace(self, parts=tuple(parts)) if definitions else self), definitions
