"""What Anthropic's blocks and OpenAI's items both come down to, to and from Chat Completions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from outlast.io.read.fields import Record
from outlast.llm.prompt.messages import MARKERS, Message

CHAT_LIMITS = ("max_tokens", "max_completion_tokens")


@dataclass(frozen=True)
class CallPart:
    id: Any
    name: Any
    arguments: Any

    def as_chat(self, arguments: Any) -> Record:
        function = {"name": self.name, "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class ResultPart:
    id: Any
    content: Any
    failed: bool = False

    def as_chat(self) -> Record:
        return {"role": "tool", "tool_call_id": self.id, "content": self.content}


@dataclass(frozen=True)
class ReasoningPart:
    content: Any
    sealed: Any
    """What stands for reasoning that the provider does not show."""


Part = CallPart | ResultPart | ReasoningPart


def markers(holder: Record) -> Record:
    return {name: holder[name] for name in MARKERS if name in holder}


def content_parts(message: Message) -> list[Record]:
    """Its content as parts. Scripted reasoning has no signature, so it can go only as text."""
    content = message.body.get("content") or []
    listed = [message.reasoning, *(content if isinstance(content, list) else [content])]
    return [
        part if isinstance(part, dict) else {"type": "text", "text": part}
        for part in listed
        if part
    ]


def without(fields: Mapping[str, Any], *names: str) -> Record:
    return {name: value for name, value in fields.items() if name not in names}
