"""What a script hands the runner: one step for each call, the same for every arm."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from outlast.context.context import Tool
from outlast.context.items import FileRead, Item, Summary
from outlast.context.system import Section
from outlast.scenario.schema import Fact, Recorded
from outlast.wire.messages import Message


@dataclass(frozen=True)
class Need:
    """A file that a call cannot do without."""

    reads: tuple[FileRead, ...]
    """The newest read of each part that would do."""
    fresh: FileRead
    """What fetching it again returns."""


@dataclass(frozen=True)
class Compact:
    summary: Summary
    keep_from_step: int
    generated: bool
    """The summary is filler, so nothing is known of what a real one would hold."""


@dataclass
class ScriptStep:
    conversation: str
    turn: int = 0
    number: int = 0

    # Before the call, in this order.
    idle: float = 0
    restart: bool = False
    compactions: list[Compact] = field(default_factory=list)
    drops_reasoning: bool = False
    new_tools: list[Tool] = field(default_factory=list)
    arrives: list[Item] = field(default_factory=list)

    # At the call.
    system: tuple[Section, ...] = ()
    needs: list[Need] = field(default_factory=list)
    essentials: tuple[Item, ...] = ()
    """The turn's user messages, its reminder and its newest command output."""
    asks: list[tuple[Fact, int]] = field(default_factory=list)
    """Each fact, and the step that planted it."""
    versions: Mapping[str, int] = field(default_factory=dict)
    recorded: Recorded | None = None

    # From the call.
    output: Message = field(init=False)
    """What the model writes."""
    results: list[Item] = field(default_factory=list)
    ends_turn: bool = False
    reads: int = 0
    repeat_reads: int = 0
