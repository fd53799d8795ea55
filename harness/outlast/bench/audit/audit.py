"""Tracks how much of the script's history a prompt still holds, judged by its text alone.

An item of the script is held if the prompt has that very item, or if a text that the arm wrote
quotes it in full. So an arm gets the same credit however it arranges its messages.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from outlast.bench.audit.text_search import TextSearch
from outlast.bench.context.context import Context
from outlast.bench.context.files import KnownFiles
from outlast.bench.context.items import (
    CacheMarker,
    Command,
    FileEdit,
    FileRead,
    Item,
    Note,
    Reply,
    ToolCall,
    User,
    Verbatim,
    is_from_user,
    once_per_item,
)
from outlast.bench.context.system import Section
from outlast.llm.prompt.difference import canonical
from outlast.llm.prompt.messages import shared_length
from outlast.llm.prompt.tokenizers import count_tokens

# A text with fewer characters could turn up inside a word by chance, so it must match whole words.
_SHORT_TEXT = 20
# This many characters of a tool's output show that it was shortened rather than removed.
_RECOGNISABLE_LENGTH = 16
_WORD_CHARACTER = re.compile(r"\w")
_LINE_NUMBER = re.compile(r"^\d+(?:\t|: )", re.MULTILINE)


class Audit:
    """Follows the prompts of one conversation. An update takes time only for what has changed."""

    def __init__(self) -> None:
        self.files = KnownFiles()
        self.added: list[Item] = []
        """The items that the last update found new in the prompt."""
        self._items: tuple[Item, ...] = ()
        self._rewritten_system = Note("")
        """The system prompt as an item if the arm has rewritten it, and otherwise empty."""
        self._originals_in: dict[Item, list[Item]] = {}
        """For each item in the prompt, the script's items whose text it carries."""
        self._held: dict[Item, int] = {}
        """For each item of the script that is held, how many items of the prompt carry it."""
        self._script_tokens = self._held_tokens = 0
        self._script_user_messages = 0
        self.held_user_messages: set[Item] = set()
        self._altered: dict[Item, None] = {}
        self._search: TextSearch | None = None

    @property
    def search(self) -> TextSearch:
        """All the text of the prompt. Most conversations never search it, and so never index it."""
        if self._search is None:
            self._search = TextSearch(self._originals_in, all_text_of)
        return self._search

    @property
    def forgotten(self) -> int:
        """The number of user messages that the prompt does not hold."""
        return self._script_user_messages - len(self.held_user_messages)

    @property
    def kept(self) -> float:
        """The share of the tokens of messages and tool output that the prompt holds."""
        return self._held_tokens / self._script_tokens if self._script_tokens else 1.0

    def expect(self, items: Iterable[Item]) -> None:
        """Add items to the script's history, against which prompts are judged."""
        for item in items:
            self._script_tokens += _counted_tokens(item)
            self._script_user_messages += is_from_user(item)

    def update(
        self, offered: Context, prompt: Context, scripted_system: tuple[Section, ...]
    ) -> None:
        """Take in a new prompt, and the context that the arm made it from."""
        unchanged = shared_length(self._items, prompt.items)
        old_tail, new_tail = self._items[unchanged:], prompt.items[unchanged:]
        system = "" if prompt.sections == scripted_system else prompt.system
        old_system = self._rewritten_system
        if system != old_system.text or old_system not in self._originals_in:
            self._rewritten_system = Note(system)
            old_tail = (old_system, *old_tail)
            new_tail = (self._rewritten_system, *new_tail)

        # Only items that are newly offered, or whose carrier has left, can have gone missing.
        at_risk = list(offered.items[shared_length(self._items, offered.items) :])
        removed = []
        if old_tail:
            # An item can have left the tail and still stand before it only if it stood twice.
            had_repeats = len(self._items) >= len(self._originals_in)
            present = set(prompt.items if had_repeats else new_tail)
            removed = [item for item in old_tail if item not in present]
            at_risk += self._remove(removed)
        self._items = prompt.items
        added = [item for item in dict.fromkeys(new_tail) if item not in self._originals_in]
        self.added = added
        if self._search:
            self._search.update(removed, added)
        for item in added:
            self._originals_in[item] = [item] if item.intact else []
            if item.intact:
                self._count_carrier(item, +1)

        missing = [item for item in at_risk if item.intact and item not in self._held]
        if not missing:
            return
        self._altered.update(dict.fromkeys(missing))
        for item in added:
            # An empty marker or note gets no credit, or it would pass for an empty result.
            if not item.intact and (item.text or not isinstance(item, CacheMarker | Note)):
                self._credit_quotations(item, missing)

    def take_altered(self) -> list[Item]:
        """Return the script's items that the arm has removed or replaced since the last call."""
        altered = self._altered
        self._altered = {}
        return [item for item in altered if not self.has_item(item)]

    def newest_first(self) -> Iterator[Item]:
        """Yield the prompt's items, and then the system prompt if the arm has rewritten it."""
        return chain(reversed(self._items), [self._rewritten_system])

    def has_item(self, item: Item) -> bool:
        """Return whether the prompt has this very item."""
        return item in self._originals_in

    def carries(self, item: Item) -> bool:
        """Return whether the prompt has this item of the script, or a text that quotes it."""
        return item in self._held

    def holds(self, item: Item) -> bool:
        """Return whether the prompt has this item, or else the same words."""
        return item in self._held or self.has_text(item.text)

    def has_text(self, text: str) -> bool:
        """Return whether the text is in a message or a result of the prompt."""
        return any(occurrences(text, _main_text(item)) for item in self.newest_first())

    def has_text_anywhere(self, text: str) -> bool:
        """Return whether the text is in the prompt, tool arguments and reasoning included."""
        return self.search.has_text(text)

    def holds_system(self, prompt: Context, scripted_system: tuple[Section, ...]) -> bool:
        """Return whether every piece of the system prompt is there, in any order or place."""
        if prompt.sections == scripted_system:
            return True
        pieces = {piece.strip() for section in scripted_system for piece in section.fragments()}
        return all(any(piece in item.text for item in self.newest_first()) for piece in pieces)

    def remains_of(self, output: Command) -> list[str]:
        """Return the arm's texts that have the start, the end or a line of a tool's output."""
        text = output.text.strip()
        length = min(_RECOGNISABLE_LENGTH, len(text) // 2 + 1)
        lines = [line for line in map(str.strip, text.splitlines()) if len(line) >= length]
        pieces = (text[:length], text[-length:], *lines)
        return [
            item.text
            for item in self.newest_first()
            if not item.intact
            and _may_be_result_of(item, output)
            and any(piece in item.text for piece in pieces)
        ]

    def _remove(self, items: list[Item]) -> list[Item]:
        """Take items out of the prompt, and return the script's items that they carried."""
        originals = [original for item in items for original in self._originals_in.pop(item, ())]
        for original in originals:
            self._count_carrier(original, -1)
        return originals

    def _credit_quotations(self, carrier: Item, missing: Sequence[Item]) -> None:
        """Credit an arm's own text with the items that it quotes. One occurrence is one item."""
        text = _main_text(carrier)
        credited: Counter[str] = Counter()
        for original in reversed(missing):
            for spelling in _spellings(original):
                if original not in self._held and occurrences(spelling, text) > credited[spelling]:
                    credited.update(_spellings(original))
                    self._originals_in[carrier].append(original)
                    self._count_carrier(original, +1)

    def _count_carrier(self, original: Item, change: int) -> None:
        """Note that an item of the script has one carrier more, or one fewer."""
        before = self._held.pop(original, 0)
        if after := before + change:
            self._held[original] = after
        if before and after:
            return
        self._held_tokens += change * _counted_tokens(original)
        if is_from_user(original):
            self.held_user_messages ^= {original}
        if before:
            self.files.remove(original)
        else:
            self.files.add(original)


@once_per_item
def all_text_of(item: Item) -> str:
    """Return all the text of an item, with its tool arguments and its reasoning."""
    texts = [_main_text(item), getattr(item, "arguments", ""), getattr(item, "reasoning", "")]
    if isinstance(item, Verbatim):
        texts.append(item.message.reasoning)
        texts += [arguments for _, _, arguments in item.message.calls]
    return "\n".join(filter(None, texts))


@once_per_item
def _main_text(item: Item) -> str:
    """Return an item's text, followed by any tool arguments that could hold an edit.

    A file whose lines an arm has numbered is followed by its text without the numbers.
    """
    texts = [item.text]
    if isinstance(item, Verbatim):
        texts += [canonical(arguments) for _, _, arguments in item.message.calls]
    if isinstance(item, FileEdit) and item.arguments:
        texts.append(_spellings(item)[0])
    if isinstance(item, FileRead) and not item.recorded and _LINE_NUMBER.match(item.text):
        texts.append(_LINE_NUMBER.sub("", item.text))
    return "\n".join(texts)


@once_per_item
def _spellings(item: Item) -> tuple[str, ...]:
    """Return the texts by which an item is recognised.

    An edit that is a tool call is recognised by its arguments, in canonical JSON or as written.
    """
    if not (isinstance(item, FileEdit) and item.arguments):
        return (item.text,)
    return tuple(dict.fromkeys([canonical(item.arguments), item.arguments]))


@once_per_item
def _counted_tokens(item: Item) -> int:
    """Return the tokens that an item counts for in `kept`."""
    is_first_output = isinstance(item, Command) and not item.refetched
    counts = is_first_output or isinstance(item, User | Reply)
    return count_tokens(item.text) if counts else 0


def occurrences(words: str, text: str) -> int:
    """Return how often the words are in the text. A few characters must be whole words there."""
    if len(words) >= _SHORT_TEXT or not words:
        return text.count(words)
    # Compiling a pattern for each text would take far longer than this loop.
    count, start = 0, text.find(words)
    while start >= 0:
        end = start + len(words)
        neighbours = text[max(0, start - 1) : start] + text[end : end + 1]
        is_whole = not _WORD_CHARACTER.search(neighbours)
        count += is_whole
        start = text.find(words, end if is_whole else start + 1)
    return count


def _may_be_result_of(item: Item, call: ToolCall) -> bool:
    """Return False if the item is another call's result, which may well begin the same way."""
    if isinstance(item, Verbatim):
        return call.id == str(item.message.body.get("tool_call_id", call.id))
    return not isinstance(item, ToolCall) or item.id == call.id
