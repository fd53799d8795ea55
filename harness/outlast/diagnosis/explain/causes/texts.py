"""Why one text became another."""

import re

from outlast.diagnosis.explain.causes.catalogue import Cause
from outlast.llm.prompt.difference import canonical, common_prefix
from outlast.llm.traffic.similarity import common_ends, squeezed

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
_VALUES = {
    Cause.CLOCK: re.compile(_CLOCK, re.I),
    Cause.RANDOM_ID: re.compile(_RANDOM_ID, re.I),
    Cause.PATH: re.compile(_PATH, re.I),
    Cause.COUNTER: re.compile(_NUMBER),
}
_COUNTED = re.compile(
    r"(turn|step|count(er)?|iteration|request|attempt|call|round|message|seq)s?\b[\W_]*(number\W*)?\d"
    r"|remaining|\bleft\b|\bused\b|elapsed|budget|so far|\d of \d|\d/\d|#\d",
    re.I,
)
_MEMORY = re.compile(
    r"memor(y|ies)|recall|retriev|remember(ed|s)|user[ _]profile"
    r"|(relevant|related|known)[ _](context|notes|documents|facts|snippets)",
    re.I,
)
_BLOCK_START = re.compile(r"^[ \t]*(</?[\w -]+[^<>\n]*>|#+ .*|\[.*\]$|.{1,80}:(?=\s*$))", re.M)
_REMINDER = re.compile(
    r"reminder|\bplan(ning)? (mode|only)|\A<([\w-]+)[^>]*>.*</\3>\Z", re.I | re.S
)
_THINKING = re.compile(r"<(think|thinking|reasoning)>")
_LONGEST_REMINDER = 2_500
_REACH = 200
"""How far to either side of a change its line is read."""
_BLOCK_REACH = 4_000


def text_cause(old: str, new: str) -> Cause:
    if squeezed(old) == squeezed(new):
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
    """What kind of value stands at the first difference, if the words around it are the same."""
    at = common_prefix(old, new)
    start = max(old.rfind("\n", 0, at) + 1, at - _REACH)
    lines = [text[start : at + _REACH].split("\n", 1)[0] for text in (old, new)]
    for cause, pattern in _VALUES.items():
        old_value, new_value = (_covering(pattern, line, at - start) for line in lines)
        if old_value and new_value and old_value[0] != new_value[0]:
            rests = (_masked(value.string[value.end() :])[:12] for value in (old_value, new_value))
            if len(set(rests)) == 1 and (cause != Cause.COUNTER or _counts(old_value, new_value)):
                return cause
    return None


def removed_text(old: str, new: str) -> str:
    """What was cut out of `old` in one piece to leave `new`. Empty if that is not what happened."""
    new = new.strip()
    if new in old:
        return old.replace(new, "", 1).strip()
    start, end = common_ends(old.strip(), new)
    return old.strip()[start : len(old.strip()) - end].strip() if start + end == len(new) else ""


def note_cause(note: str, later_texts: list[str]) -> Cause:
    """Why a note that was sent beside a message is gone."""
    if _MEMORY.search(note.split("\n", 1)[0][:_REACH]) and "reminder" not in note[:_REACH].lower():
        return Cause.MEMORY
    carried_on = len(note) <= _LONGEST_REMINDER and any(note in text for text in later_texts)
    return Cause.REMINDER if carried_on or _REMINDER.search(note) else Cause.EDITED


def _covering(pattern: re.Pattern[str], line: str, at: int) -> re.Match[str] | None:
    return next((m for m in pattern.finditer(line) if m.start() <= at <= m.end()), None)


def _masked(text: str) -> str:
    for pattern in _VALUES.values():
        text = pattern.sub("0", text)
    return text


def _counts(old: re.Match[str], new: re.Match[str]) -> bool:
    steps_up = old[0].isdecimal() and new[0].isdecimal() and int(new[0]) - int(old[0]) == 1
    return steps_up or bool(_COUNTED.search(old.string[max(0, old.start() - 30) : old.end() + 30]))


def _in_memory_block(old: str, new: str) -> bool:
    """Whether the change lies under a tag, heading or label that speaks of memory, or adds one."""
    at = common_prefix(old, new)
    line_start = old.rfind("\n", 0, at) + 1
    above = old[max(0, line_start - _BLOCK_REACH) : line_start]
    labels = [found[1] for found in _BLOCK_START.finditer(above)][-1:]
    for text in (old, new):
        line = text[line_start : at + _REACH]
        # A block that is added or removed whole starts on the line after the common text.
        for opening in (line, text[at : at + _REACH].lstrip()):
            labels += re.findall(r"\A\s*(<[^<>\n]+>|#+ .*|\[[^\]\n]*\]|[^:\n]{1,60}:)", opening)
    return any(_MEMORY.search(label) and not label.startswith("</") for label in labels)
