"""What a prompt still holds of the unedited history, judged by its text alone."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from outlast.bench.context.context import Context
from outlast.bench.context.files import KnownFiles
from outlast.bench.context.items import (
    CacheMarker,
    Command,
    FileEdit,
    Item,
    Note,
    Reply,
    ToolCall,
    User,
    Verbatim,
)
from outlast.bench.context.system import Section
from outlast.llm.prompt.difference import canonical
from outlast.llm.prompt.messages import shared_length
from outlast.llm.prompt.tokenizers import count_tokens

_SHORT = 20  # characters; a shorter text could turn up inside a word by chance
_TELLING = 16  # characters of an output that show it to be shortened, not gone


class Audit:
    """Follows one conversation. Each look costs only as much as has changed."""

    def __init__(self) -> None:
        self.files = KnownFiles()
        self._items: tuple[Item, ...] = ()
        self._system = Note("")
        self._holdings: dict[Item, list[Item]] = {}
        """For each item in the prompt, the script's items whose text it carries."""
        self._held: Counter[Item] = Counter()
        self._said_tokens = self._held_tokens = 0
        self._said_users = self._held_users = 0
        self._left: dict[Item, None] = {}

    @property
    def forgotten(self) -> int:
        return self._said_users - self._held_users

    @property
    def kept(self) -> float:
        return self._held_tokens / self._said_tokens if self._said_tokens else 1.0

    def expect(self, items: Iterable[Item]) -> None:
        """Add to the unedited history."""
        for item in items:
            self._said_tokens += _weight(item)
            self._said_users += isinstance(item, User)

    def look(self, offered: Context, sent: Context, scripted_system: tuple[Section, ...]) -> None:
        """Take in a prompt, and the context that the arm made it from."""
        items, same = sent.items, shared_length(self._items, sent.items)
        loose = [*offered.items[shared_length(self._items, offered.items) :]]
        behind, ahead = self._items[same:], items[same:]
        rewritten = "" if sent.sections == scripted_system else sent.system
        if rewritten != self._system.text or self._system not in self._holdings:
            behind, self._system = (self._system, *behind), Note(rewritten)
            ahead = (self._system, *ahead)
        present = set(items) if behind else set()
        for item in [item for item in behind if item not in present]:
            for original in self._holdings.pop(item, ()):
                self._count(original, -1)
                loose.append(original)
        self._items = items
        fresh = [item for item in dict.fromkeys(ahead) if item not in self._holdings]
        for item in fresh:
            self._holdings[item] = [item] if item.intact else []
            if item.intact:
                self._count(item, +1)
        loose = [item for item in loose if item.intact and item not in self._held]
        self._left.update(dict.fromkeys(loose))
        for item in fresh:
            # Or a marker would pass for an empty result.
            if not item.intact and (item.text or not isinstance(item, CacheMarker | Note)):
                self._claim(item, loose)

    def take_altered(self) -> list[Item]:
        """The script's items that an arm has removed or replaced since this was last asked."""
        left, self._left = self._left, {}
        return [item for item in left if not self.has(item)]

    def has(self, item: Item) -> bool:
        """Whether the very item is in the prompt."""
        return item in self._holdings

    def carries(self, text: str) -> bool:
        """Whether it stands anywhere in the history, arguments and reasoning included."""
        return any(text in everything_in(item) for item in self.newest_first())

    def newest_first(self) -> Iterator[Item]:
        """The prompt's items, and then what the arm wrote into the system prompt."""
        return chain(reversed(self._items), [self._system])

    def holds(self, item: Item) -> bool:
        """Whether the item, or the same words, are in the prompt."""
        return item in self._held or self.says(item.text)

    def says(self, text: str) -> bool:
        return any(_occurrences(text, _carried(item)) for item in self.newest_first())

    def holds_system(self, sent: Context, scripted_system: tuple[Section, ...]) -> bool:
        """An arm may reorder sections and move their variables, as long as every piece is there."""
        if sent.sections == scripted_system:
            return True
        pieces = {piece.strip() for section in scripted_system for piece in section.fragments()}
        return all(any(piece in item.text for item in self.newest_first()) for piece in pieces)

    def remains_of(self, output: Command) -> list[str]:
        """The texts that an arm has cut from it."""
        text = output.text.strip()
        size = min(_TELLING, len(text) // 2 + 1)
        lines = [line for line in map(str.strip, text.splitlines()) if len(line) >= size]
        own = (i.text for i in self.newest_first() if not i.intact and _may_answer(i, output))
        return [left for left in own if any(p in left for p in (text[:size], text[-size:], *lines))]

    def _claim(self, carrier: Item, loose: Sequence[Item]) -> None:
        """Credit an arm's own text with what it quotes. One occurrence stands for one item."""
        text = _carried(carrier)
        claimed: Counter[str] = Counter()
        for original in reversed(loose):
            for words in _evidence(original):
                if original not in self._held and _occurrences(words, text) > claimed[words]:
                    claimed.update(_evidence(original))
                    self._holdings[carrier].append(original)
                    self._count(original, +1)

    def _count(self, item: Item, change: int) -> None:
        was_held = item in self._held
        self._held[item] += change
        if not self._held[item]:
            del self._held[item]
        if was_held != (item in self._held):
            self._held_tokens += change * _weight(item)
            self._held_users += change * isinstance(item, User)
            (self.files.remove if was_held else self.files.add)(item)


def everything_in(item: Item) -> str:
    if "everything" not in item._memo:
        texts = [_carried(item), getattr(item, "arguments", ""), getattr(item, "reasoning", "")]
        if isinstance(item, Verbatim):
            texts += [item.message.reasoning, *(written for _, _, written in item.message.calls)]
        item._memo["everything"] = "\n".join(filter(None, texts))
    return str(item._memo["everything"])


def _weight(item: Item) -> int:
    """What the item counts for in `kept`."""
    if "weight" not in item._memo:
        counted = isinstance(item, User | Reply) or (
            isinstance(item, Command) and not item.refetched
        )
        item._memo["weight"] = count_tokens(item.text) if counted else 0
    return int(item._memo["weight"])


def _evidence(item: Item) -> tuple[str, ...]:
    """The words by which an item is recognised: for a native edit, its change in either form."""
    if not (isinstance(item, FileEdit) and item.arguments):
        return (item.text,)
    if "change" not in item._memo:
        item._memo["change"] = canonical(item.arguments)
    return tuple(dict.fromkeys([item._memo["change"], item.arguments]))


def _carried(item: Item) -> str:
    if "carried" not in item._memo:
        calls = item.message.calls if isinstance(item, Verbatim) else ()
        changes = [canonical(arguments) for _, _, arguments in calls]
        changes += _evidence(item)[:1] if isinstance(item, FileEdit) and item.arguments else ()
        item._memo["carried"] = "\n".join([item.text, *changes])
    return str(item._memo["carried"])


def _occurrences(words: str, text: str) -> int:
    if len(words) >= _SHORT or not words or words not in text:
        return text.count(words)
    return len(re.findall(rf"(?<!\w){re.escape(words)}(?!\w)", text))


def _may_answer(item: Item, call: ToolCall) -> bool:
    """False for the result of another call, which may start just as this one does."""
    if isinstance(item, Verbatim):
        return call.id == str(item.message.body.get("tool_call_id", call.id))
    return not isinstance(item, ToolCall) or item.id == call.id
