"""Replies that the server is told to give."""

import uuid
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from outlast.errors import InputError
from outlast.wire.messages import Message, compact_json

ReplyPart = str | Mapping[str, Any]
"""Text, or a tool call such as {"name": "read", "arguments": {"path": "a.py"}}."""
ScriptedReply = ReplyPart | Sequence[ReplyPart]


class ReplyScript:
    """Its replies are given in order, one to a call. Any thread may add more."""

    def __init__(self, replies: Iterable[ScriptedReply] = ()) -> None:
        self.left: deque[Message] = deque()
        self.add(*replies)

    def add(self, *replies: ScriptedReply) -> None:
        self.left.extend([_message(reply) for reply in replies])


def _message(reply: ScriptedReply) -> Message:
    pieces = reply if isinstance(reply, list | tuple) else [reply]
    text = "".join(piece for piece in pieces if isinstance(piece, str))
    calls = [_call(piece) for piece in pieces if not isinstance(piece, str)]
    if not calls:
        return Message.of({"role": "assistant", "content": text})
    return Message.of({"role": "assistant", "content": text or None, "tool_calls": calls})


def _call(piece: Any) -> dict[str, Any]:
    match piece:
        case {"name": str(name), **rest} if set(rest) <= {"arguments"}:
            if isinstance(arguments := rest.get("arguments", {}), dict):
                function = {"name": name, "arguments": compact_json(arguments)}
                call_id = f"call_{uuid.uuid4().hex[:24]}"
                return {"id": call_id, "type": "function", "function": function}
    raise InputError(
        f"cannot use {piece!r:.80} as a reply. Give text, a tool call such as "
        '{"name": "read", "arguments": {"path": "a.py"}}, or a list of those.'
    )
