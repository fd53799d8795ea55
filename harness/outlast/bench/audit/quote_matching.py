"""Clues: words that a model would hardly write unless it had just read them."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Self

import numpy as np

from outlast.bench.audit.words import Hashes, Words, in_batches, mixed
from outlast.llm.prompt.tokenizers import count_tokens

Clue = int
"""The hash of a name, a number, or a run of words."""
Held = defaultdict[int, set[Clue]]
"""By the position of the text that holds them."""

_LEAST_NAME_CHARACTERS, _LEAST_NAME_TOKENS = 6, 3
_NUMBER = re.compile(r"\d{2,}[1-9]")
_LIKE_A_NAME = re.compile(r"_[^\W_]|[a-z][A-Z]|[^\W\d_]\d|\d[^\W\d_]")
_SPARSENESS = 16


class QuoteIndex:
    """The clues that are written, and that are first read in one of the `sources`.

    What is written are replies, or the values of a call's arguments.
    """

    def __init__(
        self, written: Sequence[str], read: Sequence[str], sources: Sequence[bool]
    ) -> None:
        values = [(at, value) for at, text in enumerate(written) for value in _values(text)]
        wanted = np.hstack([*map(_telling, in_batches([value for _, value in values]))])
        wanted[1] = np.array([at for at, _ in values], int)[wanted[1]]
        # Most of what is read falls through this, and needs no sorting.
        sieve = np.zeros(size := 1 << (len(wanted[0]) * _SPARSENESS).bit_length(), bool)
        sieve[wanted[0] & (size - 1)] = True
        batches = (part for words in in_batches(read) for part in (words.alone, words.runs))
        found = np.hstack([each.compress(sieve[each[0] & (size - 1)], 1) for each in batches])
        distinct, first = np.unique(found[0], return_index=True)
        self._clues = distinct[np.array(sources, bool)[found[1, first]]]
        self._wanted = self._among(wanted)
        self._clues = np.unique(self._wanted[0])
        self._found = self._among(found)

    def without_twins(self) -> Self:
        """Of those that stand in the very same texts, as a passage's runs do, one is left."""
        places = np.zeros(len(self._clues), np.int64)
        for side, (clues, holders) in enumerate((self._wanted, self._found), 1):
            np.add.at(places, self._clues.searchsorted(clues), mixed(mixed(2 * holders + side)))
        self._clues = self._clues[np.sort(np.unique(places, return_index=True)[1])]
        self._wanted, self._found = (self._among(each) for each in (self._wanted, self._found))
        return self

    def by_writer(self) -> Held:
        return _held(self._wanted)

    def by_holder(self) -> Held:
        return _held(self._found)

    def _among(self, found: Hashes) -> Hashes:
        if not len(self._clues):
            return found[:, :0]
        nearest = self._clues.take(self._clues.searchsorted(found[0]), mode="clip")
        return found.compress(nearest == found[0], 1)


def packed_clues(text: str) -> bytes:
    """All that it could hold, in little room, for `is_packed`."""
    words = Words([text])
    return bytes(words.alone[0].tobytes() + words.runs[0].tobytes())


def is_packed(clue: Clue, packed: bytes) -> bool:
    return clue.to_bytes(8, sys.byteorder, signed=True) in packed


def _telling(words: Words) -> Hashes:
    _, first, places = np.unique(words.alone[0], return_index=True, return_inverse=True)
    telling = np.fromiter(map(_is_telling, words.spelt(first)), bool, len(first))
    return np.hstack([words.alone.compress(telling[places], 1), words.runs])


def _held(found: Hashes) -> Held:
    held = Held(set)
    for clue, holder in zip(*found.tolist(), strict=True):
        held[holder].add(clue)
    return held


@lru_cache(maxsize=50_000)
def _is_telling(written: bytes) -> bool:
    word = written.decode()
    if word.isdigit():
        return bool(_NUMBER.fullmatch(word))
    is_name = len(word) >= _LEAST_NAME_CHARACTERS and _LIKE_A_NAME.search(word)
    return bool(is_name) and count_tokens(word) >= _LEAST_NAME_TOKENS


def _values(text: str) -> Iterator[str]:
    waiting: list[object] = [text]
    with suppress(ValueError, RecursionError):
        waiting = [json.loads(text)] if text.startswith("{") else waiting
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        else:
            yield str(value)
