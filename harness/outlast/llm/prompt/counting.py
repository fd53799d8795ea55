"""A request laid out as the tokens that a provider would see."""

import json
import sys
import zlib
from contextlib import suppress
from functools import cache, lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from outlast.io.read.models import StrictModel
from outlast.llm.prompt.messages import Message, Request, Tools, compact_json
from outlast.llm.prompt.tokenizers import (
    DEFAULT_ENCODING,
    WIDTH,
    huggingface_tokenizer,
    tiktoken_tokenizer,
)

Overhead = Annotated[float, Field(ge=-1_000, le=1_000_000)]

# Halves round up, not to even, so that one more of overhead is always one more token.
HALF_UP = 1e-6
_ODD = 2_654_435_761  # so that no power of it is 0, in 32 bits
_USUAL_BITS = 15  # of a message's size


class TokenModel(StrictModel):
    """How a provider counts: a tokenizer, a scale on its text, and overheads for the framing."""

    encoding: str = DEFAULT_ENCODING
    """A tiktoken encoding."""
    huggingface: str | None = None
    """A tokenizer.json or a model on the Hugging Face Hub, used in place of `encoding`."""
    scale: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """The provider's tokens for each one of ours."""
    per_request: Annotated[float, Field(ge=0, le=1_000_000)] = 3
    per_message: Overhead = 4
    per_reply: Overhead = 0
    """Added to `per_message` for an assistant message."""
    per_tool_result: Overhead = 0
    """Added to `per_message` for a tool result."""
    per_tool_batch: Overhead = 0
    """Added once more for an assistant message that calls tools."""
    per_tool_call: Overhead = 0
    per_tool_list: Overhead = 0
    per_tool: Overhead = 0
    tools_json: Literal["compact", "spaced"] = "compact"
    """Whether the chat template writes tool definitions and calls as JSON with spaces."""


class Segment(NamedTuple):
    """One message, or the tool list, in tokens."""

    tokens: bytes
    size: int
    inner_ends: tuple[tuple[int, bool], ...] = ()
    """Where each content part but the last ends, and whether it is marked."""
    marked: bool = False
    role: str = "tools"


class TokenCounter:
    def __init__(self, model: TokenModel) -> None:
        self.model = model
        if model.huggingface:
            self.tokenizer = huggingface_tokenizer(model.huggingface)
        else:
            self.tokenizer = tiktoken_tokenizer(model.encoding)
        # A request ends with the head of an assistant message, so the next one extends it whole.
        per_request = round(model.per_request)
        self.priming = max(0, min(per_request, round(model.per_message + model.per_reply) - 1))
        """The tokens at the end of a prompt that open the answer."""
        hidden = per_request - self.priming
        self.preamble = Segment(_filler("preamble", hidden), hidden, role="preamble")
        self.opening_of_reply = _filler("assistant", self.priming)
        self._extras = {"assistant": model.per_reply, "tool": model.per_tool_result}
        self._last = ("", self.preamble)

    def text(self, text: str) -> int:
        return round(self.tokenizer.count(text) * self.model.scale)

    def output(self, reply: Message) -> int:
        """The tokens that a model generates to write `reply`."""
        written = sum(map(self.tokenizer.count, self.texts(reply))) * self.model.scale
        return round(written + len(reply.calls) * max(0, self.model.per_tool_call))

    def size(self, request: Request) -> int:
        messages = sum([self.message(message).size for message in request.messages])
        return self.framing(request.tools) + messages

    def framing(self, tools: Tools | None) -> int:
        """The size of a request without its messages."""
        return self.preamble.size + (self.tool_list(tools).size if tools else 0) + self.priming

    def message(self, message: Message) -> Segment:
        found: Segment | None = message.memo.get(self)
        if found is None:
            # A message is often followed by its copy with a cache marker.
            key, last = self._last
            is_copy = key == message.key and len(message.parts) == 1 and not last.inner_ends
            found = last._replace(marked=message.marked) if is_copy else self._lay_out(message)
            message.memo[self], self._last = found, (message.key, found)
        return found

    def tool_list(self, tools: Tools) -> Segment:
        found: Segment | None = tools.memo.get(self)
        if found is None:
            model = self.model
            text = self.tokenizer.tokens(self.definitions(tools))
            overhead = model.per_tool_list + model.per_tool * len(tools.body)
            tokens = self._framed("tools", text, overhead, tools.key)[0]
            found = tools.memo[self] = Segment(tokens, len(tokens) // WIDTH, (), tools.marked)
        return found

    def texts(self, message: Message) -> list[str]:
        """What a message puts before the tokenizer: reasoning, each content part, then calls."""
        texts = [message.reasoning, *(text for text, _ in message.parts)]
        spaced = self.model.tools_json == "spaced"
        for _, name, arguments in message.calls:
            texts += [_spaced_call(name, arguments)] if spaced else [name, arguments]
        return texts

    def definitions(self, tools: Tools) -> str:
        if self.model.tools_json == "compact":
            return compact_json(tools.unmarked)
        return "".join(f"{json.dumps(tool, ensure_ascii=False)}\n" for tool in tools.unmarked)

    def _lay_out(self, message: Message) -> Segment:
        model = self.model
        overhead = model.per_message + self._extras.get(message.role, 0)
        if message.calls:
            overhead += model.per_tool_batch + model.per_tool_call * len(message.calls)
        pieces = [self.tokenizer.tokens(text) if text else b"" for text in self.texts(message)]
        tokens, head = self._framed(message.role, b"".join(pieces), overhead, message.key)
        size = len(tokens) // WIDTH
        ends, written = [], len(pieces[0])
        for piece, (_, marked) in zip(pieces[1:], message.parts[:-1], strict=False):
            written += len(piece)
            ends.append((min(size, head + round(written // WIDTH * model.scale)), marked))
        return Segment(tokens, size, tuple(ends), message.marked, message.role)

    def _framed(self, role: str, text: bytes, overhead: float, key: str) -> tuple[bytes, int]:
        """Head, text and tail, and the head's size.

        The tail comes from `key`, so a change outside the text, such as a call id, ends the match.
        """
        size = max(0, round(len(text) // WIDTH * self.model.scale + overhead + HALF_UP))
        head = max(0, min(self.priming, round(overhead) - 1))
        scaled = text if self.model.scale == 1 else _rescaled(text, self.model.scale)
        opened = (_filler(role, head) + scaled)[: size * WIDTH]
        return opened + _filler(key, size - len(opened) // WIDTH), head


@cache
def counter_for(model: TokenModel) -> TokenCounter:
    return TokenCounter(model)


def _spaced_call(name: str, arguments: str) -> str:
    with suppress(ValueError, RecursionError):
        arguments = json.dumps(json.loads(arguments), ensure_ascii=False)
    return f'{{"name": "{name}", "arguments": {arguments}}}'


def _filler(label: str, size: int) -> bytes:
    """Framing tokens. The high bit keeps them apart from any vocabulary's."""
    token = zlib.crc32(label.encode(errors="replace")) | 1 << 31
    return token.to_bytes(WIDTH, sys.byteorder) * size


def _rescaled(tokens: bytes, scale: float) -> bytes:
    """`scale` times as many tokens, such that texts which start alike still do."""
    import numpy as np

    ours = np.frombuffer(tokens, np.uint32)
    size = int(len(ours) * scale)
    weights, starts, lasts = _spans(scale, 1 << max(_USUAL_BITS, len(ours).bit_length()))
    if scale > 1:  # none of ours is skipped, so each can be the last that it overlaps
        return bytes(ours.take(lasts[:size], mode="clip").tobytes())
    # Each is a checksum of those of ours that it overlaps: a difference of two running sums.
    sums = np.zeros(len(ours) + 1, np.uint32)
    np.add.accumulate((ours + 1) * weights[: len(ours)], out=sums[1:])
    return bytes((sums[1:].take(lasts[:size], mode="clip") - sums.take(starts[:size])).tobytes())


@lru_cache(maxsize=4)
def _spans(scale: float, most: int) -> tuple[Any, Any, Any]:
    """A weight for each of our tokens; and the first and last of ours in each of theirs."""
    import numpy as np

    edges = np.arange(int(most * scale) + 1) / scale
    weights = np.full(most, _ODD, np.uint32).cumprod(dtype=np.uint32)
    return weights, edges[:-1].astype(int), np.ceil(edges[1:]).astype(int) - 1
