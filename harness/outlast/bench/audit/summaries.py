"""Tells text that was summarised from text that was merely dropped.

An item of the script is *summarised* if a charged summary call was shown it, whole or shortened,
and that summary, or a summary of it, is still in the prompt. Whatever makes such a call reports it
to `SummaryTracker.add`, and all the rest is judged by text alone.
"""

import html
import json
import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from outlast.bench.audit.audit import Audit, all_text_of, occurrences
from outlast.bench.context.items import Item, Reply, ToolCall, is_from_user, once_per_item
from outlast.llm.prompt.tokenizers import count_tokens

LEAST_SIMULATED_TOKENS = 200
"""A simulated summary is filler, so it is believed only if the prompt has this much of it."""
LEAST_REAL_LIMIT = 50
"""A model that is allowed fewer tokens than this cannot have written a real summary."""
# A real summary counts while the prompt has this share of it. An agent may cut off a preamble.
_LEAST_REAL_SHARE = 0.25
# A shortened text counts as shown if this many characters of its start or its end are there.
_SHOWN_CHARACTERS = 60
# To measure how much of a summary is in a prompt, it is cut into about this many pieces.
_PIECES = 32
_LEAST_PIECE_CHARACTERS = 20
# An arm may put a summary to use later, so the newest few are remembered while they are unused.
_UNUSED_REMEMBERED = 8
# Holding every item would make memory grow with the script. So a summary call can be seen to quote
# only what the arm is still offered, and this many of the newest items.
_ITEMS_REMEMBERED = 2_000
_ESCAPED_CHARACTERS = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")
_ESCAPED_WHITESPACE = re.compile(r"\\+[nrt]")


@dataclass(frozen=True, eq=False)
class _WrittenSummary:
    """What a summary call wrote, and the items of the script that this stands for."""

    text: str
    pieces: tuple[str, ...]
    tokens: int
    real: bool
    covers: set[Item]

    def counted_tokens(self, texts: Iterable[str]) -> int:
        """Return how many tokens of the summary are in these texts, or 0 if too few to count."""
        found = {piece for text in texts for piece in self.pieces if piece in text}
        share = sum(piece in found for piece in self.pieces) / len(self.pieces)
        tokens = round(share * self.tokens)
        counts = share >= _LEAST_REAL_SHARE if self.real else tokens >= LEAST_SIMULATED_TOKENS
        return tokens if counts else 0


class SummaryTracker:
    """Follows the summaries of one conversation, and knows which items they stand for."""

    def __init__(self) -> None:
        self.written = 0
        """How many summaries have been reported, whether or not they count."""
        self.latest_texts: deque[str] = deque(maxlen=_UNUSED_REMEMBERED)
        """What the last few of them say."""
        self.essentials: Sequence[Item] = ()
        """What the present step cannot do without, however old that is."""
        self.restart()

    def restart(self) -> None:
        """Forget the history and its summaries, as after a scripted compaction."""
        self.covered: frozenset[Item] = frozenset()
        """The items of the script that the summaries in the prompt stand for."""
        self.tokens = 0
        """The size of those summaries."""
        self._covered_steps: set[int] = set()
        self.offered: Sequence[Item] = ()
        """The items that the arm was last offered."""
        self._newest: deque[Item] = deque(maxlen=_ITEMS_REMEMBERED)
        self._summaries: list[_WrittenSummary] = []
        self._carriers: list[Item] = []
        """The prompt's items that have a piece of some summary."""
        self._has_new_summary = False

    def expect(self, items: Iterable[Item]) -> None:
        """Add items to the script's history."""
        self._newest += items

    def add(self, shown: Iterable[Item], written: str, *, real: bool) -> None:
        """Record that a charged call was shown these items, and wrote this summary of them.

        `shown` may hold the script's own items, or any others that quote them, such as a `Note`
        with a transcript. `real` says that a model wrote the summary, which is otherwise filler.
        """
        self.written += 1
        self.latest_texts.append(written)
        shown, history = list(shown), self._history()
        self._release_all_but({*history, *self.essentials})
        covers = {item for item in shown if item.intact}
        quoting = "\n".join(_plain_text_of(item) for item in shown if not item.intact)
        for earlier in self._summaries:
            if any(occurrences(end, quoting) for end in _ends(earlier.text)):
                covers |= earlier.covers
        covers.update(_quoted_in(quoting, [item for item in history if item not in covers]))

        text, tokens = _plain(written), count_tokens(written)
        if covers and text and (real or tokens >= LEAST_SIMULATED_TOKENS):
            summary = _WrittenSummary(text, _pieces_of(text), tokens, real, covers)
            self._summaries.append(summary)
            self._has_new_summary = True

    def update(self, audit: Audit) -> frozenset[Item]:
        """Take in the audit's new prompt, and return the items that are no longer covered."""
        if not self._summaries:
            return frozenset()
        still_there = [item for item in self._carriers if audit.has_item(item)]
        unread = audit.newest_first() if self._has_new_summary else audit.added
        carriers = list(dict.fromkeys([*still_there, *filter(self._has_a_piece, unread)]))
        if carriers == self._carriers and not self._has_new_summary:
            return frozenset()
        self._carriers = carriers
        self._has_new_summary = False

        texts = [_plain_text_of(item) for item in carriers]
        sizes = {summary: summary.counted_tokens(texts) for summary in self._summaries}
        in_use = [summary for summary in self._summaries if sizes[summary]]
        unused = [summary for summary in self._summaries if not sizes[summary]]
        self._summaries = [*unused[-_UNUSED_REMEMBERED:], *in_use]
        covered_before = self.covered
        self.covered = frozenset[Item]().union(*(summary.covers for summary in in_use))
        self._covered_steps = {
            item.step for item in self.covered if isinstance(item, Reply | ToolCall)
        }
        # Two calls may have written the same words, which the prompt holds only once.
        self.tokens = sum({summary.text: sizes[summary] for summary in in_use}.values())
        return covered_before - self.covered

    def stands_for(self, item: Item) -> bool:
        """Return whether a summary covers the item, or another part of the same model call."""
        is_from_model = isinstance(item, Reply | ToolCall)
        return item in self.covered or (is_from_model and item.step in self._covered_steps)

    def _history(self) -> list[Item]:
        """Return the script's items that are remembered, oldest first."""
        newest = set(self._newest)
        older = [item for item in self.offered if item.intact and item not in newest]
        return [*older, *self._newest]

    def _release_all_but(self, remembered: set[Item]) -> None:
        """Let go of the other items that summaries cover. Only user messages are still counted."""
        released = {item for item in self.covered - remembered if not is_from_user(item)}
        self.covered -= released
        for summary in self._summaries:
            summary.covers.difference_update(released)

    def _has_a_piece(self, item: Item) -> bool:
        if item.intact:
            return False
        text = _plain_text_of(item)
        newest_first = reversed(self._summaries)
        return any(piece in text for summary in newest_first for piece in summary.pieces)


def _quoted_in(quoting: str, items: list[Item]) -> list[Item]:
    """Return the items that a text quotes, whole or shortened. One occurrence is one item."""
    texts = {item: text for item in items if (text := _identifying_text(item))}
    ends = {end for text in texts.values() for end in _ends(text)}
    unclaimed = Counter({end: occurrences(end, quoting) for end in ends})
    candidates = [item for item in texts if any(unclaimed[end] for end in _ends(texts[item]))]
    # Texts may begin alike, so those that are there in full have the first claim.
    candidates.sort(key=lambda item: texts[item] not in quoting)
    quoted = []
    for item in candidates:
        if any(unclaimed[end] > 0 for end in _ends(texts[item])):
            unclaimed.subtract(_ends(texts[item]))
            quoted.append(item)
    return quoted


@once_per_item
def _identifying_text(item: Item) -> str:
    """Return the text by which an item is recognised, which is its own if it has any."""
    fallback = item.arguments if isinstance(item, ToolCall) else getattr(item, "reasoning", "")
    return _plain(item.text or fallback)


def _ends(text: str) -> set[str]:
    return {text[:_SHOWN_CHARACTERS], text[-_SHOWN_CHARACTERS:]}


def _pieces_of(text: str) -> tuple[str, ...]:
    size = max(_LEAST_PIECE_CHARACTERS, len(text) // _PIECES)
    starts = range(0, max(1, len(text) - size + 1), size)
    return tuple(text[start : start + size] for start in starts)


@once_per_item
def _plain_text_of(item: Item) -> str:
    return _plain(all_text_of(item))


def _plain(text: str) -> str:
    """Return the text in a form that is the same after it is written as JSON, XML or a repr."""
    if "\\" in text:
        text = _ESCAPED_CHARACTERS.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), text)
        text = _ESCAPED_WHITESPACE.sub(" ", text).replace("\\", "")
    return " ".join(html.unescape(text).split())
