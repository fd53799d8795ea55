"""Where the copies of one prompt differ."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_

from outlast.diagnosis.explain.causes.texts import changed_value
from outlast.diagnosis.prompts.sources import encoded
from outlast.llm.prompt.difference import common_prefix

_LONGEST_EXAMPLE = 100


@dataclass(frozen=True)
class VaryingSpan:
    kind: str
    """clock, random-id, path, counter or text."""
    bytes: int
    example: tuple[str, str]


def shared_prefix(texts: Sequence[bytes]) -> int:
    """Of all of them, and 0 for a text that has none to share with."""
    return common_prefix(min(texts), max(texts)) if len(texts) > 1 else 0


def lines_of(text: str) -> list[str]:
    """Each with a line end, the last too, so that they can be put in another order."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")]


def common_lines(texts: Sequence[str]) -> Counter[str]:
    """Those that every text holds, as often as all of them do."""
    return reduce(and_, (Counter(lines_of(text)) for text in texts))


def partition(text: str, chosen: Counter[str]) -> tuple[list[str], list[str]]:
    """The lines of `text` that are among `chosen`, and the others."""
    left = chosen.copy()
    inside: list[str] = []
    outside: list[str] = []
    for line in lines_of(text):
        left[line] -= 1
        (inside if left[line] >= 0 else outside).append(line)
    return inside, outside


def spots(copies: Sequence[str]) -> Iterator[VaryingSpan]:
    lines = [lines_of(copy) for copy in copies]
    if len(set(map(len, lines))) > 1:
        common = common_lines(copies)
        lines = [partition(copy, common)[1] for copy in copies]
    if len(set(map(len, lines))) > 1:
        lines = [["".join(own)] for own in lines]
    for versions in zip(*lines, strict=True):
        if len(set(versions)) > 1:
            yield from _in_line(versions)


def _in_line(versions: Sequence[str]) -> Iterator[VaryingSpan]:
    words = [re.findall(r"\S+|\s+", version) for version in versions]
    if len(set(map(len, words))) > 1:
        words = [[version] for version in versions]
    for at, variants in enumerate(zip(*words, strict=True)):
        if (other := next((i for i, v in enumerate(variants) if v != variants[0]), None)) is None:
            continue
        # The first copy's words on both sides, so that only this difference is looked at.
        lead, rest = "".join(words[0][max(0, at - 8) : at]), "".join(words[0][at + 1 : at + 9])
        first, second = variants[0], variants[other]
        kind = changed_value(lead + first + rest, lead + second + rest) or "text"
        long = max(len(first), len(second)) > _LONGEST_EXAMPLE
        start = max(0, common_prefix(first, second) - _LONGEST_EXAMPLE // 2) if long else 0
        example = (text[start : start + _LONGEST_EXAMPLE].strip() for text in (first, second))
        yield VaryingSpan(
            kind, _differing(list(map(encoded, variants))), (next(example), next(example))
        )


def _differing(variants: Sequence[bytes]) -> int:
    if len(set(map(len, variants))) == 1:
        return sum(len(set(column)) > 1 for column in zip(*variants, strict=True))
    start = shared_prefix(variants)
    end = shared_prefix([variant[start:][::-1] for variant in variants])
    return max(map(len, variants)) - start - end
