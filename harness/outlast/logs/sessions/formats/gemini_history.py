"""Follows the list of messages in Gemini CLI's log, as its lines add, undo and replace them.

When Gemini CLI compresses its history, it writes the new history as further messages: a snapshot,
a made-up acknowledgement, and copies of what it keeps. Then a `$patch` removes the old ones. None
of those messages is a call to the model.
"""

from dataclasses import dataclass, field
from itertools import takewhile

from outlast.io.read.fields import Record, as_str, objects
from outlast.logs.sessions.fields import text
from outlast.logs.sessions.formats.gemini_parts import (
    text_of_parts,
    tool_result_text,
)
from outlast.logs.sessions.transcript import LoggedCompaction, paragraphs

SESSION_CONTEXT = "<session_context>"
"""The start of the message in which Gemini CLI describes the workspace."""
_SNAPSHOT = "<state_snapshot>"


@dataclass
class MessageHistory:
    """Every message that was really sent or answered, by id, and what became of it."""

    messages: dict[str, Record] = field(default_factory=dict)
    undone: set[str] = field(default_factory=set)
    compactions: dict[str, LoggedCompaction] = field(default_factory=dict)
    """Each compression, by the id of the message that holds its snapshot."""
    edited_after: set[str] = field(default_factory=set)
    """The ids of the messages after which earlier ones were shortened or removed."""
    _removed: set[str] = field(default_factory=set)

    def add(self, message: Record) -> None:
        """Adds a message, or merges a later version of it into the earlier one."""
        message_id = as_str(message.get("id")) or str(len(self.messages))
        filled = {key: value for key, value in message.items() if value}
        self.messages[message_id] = self.messages.get(message_id, {}) | filled

    def set_all(self, listed: list[Record]) -> None:
        """Applies a whole list of messages, which is a compression if it has a new snapshot."""
        earlier = set(self.messages)
        for message in listed:
            self.add(message)
        new_ids = self.messages.keys() - earlier
        if earlier and any(_is_snapshot(self.messages[each]) for each in new_ids):
            self._remove(earlier - {as_str(message.get("id")) for message in listed})

    def rewind(self, first_undone: str) -> None:
        """Undoes a message and all that follow it."""
        if first_undone in self.messages:
            ids = list(self.messages)
            self.undone.update(ids[ids.index(first_undone) :])

    def patch(self, patch: Record) -> None:
        """Applies a `$patch`. The messages keep the text with which they were first sent."""
        if any(map(self._shortens_tool_output, objects(patch.get("updates")))):
            self._note_edit()
        if isinstance(removed := patch.get("removeIds"), list):
            self._remove({*map(as_str, removed)} & self.messages.keys())

    def _shortens_tool_output(self, update: Record) -> bool:
        message = self.messages.get(as_str(update.get("id")), {})
        sizes = {
            as_str(call.get("id")): len(tool_output(call))
            for call in objects(message.get("toolCalls"))
        }
        return any(
            len(tool_output(call)) < sizes.get(as_str(call.get("id")), 0)
            for call in objects(update.get("toolCalls"))
        )

    def _remove(self, removed: set[str]) -> None:
        """Handles a removal: it ends a compression if a snapshot was just written."""
        self._removed |= removed
        rewritten = self._written_since_last_call()
        old_texts = {_text_of(self.messages[each]) for each in removed}
        replies = [each for each in rewritten if self.messages[each].get("type") == "gemini"]
        snapshots = [each for each in rewritten if _is_snapshot(self.messages[each])]
        snapshots = [each for each in snapshots if _text_of(self.messages[each]) not in old_texts]
        if snapshots:
            summary = paragraphs(
                *(_text_of(self.messages[each]) for each in snapshots + replies[:1])
            )
            kept = self._replies_still_held() + len(replies[1:])
            self.compactions[snapshots[0]] = LoggedCompaction(summary, kept)
        for message_id in rewritten:
            said = _text_of(self.messages[message_id])
            is_copy = said in old_texts or said.startswith(SESSION_CONTEXT)
            if is_copy or message_id in replies:
                self.messages[message_id] = {"type": "info"}  # This type is never sent.
        if removed - self.undone and not snapshots:
            self._note_edit()

    def _written_since_last_call(self) -> list[str]:
        """Returns the ids of the messages that follow the last real reply and the last removed."""

        def is_new(message_id: str) -> bool:
            return message_id not in self._removed and not _is_call(self.messages[message_id])

        return [*takewhile(is_new, reversed(self.messages))][::-1]

    def _replies_still_held(self) -> int:
        held = self.messages.keys() - self._removed - self.undone
        return sum(_is_call(self.messages[message_id]) for message_id in held)

    def _note_edit(self) -> None:
        self.edited_after.add(next(reversed(self.messages)))


def _is_call(message: Record) -> bool:
    return message.get("type") == "gemini" and "tokens" in message


def _is_snapshot(message: Record) -> bool:
    return message.get("type") == "user" and _SNAPSHOT in _text_of(message)


def _text_of(message: Record) -> str:
    return text_of_parts(message.get("content"))


def tool_output(tool_call: Record) -> str:
    """Returns all the output that a logged tool call got."""
    return text([tool_result_text(part) for part in objects(tool_call.get("result"))])
