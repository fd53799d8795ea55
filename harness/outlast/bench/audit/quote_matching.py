"""Finds where a model's output quotes something that it had read.

The evidence is a *clue*: words that a model would hardly write unless it had just read them. A
clue is a distinctive name, a number that is not round, or a run of eight words. Arrays of
occurrences have two rows here, as in `words.py`: the hashes, and the index of each one's text.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from operator import contains
from typing import Self

import numpy as np
from numpy.typing import NDArray

from outlast.bench.audit.words import Hashes, Words, in_batches, scrambled
from outlast.llm.prompt.tokenizers import count_tokens

Clue = int
"""The hash of a name, a number, or a run of words."""
CluesByText = defaultdict[int, set[Clue]]
"""The clues of each text, by the text's index."""

_LEAST_NAME_CHARACTERS = 6
_LEAST_NAME_TOKENS = 3
_UNROUND_NUMBER = re.compile(r"\d{2,}[1-9]")
# This matches snake_case, camelCase, or a letter next to a digit.
_LIKE_A_NAME = re.compile(r"_[^\W_]|[a-z][A-Z]|[^\W\d_]\d|\d[^\W\d_]")
_FILTER_SLOTS_PER_CLUE = 16
_TEXTS_REMEMBERED = 256
_COUNTED_BITS = (1 << 20) - 1


class QuoteIndex:
    """Indexes the clues that the model wrote, and that it had first read in a source.

    `written` has replies and tool arguments. `read` has texts in the order in which they were
    read, and `sources` says for each of those whether it counts as a source.
    """

    def __init__(
        self, written: Sequence[str], read: Sequence[str], sources: Sequence[bool]
    ) -> None:
        in_written = _clues_written(written)
        in_read = _possible_matches(in_written[0], read)
        hashes, first_occurrences = np.unique(in_read[0], return_index=True)
        first_read_in = in_read[1, first_occurrences]
        from_a_source = hashes[np.array(sources, bool)[first_read_in]]
        self._in_written = _occurrences_of(from_a_source, in_written)
        self._clues = np.unique(self._in_written[0])
        self._in_read = _occurrences_of(self._clues, in_read)

    def without_twins(self) -> Self:
        """Keep one of any clues that occur in the very same texts, as a passage's runs do."""
        # A clue's signature is a hash of all the places where it occurs.
        signatures = np.zeros(len(self._clues), np.int64)
        for side, (clues, texts) in enumerate((self._in_written, self._in_read), 1):
            places = scrambled(scrambled(2 * texts + side))
            np.add.at(signatures, self._clues.searchsorted(clues), places)
        _, first_of_each = np.unique(signatures, return_index=True)
        self._clues = self._clues[np.sort(first_of_each)]
        self._in_written = _occurrences_of(self._clues, self._in_written)
        self._in_read = _occurrences_of(self._clues, self._in_read)
        return self

    def by_writer(self) -> CluesByText:
        """Return the clues in each of the `written` texts."""
        return _by_text(self._in_written)

    def by_holder(self) -> CluesByText:
        """Return the clues in each of the `read` texts."""
        return _by_text(self._in_read)


def quoted_clues(written: tuple[str, ...], sources: Sequence[str]) -> set[Clue]:
    """Return the clues in the written texts that every one of the sources has too."""
    clues = _distinct_clues_written(written)
    for source in sources:
        in_source = np.frombuffer(packed_clues(source), np.int64)
        clues = np.unique(in_source.compress(_is_one_of(clues, in_source)))
    return set(clues.tolist()) if sources else set()


@lru_cache(maxsize=1)  # The quotes of one reply are looked at one after another.
def _distinct_clues_written(written: tuple[str, ...]) -> Hashes:
    return np.unique(_clues_written(written)[0])


@lru_cache(maxsize=_TEXTS_REMEMBERED)
def packed_clues(text: str) -> bytes:
    """Return the hashes of all of a text's words and runs in a compact form, for `is_packed`."""
    words = Words([text])
    return bytes(words.hashes.tobytes() + words.run_hashes.tobytes())


def is_packed(clue: Clue, packed: Iterable[bytes]) -> bool:
    """Return whether a clue is in any of these texts, which `packed_clues` has packed."""
    return any(map(contains, packed, repeat(clue.to_bytes(8, sys.byteorder, signed=True))))


class ClueFilter:
    """Rules out at once most clues that are in none of a changing set of packed texts.

    It counts the texts by the low bits of their hashes, as a counting Bloom filter does.
    """

    def __init__(self) -> None:
        self._counts = np.zeros(_COUNTED_BITS + 1, np.int32)

    def add(self, packed: bytes) -> None:
        self._counts[np.frombuffer(packed, np.int64) & _COUNTED_BITS] += 1

    def remove(self, packed: bytes) -> None:
        self._counts[np.frombuffer(packed, np.int64) & _COUNTED_BITS] -= 1

    def may_have(self, clue: Clue) -> bool:
        return bool(self._counts[clue & _COUNTED_BITS])


def _clues_written(written: Sequence[str]) -> Hashes:
    """Return the occurrences of clues in these texts. In JSON, only the values count."""
    values = [(index, value) for index, text in enumerate(written) for value in _values(text)]
    batches = in_batches([value for _, value in values])
    occurrences = np.hstack([_clues_among(words) for words in batches])
    text_of_value = np.array([index for index, _ in values], int)
    occurrences[1] = text_of_value[occurrences[1]]
    return occurrences


def _possible_matches(clues: Hashes, texts: Sequence[str]) -> Hashes:
    """Return every occurrence of the clues in these texts, and a few of other words.

    A filter on the hashes' low bits removes most words, so that those need no sorting.
    """
    slots = 1 << (len(clues) * _FILTER_SLOTS_PER_CLUE).bit_length()
    low_bits = slots - 1
    passes = np.zeros(slots, bool)
    passes[clues & low_bits] = True
    parts = (part for words in in_batches(texts) for part in (words.singles, words.runs))
    return np.hstack([part.compress(passes[part[0] & low_bits], axis=1) for part in parts])


def _occurrences_of(sorted_clues: Hashes, occurrences: Hashes) -> Hashes:
    """Return those occurrences that are of one of the clues."""
    return occurrences.compress(_is_one_of(sorted_clues, occurrences[0]), axis=1)


def _is_one_of(sorted_clues: Hashes, hashes: Hashes) -> NDArray[np.bool_]:
    """Return for each hash whether it is one of the clues. `np.isin` would sort them all."""
    if not len(sorted_clues):
        return np.zeros(len(hashes), bool)
    nearest = sorted_clues.take(sorted_clues.searchsorted(hashes), mode="clip")
    return np.equal(nearest, hashes)


def _clues_among(words: Words) -> Hashes:
    """Return the occurrences of distinctive words, and of all runs."""
    _, first, word_numbers = np.unique(words.singles[0], return_index=True, return_inverse=True)
    distinctive = np.fromiter(map(is_distinctive, words.spellings(first)), bool, len(first))
    return np.hstack([words.singles.compress(distinctive[word_numbers], axis=1), words.runs])


def _by_text(occurrences: Hashes) -> CluesByText:
    clues = CluesByText(set)
    for clue, text_index in zip(*occurrences.tolist(), strict=True):
        clues[text_index].add(clue)
    return clues


@lru_cache(maxsize=50_000)
def is_distinctive(spelling: bytes) -> bool:
    """Return whether a single word is rare enough to be a clue."""
    word = spelling.decode()
    if word.isdigit():
        return bool(_UNROUND_NUMBER.fullmatch(word))
    is_name = len(word) >= _LEAST_NAME_CHARACTERS and _LIKE_A_NAME.search(word)
    return bool(is_name) and count_tokens(word) >= _LEAST_NAME_TOKENS


def _values(text: str) -> Iterator[str]:
    """Yield the values at any depth of a JSON object, or else the text itself."""
    pending: list[object] = [text]
    if text.startswith("{"):
        with suppress(ValueError, RecursionError):
            pending = [json.loads(text)]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
        else:
            yield str(value)
