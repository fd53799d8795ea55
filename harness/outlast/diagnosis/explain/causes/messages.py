"""Finds why two requests' messages differ, starting at their first difference.

Throughout, `old` and `new` are the messages of the earlier and the later request from that
difference on, and `prefix` is the messages in front of it. A message's `key` identifies it exactly,
while its `content_hash` ignores how it is formatted. A note is text that the client adds
itself, such as a reminder or a recalled memory.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.diagnosis.explain.causes.texts import note_cause, removed_text, text_cause
from outlast.llm.prompt.difference import canonical, common_prefix
from outlast.llm.prompt.messages import SYSTEM_ROLES, Message
from outlast.llm.traffic.similarity import (
    SIMILAR,
    call_ids,
    content_hash,
    is_generated,
    is_only_reasoning,
    similarity,
)
from outlast.llm.traffic.summaries import asks_for_summary, is_summary, speaks_of_summary

_SUPERSEDED = re.compile(
    r"supersed|(newer|later|latest|recent) (read|copy|version|result)|stale|outdated|duplicate",
    re.I,
)
_PRUNED = re.compile(r"cleared|pruned|omitted|truncat|elided|removed|masked|compacted", re.I)
_LONGEST_STUB = 300
"""The most characters in a placeholder that replaces a tool result."""
_NOTE_CAUSES = (Cause.REMINDER, Cause.MEMORY)


def message_cause(before: Sequence[Message], after: Sequence[Message], index: int) -> Cause:
    """Return why the messages differ, given the `index` of their first difference.

    The checks run from the most specific evidence to the least, so their order matters.
    """
    old, new = before[index:], after[index:]
    if not new:
        return _dropped_cause(old, before[:index], new)
    if _follows_summary(old, new, after):
        return Cause.COMPACTION
    old_keys = [message.key for message in old]
    if new[0].key in old_keys:
        return _skipped_cause(old, old_keys.index(new[0].key), before[:index], new)
    if content_hash(old[0]) == content_hash(new[0]):
        return _reformatted_cause(old[0], new[0])
    if call_ids(old[0]) & call_ids(new[0]) and old[0].role == "tool":
        return _tool_result_cause(old[0], new[0], after, index)
    if old[0].role == new[0].role and (cause := _rewritten_cause(old[0], new)) in _NOTE_CAUSES:
        return cause
    old_hashes = [content_hash(message) for message in old]
    if content_hash(new[0]) in old_hashes:
        return _dropped_cause(old[: old_hashes.index(content_hash(new[0]))], before[:index], new)
    new_hashes = set(map(content_hash, new))
    lost = list(takewhile(lambda message: content_hash(message) not in new_hashes, old))
    if not lost:
        return _inserted_cause(new[0])
    if _is_compaction(old, new, lost):
        return Cause.COMPACTION
    if new[0].role == "assistant" and not any(map(is_generated, lost)):
        return _dropped_note_cause(lost[0], new, trailing=len(lost) == len(old))
    if new[0].role == "assistant" and len(lost) > 1 and not call_ids(old[0]) & call_ids(new[0]):
        return _dropped_cause(lost, before[:index], new)
    return _rewritten_cause(old[0], new) if old[0].role == new[0].role else Cause.EDITED


def _follows_summary(
    old: Sequence[Message], new: Sequence[Message], after: Sequence[Message]
) -> bool:
    """Return whether replies are gone, and a summary stands in their place.

    An agent may keep any of the messages around them, so this does not go by the first difference.
    """
    if old[0].role == "system":
        return False
    kept = set(map(content_hash, new))
    if all(content_hash(message) in kept for message in old if message.role == "assistant"):
        return False
    if asks_for_summary(old[-1]) and content_hash(old[-1]) not in kept:
        return any(map(is_summary, after))
    known = set(map(content_hash, old))
    inputs = takewhile(lambda message: message.role != "assistant", new)
    return any(is_summary(message) and content_hash(message) not in known for message in inputs)


def _skipped_cause(
    old: Sequence[Message], count: int, prefix: Sequence[Message], new: Sequence[Message]
) -> Cause:
    """Return the cause when `new` starts at what followed the first `count` messages of `old`."""
    old_counts, new_counts = (Counter(message.key for message in side) for side in (old, new))
    summarised = any(is_summary(message) for message in new if message.key not in old_counts)
    if summarised and any(
        message.role == "assistant" and new_counts[message.key] < old_counts[message.key]
        for message in old
    ):
        return Cause.COMPACTION
    if any(new_counts[message.key] < old_counts[message.key] for message in old[:count]):
        return _dropped_cause(old[:count], prefix, new)
    in_place = any(message.key == old[0].key for message in new[: len(old)])
    return Cause.REORDERED if in_place else Cause.MOVED


def _dropped_cause(
    dropped: Sequence[Message], prefix: Sequence[Message], new: Sequence[Message]
) -> Cause:
    """Return why the `dropped` messages are missing from between `prefix` and `new`."""
    if all(map(is_only_reasoning, dropped)):
        return Cause.REASONING
    if not any(map(is_generated, dropped)):
        cause = _dropped_note_cause(dropped[0], new, trailing=False)
        follows_system_prompt = all(message.role in SYSTEM_ROLES for message in prefix)
        # A later question that resembles the first is not the first one moved.
        lost_first_question = cause == Cause.MOVED and new[0].role == "assistant"
        window_slid = (
            (cause == Cause.EDITED or lost_first_question)
            and follows_system_prompt
            and dropped[0].role == "user"
        )
        return Cause.WINDOW if window_slid else cause
    replies_in_prefix = sum(message.role == "assistant" for message in prefix)
    answered = bool(prefix) and prefix[-1].role == "user" and not (new and new[0].calls)
    if all(map(call_ids, dropped)) and (replies_in_prefix or answered):
        return Cause.PRUNED
    return Cause.WINDOW if new and replies_in_prefix <= 1 else Cause.EDITED


def _dropped_note_cause(note: Message, new: Sequence[Message], *, trailing: bool) -> Cause:
    """Return why a note is gone from its place. `trailing` says that nothing after it survived."""
    candidates = [message for message in new[-3:] if message.role == note.role]
    if any(similarity(note.text, message.text) >= SIMILAR for message in candidates):
        return Cause.MOVED
    cause = note_cause(note.text.strip(), [])
    return Cause.REMINDER if trailing and cause == Cause.EDITED and note.role != "user" else cause


def _inserted_cause(inserted: Message) -> Cause:
    """Return why a new message was inserted in front of one that is still there."""
    if is_summary(inserted):
        return Cause.COMPACTION
    if inserted.role == "assistant":
        return Cause.MOVED
    return Cause.MEMORY if text_cause("", inserted.text) == Cause.MEMORY else Cause.EDITED


def _is_compaction(old: Sequence[Message], new: Sequence[Message], lost: Sequence[Message]) -> bool:
    """Return whether a summary replaced `lost`, the first messages of `old`, which are all gone."""
    old_counts, new_counts = (
        Counter(message.key for message in side if message.role == "assistant")
        for side in (old, new)
    )
    shortened = bool(old_counts - new_counts)
    if old[0].role in SYSTEM_ROLES and new[0].role in SYSTEM_ROLES:
        text = new[0].text
        line_start = text.rfind("\n", 0, common_prefix(old[0].text, text)) + 1
        return shortened and (speaks_of_summary(text[line_start:]) or is_summary(new[0]))
    if is_summary(new[0]):
        return shortened or is_summary(old[0])
    is_unrelated = new[0].role != "assistant" and similarity(old[0].text, new[0].text) < SIMILAR
    return is_unrelated and len(lost) > 1 and any(message.role == "assistant" for message in lost)


def _reformatted_cause(old: Message, new: Message) -> Cause:
    """Return how two messages differ when they have the same `content_hash`."""
    if old.reasoning != new.reasoning or _reasoning_details(old) != _reasoning_details(new):
        lost_text = len(new.reasoning) < len(old.reasoning)
        lost_details = _reasoning_details(old) and not _reasoning_details(new)
        return Cause.REASONING if lost_text or lost_details else Cause.EDITED
    if old.text != new.text:
        return Cause.WHITESPACE
    if call_ids(old) != call_ids(new):
        return Cause.CALL_IDS
    return Cause.ARGUMENTS if old.calls != new.calls else Cause.EDITED


def _reasoning_details(message: Message) -> object:
    return message.body.get("reasoning_details")


def _tool_result_cause(old: Message, new: Message, after: Sequence[Message], index: int) -> Cause:
    """Return why the result of a tool call changed. `new` is `after[index]`."""
    cause = _rewritten_cause(old, after[index:])
    added = new.text[common_prefix(old.text, new.text) :][:_LONGEST_STUB]
    shorter = len(new.text) < max(len(old.text), _LONGEST_STUB)
    if cause != Cause.EDITED or not shorter:
        return cause
    if _SUPERSEDED.search(added):
        return Cause.SUPERSEDED
    if _PRUNED.search(added):
        return Cause.PRUNED
    if len(new.text) > len(old.text) / 2 and added:
        return Cause.EDITED
    return Cause.SUPERSEDED if _is_called_again(after, index) else Cause.PRUNED


def _is_called_again(messages: Sequence[Message], index: int) -> bool:
    """Return whether the call that `messages[index]` answers is repeated later."""
    answered_id = messages[index].body.get("tool_call_id")
    earlier_calls = (call for message in reversed(messages[:index]) for call in message.calls)
    later_calls = (call for message in messages[index:] for call in message.calls)
    for call_id, name, arguments in earlier_calls:
        if call_id == answered_id:
            original = (name, canonical(arguments))
            return any((tool, canonical(text)) == original for _, tool, text in later_calls)
    return False


def _rewritten_cause(old: Message, new: Sequence[Message]) -> Cause:
    """Return why the message `old` was rewritten as the first message of `new`."""
    if sorted(old.calls) == sorted(new[0].calls) and old.calls != new[0].calls:
        return Cause.REORDERED
    cause = text_cause(old.text, new[0].text)
    if cause == Cause.EDITED and old.role != "assistant":
        note = removed_text(old.text, new[0].text)
        if note and (new[0].text or old.role != "tool"):
            later = [message.text for message in new[1:] if message.role != "assistant"]
            # A result that was only shortened is often there in full further down.
            return note_cause(note, later if old.role != "tool" else [])
    return cause
