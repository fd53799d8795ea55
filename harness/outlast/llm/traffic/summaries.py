"""Recognises a summary of a conversation, and a request for one, by their English wording."""

import re

from outlast.io.read.fields import objects
from outlast.llm.prompt.messages import Message
from outlast.llm.traffic.similarity import cached_per_message, call_ids, is_generated

TAGGED_SUMMARY = re.compile(r"<summary>(.+)</summary>\s*\Z", re.S)
_SUMMARY = re.compile(
    r"summary|summari[sz]ed|\bso far\b|compact(ed|ion)|\brecap|\bhand-?(over|off)|being continued"
    r"|(earlier|previous|prior|older)[ _](conversation|context|history|messages|turns)",
    re.I,
)
_ASKS_TO_WRITE = re.compile(
    r"\b(write|give|make|produce|create|provide|generate|return|report|draft|please)\b[^.:\n]*$",
    re.I,
)
_SUMMARY_SHOWS_WITHIN = 400
_LEADING_REMINDERS = re.compile(r"\A(\s*<system-reminder>.*?</system-reminder>)+", re.S)
_NAMES_SUMMARY = re.compile(r"summar(y|i[sz]e)|compaction", re.I)
_REQUEST_SHOWS_WITHIN = 1_000
_COMPACTION_TYPES = ("compaction", "compaction_summary")
"""The types of content that hold a provider's own summary, which may be encrypted."""


@cached_per_message
def is_summary(message: Message) -> bool:
    """Whether a message is a provider's compaction, or a text that calls itself a summary."""
    is_compaction = any(
        part.get("type") in _COMPACTION_TYPES for part in objects(message.body.get("content"))
    )
    # Claude Code may put its reminders in front of the summary.
    texts = {message.text, _LEADING_REMINDERS.sub("", message.text)}
    return is_compaction or (not call_ids(message) and any(map(speaks_of_summary, texts)))


def asks_for_summary(message: Message) -> bool:
    """Whether a message, if it ends a request, may be an agent's request for a summary."""
    texts = (text[:_REQUEST_SHOWS_WITHIN] for text, _ in message.parts[-1:])
    return not is_generated(message) and any(map(_NAMES_SUMMARY.search, texts))


def speaks_of_summary(text: str) -> bool:
    """Whether a text calls itself a summary. A text that asks for a summary does not."""
    opening = text[:_SUMMARY_SHOWS_WITHIN]
    mention = _SUMMARY.search(opening)
    return mention is not None and not _ASKS_TO_WRITE.search(opening[: mention.start()])
