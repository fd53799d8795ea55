"""Finds the compaction blocks that a provider writes, and puts them into messages.

Anthropic's block holds its summary as `content`. OpenAI's item has only `encrypted_content`. In
chat form, either is a content part of an assistant message.
"""

from typing import Any, NamedTuple, TypeGuard

from outlast.io.read.fields import Record
from outlast.llm.prompt.messages import Message, digest, json_bytes
from outlast.llm.prompt.usage import Usage


class SummaryPass(NamedTuple):
    """What the provider would report of a compaction."""

    block: Record
    usage: Usage

    def added_to(self, answering: Usage) -> Usage:
        """Returns the usage of the whole call, given that of the pass that answers."""
        sums: dict[str, Any] = {
            name: (getattr(self.usage, name) or 0) + (getattr(answering, name) or 0)
            for name in ("prompt_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
        }
        return Usage(**sums, last_pass_tokens=answering.prompt_tokens or None)


def is_compaction(part: Any) -> TypeGuard[Record]:
    """Whether a content part or an item is a compaction, even one that failed."""
    return isinstance(part, dict) and part.get("type") == "compaction"


def has_summary(block: Record) -> bool:
    """Whether a compaction stands for the history. Anthropic marks a failure by null content."""
    return bool(block["content"] if "content" in block else block.get("encrypted_content"))


def compaction_index(message: Message) -> int | None:
    """Returns which content part of a message is its last successful compaction, if any is."""
    content = message.body.get("content")
    if not isinstance(content, list):
        return None
    found = [i for i, part in enumerate(content) if is_compaction(part) and has_summary(part)]
    return found[-1] if found else None


def compaction_message(block: Record) -> Message:
    """Returns the message in which a client sends a compaction back."""
    return Message.of({"role": "assistant", "content": [block]})


def without_compaction(reply: Message | None) -> Message | None:
    """Returns a reply without the compaction that may open it, which is no part of the answer."""
    content = reply.body.get("content") if reply else None
    if reply is None or not isinstance(content, list) or not any(map(is_compaction, content)):
        return reply
    return Message.of({**reply.body, "content": [p for p in content if not is_compaction(p)]})


def is_altered(block: Record) -> bool:
    """Whether a block has a signature of the simulated server that does not fit its summary."""
    signature = str(block.get("signature"))
    return signature.startswith("simulated-") and signature != simulated_signature(
        block.get("content")
    )


def simulated_signature(summary: object) -> str:
    """Returns the signature that the simulated server puts on a summary made on demand."""
    return f"simulated-{digest(json_bytes(summary))}"
