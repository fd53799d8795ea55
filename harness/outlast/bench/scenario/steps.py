"""What a script hands the runner: one step for each call, the same for every arm."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from outlast.bench.context.context import Tool
from outlast.bench.context.items import FileRead, Item, Summary, ToolCall
from outlast.bench.context.system import Section
from outlast.bench.scenario.schema import Fact, Recorded
from outlast.llm.prompt.messages import Message


@dataclass(frozen=True)
class NeededFile:
    """A file that a call cannot do without."""

    reads: tuple[FileRead, ...]
    """The newest read of each part that would do."""
    fresh: FileRead
    """What fetching it again returns."""


QuotedPart = Literal["result", "arguments", "reply", "reasoning"]


class QuoteSource(NamedTuple):
    item: Item
    part: QuotedPart


@dataclass(frozen=True)
class Quote:
    """Something that a call quotes from an earlier result."""

    source: ToolCall
    """The newest result that holds it, which is what is fetched again."""
    carriers: tuple[QuoteSource, ...]
    """Wherever it stands in the history, the source included. Any one will do."""
    memo: dict[str, set[int]] = field(default_factory=dict, compare=False)
    """What one arm's trial has worked out, for the next."""


@dataclass(frozen=True)
class ScriptedCompaction:
    summary: Summary
    keep_from_step: int
    generated: bool
    """The summary is filler, so nothing is known of what a real one would hold."""
    at_tokens: int | None = None
    inherited: bool = False


@dataclass
class ScriptStep:
    conversation: str
    turn: int = 0
    number: int = 0
    in_sub_agent: bool = False

    # Before the call, in this order.
    idle: float = 0
    restart: bool = False
    compactions: list[ScriptedCompaction] = field(default_factory=list)
    drops_reasoning: bool = False
    new_tools: list[Tool] = field(default_factory=list)
    arrives: list[Item] = field(default_factory=list)

    # At the call.
    system: tuple[Section, ...] = ()
    needs: list[NeededFile] = field(default_factory=list)
    uses: list[Quote] = field(default_factory=list)
    essentials: tuple[Item, ...] = ()
    """The turn's user messages, its reminder and its newest command output."""
    asks: list[tuple[Fact, int]] = field(default_factory=list)
    """Each fact, and the step that planted it."""
    versions: Mapping[str, int] = field(default_factory=dict)
    recorded: Recorded | None = None
    model: str = ""
    """Which of the scenario's `models` answers."""
    scale: float = 1
    """The provider's count of the prompt, for each token of ours."""
    found_cached: int = 0
    """Tokens that it finds cached from another session. Those of the opening stay so."""
    cache_holds: int | None = None
    """A miss that hits every arm alike: this call finds no more tokens cached."""
    misses: bool = False
    """Whether that is a miss taken from a log, and not how its first call began."""

    # From the call.
    output: Message = field(init=False)
    """What the model writes."""
    results: list[Item] = field(default_factory=list)
    ends_turn: bool = False
    reads: int = 0
    repeat_reads: int = 0
