"""Texts as the hashes of their words. A log has millions, so none becomes an object."""

import re
from collections.abc import Iterator, Sequence
from itertools import filterfalse

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.int64]

RUN = 8
"""Words in a row."""
_BATCH = 200_000  # characters; its arrays stay in the processor's cache
_ODD = 0x1E3779B97F4A7C15
_PLACES = np.array([pow(_ODD, place + 1, 1 << 63) for place in range(RUN)])
_ESCAPE = re.compile(rb"\\\\*[nrt]")
_ASCII = bytes(range(128))
_SIGNS_BLANKED = re.sub(rb"\W", b" ", _ASCII) + bytes(range(128, 256))


class Words:
    """A word is letters, digits and underscores, and is the same inside JSON.

    `alone` and `runs` have two rows: the hashes, and the number of the text that holds each.
    """

    def __init__(self, texts: Sequence[str], first_number: int = 0) -> None:
        pieces = [*map(_blanked, texts)]
        self._data = data = b" ".join([b"", *pieces, b" " * 8])
        in_word = np.frombuffer(data, np.uint8) != ord(" ")
        edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
        self._starts, self._ends = edges[::2], edges[1::2]
        text_ends = np.cumsum([0, *(len(piece) + 1 for piece in pieces)])
        counts = np.diff(np.searchsorted(self._starts, text_ends))
        holders = np.repeat(np.arange(len(texts)) + first_number, counts)
        hashes = self._hashes()
        self.alone = np.stack([hashes, holders])
        within_one = np.flatnonzero(holders[RUN - 1 :] == holders[: 1 - RUN])
        runs = np.correlate(hashes, _PLACES)[within_one] if len(within_one) else within_one
        self.runs = np.stack([runs, holders[within_one]])

    def spelt(self, positions: NDArray[np.intp]) -> Iterator[bytes]:
        spans = map(slice, self._starts[positions].tolist(), self._ends[positions].tolist())
        return map(self._data.__getitem__, spans)

    def _hashes(self) -> Hashes:
        """A word of up to 16 bytes is read as two numbers."""
        eights: Hashes = np.ndarray(len(self._data) - 7, "<i8", self._data, strides=(1,))
        sizes = self._ends - self._starts
        numbers = eights[self._starts] << 8 * (8 - sizes).clip(0)
        long, longer = np.flatnonzero(sizes > 8), np.flatnonzero(sizes > 16)
        numbers[long] += mixed(mixed(eights[self._ends[long] - 8]) + sizes[long])
        numbers[longer] = np.fromiter(map(hash, self.spelt(longer)), np.int64, len(longer))
        return mixed(numbers)


def mixed(numbers: Hashes) -> Hashes:
    """Every byte reaches every other, so that sums of different numbers differ."""
    result: Hashes = ((numbers.byteswap() * _ODD).byteswap() * _ODD).byteswap()
    return result


def in_batches(texts: Sequence[str]) -> Iterator[Words]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        if (size := size + len(text)) > _BATCH:
            yield Words(texts[start:end], start)
            start, size = end, 0
    yield Words(texts[start:], start)


def _blanked(text: str) -> bytes:
    """With a space for all that is no part of a word."""
    data = text.encode(errors="replace")
    data = _ESCAPE.sub(b" ", data) if b"\\" in data else data
    if not text.isascii():
        for sign in filterfalse(str.isalnum, set(data.translate(None, _ASCII).decode())):
            data = data.replace(sign.encode(), b" ")
    return data.translate(_SIGNS_BLANKED)
