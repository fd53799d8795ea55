"""Tracks what a conversation would hold if no arm edited it, to tell what each call needs.

A call can only need what the unedited history holds. So an arm that sends everything never has to
fetch anything again.
"""

from collections.abc import Iterable, Sequence

from outlast.bench.context.items import Command, FileRead, Item, Reply, ToolCall
from outlast.bench.scenario.steps import NeededFile, Quote, QuotedPart, QuoteSource
from outlast.bench.scenario.workspace import Workspace

# These give the part of an item that each suffix of an id refers to.
_CALL_PARTS: dict[str, QuotedPart] = {"": "result", ".arguments": "arguments"}
_REPLY_PARTS: dict[str, QuotedPart] = {".reply": "reply", ".reasoning": "reasoning"}


class UneditedHistory:
    """The files, instructions and quotable results of one conversation so far."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._newest_reads: dict[str, dict[str | None, FileRead]] = {}
        """The newest read of each part of each known file, oldest part first."""
        self._just_read: list[FileRead] = []
        self._instructions: list[Item] = []
        self._newest_output: list[Command] = []
        self._quotable: dict[str, QuoteSource] = {}

    @property
    def essentials(self) -> tuple[Item, ...]:
        """The turn's user messages, its reminder and its newest tool output."""
        return (*self._instructions, *self._newest_output)

    def open_turn(self, messages: Iterable[Item]) -> None:
        """Start a turn with these user messages."""
        self._instructions = [*messages]
        self._newest_output = []

    def add_reminder(self, reminder: Item) -> None:
        self._instructions.append(reminder)

    def add_results(self, calls: Sequence[ToolCall]) -> tuple[int, int]:
        """Record the results. Return the number of reads, and how many repeat the read before."""
        reads = [call for call in calls if isinstance(call, FileRead)]
        repeats = 0
        for read in reads:
            parts = self._newest_reads.setdefault(read.path, {})
            earlier = parts.pop(read.lines, None)
            parts[read.lines] = read
            if earlier is not None and earlier.text == read.text:
                repeats += 1
        self._just_read += reads
        if commands := [call for call in calls if isinstance(call, Command)]:
            self._newest_output = commands
        return len(reads), repeats

    def take_needs(self, paths: Iterable[str]) -> list[NeededFile]:
        """Return the files that the next call needs.

        It needs each part that was read since the last call, and any one known part of each of
        `paths`.
        """
        wanted: dict[tuple[str, str | None], list[FileRead]] = {}
        for read in self._just_read:
            if newest := self._newest_reads.get(read.path, {}).get(read.lines):
                wanted[read.view] = [newest]
        for path in paths:
            if parts := [*self._newest_reads.get(path, {}).values()]:
                wanted.setdefault(parts[-1].view, parts)
        self._just_read = []
        return [
            NeededFile(tuple(reads), self._workspace.read_again(reads[-1]))
            for reads in wanted.values()
        ]

    def register_id(self, name: str | None, item: ToolCall | Reply) -> None:
        """Let later steps quote the item by the scenario's `id` for it, if it has one."""
        if name:
            parts = _REPLY_PARTS if isinstance(item, Reply) else _CALL_PARTS
            self._quotable |= {
                name + suffix: QuoteSource(item, part) for suffix, part in parts.items()
            }

    def quotes(self, references: Iterable[Sequence[str]]) -> list[Quote]:
        """Return the quotes that a `uses` key names.

        A quote is left out if a scripted compaction has taken its result from every arm.
        """
        quotes = []
        for names in references:
            if names[0] not in self._quotable:
                continue
            carriers = tuple(self._quotable[name] for name in names if name in self._quotable)
            source = carriers[0].item
            if isinstance(source, ToolCall):
                quotes.append(Quote(source, carriers))
        return quotes

    def forget_file(self, path: str) -> None:
        self._newest_reads.pop(path, None)

    def forget_before(self, step: int) -> None:
        """Forget all that came before this step, as a compaction does."""
        self._newest_reads = {
            path: {lines: read for lines, read in parts.items() if read.step >= step}
            for path, parts in self._newest_reads.items()
        }
        self._quotable = {
            name: source for name, source in self._quotable.items() if source.item.step >= step
        }
        self._instructions = [item for item in self._instructions if item.step >= step]
        self._newest_output = [item for item in self._newest_output if item.step >= step]
