"""How alike two texts or two messages are, in time that grows with their length."""

import re
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from outlast.io.read.fields import objects
from outlast.llm.prompt.difference import canonical, common_prefix
from outlast.llm.prompt.messages import Message

T = TypeVar("T")

SIMILAR = 0.8
_NUMBERS_AND_IDS = re.compile(r"\b[a-f]*\d[\da-f]*\b|\d+")
_SHORTEST_QUOTE = 12
_OPENING_TAG = re.compile(r"<([\w-]+)[^<>]*>")
_SUMMARY = re.compile(
    r"summary|summari[sz]ed|\bso far\b|compact(ed|ion)|\brecap|\bhand-?(over|off)|being continued"
    r"|(earlier|previous|prior|older)[ _](conversation|context|history|messages|turns)",
    re.I,
)
_REQUEST = re.compile(
    r"\b(write|give|make|produce|create|provide|generate|return|report|draft|please)\b[^.:\n]*$",
    re.I,
)
_SUMMARY_SHOWS_WITHIN = 400
_SEALED = ("compaction", "compaction_summary")
"""A provider's own summary, which may be encrypted."""


def common_ends(first: str, second: str) -> tuple[int, int]:
    """The lengths of the common prefix, and of the common suffix of what is left."""
    start = common_prefix(first, second)
    return start, common_prefix(first[start:][::-1], second[start:][::-1])


def squeezed(text: str) -> str:
    return "".join(text.split())


def without_notes(text: str) -> str:
    """Without a tagged block at either end, such as a reminder, unless nothing else is there."""
    core = text.strip()
    if (tag := _OPENING_TAG.match(core)) and f"</{tag[1]}>" in core:
        core = core.partition(f"</{tag[1]}>")[2].strip()
    if core.endswith(">") and (name := core.rpartition("</")[2][:-1]) and f"<{name}" in core:
        core = core.rpartition(f"<{name}")[0].strip()
    return core or text


def similarity(first: str, second: str) -> float:
    """From 0 to 1. A text is close to itself with a note added, or with other numbers in it."""
    if first == second:
        return 1.0
    short, long = sorted((squeezed(first), squeezed(second)), key=len)
    if not short:
        return 0.0
    if short == long:
        return 0.99
    ends = sum(common_ends(short, long))
    if short in long:
        # "Yes" is in many texts. It is the same message only if a whole note was set beside it.
        whole = {first.strip(), second.strip()} & {*first.split("\n")} & {*second.split("\n")}
        if len(short) >= _SHORTEST_QUOTE or whole:
            return 0.95 + 0.03 * len(short) / len(long)
    bare, whole_bare = _NUMBERS_AND_IDS.sub("", short), _NUMBERS_AND_IDS.sub("", long)
    if bare == whole_bare or (len(bare) >= _SHORTEST_QUOTE and bare in whole_bare):
        return 0.9 + 0.05 * ends / len(long)
    lines = set(first.split("\n")) & set(second.split("\n"))
    shared = sum(len(squeezed(line)) for line in lines)
    return 0.9 * min(1.0, 2 * max(ends, shared) / (len(short) + len(long)))


def remembered(function: Callable[[Message], T]) -> Callable[[Message], T]:
    """Work it out once for each message, and forget it with the message."""

    @wraps(function)
    def once(message: Message) -> T:
        if function not in message.memo:
            message.memo[function] = function(message)
        found: T = message.memo[function]
        return found

    return once


@remembered
def gist(message: Message) -> int:
    """What stays of a message when its ids, reasoning, spacing or key order change."""
    calls = tuple((name, canonical(arguments)) for _, name, arguments in message.calls)
    said = squeezed(message.text)
    return hash((message.role, said, calls)) if said or calls else hash(message.key)


@remembered
def call_ids(message: Message) -> frozenset[tuple[str, str]]:
    """The calls that it makes or answers."""
    names = [call[0] for call in message.calls] or [message.body.get("tool_call_id", "")]
    return frozenset((message.role, str(name)) for name in names if name)


@remembered
def is_summary(message: Message) -> bool:
    sealed = any(part.get("type") in _SEALED for part in objects(message.body.get("content")))
    return sealed or (not call_ids(message) and speaks_of_summary(message.text))


def speaks_of_summary(text: str) -> bool:
    """Whether it calls itself a summary. One that asks for a summary does not."""
    opening = text[:_SUMMARY_SHOWS_WITHIN]
    found = _SUMMARY.search(opening)
    return found is not None and not _REQUEST.search(opening[: found.start()])


def is_only_reasoning(message: Message) -> bool:
    return message.role == "assistant" and not message.text and not message.calls
