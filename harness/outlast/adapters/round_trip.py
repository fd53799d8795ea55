"""Undoes changes that come only from converting messages to a framework's types and back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from outlast.bench.plugins.messages.message_view import interned
from outlast.llm.prompt.messages import Message


def restore_unedited(
    returned: Iterable[Mapping[str, Any]], given: Sequence[Message]
) -> list[Message]:
    """Return the `returned` messages, with the `given` original for each that was not edited.

    Frameworks space tool arguments in their own way, and disagree about "" and null. Those
    differences are not the strategy's edits, so they must not count as cache breaks.
    """
    messages = interned([*returned])
    changed = {*messages} - {*given}
    if not changed:
        return messages
    originals = {_normalised(message): message for message in {*given} - {*messages}}
    restored = {message: originals.get(_normalised(message), message) for message in changed}
    return [restored.get(message, message) for message in messages]


def arguments_as_dict(arguments: str) -> dict[str, Any]:
    """Parse a tool call's arguments into the dict that frameworks require.

    A log may hold a call whose input is free text. That text is put under the key `input`.
    """
    with suppress(ValueError):
        if isinstance(parsed := json.loads(arguments or "{}"), dict):
            return parsed
    return {"input": arguments}


def _normalised(message: Message) -> object:
    """Return a key that is equal for messages that differ only in their formatting."""
    calls = tuple(
        (call_id, name, json.dumps(arguments_as_dict(arguments)))
        for call_id, name, arguments in message.calls
    )
    text = message.text.strip() if message.role == "system" else message.text
    content = (text, message.marked, message.reasoning)
    return message.role, content, calls, message.body.get("tool_call_id")
