"""A conversation put into the words that one provider expects."""

from typing import Any

from outlast.providers.profile import Provider
from outlast.wire.messages import Message, Request, Tools


class Dialect:
    """One per trial. Simulated trials use it too, so the simulator sees what would be sent."""

    def __init__(self, provider: Provider, salt: str) -> None:
        self.provider = provider
        self.salt = salt

    def request(self, messages: tuple[Message, ...], tools: Tools | None, limit: int) -> Request:
        params: dict[str, Any] = {"model": self.provider.model or "simulated", **self.provider.body}
        params[self.provider.quirks.output_limit] = limit
        return Request(messages, tools, params)


def with_marker(message: Message) -> Message:
    """The message with a cache marker on its last content part."""
    marker = {"cache_control": {"type": "ephemeral"}}
    content = message.body.get("content")
    if not content:
        return Message.of({**message.body, **marker})
    *earlier, last = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return Message.of({**message.body, "content": [*earlier, {**last, **marker}]})
