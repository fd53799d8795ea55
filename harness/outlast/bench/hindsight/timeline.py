"""Describes a conversation by sizes and times alone, in the terms that this package uses.

- A *call* is the index of a step within its conversation, counted from 0.
- The *opening* is the tool definitions and the system prompt. The *history* follows it.
- A *piece* is a part of the history that is either sent whole or not at all.
- A *family* is a set of pieces that can stand in for each other, such as the reads of one file.
  Each of them is a *copy*.
- A *demand* says that a call needs some copy from a family.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from outlast.bench.context.items import Item, ToolCall
from outlast.llm.providers.profile import Provider

NEVER = 1 << 60
"""Larger than any call's index or any position."""


@dataclass(eq=False, slots=True)
class Piece:
    """An item, a reply's reasoning, or a copy that the agent could fetch again."""

    key: Hashable
    """What the player recognises the piece's item by. See `key_of`."""
    position: int
    """The piece's rank in the order of the prompt."""
    break_position: int
    """The position from which the cache is lost when this piece is removed."""
    step: int
    arrival: int
    """The first call that can send the piece."""
    size: int
    min_size: int
    """The size without any message framing that the piece might share with its neighbours."""
    seen_tokens: int
    """How many of its tokens the cache might hold before the piece is first sent."""
    always_cached: int = 0
    """How many of its tokens other sessions keep cached."""
    expires: int = NEVER
    """The call before which the script itself removes the piece, as in a compaction."""
    text_hash: int = 0
    version: int = 0
    """For a read, how many edits the file had had."""


class Demand(NamedTuple):
    """A call's need for one copy from a family and, for a file, the edits since that copy."""

    call: int
    newest: Piece
    """The script's newest copy."""
    fetch: Piece | None = None
    """The copy that fetching again at this call would add, if that is an option."""
    fetch_output_tokens: int = 0
    """What the model would write to ask for that copy."""
    path: str = ""
    version: int = 0
    """The version of the file at `path` that the call must know."""


@dataclass(slots=True)
class CallInfo:
    """The conditions of one call, which are the same for every schedule."""

    step: int
    """The step's number in the whole script."""
    provider: Provider
    scale: float
    """The provider's tokens for each of ours."""
    room: int
    """The tokens that the window leaves for the history, beside the opening and the reply."""
    output: int
    """The tokens that the model writes."""
    opening: int
    """The tokens of the tool definitions and the system prompt."""
    opening_cached: int
    """The most tokens of the opening that the cache can hold."""
    cold: bool
    """Whether none of the history is expected in the cache. The schedule plans by this."""
    surely_cold: bool
    """Whether no other conversation or call can have kept it cached either. The bound uses this."""
    drops_reasoning: bool


Demands = defaultdict[Hashable, list[Demand]]
"""The demands on each family, in the order of their calls."""


@dataclass
class Timeline:
    """All the calls, pieces and demands of one conversation."""

    inline: bool
    refetch_tokens: int
    """The least that a call writes to fetch something again."""
    call_infos: list[CallInfo] = field(default_factory=list)
    mandatory: list[Piece] = field(default_factory=list)
    """The pieces that every schedule sends: user messages, replies and summaries."""
    copies: defaultdict[Hashable, list[Piece]] = field(default_factory=lambda: defaultdict(list))
    """All the other pieces that the script makes, by family."""
    edits: dict[tuple[str, int], Piece] = field(default_factory=dict)
    """The edit that made each version of each path."""

    unavoidable_demands: Demands = field(default_factory=lambda: defaultdict(list))
    """The demands that every schedule must meet. The bound counts only these."""
    planned_demands: Demands = field(default_factory=lambda: defaultdict(list))
    """The demands for files and reminders that our schedule meets."""
    alternatives: list[tuple[int, list[Piece]]] = field(default_factory=list)
    """Our schedule's other needs. Each is a call, and pieces of which it must hold one."""

    def last_call(self, piece: Piece) -> int:
        """Return the last call that can send the piece."""
        return min(piece.expires, len(self.call_infos)) - 1

    def mandatory_sizes(self) -> list[int]:
        """Return the size of each call's opening and mandatory pieces."""
        changes = [0] * (len(self.call_infos) + 1)
        for piece in self.mandatory:
            changes[piece.arrival] += piece.min_size
            changes[self.last_call(piece) + 1] -= piece.min_size
        histories = zip(self.call_infos, accumulate(changes), strict=False)
        return [info.opening + history for info, history in histories]


def key_of(item: Item) -> Hashable:
    """Return a key for the item that is the same each time that its script unfolds."""
    return item.id if isinstance(item, ToolCall) else (item.step, hash(item.text))
