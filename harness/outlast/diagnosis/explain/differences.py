"""Lists the differences between two requests, in the order of the prompt.

The first difference is not always the one that broke the cache, because a provider may ignore it.
To find the next one, the earlier request is patched to match the later request at that point, and
the two are compared again.
"""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.change import Change, describe_change
from outlast.llm.prompt.difference import Difference, common_prefix, first_difference
from outlast.llm.prompt.messages import Message, Request
from outlast.llm.traffic.similarity import content_hash, is_only_reasoning

_FORMATTING_CAUSES = (Cause.ARGUMENTS, Cause.CALL_IDS, Cause.REASONING, Cause.WHITESPACE)
_MAX_DIFFERENCES = 8


class LayeredDifference(NamedTuple):
    """One difference between two requests, found after patching those in front of it."""

    before: Request
    """The earlier request, with the differences in front of this one patched."""
    difference: Difference
    change: Change
    kind: Hashable | None
    """A key shared with the same difference in other requests, or None if it cannot recur."""


def differences(before: Request, after: Request) -> Iterator[LayeredDifference]:
    """Yield the first few differences between two requests, in the order of the prompt."""
    return islice(_all_differences(before, after), _MAX_DIFFERENCES)


def _all_differences(before: Request | None, after: Request) -> Iterator[LayeredDifference]:
    while before is not None and (difference := first_difference(before, after)):
        change = describe_change(before, after, difference)
        kind, patched = _patch_difference(before, after, difference, change.cause)
        yield LayeredDifference(before, difference, change, kind)
        before = patched


def _patch_difference(
    before: Request, after: Request, difference: Difference, cause: Cause
) -> tuple[Hashable | None, Request | None]:
    """Return the difference's kind, and `before` patched to match `after` at that point.

    The patched request is None if the two requests cannot be lined up any further.
    """
    if difference.section == "params":
        old, new = before.cache_params, after.cache_params
        name = next(name for name in old | new if old.get(name) != new.get(name))
        params = {**before.params, name: new.get(name)}
        return (None if name == "model" else name), replace(before, params=params)
    index = difference.message
    if index is None:
        return (cause if cause == Cause.KEY_ORDER else None), replace(before, tools=after.tools)
    if index == len(after.messages):
        return None, None
    if cause in _FORMATTING_CAUSES:
        reformatted = _match_formatting(before, after)
        if reformatted != before.messages:
            return cause, replace(before, messages=reformatted)
    old_message, new_message = before.messages[index], after.messages[index]
    if old_message.role != new_message.role:
        return None, None
    if difference.section == "system":
        line, patched = _patch_line(old_message, new_message)
    else:
        line, patched = None, new_message
    kind = None if line is None else (index, line, cause)
    messages = (*before.messages[:index], patched, *before.messages[index + 1 :])
    return kind, replace(before, messages=messages)


def _match_formatting(before: Request, after: Request) -> tuple[Message, ...]:
    """Return the messages of `before`, each formatted as it is in `after`."""
    later_keys = {message.key for message in after.messages}
    remaining = [
        message
        for message in before.messages
        if message.key in later_keys or not is_only_reasoning(message)
    ]
    pairs = zip(remaining, after.messages, strict=False)
    matched = [new if content_hash(old) == content_hash(new) else old for old, new in pairs]
    return (*matched, *remaining[len(matched) :])


def _patch_line(old_message: Message, new_message: Message) -> tuple[int | None, Message]:
    """Return the first differing line's number, and the old message with that line updated."""
    old, new = (
        "\n".join(text for text, _ in message.parts) for message in (old_message, new_message)
    )
    number = old.count("\n", 0, common_prefix(old, new))
    lines, new_lines = old.split("\n"), new.split("\n")
    if lines[number] == new_lines[number] or lines[number + 1 :] == new_lines[number + 1 :]:
        return (number if len(lines) == len(new_lines) else None), new_message
    lines[number] = new_lines[number]
    # The text is split like the new message, or a part's end would be the next difference.
    parts = []
    for text, _ in new_message.parts[:-1]:
        length = text.count("\n") + 1
        parts.append("\n".join(lines[:length]))
        del lines[:length]
    content = [{"type": "text", "text": text} for text in (*parts, "\n".join(lines))]
    return number, Message.of(old_message.body | {"content": content})
