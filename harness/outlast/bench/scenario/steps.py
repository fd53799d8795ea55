"""Defines the steps that a script hands the runner: one for each call, the same for every arm."""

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
    """The newest read of each part of the file. Any one of them will do."""
    fresh: FileRead
    """The read that fetching the file again returns."""


QuotedPart = Literal["result", "arguments", "reply", "reasoning"]


class QuoteSource(NamedTuple):
    """A part of an item that holds some quoted text."""

    item: Item
    part: QuotedPart


@dataclass(frozen=True)
class Quote:
    """Something that a call quotes from an earlier result."""

    source: ToolCall
    """The newest result that holds the text, which is what the agent would fetch again."""
    carriers: tuple[QuoteSource, ...]
    """Every place in the history that holds the text, the source included. Any one will do."""
    memo: dict[str, set[int]] = field(default_factory=dict, compare=False)
    """What one arm's trial has worked out about this quote, kept for the next arm."""


@dataclass(frozen=True)
class ScriptedCompaction:
    """A compaction that the scenario orders. See `schema.Compaction`."""

    summary: Summary
    keep_from_step: int
    generated: bool
    """Whether the summary is filler, so that nothing is known of what a real one would hold."""
    at_tokens: int | None = None
    inherited: bool = False


class SharedTools(NamedTuple):
    """A call's tool definitions, in a scenario whose opening other users keep cached."""

    defined: tuple[Tool, ...]
    unchanging: tuple[Tool, ...]
    """Those before the first definition that holds a variable such as {{now}}."""


@dataclass
class ScriptStep:
    """One call to the model: what happens before it, what it needs, and what it produces."""

    conversation: str
    turn: int = 0
    number: int = 0
    """The step's number over all conversations, counted from 1."""
    in_sub_agent: bool = False

    # These happen before the call, in this order.
    idle: float = 0
    restart: bool = False
    compactions: list[ScriptedCompaction] = field(default_factory=list)
    drops_reasoning: bool = False
    """Whether the reasoning of earlier replies leaves the history."""
    new_tools: list[Tool] = field(default_factory=list)
    arrives: list[Item] = field(default_factory=list)
    """The items that join the history: user messages, reminders and inline results."""

    # These describe the call itself.
    system: tuple[Section, ...] = ()
    needs: list[NeededFile] = field(default_factory=list)
    uses: list[Quote] = field(default_factory=list)
    essentials: tuple[Item, ...] = ()
    """The turn's user messages, its reminder and its newest tool output."""
    asks: list[tuple[Fact, int]] = field(default_factory=list)
    """Each fact that the reply depends on, and the step that planted it."""
    versions: Mapping[str, int] = field(default_factory=dict)
    """How many edits each file has had."""
    recorded: Recorded | None = None
    model: str = ""
    """Which of the scenario's `models` answers."""
    scale: float = 1
    """The provider's count of the prompt, for each token of ours."""
    found_cached: int = 0
    """The tokens that the call finds cached from another session.

    Those of the tools and the system prompt stay cached for later calls.
    """
    cache_holds: int | None = None
    """The most tokens that this call can find cached, whatever the arm."""
    misses: bool = False
    """Whether `cache_holds` is a miss taken from a log, and not the state that the log began in."""
    shared_tools: SharedTools | None = None
    """The tools as scripted, if the scenario has `shared_prompt`."""

    # These come out of the call.
    output: Message = field(init=False)
    """What the model writes."""
    results: list[Item] = field(default_factory=list)
    """The reply and the tool calls, which join the history after the call."""
    ends_turn: bool = False
    reads: int = 0
    repeat_reads: int = 0
    """How many of the step's `reads` return the same text as the last read of that part."""
