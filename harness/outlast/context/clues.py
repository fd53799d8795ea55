"""Clues: words that a model would hardly write unless it had just read them."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import filterfalse
from typing import TYPE_CHECKING

from outlast.wire.tokenizers import count_tokens

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Clue = int
"""The hash of a name, a number, or a run of words. It holds within one process."""

_RUN, _SPARSENESS = 8, 8
_PLACES = [pow(0x9E3779B97F4A7C15, place, 1 << 63) for place in range(1, _RUN + 1)]
_LEAST_NAME_CHARACTERS, _LEAST_NAME_TOKENS = 6, 3
_ESCAPE = re.compile(r"\\\\*[nrt]")
_ASCII = bytes(range(128))
_SIGNS_BLANKED = re.sub(rb"\W", b" ", _ASCII) + bytes(range(128, 256))
_NUMBER = re.compile(r"\d{2,}[1-9]")
_LIKE_A_NAME = re.compile(r"_[^\W_]|[a-z][A-Z]|[^\W\d_]\d|\d[^\W\d_]")


def clues_written(text: str) -> set[Clue]:
    """In a reply, or in the values of a call's arguments."""
    found: set[Clue] = set()
    for words in map(_words, _values(text)):
        found.update(map(hash, filter(_is_telling, set(words))))
        if len(words) >= _RUN:
            found.update(_hashes(words)[len(words) :].tolist())
    return found


class Sought:
    """Clues to look for in many texts."""

    def __init__(self, clues: set[Clue]) -> None:
        import numpy as np

        self.clues = clues
        """They may become fewer."""
        self._mask = (1 << (len(clues) * _SPARSENESS).bit_length()) - 1
        # Most of a text's words and runs fall through it, at no cost in Python.
        self._sieve = np.zeros(self._mask + 1, bool)
        self._sieve[np.fromiter(clues, np.int64, len(clues)) & self._mask] = True

    def among(self, text: str) -> set[Clue]:
        if len(words := _words(text)) < _RUN:
            return self.clues.intersection(map(hash, words))
        hashes = _hashes(words)
        return self.clues.intersection(hashes[self._sieve.take(hashes & self._mask)].tolist())


def packed_clues(text: str) -> bytes:
    """All that it could hold, in little room, for `is_packed`."""
    return _hashes(_words(text)).tobytes()


def is_packed(clue: Clue, packed: bytes) -> bool:
    return clue.to_bytes(8, sys.byteorder, signed=True) in packed


def _words(text: str) -> list[bytes]:
    """Its runs of letters, digits and underscores. The same for that text inside JSON."""
    text = _ESCAPE.sub(" ", text) if "\\" in text else text
    if not text.isascii():
        data = text.encode(errors="replace")
        text = data.decode()
        for sign in filterfalse(str.isalnum, set(data.translate(None, _ASCII).decode())):
            text = text.replace(sign, " ")
    # A regular expression takes four times as long, and a log's every word comes through here.
    return text.encode().translate(_SIGNS_BLANKED).split()


def _hashes(words: list[bytes]) -> "NDArray[np.int64]":
    """Of each word, and then of each run."""
    import numpy as np

    own = np.fromiter(map(hash, words), np.int64, len(words))
    if len(words) < _RUN:
        return own
    return np.concatenate([own, np.correlate(own, np.array(_PLACES, np.int64))])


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
