"""The differences between two requests, one behind the other, as a provider may overlook some."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.change import Change, describe_change
from outlast.llm.prompt.difference import Difference, common_prefix, first_difference
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.traffic.similarity import gist, is_only_reasoning

_RESPELLINGS = (Cause.ARGUMENTS, Cause.CALL_IDS, Cause.REASONING, Cause.WHITESPACE)
_MOST = 8


class LayeredDifference(NamedTuple):
    before: Request
    """The earlier request, with the differences in front of this one evened out."""
    difference: Difference
    change: Change
    kind: Hashable | None
    """What it has in common with its like in other requests, if it can have any."""


def differences(before: Request, after: Request) -> Iterator[LayeredDifference]:
    return islice(_differences(before, after), _MOST)


def _differences(before: Request | None, after: Request) -> Iterator[LayeredDifference]:
    while before is not None and (difference := first_difference(before, after)):
        change = describe_change(before, after, difference)
        kind, evened = _evened(before, after, difference, change.cause)
        yield LayeredDifference(before, difference, change, kind)
        before = evened


def _evened(
    before: Request, after: Request, difference: Difference, cause: Cause
) -> tuple[Hashable | None, Request | None]:
    """The difference's kind, and `before` without it, unless the two cannot be lined up."""
    if difference.section == "params":
        old, new = before.cache_params, after.cache_params
        name = next(name for name in old | new if old.get(name) != new.get(name))
        params = {**before.params, name: new.get(name)}
        return None if name == "model" else name, replace(before, params=params)
    if (index := difference.message) is None:
        return cause if cause == Cause.KEY_ORDER else None, replace(before, tools=after.tools)
    if index == len(after.messages):
        return None, None
    if cause in _RESPELLINGS and (respelt := _respelt(before, after)) != before.messages:
        return cause, replace(before, messages=respelt)
    was, now = before.messages[index], after.messages[index]
    if was.role != now.role:
        return None, None
    line, evened = _line_evened(was, now) if difference.section == "system" else (None, now)
    messages = (*before.messages[:index], evened, *before.messages[index + 1 :])
    return None if line is None else (index, line, cause), replace(before, messages=messages)


def _respelt(before: Request, after: Request) -> tuple[Message, ...]:
    """The messages of `before`, each as `after` writes it."""
    kept = {message.key for message in after.messages}
    held = [m for m in before.messages if m.key in kept or not is_only_reasoning(m)]
    pairs = zip(held, after.messages, strict=False)
    same = [new if gist(old) == gist(new) else old for old, new in pairs]
    return (*same, *held[len(same) :])


def _line_evened(was: Message, now: Message) -> tuple[int | None, Message]:
    """The number of the first line that differs, and `was` with that line as `now` has it."""
    old, new = ("\n".join(text for text, _ in message.parts) for message in (was, now))
    number = old.count("\n", 0, common_prefix(old, new))
    lines, others = old.split("\n"), new.split("\n")
    if lines[number] == others[number] or lines[number + 1 :] == others[number + 1 :]:
        return number if len(lines) == len(others) else None, now
    lines[number] = others[number]
    # Cut into the parts of `now`, so that the next difference is not just where a part ends.
    parts = []
    for text, _ in now.parts[:-1]:
        length = text.count("\n") + 1
        parts.append("\n".join(lines[:length]))
        del lines[:length]
    content = [{"type": "text", "text": text} for text in (*parts, "\n".join(lines))]
    return number, Message.of(was.body | {"content": content})
