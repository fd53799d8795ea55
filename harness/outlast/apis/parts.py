"""What Anthropic's blocks and OpenAI's items both come down to, and its Chat Completions form."""

from dataclasses import dataclass
from typing import Any

from outlast.inputs.fields import Record
from outlast.wire.messages import MARKERS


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
class ThoughtPart:
    content: Any
    sealed: Any
    """What stands for reasoning that the provider does not show."""


Part = CallPart | ResultPart | ThoughtPart


def markers(holder: Record) -> Record:
    return {name: holder[name] for name in MARKERS if name in holder}
