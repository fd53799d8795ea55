"""Finds where the copies of one prompt differ, and what kind of value differs there."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass
from functools import reduce
from operator import and_

from outlast.diagnosis.explain.causes.texts import changed_value
from outlast.diagnosis.prompts.sources import encoded
from outlast.llm.prompt.difference import common_prefix

_LONGEST_EXAMPLE = 100
_CONTEXT_PIECES = 8
"""How many words and spaces on each side of a difference help to tell its kind."""


@dataclass(frozen=True)
class VaryingSpan:
    """One place where copies differ, with the text of two of them as an example."""

    kind: str
    """The kind of value: clock, random-id, path, counter or text."""
    bytes: int
    example: tuple[str, str]


def shared_prefix(texts: Sequence[bytes]) -> int:
    """Return the length of the prefix that all the texts share. A single text shares nothing."""
    return common_prefix(min(texts), max(texts)) if len(texts) > 1 else 0


def lines_of(text: str) -> list[str]:
    """Return the lines, each with a newline, even the last, so that they can be reordered."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def common_lines(texts: Sequence[str]) -> Counter[str]:
    """Return the lines that every text holds, each counted as often as all the texts hold it."""
    return reduce(and_, (Counter(lines_of(text)) for text in texts))


def partition(text: str, chosen: Counter[str]) -> tuple[list[str], list[str]]:
    """Return the lines of `text` that are among `chosen`, and the other lines."""
    remaining = chosen.copy()
    inside: list[str] = []
    outside: list[str] = []
    for line in lines_of(text):
        remaining[line] -= 1
        (inside if remaining[line] >= 0 else outside).append(line)
    return inside, outside


def varying_spans(copies: Sequence[str]) -> Iterator[VaryingSpan]:
    """Yield each place where the copies differ, comparing them line by line.

    If their lines do not pair up, the common lines are set aside. If the rest still do not pair
    up, they are compared as one text.
    """
    lines_by_copy = [lines_of(copy) for copy in copies]
    if not _same_length(lines_by_copy):
        common = common_lines(copies)
        lines_by_copy = [partition(copy, common)[1] for copy in copies]
    if not _same_length(lines_by_copy):
        lines_by_copy = [["".join(lines)] for lines in lines_by_copy]
    for versions in zip(*lines_by_copy, strict=True):
        if len(set(versions)) > 1:
            yield from _spans_in_line(versions)


def _spans_in_line(versions: Sequence[str]) -> Iterator[VaryingSpan]:
    """Yield each word that differs between versions of a line, or the line if they do not align."""
    pieces = [re.findall(r"\S+|\s+", version) for version in versions]
    if not _same_length(pieces):
        pieces = [[version] for version in versions]
    for index, variants in enumerate(zip(*pieces, strict=True)):
        first = variants[0]
        second = next((variant for variant in variants if variant != first), None)
        if second is None:
            continue
        # Both variants get the first copy's context, so that only this difference is classified.
        before = "".join(pieces[0][max(0, index - _CONTEXT_PIECES) : index])
        after = "".join(pieces[0][index + 1 : index + 1 + _CONTEXT_PIECES])
        yield VaryingSpan(
            kind=changed_value(before + first + after, before + second + after) or "text",
            bytes=_differing_bytes([encoded(variant) for variant in variants]),
            example=_example(first, second),
        )


def _example(first: str, second: str) -> tuple[str, str]:
    """Return both variants, cut to the part around their first difference if they are long."""
    start = 0
    if max(len(first), len(second)) > _LONGEST_EXAMPLE:
        start = max(0, common_prefix(first, second) - _LONGEST_EXAMPLE // 2)
    end = start + _LONGEST_EXAMPLE
    return first[start:end].strip(), second[start:end].strip()


def _differing_bytes(variants: Sequence[bytes]) -> int:
    """Count the bytes that differ. Variants of unequal length differ but for their common ends."""
    if _same_length(variants):
        return sum(len(set(column)) > 1 for column in zip(*variants, strict=True))
    prefix = shared_prefix(variants)
    suffix = shared_prefix([variant[prefix:][::-1] for variant in variants])
    return max(map(len, variants)) - prefix - suffix


def _same_length(sequences: Sequence[Sized]) -> bool:
    return len(set(map(len, sequences))) <= 1
