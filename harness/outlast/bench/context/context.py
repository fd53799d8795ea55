"""What an arm is given, and what it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat
from typing import Any, Self, TypeVar

from outlast.bench.context.files import KnownFiles
from outlast.bench.context.items import FileEdit, FileRead, Item, ToolCall
from outlast.bench.context.system import Section

Kind = TypeVar("Kind", bound=Item)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    """All that the next call would send. Its methods return changed copies."""

    items: tuple[Item, ...] = ()
    sections: tuple[Section, ...] = ()
    """The system prompt."""
    tools: tuple[Tool, ...] = ()
    inline: bool = False
    """Whether results are pasted into user messages, not sent as tool messages."""
    cache_lifetime: float | None = None
    """In seconds, where a request may choose: 300 or 3,600 on Claude. Default: the provider's."""
    keep_warm: float = 0
    """For so many seconds of a pause, the prompt is sent again before its cache expires."""
    _by_kind: dict[type, list[Any]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def system(self) -> str:
        return "\n\n".join(section.text for section in self.sections)

    def of(self, kind: type[Kind]) -> list[Kind]:
        """The items of one type, oldest first."""
        found = self._by_kind.get(kind)
        if found is None:
            is_call = kind is not ToolCall and issubclass(kind, ToolCall)
            among: Sequence[Item] = self.of(ToolCall) if is_call else self.items
            found = self._by_kind[kind] = [*compress(among, map(isinstance, among, repeat(kind)))]
        return [*found]

    def with_items(self, items: Iterable[Item]) -> Self:
        return self._with(items=tuple(items))

    def with_system(self, system: str | Iterable[Section]) -> Self:
        if isinstance(system, str):
            system = [Section((system,))] if system else []
        return self._with(sections=tuple(system))

    def with_tools(self, tools: Iterable[Tool]) -> Self:
        return self._with(tools=tuple(tools))

    def with_cache(self, *, lifetime: float | None = None, keep_warm: float | None = None) -> Self:
        warm = self.keep_warm if keep_warm is None else keep_warm
        wanted = (lifetime or self.cache_lifetime, warm)
        is_same = wanted == (self.cache_lifetime, self.keep_warm)
        return self if is_same else self._with(cache_lifetime=wanted[0], keep_warm=warm)

    def append(self, *items: Item) -> Self:
        if not items:
            return self
        by_kind = {
            kind: found + [item for item in items if isinstance(item, kind)]
            for kind, found in self._by_kind.items()
        }
        return self._with(items=self.items + items, _by_kind=by_kind)

    def swap(self, changes: Mapping[Any, Item | None]) -> Self:
        """Replace each item that is a key by its value, or remove it if that is None."""
        if not changes:
            return self
        swapped = map(changes.get, self.items, self.items)
        return self.with_items([item for item in swapped if item is not None])

    def remove(self, items: Iterable[Item]) -> Self:
        """A tool call goes together with its result."""
        return self.swap(dict.fromkeys(items))

    def clear(self, calls: Iterable[ToolCall], stub: str) -> Self:
        """Drop results. Natively `stub` answers the call; inline, nothing is left."""
        return self.swap({call: None if self.inline else call.with_text(stub) for call in calls})

    def repeated_reads(self, *, through_edits: bool = False) -> list[FileRead]:
        """The reads that tell nothing new, because an earlier one had the same result.

        With `through_edits`, also those that an earlier read and the edits since add up to.
        """
        files, repeats = KnownFiles(), []
        for item in self.of(ToolCall if through_edits else FileRead):
            if isinstance(item, FileRead) and item.intact:
                if files.knows(item, item.version) if through_edits else files.has_copy(item):
                    repeats.append(item)
                else:
                    files.add(item)
            elif through_edits and isinstance(item, FileEdit) and (item.arguments or item.intact):
                files.add(item)
        return repeats

    def _with(self, **changes: Any) -> Self:
        """As `dataclasses.replace`, which is slow for what is done several times a call."""
        changed = object.__new__(type(self))
        vars(changed).update({**vars(self), "_by_kind": {}, **changes})
        return changed
