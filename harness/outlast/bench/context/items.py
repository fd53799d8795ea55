"""Defines the items that make up a history. All are immutable, and compare by identity."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, Self, TypeVar

from outlast.llm.prompt.messages import Message


@dataclass(frozen=True, eq=False)
class Item:
    """One entry in the history, with the turn and the step that it belongs to."""

    text: str
    _: KW_ONLY
    turn: int = 0
    step: int = 0
    intact: bool = field(default=False, init=False)
    """Whether the script made this very item. It is false for a copy, or one that an arm made."""

    def with_text(self, text: str) -> Self:
        """Return a copy with other text. The copy is not `intact`."""
        return replace(self, text=text)

    @cached_property
    def _memo(self) -> dict[object, Any]:
        """A cache for values computed from this item, which lives as long as the item does."""
        return {}


@dataclass(frozen=True, eq=False)
class User(Item):
    """A message from the user."""

    injected: bool = field(default=False, kw_only=True)
    """Whether the agent's own code sent it in the user's role, as it does a system reminder."""


def is_from_user(item: Item) -> bool:
    """Return whether the item is a message that the user really wrote."""
    return isinstance(item, User) and not item.injected


@dataclass(frozen=True, eq=False, kw_only=True)
class Reminder(Item):
    """A standing instruction for its turn. It is appended to the user message before it."""

    own_message: bool = False
    """Whether to send the reminder as a user message of its own instead."""


@dataclass(frozen=True, eq=False)
class Note(Item):
    """Anything else to tell the model, as a user message of its own."""


@dataclass(frozen=True, eq=False)
class Summary(Note):
    """A note that stands in for earlier history."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reply(Item):
    """The assistant's words: a turn's answer, or text beside the tool calls that follow."""

    reasoning: str = ""
    batch: str = ""
    """The same as the `batch` of the tool calls that came with this reply."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ToolCall(Item):
    """A tool call and its result, which is `text`. They are one item, so neither is orphaned."""

    id: str
    name: str
    arguments: str
    label: str
    """The heading of the result when it is pasted inline."""
    batch: str
    """An id that is the same for all the items that one model call produced."""
    refetched: bool = False
    """Whether the agent made this call only to get back something that an arm had dropped."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Command(ToolCall):
    """A command or any other tool, with its output."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FileRead(ToolCall):
    """A read of a file, or of a part of one."""

    path: str
    lines: str | None = None
    """The part that was read, if not all."""
    version: int = 0
    """How many edits the file had had."""
    recorded: bool = False
    """Whether the text comes from a log, in which case the known edits may not explain it."""

    @property
    def view(self) -> tuple[str, str | None]:
        """A key that is equal for reads of the same part of the same file."""
        return self.path, self.lines


@dataclass(frozen=True, eq=False, kw_only=True)
class FileEdit(ToolCall):
    """An edit of one or more files. The change is in `arguments`, or in `text` when inline."""

    paths: tuple[str, ...]
    versions: tuple[int, ...]
    """The version of each file that this edit made."""
    recorded: bool = False
    """Whether the result comes from a log."""


@dataclass(frozen=True, eq=False)
class CacheMarker(Item):
    """Puts a cache breakpoint on the message before it; at the start, on the system prompt."""

    text: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Verbatim(Item):
    """A message that a plain `arm(messages)` wrote or altered."""

    message: Message


AnyItem = TypeVar("AnyItem", bound=Item)
Result = TypeVar("Result")


def scripted(item: AnyItem) -> AnyItem:
    """Mark an item as made by the script, which makes it `intact`, and return it."""
    object.__setattr__(item, "intact", True)
    return item


def once_per_item(compute: Callable[[Item], Result]) -> Callable[[Item], Result]:
    """Decorate a function of an item, so that its result is kept for as long as the item lives."""
    key = f"{compute.__module__}.{compute.__name__}"

    @wraps(compute)
    def remembered(item: Item) -> Result:
        memo: dict[object, Result] = item._memo
        if key not in memo:
            memo[key] = compute(item)
        return memo[key]

    return remembered
