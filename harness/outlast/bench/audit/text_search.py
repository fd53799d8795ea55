"""Searches the texts of a prompt without reading all of them each time.

A long conversation has thousands of items, and any of its steps may quote something that is gone.
Reading the whole prompt to find that out would make the work grow with the square of its length.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import repeat
from operator import contains
from typing import TYPE_CHECKING

from outlast.bench.context.items import Item

if TYPE_CHECKING:
    from outlast.bench.audit.quote_matching import Clue, ClueFilter


class TextSearch:
    """The texts of a changing set of items. An item is first read by a search that needs it."""

    def __init__(self, items: Iterable[Item], text_of: Callable[[Item], str]) -> None:
        self._text_of = text_of
        self._by_size: defaultdict[int, dict[Item, str]] = defaultdict(dict)
        """The items and their texts, grouped by the number of bits in a text's length."""
        self._clue_filter: ClueFilter | None = None
        self._packed_clues: dict[Item, bytes] = {}
        """The clues of each item that the filter has been given."""
        self._not_in_filter: dict[Item, None] = {}
        self.update(removed=(), added=items)

    def update(self, removed: Iterable[Item], added: Iterable[Item]) -> None:
        """Take some items out of the set, and put others in."""
        for item in removed:
            self._by_size[len(self._text_of(item)).bit_length()].pop(item, None)
            self._not_in_filter.pop(item, None)
            if self._clue_filter and item in self._packed_clues:
                self._clue_filter.remove(self._packed_clues.pop(item))
        for item in added:
            text = self._text_of(item)
            self._by_size[len(text).bit_length()][item] = text
            self._not_in_filter[item] = None

    def has_text(self, text: str) -> bool:
        """Return whether an item has this text. Items that are far too short are not read."""
        least_bits = len(text).bit_length()
        for bits, texts in self._by_size.items():
            if bits >= least_bits and any(map(contains, reversed(texts.values()), repeat(text))):
                return True
        return False

    def has_clue(self, clue: "Clue") -> bool:
        """Return whether an item has this clue, as `quote_matching` defines one."""
        # That module needs NumPy, which is slow to import.
        from outlast.bench.audit.quote_matching import ClueFilter, is_packed, packed_clues

        self._clue_filter = self._clue_filter or ClueFilter()
        for item in self._not_in_filter:
            if "clues" not in item._memo:
                item._memo["clues"] = packed_clues(self._text_of(item))
            self._packed_clues[item] = item._memo["clues"]
            self._clue_filter.add(self._packed_clues[item])
        self._not_in_filter.clear()
        return self._clue_filter.may_have(clue) and is_packed(
            clue, reversed(self._packed_clues.values())
        )
