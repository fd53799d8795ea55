"""Undoing what a round trip through a framework's types does to a message that nobody edited."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from outlast.bench.plugins.message_view import interned
from outlast.llm.prompt.messages import Message


def as_first_spelt(
    returned: Iterable[Mapping[str, Any]], given: Sequence[Message]
) -> list[Message]:
    """Frameworks space arguments in their own way, and differ on "" and null. That is no edit."""
    messages = interned([*returned])
    if not (changed := {*messages} - {*given}):
        return messages
    originals = {_meaning(message): message for message in {*given} - {*messages}}
    first = {message: originals.get(_meaning(message), message) for message in changed}
    return [first.get(message, message) for message in messages]


def as_object(arguments: str) -> dict[str, Any]:
    """Frameworks want an object, and a log may hold a call whose input is free text."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(arguments or "{}"), dict):
            return parsed
    return {"input": arguments}


def _meaning(message: Message) -> object:
    calls = tuple(
        (id, name, json.dumps(as_object(arguments))) for id, name, arguments in message.calls
    )
    text = message.text.strip() if message.role == "system" else message.text
    said = (text, message.marked, message.reasoning)
    return message.role, said, calls, message.body.get("tool_call_id")
