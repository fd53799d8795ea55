"""Why the messages from the first difference on are not what they were."""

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
    gist,
    is_only_reasoning,
    is_summary,
    similarity,
    speaks_of_summary,
)

_SUPERSEDED = re.compile(
    r"supersed|(newer|later|latest|recent) (read|copy|version|result)|stale|outdated|duplicate",
    re.I,
)
_PRUNED = re.compile(r"cleared|pruned|omitted|truncat|elided|removed|masked|compacted", re.I)
_LONGEST_STUB = 300
_NOTES = (Cause.REMINDER, Cause.MEMORY)


def message_cause(before: Sequence[Message], after: Sequence[Message], at: int) -> Cause:
    old, new = before[at:], after[at:]
    if not new:
        return _dropped(old, before[:at], new)
    keys = [message.key for message in old]
    if new[0].key in keys:
        return _passed_over(old, keys.index(new[0].key), before[:at], new)
    if gist(old[0]) == gist(new[0]):
        return _respelt(old[0], new[0])
    if call_ids(old[0]) & call_ids(new[0]) and old[0].role == "tool":
        return _result_cause(old[0], new[0], after, at)
    if old[0].role == new[0].role and (cause := _rewritten(old[0], new)) in _NOTES:
        return cause
    gists = [gist(message) for message in old]
    if gist(new[0]) in gists:
        return _dropped(old[: gists.index(gist(new[0]))], before[:at], new)
    held = set(map(gist, new))
    lost = list(takewhile(lambda message: gist(message) not in held, old))
    if not lost:
        return _displaced(new[0])
    if _compacts(old, new, lost):
        return Cause.COMPACTION
    if new[0].role == "assistant" and all(m.role not in ("assistant", "tool") for m in lost):
        return _note_dropped(lost[0], new, trailing=len(lost) == len(old))
    if new[0].role == "assistant" and len(lost) > 1 and not call_ids(old[0]) & call_ids(new[0]):
        return _dropped(lost, before[:at], new)
    return _rewritten(old[0], new) if old[0].role == new[0].role else Cause.EDITED


def _passed_over(
    old: Sequence[Message], count: int, above: Sequence[Message], new: Sequence[Message]
) -> Cause:
    """`new` opens with what followed the first `count` of `old`."""
    had, has = (Counter(message.key for message in side) for side in (old, new))
    summarised = any(is_summary(message) for message in new if message.key not in had)
    if summarised and any(m.role == "assistant" and has[m.key] < had[m.key] for m in old):
        return Cause.COMPACTION
    if any(has[message.key] < had[message.key] for message in old[:count]):
        return _dropped(old[:count], above, new)
    in_place = any(message.key == old[0].key for message in new[: len(old)])
    return Cause.REORDERED if in_place else Cause.MOVED


def _dropped(dropped: Sequence[Message], above: Sequence[Message], new: Sequence[Message]) -> Cause:
    """`dropped` no longer stands between `above` and `new`."""
    if all(map(is_only_reasoning, dropped)):
        return Cause.REASONING
    if all(message.role not in ("assistant", "tool") for message in dropped):
        cause = _note_dropped(dropped[0], new, trailing=False)
        opened = all(message.role in SYSTEM_ROLES for message in above)
        # A later question that resembles the first is not the first one moved.
        beheaded = cause == Cause.MOVED and new[0].role == "assistant"
        slid = (cause == Cause.EDITED or beheaded) and opened and dropped[0].role == "user"
        return Cause.WINDOW if slid else cause
    turns_above = sum(message.role == "assistant" for message in above)
    answered = bool(above) and above[-1].role == "user" and not (new and new[0].calls)
    if all(map(call_ids, dropped)) and (turns_above or answered):
        return Cause.PRUNED
    return Cause.WINDOW if new and turns_above <= 1 else Cause.EDITED


def _note_dropped(note: Message, new: Sequence[Message], *, trailing: bool) -> Cause:
    """A message of the client's own is gone from its place."""
    rivals = [message for message in new[-3:] if message.role == note.role]
    if any(similarity(note.text, message.text) >= SIMILAR for message in rivals):
        return Cause.MOVED
    cause = note_cause(note.text.strip(), [])
    return Cause.REMINDER if trailing and cause == Cause.EDITED and note.role != "user" else cause


def _displaced(inserted: Message) -> Cause:
    """Something new stands where a message that is still there stood."""
    if is_summary(inserted):
        return Cause.COMPACTION
    if inserted.role == "assistant":
        return Cause.MOVED
    return Cause.MEMORY if text_cause("", inserted.text) == Cause.MEMORY else Cause.EDITED


def _compacts(old: Sequence[Message], new: Sequence[Message], lost: Sequence[Message]) -> bool:
    """`lost` is the start of `old`, of which nothing is left."""
    had, has = (Counter(m.key for m in side if m.role == "assistant") for side in (old, new))
    shortened = bool(had - has)
    if old[0].role in SYSTEM_ROLES and new[0].role in SYSTEM_ROLES:
        text = new[0].text
        line_start = text.rfind("\n", 0, common_prefix(old[0].text, text)) + 1
        return shortened and (speaks_of_summary(text[line_start:]) or is_summary(new[0]))
    if is_summary(new[0]):
        return shortened or is_summary(old[0])
    unlike = new[0].role != "assistant" and similarity(old[0].text, new[0].text) < SIMILAR
    return unlike and len(lost) > 1 and any(message.role == "assistant" for message in lost)


def _respelt(old: Message, new: Message) -> Cause:
    """They say the same."""
    if old.reasoning != new.reasoning or _sealed(old) != _sealed(new):
        stripped = len(new.reasoning) < len(old.reasoning) or (not _sealed(new) and _sealed(old))
        return Cause.REASONING if stripped else Cause.EDITED
    if old.text != new.text:
        return Cause.WHITESPACE
    if call_ids(old) != call_ids(new):
        return Cause.CALL_IDS
    return Cause.ARGUMENTS if old.calls != new.calls else Cause.EDITED


def _sealed(message: Message) -> object:
    return message.body.get("reasoning_details")


def _result_cause(old: Message, new: Message, after: Sequence[Message], at: int) -> Cause:
    cause = _rewritten(old, after[at:])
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
    return Cause.SUPERSEDED if _called_again(after, at) else Cause.PRUNED


def _called_again(messages: Sequence[Message], at: int) -> bool:
    answered = messages[at].body.get("tool_call_id")
    calls = (call for message in reversed(messages[:at]) for call in message.calls)
    asked = next(((name, canonical(text)) for id_, name, text in calls if id_ == answered), None)
    later = (call for message in messages[at:] for call in message.calls)
    return any((name, canonical(text)) == asked for _, name, text in later)


def _rewritten(old: Message, new: Sequence[Message]) -> Cause:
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
