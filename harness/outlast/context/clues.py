"""Clues: words that a model would hardly write unless it had just read them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from outlast.wire.tokenizers import count_tokens

Clue = str | tuple[str, ...]
"""A name, a number, or a run of words."""

_RUN = 8
_LEAST_NAME_CHARACTERS, _LEAST_NAME_TOKENS = 6, 3
_ESCAPE = re.compile(r"\\+[nrt]")
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"\d{2,}[1-9]")
_LIKE_A_NAME = re.compile(r"_[^\W_]|[a-z][A-Z]|[^\W\d_]\d|\d[^\W\d_]")


def clues_written(text: str) -> set[Clue]:
    """In a reply, or in the values of a call's arguments."""
    found: set[Clue] = set()
    for words in map(words_of, _values(text)):
        found.update(filter(_is_telling, set(words)), _runs(words))
    return found


def clues_among(wanted: set[Clue], text: str) -> set[Clue]:
    words = words_of(text)
    return wanted.intersection(words) | wanted.intersection(_runs(words))


def words_of(text: str) -> list[str]:
    """The same for a text and for that text inside JSON."""
    return _WORD.findall(_ESCAPE.sub(" ", text))


def _runs(words: list[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[start:] for start in range(_RUN)), strict=False)


@lru_cache(maxsize=50_000)
def _is_telling(word: str) -> bool:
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
