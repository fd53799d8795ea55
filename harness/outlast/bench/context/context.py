"""Defines `Context`, which an arm is given and returns, and the ways to change one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, filterfalse, repeat
from typing import Any, Self, TypeVar

from outlast.bench.context.files import KnownFiles
from outlast.bench.context.items import FileEdit, FileRead, Item, ToolCall
from outlast.bench.context.system import Section

Kind = TypeVar("Kind", bound=Item)


@dataclass(frozen=True)
class Tool:
    """A tool's definition. `parameters` is a JSON Schema."""

    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class VerbatimTool(Tool):
    """A tool as a filter or a proxy wrote it, with further fields such as a cache marker."""

    json: bytes = b"{}"
    """The whole definition. As bytes, it tells apart two orders of keys, as a cache does."""


@dataclass(frozen=True)
class Context:
    """All that the next call would send. Its methods return changed copies."""

    items: tuple[Item, ...] = ()
    """The history, oldest first."""
    sections: tuple[Section, ...] = ()
    """The system prompt."""
    tools: tuple[Tool, ...] = ()
    inline: bool = False
    """Whether results are pasted into user messages, not sent as tool messages."""
    cache_lifetime: float | None = None
    """The cache lifetime to ask for, in seconds, or None for the provider's default.

    It applies where a request may choose, as between 300 and 3,600 on Claude.
    """
    keep_warm: float = 0
    """For this many seconds of a pause, the prompt is sent again before its cache expires."""
    _by_kind: dict[type, list[Any]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def system(self) -> str:
        """The text of the system prompt."""
        return "\n\n".join(section.text for section in self.sections)

    def of(self, kind: type[Kind]) -> list[Kind]:
        """The items of one type, oldest first."""
        matches = self._by_kind.get(kind)
        if matches is None:
            # A kind of tool call is looked for among the tool calls alone, which is quicker.
            is_call = kind is not ToolCall and issubclass(kind, ToolCall)
            among: Sequence[Item] = self.of(ToolCall) if is_call else self.items
            matches = self._by_kind[kind] = [*compress(among, map(isinstance, among, repeat(kind)))]
        return [*matches]

    def with_items(self, items: Iterable[Item]) -> Self:
        return self._with(items=tuple(items))

    def with_system(self, system: str | Iterable[Section]) -> Self:
        if isinstance(system, str):
            system = [Section((system,))] if system else []
        return self._with(sections=tuple(system))

    def with_tools(self, tools: Iterable[Tool]) -> Self:
        return self._with(tools=tuple(tools))

    def with_cache(self, *, lifetime: float | None = None, keep_warm: float | None = None) -> Self:
        """Set `cache_lifetime` or `keep_warm`, in seconds. One that is not given stays as it is."""
        lifetime = lifetime or self.cache_lifetime
        if keep_warm is None:
            keep_warm = self.keep_warm
        if lifetime == self.cache_lifetime and keep_warm == self.keep_warm:
            return self
        return self._with(cache_lifetime=lifetime, keep_warm=keep_warm)

    def append(self, *items: Item) -> Self:
        if not items:
            return self
        by_kind = {
            kind: matches + [item for item in items if isinstance(item, kind)]
            for kind, matches in self._by_kind.items()
        }
        return self._with(items=self.items + items, _by_kind=by_kind)

    def swap(self, changes: Mapping[Any, Item | None]) -> Self:
        """Replace each item that is a key by its value, or remove it if that is None."""
        if not changes:
            return self
        swapped = map(changes.get, self.items, self.items)
        return self.with_items([item for item in swapped if item is not None])

    def remove(self, items: Iterable[Item]) -> Self:
        """Remove these items. A tool call goes together with its result."""
        unwanted = set(items)
        return self.with_items(filterfalse(unwanted.__contains__, self.items)) if unwanted else self

    def clear(self, calls: Iterable[ToolCall], stub: str) -> Self:
        """Replace these calls' results by `stub`. Inline results are removed without a stub."""
        return self.swap({call: None if self.inline else call.with_text(stub) for call in calls})

    def repeated_reads(self, *, through_edits: bool = False) -> list[FileRead]:
        """Return the reads that add nothing, because an earlier one had the same result.

        With `through_edits`, a read also counts if an earlier read and the edits since add up to
        it.
        """
        files = KnownFiles()
        repeats = []
        for item in self.of(ToolCall if through_edits else FileRead):
            if isinstance(item, FileRead) and item.intact:
                known = files.knows(item, item.version) if through_edits else files.has_copy(item)
                if known:
                    repeats.append(item)
                else:
                    files.add(item)
            elif through_edits and isinstance(item, FileEdit) and (item.arguments or item.intact):
                files.add(item)
        return repeats

    def _with(self, **changes: Any) -> Self:
        """Return a changed copy. `dataclasses.replace` is too slow to run several times a call."""
        changed = object.__new__(type(self))
        vars(changed).update({**vars(self), "_by_kind": {}, **changes})
        return changed
