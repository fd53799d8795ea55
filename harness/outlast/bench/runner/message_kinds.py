"""Says which kinds of text a message holds, such as a file read or a summary, and how much of each.

It reads the message itself, so a message that a filter or an agent has rewritten is sorted just as
one that was rendered from the script's items.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from outlast.bench.audit.summaries import SummaryTracker
from outlast.bench.context.items import FileRead, Item, Summary, ToolCall
from outlast.bench.ledger.prompt_layout import ContentKind, PromptEntry
from outlast.llm.prompt.compaction import compaction_index
from outlast.llm.prompt.counting import TokenCounter
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message

_BEFORE_HEADING = re.compile(r"(?<=\n\n)(?=\[)")
_SUMMARIES_REMEMBERED = 8
# A summary inside other text is recognised by a sample of this many characters.
_SAMPLE_CHARACTERS = 60


class MessageSorter:
    """Sorts the messages of one conversation. With `inline`, results are pasted into messages."""

    def __init__(self, counter: TokenCounter, summaries: SummaryTracker, *, inline: bool) -> None:
        self._counter = counter
        self._charged_summaries = summaries
        self._other_summaries: deque[str] = deque(maxlen=_SUMMARIES_REMEMBERED)
        self._inline = inline
        self._is_file_read: dict[str, bool] = {}
        """For the id of each tool call, whether it reads a file."""
        self._pasted: dict[str, list[ToolCall]] = {}
        """The results that may be pasted into a user's message, by their heading."""

    def learn_results(self, arrived: Sequence[ToolCall], messages: Sequence[Message]) -> None:
        """Take in the results that have arrived for the call that sends these messages."""
        if self._inline:
            for call in arrived:
                self._pasted.setdefault(f"[{call.label}]", []).append(call)
            return
        self._is_file_read |= {call.id: isinstance(call, FileRead) for call in arrived}
        latest_results = (message for message in reversed(messages) if message.role == "tool")
        sent_ids = [str(m.body.get("tool_call_id")) for m in islice(latest_results, len(arrived))]
        # An agent may give the calls ids of its own. Their results then go by their order.
        if len(sent_ids) == len(arrived) and self._is_file_read.keys().isdisjoint(sent_ids):
            for call, sent_id in zip(reversed(arrived), sent_ids, strict=True):
                self._is_file_read[sent_id] = isinstance(call, FileRead)

    def learn_summaries(self, items: Iterable[Item]) -> None:
        """Take in the summaries among these items, for which the arm may have made no call."""
        self._other_summaries += [item.text for item in items if isinstance(item, Summary)]

    def entry(self, message: Message) -> PromptEntry:
        """Return the message's tokens by kind. Its framing counts as the kind of its role."""
        size = self._counter.message(message).size
        own_kind = self._kind_of_role(message)
        if message.role == "tool":
            return {own_kind: size}
        entry: dict[ContentKind, int] = {}
        for kind, tokens in self._other_kinds(message):
            if tokens := max(0, min(size, tokens)):
                entry[kind] = entry.get(kind, 0) + tokens
                size -= tokens
        if size or not entry:
            entry[own_kind] = entry.get(own_kind, 0) + size
        return entry

    def _kind_of_role(self, message: Message) -> ContentKind:
        if message.role == "tool":
            is_read = self._is_file_read.get(str(message.body.get("tool_call_id")))
            return "file_reads" if is_read else "tool_output"
        if message.role == "assistant":
            return "replies" if compaction_index(message) is None else "summaries"
        return "system" if message.role in SYSTEM_ROLES else "user"

    def _other_kinds(self, message: Message) -> Iterator[tuple[ContentKind, int]]:
        """Yield each text in a message that is not of its role's kind, as a kind and a size."""
        if message.reasoning:
            yield "reasoning", self._counter.text(message.reasoning)
        for summary in {*self._charged_summaries.latest_texts, *self._other_summaries}:
            if summary == message.text:
                yield "summaries", self._counter.message(message).size
            elif _holds_summary(message.text, summary):
                yield "summaries", self._counter.text(summary)
        if self._pasted and message.role == "user":
            yield from self._pasted_results(message.text)

    def _pasted_results(self, text: str) -> Iterator[tuple[ContentKind, int]]:
        sections: list[tuple[str, str]] = []
        for piece in _BEFORE_HEADING.split(text):
            heading = piece.partition("\n")[0]
            if heading in self._pasted:
                sections.append((heading, piece))
            elif sections:
                sections[-1] = (sections[-1][0], sections[-1][1] + piece)
        for heading, section in sections:
            calls, start = self._pasted[heading], len(heading) + 1
            whole = next((c for c in reversed(calls) if section.startswith(c.text, start)), None)
            # The user's own words may follow a result. One that was cut runs to the next heading.
            words = section[start + len(whole.text) :].strip() if whole else ""
            tokens = self._counter.text(section) - self._counter.text(words)
            yield "file_reads" if isinstance(calls[-1], FileRead) else "tool_output", tokens


def _holds_summary(text: str, summary: str) -> bool:
    """Return whether the text has a summary's start or its middle. An arm may cut off the rest."""
    starts = (0, len(summary) // 2)
    samples = (summary[start : start + _SAMPLE_CHARACTERS] for start in starts)
    return any(len(sample) == _SAMPLE_CHARACTERS and sample in text for sample in samples)
