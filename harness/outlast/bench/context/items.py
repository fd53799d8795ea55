"""The things that a context is made of. All are immutable, and compare by identity."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from outlast.llm.prompt.messages import Message


@dataclass(frozen=True, eq=False)
class Item:
    text: str
    _: KW_ONLY
    turn: int = 0
    step: int = 0
    intact: bool = field(default=False, init=False)
    """True of what the script made, false of any copy or anything that an arm made."""

    def with_text(self, text: str) -> Self:
        return replace(self, text=text)

    @cached_property
    def _memo(self) -> dict[object, Any]:
        """What has been worked out from this item, and lives as long as it does."""
        return {}


@dataclass(frozen=True, eq=False)
class User(Item):
    """A message from the user."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reminder(Item):
    """A standing instruction for its turn. It is appended to the user message before it."""

    own_message: bool = False


@dataclass(frozen=True, eq=False)
class Note(Item):
    """Anything else to tell the model, as a user message of its own."""


@dataclass(frozen=True, eq=False)
class Summary(Note):
    """What stands in for earlier history."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Reply(Item):
    """The assistant's words: a turn's answer, or text beside the tool calls that follow."""

    reasoning: str = ""
    batch: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class ToolCall(Item):
    """A call and its result, which is `text`. Being one item, neither can be orphaned."""

    id: str
    name: str
    arguments: str
    label: str
    """What heads the result when it is pasted inline."""
    batch: str
    """The same for all that one model call produced."""
    refetched: bool = False
    """The script did not ask for it: it was needed, and an arm had dropped it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Command(ToolCall):
    """A command or any other tool, with its output."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FileRead(ToolCall):
    path: str
    lines: str | None = None
    """The part that was read, if not all."""
    version: int = 0
    """How many edits the file had had."""
    recorded: bool = False
    """The text comes from a log, so the edits that we know of may not explain it."""

    @property
    def view(self) -> tuple[str, str | None]:
        """Equal for reads of the same part of the same file."""
        return self.path, self.lines


@dataclass(frozen=True, eq=False, kw_only=True)
class FileEdit(ToolCall):
    """The change is in `arguments`; inline, it is `text`."""

    paths: tuple[str, ...]
    versions: tuple[int, ...]
    """The version of each file that this edit made."""


@dataclass(frozen=True, eq=False)
class CacheMarker(Item):
    """Puts a cache breakpoint on the message before it; at the start, on the system prompt."""

    text: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Verbatim(Item):
    """A message that a plain `arm(messages)` wrote or altered."""

    message: Message


AnyItem = TypeVar("AnyItem", bound=Item)


def scripted(item: AnyItem) -> AnyItem:
    """Vouch for an item that the script made."""
    object.__setattr__(item, "intact", True)
    return item
