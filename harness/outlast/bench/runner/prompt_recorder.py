"""Describes each prompt of a conversation for the ledger, by what has changed since the last."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from outlast.bench.audit.summaries import SummaryTracker
from outlast.bench.context.context import Context
from outlast.bench.context.items import Item, ToolCall
from outlast.bench.ledger.prompt_layout import PromptEntry, encode_layout
from outlast.bench.runner.message_kinds import MessageSorter
from outlast.llm.prompt.compaction import compaction_index
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.difference import Difference, first_difference
from outlast.llm.prompt.messages import Message, Request, shared_length


class PromptDescription(NamedTuple):
    """What a prompt consists of. `CallRecord` describes the fields, under the same names."""

    layout: str | None = None
    new_tokens: int | None = None
    refetched_tokens: int = 0


NOT_DESCRIBED = PromptDescription()


class PromptRecorder:
    """Describes the main calls of one conversation, in order."""

    def __init__(self, counter: TokenCounter, summaries: SummaryTracker, *, inline: bool) -> None:
        self._counter = counter
        self._sorter = MessageSorter(counter, summaries, inline=inline)
        self._previous = Request(())
        self._previous_items: Sequence[Item] = ()
        self._arrived: list[Item] = []
        """What the script has added to the history since the last call."""

    def expect(self, items: Iterable[Item]) -> None:
        """Take in items that the script adds to the history."""
        self._arrived += items

    def describe(self, request: Request, context: Context, scale: float) -> PromptDescription:
        """Describe the request that was made of `context`.

        `scale` is the provider's count of tokens for each one of ours.
        """
        results = [item for item in self._arrived if isinstance(item, ToolCall)]
        if results:
            self._sorter.learn_results(results, request.messages)
        is_first = not self._previous.messages
        difference = None if is_first else first_difference(self._previous, request)
        if difference or is_first:
            unchanged = shared_length(self._previous_items, context.items)
            self._sorter.learn_summaries(context.items[unchanged:])

        words = self._words(request, difference)
        new_tokens = round(self._new_tokens(request, words) * scale) if difference else None
        refetched = sum(self._counter.text(item.text) for item in results if item.refetched)
        self._previous, self._previous_items, self._arrived = request, context.items, []
        layout = encode_layout(
            self._sorter.entry(w) if isinstance(w, Message) else w for w in words
        )
        return PromptDescription(layout, new_tokens, round(refetched * scale))

    def _words(
        self, request: Request, difference: Difference | None
    ) -> list[slice | Message | PromptEntry]:
        """Return the request as slices of the previous one's entries, and what else it holds."""
        before, tools = self._previous.messages, request.tools
        words: list[slice | Message | PromptEntry] = []
        if before and (tools and tools.key) == (self._previous.tools and self._previous.tools.key):
            intact = (difference.message or 0) if difference else len(before)
            words.append(slice(0, 1 + intact))
        else:
            intact = 0
            words.append({"tools": self._counter.tool_list(tools).size if tools else 0})

        # The tools are entry 0, so a message's entry is its index plus one.
        behind_break = range(len(before), intact, -1)
        first_entries = {before[entry - 1].key: entry for entry in behind_break}
        for message in request.messages[intact:]:
            last = words[-1]
            following = before[last.stop - 1 : last.stop] if isinstance(last, slice) else ()
            if isinstance(last, slice) and following and following[0].key == message.key:
                words[-1] = slice(last.start, last.stop + 1)
            elif first_entries and (entry := first_entries.get(message.key)):
                words.append(slice(entry, entry + 1))
            else:
                words.append(message)
        return words

    def _new_tokens(self, request: Request, words: Sequence[object]) -> int:
        """Return the tokens that a call with a break would have added without one.

        These are the model's last reply and what follows it. An older message that was rewritten
        is not new: sending it again is what the break costs.
        """
        tokens = 0
        unsent = {word for word in words if isinstance(word, Message)}
        for from_end, message in enumerate(reversed(request.messages)):
            if compaction_index(message) is not None:
                return tokens
            # What has just arrived is new even if it repeats an earlier message word for word.
            if message in unsent or from_end < len(self._arrived):
                tokens += self._counter.message(message).size
            if message.role == "assistant":
                return tokens
        # No reply is left, or the whole history is in one message, so the script has to tell.
        return min(tokens, sum(self._counter.text(item.text) for item in self._arrived))
