"""Encodes and decodes a call's `layout`: the kind and size of each entry of its prompt.

The first entry is the list of tools, and the others are the messages. A layout is a line of words,
such as `0:4 t90+r35 f1200`. A word is either a slice of the entries of the conversation's previous
call, or one new entry, given as a letter and a count of tokens for each kind of text in it.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

ContentKind = Literal[
    "system", "tools", "user", "replies", "reasoning", "file_reads", "tool_output", "summaries"
]
PromptEntry = Mapping[ContentKind, int]
"""The tokens of one message, or of the list of tools, by kind."""

LETTERS: dict[ContentKind, str] = {
    "system": "s",
    "tools": "d",
    "user": "u",
    "replies": "r",
    "reasoning": "t",
    "file_reads": "f",
    "tool_output": "o",
    "summaries": "m",
}
_KINDS = {letter: kind for kind, letter in LETTERS.items()}
_PART = rf"[{''.join(_KINDS)}][0-9]{{1,12}}"
_WORD = re.compile(rf"[0-9]{{1,9}}:[0-9]{{1,9}}|{_PART}(\+{_PART})*")


def encode_layout(words: Iterable[slice | PromptEntry]) -> str:
    """Return the layout that consists of these slices and new entries."""
    return " ".join(map(_encode_word, words))


def decode_layout(layout: str, previous: Sequence[PromptEntry]) -> list[PromptEntry] | None:
    """Return a prompt's entries, or None if the layout is damaged or needs more than `previous`."""
    entries: list[PromptEntry] = []
    for word in layout.split(" "):
        if not _WORD.fullmatch(word):
            return None
        if ":" in word:
            start, stop = map(int, word.split(":"))
            if stop > len(previous):
                return None
            entries += previous[start:stop]
        else:
            entries.append({_KINDS[part[0]]: int(part[1:]) for part in word.split("+")})
    return entries


def adds_kind(layout: str, kind: ContentKind) -> bool:
    """Return whether one of the layout's new entries holds this kind of text."""
    return LETTERS[kind] in layout


def _encode_word(word: slice | PromptEntry) -> str:
    if isinstance(word, slice):
        return f"{word.start}:{word.stop}"
    return "+".join([f"{LETTERS[kind]}{tokens}" for kind, tokens in word.items()])
