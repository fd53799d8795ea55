"""Finds why a message's text changed between two requests.

Patterns recognise the usual culprits at the first difference: a value that varies (a time, an id, a
path or a counter), a block of recalled memory, or a reminder that was taken out.
"""

import re

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.llm.prompt.difference import canonical, common_prefix
from outlast.llm.traffic.similarity import common_ends, without_whitespace

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_TIME = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m\b)?(?:z|[+-]\d\d:?\d\d)?"
_CLOCK = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?(?:t{_TIME})?|\b\d\d?[/.]\d\d?[/.]\d{{4}}|(?<![\d.]){_TIME}"
    rf"|\b{_MONTH} {_DAY}\b(?:,? \d{{4}})?|\b{_DAY} {_MONTH}(?:,? \d{{4}})?|\b\d{{8}}t\d{{6}}z?"
    r"|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b"
    r"|\b1[5-9]\d{8}(?:\d{3}|\.\d+)?\b"
)
_RANDOM_ID = (
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
    r"|(?<![a-z\d])(?:(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{5,}|(?=[a-z]*\d+[a-z])[a-z\d]{8,}|\d{9,})"
    r"(?![a-z\d])"
)
_PATH = r"(?<![\w<])(?:[a-z]:\\|~?/|\.\.?/|[\w.-]+/(?=[\w.-]*[a-z]))[\w.@+-]+(?:[/\\][\w.@+-]*)*"
_NUMBER = r"\d+(?:[.,]\d+)*"
_VALUE_PATTERNS = {
    Cause.CLOCK: re.compile(_CLOCK, re.I),
    Cause.RANDOM_ID: re.compile(_RANDOM_ID, re.I),
    Cause.PATH: re.compile(_PATH, re.I),
    Cause.COUNTER: re.compile(_NUMBER),
}
_COUNTER_WORDS = re.compile(
    r"(turn|step|count(er)?|iteration|request|attempt|call|round|message|seq)s?\b[\W_]*(number\W*)?\d"
    r"|remaining|\bleft\b|\bused\b|elapsed|budget|so far|\d of \d|\d/\d|#\d",
    re.I,
)
_MEMORY = re.compile(
    r"memor(y|ies)|recall|retriev|remember(ed|s)|user[ _]profile"
    r"|(relevant|related|known)[ _](context|notes|documents|facts|snippets)",
    re.I,
)
_LEADING_LABEL = re.compile(r"\A\s*(<[^<>\n]+>|#+ .*|\[[^\]\n]*\]|[^:\n]{1,60}:)")
_BLOCK_START = re.compile(r"^[ \t]*(</?[\w -]+[^<>\n]*>|#+ .*|\[.*\]$|.{1,80}:(?=\s*$))", re.M)
_REMINDER = re.compile(
    r"reminder|\bplan(ning)? (mode|only)|\A<([\w-]+)[^>]*>.*</\3>\Z", re.I | re.S
)
_THINKING = re.compile(r"<(think|thinking|reasoning)>")
_LONGEST_REMINDER = 2_500
_LINE_REACH = 200
"""How many characters of a line are read on each side of a change."""
_BLOCK_REACH = 4_000
"""How many characters above a change are searched for the label of its block."""
_COUNTER_REACH = 30
"""How many characters on each side of a number are searched for words about counting."""
_SAME_AFTER_VALUE = 12
"""How many characters after a value must match for the value alone to have changed."""


def text_cause(old: str, new: str) -> Cause:
    """Return why `old` became `new`, or `edited` if no pattern explains it."""
    if without_whitespace(old) == without_whitespace(new):
        return Cause.EDITED if old == new else Cause.WHITESPACE
    if old.lstrip().startswith(("{", "[")) and canonical(old) == canonical(new):
        return Cause.KEY_ORDER
    if _THINKING.search(old) and not _THINKING.search(new):
        return Cause.REASONING
    value = changed_value(old, new)
    if value in (None, Cause.COUNTER) and _in_memory_block(old, new):
        return Cause.MEMORY
    return value or Cause.EDITED


def changed_value(old: str, new: str) -> Cause | None:
    """Return the kind of value at the first difference, or None if more than a value changed."""
    offset = common_prefix(old, new)
    start = max(old.rfind("\n", 0, offset) + 1, offset - _LINE_REACH)
    lines = [text[start : offset + _LINE_REACH].split("\n", 1)[0] for text in (old, new)]
    for cause, pattern in _VALUE_PATTERNS.items():
        old_value, new_value = (_match_at(pattern, line, offset - start) for line in lines)
        if old_value and new_value and old_value[0] != new_value[0]:
            same_context = _text_after(old_value) == _text_after(new_value)
            if same_context and (cause != Cause.COUNTER or _is_counter(old_value, new_value)):
                return cause
    return None


def removed_text(old: str, new: str) -> str:
    """Return the one piece that was cut from `old` to leave `new`, or "" if there is none."""
    new = new.strip()
    if new in old:
        return old.replace(new, "", 1).strip()
    old = old.strip()
    prefix_length, suffix_length = common_ends(old, new)
    if prefix_length + suffix_length != len(new):
        return ""
    return old[prefix_length : len(old) - suffix_length].strip()


def note_cause(note: str, later_texts: list[str]) -> Cause:
    """Return whether a note that is gone was a memory, a reminder, or neither (`edited`)."""
    opening = note[:_LINE_REACH]
    first_line = opening.split("\n", 1)[0]
    if _MEMORY.search(first_line) and "reminder" not in opening.lower():
        return Cause.MEMORY
    moved_to_later_message = len(note) <= _LONGEST_REMINDER and any(
        note in text for text in later_texts
    )
    return Cause.REMINDER if moved_to_later_message or _REMINDER.search(note) else Cause.EDITED


def _match_at(pattern: re.Pattern[str], line: str, offset: int) -> re.Match[str] | None:
    return next(
        (match for match in pattern.finditer(line) if match.start() <= offset <= match.end()), None
    )


def _text_after(value: re.Match[str]) -> str:
    """Return the few characters after a value, with other values masked, as they may vary too."""
    text = value.string[value.end() :]
    for pattern in _VALUE_PATTERNS.values():
        text = pattern.sub("0", text)
    return text[:_SAME_AFTER_VALUE]


def _is_counter(old: re.Match[str], new: re.Match[str]) -> bool:
    """Return whether a number that changed looks like a running count."""
    goes_up_by_one = old[0].isdecimal() and new[0].isdecimal() and int(new[0]) - int(old[0]) == 1
    nearby = old.string[max(0, old.start() - _COUNTER_REACH) : old.end() + _COUNTER_REACH]
    return goes_up_by_one or bool(_COUNTER_WORDS.search(nearby))


def _in_memory_block(old: str, new: str) -> bool:
    """Return whether the change adds, or lies under, a tag, heading or label about memory."""
    offset = common_prefix(old, new)
    line_start = old.rfind("\n", 0, offset) + 1
    above = old[max(0, line_start - _BLOCK_REACH) : line_start]
    labels = [match[1] for match in _BLOCK_START.finditer(above)][-1:]
    for text in (old, new):
        line = text[line_start : offset + _LINE_REACH]
        # A block that is added or removed whole starts on the line after the common text.
        for opening in (line, text[offset : offset + _LINE_REACH].lstrip()):
            labels += _LEADING_LABEL.findall(opening)
    return any(_MEMORY.search(label) and not label.startswith("</") for label in labels)
