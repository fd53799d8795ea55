"""Hashes the words of texts, singly and in runs, so that quotations can be found.

A log has millions of words. All the work is therefore done on NumPy arrays, and a word does not
become a Python object.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, filterfalse

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.int64]

_RUN_LENGTH = 8
# The arrays of a batch of this size stay in the processor's cache.
_BATCH_CHARACTERS = 200_000
_ODD_MULTIPLIER = 0x1E3779B97F4A7C15
# A run's hash is the sum of its words' hashes, each times the weight of its place in the run.
_RUN_WEIGHTS = np.array([pow(_ODD_MULTIPLIER, place + 1, 1 << 63) for place in range(_RUN_LENGTH)])
_ESCAPED_WHITESPACE = re.compile(rb"\\\\*[nrt]")
_ASCII = bytes(range(128))
_PUNCTUATION_TO_SPACE = re.sub(rb"\W", b" ", _ASCII) + bytes(range(128, 256))


class Words:
    """The hashed words of some texts, which are numbered from `first_index`.

    A word consists of letters, digits and underscores, and has the same hash inside a JSON string.
    `singles` has a column for each word, and `runs` one for each run of eight. Both have two rows:
    the hash, and the index of the text.
    """

    def __init__(self, texts: Sequence[str], first_index: int = 0) -> None:
        pieces = [_words_and_spaces(text) for text in texts]
        # The padding lets eight bytes be read from the start of any word.
        self._data = b" ".join([b"", *pieces, b" " * 8])
        in_word = np.frombuffer(self._data, np.uint8) != ord(" ")
        edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
        self._starts, self._ends = edges[::2], edges[1::2]

        self._text_ends = [0, *accumulate(len(piece) + 1 for piece in pieces)]
        self._first_index = first_index
        self.hashes = self._hash_words()
        """The hash of each word."""
        self.run_hashes = self.hashes[:0]
        """The hash of the run that starts at each word, even if it ends in the next text."""
        if len(self.hashes) >= _RUN_LENGTH:
            self.run_hashes = np.correlate(self.hashes, _RUN_WEIGHTS)

    @cached_property
    def singles(self) -> Hashes:
        words_per_text = np.diff(self._starts.searchsorted(self._text_ends))
        text_of_word = np.arange(len(words_per_text)).repeat(words_per_text) + self._first_index
        return np.array([self.hashes, text_of_word])

    @cached_property
    def runs(self) -> Hashes:
        # A run must end in the text in which it starts.
        text_of_word, reach = self.singles[1], _RUN_LENGTH - 1
        starts = np.flatnonzero(text_of_word[reach:] == text_of_word[:-reach])
        return np.array([self.run_hashes[starts], text_of_word[starts]])

    def spellings(self, positions: NDArray[np.intp]) -> Iterator[bytes]:
        """Yield the words at these columns of `singles`, in UTF-8."""
        spans = map(slice, self._starts[positions].tolist(), self._ends[positions].tolist())
        return map(self._data.__getitem__, spans)

    def _hash_words(self) -> Hashes:
        """Return each word's hash. A word of up to 16 bytes is read as one or two integers."""
        integer_at: Hashes = np.ndarray(len(self._data) - 7, "<i8", self._data, strides=(1,))
        sizes = self._ends - self._starts
        # The shift discards the bytes that follow a short word.
        numbers = integer_at[self._starts] << 8 * np.maximum(8 - sizes, 0)
        over_8 = np.flatnonzero(sizes > 8)
        last_8_bytes = integer_at[self._ends[over_8] - 8]
        numbers[over_8] += scrambled(scrambled(last_8_bytes) + sizes[over_8])
        over_16 = np.flatnonzero(sizes > 16)
        numbers[over_16] = np.fromiter(map(hash, self.spellings(over_16)), np.int64, len(over_16))
        return scrambled(numbers)


def scrambled(numbers: Hashes) -> Hashes:
    """Return hashes in which every byte depends on every other, so that their sums differ too."""
    once = (numbers.byteswap() * _ODD_MULTIPLIER).byteswap()
    twice: Hashes = (once * _ODD_MULTIPLIER).byteswap()
    return twice


def in_batches(texts: Sequence[str]) -> Iterator[Words]:
    """Yield the words of the texts a batch at a time. Each text keeps its index in `texts`."""
    start = characters = 0
    for end, text in enumerate(texts, 1):
        characters += len(text)
        if characters > _BATCH_CHARACTERS:
            yield Words(texts[start:end], start)
            start = end
            characters = 0
    yield Words(texts[start:], start)


def _words_and_spaces(text: str) -> bytes:
    """Return the text in UTF-8, with a space in place of all that is no part of a word."""
    data = text.encode(errors="replace")
    if b"\\" in data:
        data = _ESCAPED_WHITESPACE.sub(b" ", data)
    if not text.isascii():
        non_ascii = set(data.translate(None, _ASCII).decode())
        for symbol in filterfalse(str.isalnum, non_ascii):
            data = data.replace(symbol.encode(), b" ")
    return data.translate(_PUNCTUATION_TO_SPACE)
