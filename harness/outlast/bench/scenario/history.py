"""What an unedited history holds, and so what a call can be said to need."""

from collections.abc import Iterable, Sequence

from outlast.bench.context.items import Command, FileRead, Item, Reply, ToolCall
from outlast.bench.scenario.steps import NeededFile, Quote, QuotedPart, QuoteSource
from outlast.bench.scenario.workspace import Workspace

_OF_A_CALL: dict[str, QuotedPart] = {"": "result", ".arguments": "arguments"}
_OF_A_REPLY: dict[str, QuotedPart] = {".reply": "reply", ".reasoning": "reasoning"}


class UneditedHistory:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._seen: dict[str, dict[str | None, FileRead]] = {}
        """The newest read of each part of each known file, oldest part first."""
        self._just_read: list[FileRead] = []
        self._instructions: list[Item] = []
        self._newest_output: list[Command] = []
        self._named: dict[str, QuoteSource] = {}

    @property
    def essentials(self) -> tuple[Item, ...]:
        return (*self._instructions, *self._newest_output)

    def open_turn(self, messages: Iterable[Item]) -> None:
        self._instructions, self._newest_output = [*messages], []

    def remind(self, reminder: Item) -> None:
        self._instructions.append(reminder)

    def learn(self, calls: Sequence[ToolCall]) -> tuple[int, int]:
        """Take in results. Gives the number of reads, and of those that repeat the last."""
        reads, repeats = [call for call in calls if isinstance(call, FileRead)], 0
        for read in reads:
            parts = self._seen.setdefault(read.path, {})
            earlier = parts.pop(read.lines, None)
            parts[read.lines] = read
            repeats += earlier is not None and earlier.text == read.text
        self._just_read += reads
        self._newest_output = [c for c in calls if isinstance(c, Command)] or self._newest_output
        return len(reads), repeats

    def take_needs(self, paths: Iterable[str]) -> list[NeededFile]:
        """For the next call: the parts read since the last, and any part of each of `paths`."""
        wanted: dict[tuple[str, str | None], list[FileRead]] = {}
        for read in self._just_read:
            if newest := self._seen.get(read.path, {}).get(read.lines):
                wanted[read.view] = [newest]
        for path in paths:
            if parts := [*self._seen.get(path, {}).values()]:
                wanted.setdefault(parts[-1].view, parts)
        self._just_read = []
        return [
            NeededFile(tuple(any_), self._workspace.read_again(any_[-1]))
            for any_ in wanted.values()
        ]

    def name(self, name: str | None, item: ToolCall | Reply) -> None:
        if name:
            parts = _OF_A_REPLY if isinstance(item, Reply) else _OF_A_CALL
            self._named |= {
                name + suffix: QuoteSource(item, part) for suffix, part in parts.items()
            }

    def uses(self, references: Iterable[Sequence[str]]) -> list[Quote]:
        """But for a result that a compaction has taken from every arm."""
        found = []
        for names in references:
            carriers = tuple(self._named[name] for name in names if name in self._named)
            if names[0] in self._named and isinstance(source := carriers[0].item, ToolCall):
                found.append(Quote(source, carriers))
        return found

    def forget_file(self, path: str) -> None:
        self._seen.pop(path, None)

    def forget_before(self, step: int) -> None:
        self._seen = {
            path: {lines: read for lines, read in parts.items() if read.step >= step}
            for path, parts in self._seen.items()
        }
        self._named = {name: each for name, each in self._named.items() if each.item.step >= step}
        self._instructions = [item for item in self._instructions if item.step >= step]
        self._newest_output = [item for item in self._newest_output if item.step >= step]
