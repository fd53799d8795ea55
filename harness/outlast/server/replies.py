"""A completion in OpenAI's two shapes: one object, or a stream of chunks."""

import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from outlast.simulator.cache import Forecast
from outlast.wire.messages import json_bytes

_CHUNK_CHARACTERS = 200


@dataclass(frozen=True)
class Completion:
    model: str
    text: str
    finish_reason: str = "length"
    usage: dict[str, Any] | None = None
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self) -> bytes:
        message = {"role": "assistant", "content": self.text}
        choice = {"index": 0, "message": message, "finish_reason": self.finish_reason}
        return self._object("chat.completion", choices=[choice], usage=self.usage)

    def events(self, *, with_usage: bool) -> Iterator[bytes]:
        yield self._delta({"role": "assistant", "content": ""})
        for start in range(0, len(self.text), _CHUNK_CHARACTERS):
            yield self._delta({"content": self.text[start : start + _CHUNK_CHARACTERS]})
        yield self._delta({}, self.finish_reason)
        if with_usage:
            yield self._event(choices=[], usage=self.usage)
        yield b"data: [DONE]\n\n"

    def _delta(self, delta: dict[str, str], finish_reason: str | None = None) -> bytes:
        return self._event(choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])

    def _event(self, **fields: Any) -> bytes:
        return b"data: %s\n\n" % self._object("chat.completion.chunk", **fields)

    def _object(self, kind: str, **fields: Any) -> bytes:
        head = {"id": self.id, "object": kind, "created": self.created, "model": self.model}
        return json_bytes(head | fields)


def usage_of(forecast: Forecast, output: int) -> dict[str, Any]:
    return {
        "prompt_tokens": forecast.prompt_tokens,
        "completion_tokens": output,
        "total_tokens": forecast.prompt_tokens + output,
        "prompt_tokens_details": {
            "cached_tokens": forecast.cached_tokens,
            "cache_write_tokens": forecast.cache_write_tokens,
        },
    }
