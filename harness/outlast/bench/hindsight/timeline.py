"""A conversation reduced to sizes and times. Its calls are numbered from 0."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.bench.context.items import Item, ToolCall
from outlast.llm.providers.profile import Provider

NEVER = 1 << 60


@dataclass(eq=False, slots=True)
class Piece:
    """An item, or a reply's reasoning, or a copy that could be fetched."""

    name: Hashable
    place: int
    """Its order in the prompt."""
    anchor: int
    """The place from which removing it uncaches the prompt."""
    step: int
    arrival: int
    size: int
    least: int
    """Its size without any framing that it might share."""
    echo: int
    """Tokens that the cache might hold before it is first sent."""
    lasting: int = 0
    """Tokens that other sessions keep cached."""
    expires: int = NEVER
    """The call before which the script itself removes it."""
    text: int = 0
    """A hash."""
    version: int = 0


class Demand(NamedTuple):
    """A call needs one copy of something and, of a file, the edits since."""

    call: int
    newest: Piece
    """The script's newest copy."""
    fetch: Piece | None = None
    fetch_output: int = 0
    path: str = ""
    version: int = 0


@dataclass(slots=True)
class CallInfo:
    """One step."""

    number: int
    provider: Provider
    scale: float
    """The provider's tokens for each of ours."""
    room: int
    """For the history, beside the opening and the reply."""
    output: int
    opening: int
    """Tools and system prompt."""
    opening_cached: int
    """The most of it that the cache can hold."""
    cold: bool
    """None of the history is expected in the cache."""
    surely_cold: bool
    """Nor can another conversation or call have kept it there."""
    drops_reasoning: bool


Demands = defaultdict[Hashable, list[Demand]]
"""By family: the copies that can stand in for each other."""


@dataclass
class Timeline:
    inline: bool
    refetch_tokens: int
    """The least that a call writes to fetch something again."""
    moments: list[CallInfo] = field(default_factory=list)
    compulsory: list[Piece] = field(default_factory=list)
    copies: defaultdict[Hashable, list[Piece]] = field(default_factory=lambda: defaultdict(list))
    """All else that the script makes, by family."""
    edits: dict[tuple[str, int], Piece] = field(default_factory=dict)

    certain: Demands = field(default_factory=lambda: defaultdict(list))
    """What no schedule can avoid. The floor counts only these."""
    wanted: Demands = field(default_factory=lambda: defaultdict(list))
    """The files and reminders that our schedule provides."""
    choices: list[tuple[int, list[Piece]]] = field(default_factory=list)
    """At each of these calls it also holds one of these pieces."""

    def last_call(self, piece: Piece) -> int:
        return min(piece.expires, len(self.moments)) - 1

    def compulsory_sizes(self) -> list[int]:
        """The least that each call's prompt holds."""
        changes = [0] * (len(self.moments) + 1)
        for piece in self.compulsory:
            changes[piece.arrival] += piece.least
            changes[self.last_call(piece) + 1] -= piece.least
        sizes, history = [], 0
        for moment, change in zip(self.moments, changes, strict=False):
            history += change
            sizes.append(moment.opening + history)
        return sizes


def name_of(item: Item) -> Hashable:
    """The same for an item each time that its script unfolds."""
    return item.id if isinstance(item, ToolCall) else (item.step, hash(item.text))
