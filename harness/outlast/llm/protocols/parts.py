"""Defines the tool calls, results and reasoning that Anthropic's and OpenAI's APIs share.

Both Anthropic's content blocks and the items of OpenAI's Responses are read into these parts, which
then convert to Chat Completions. Fields hold what was sent, unchecked.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from outlast.io.read.fields import Record
from outlast.llm.prompt.messages import MARKERS, Message

"""The two names that Chat Completions has for the output limit."""


class CallPart(Struct, frozen=True):
    """A model's call to a tool."""

    id: Any
    name: Any
    arguments: Any

    def as_chat(self, arguments: Any) -> Record:
        """Returns the call as an entry of `tool_calls`, with `arguments` in place of its own."""
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


class ResultPart(Struct, frozen=True):
    """A tool's result. `id` is the id of the call that it answers."""

    id: Any
    content: Any
    failed: bool = False

    def as_chat(self) -> Record:
        """Returns the result as a tool message."""
        return {"role": "tool", "tool_call_id": self.id, "content": self.content}


class ReasoningPart(Struct, frozen=True):
    """A model's reasoning."""

    content: Any
    sealed: Any
    """The signature or encrypted data that stands for reasoning which the provider hides."""


Part = CallPart | ResultPart | ReasoningPart


def markers(holder: Record) -> Record:
    """Returns only the cache marker fields of a message, a content part or a tool."""
    return {name: holder[name] for name in MARKERS if name in holder}


def content_parts(message: Message) -> list[Record]:
    """Returns a message's content as a list of parts, with its reasoning first.

    Scripted reasoning has no signature, so it can be sent only as text.
    """
    content = message.body.get("content") or []
    parts = [message.reasoning, *(content if isinstance(content, list) else [content])]
    return [
        part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts if part
    ]


def only(fields: Mapping[str, Any], *names: str) -> Record:
    """Returns a copy of `fields` with none but these names."""
    return {name: fields[name] for name in names if name in fields}


def without(fields: Mapping[str, Any], *names: str) -> Record:
    """Returns a copy of `fields` without these names."""
    return {name: value for name, value in fields.items() if name not in names}
