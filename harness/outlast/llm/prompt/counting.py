"""Turns messages and tools into the tokens that a provider would see, and counts them.

A provider's chat template and tokenizer are seldom public. So each message becomes a segment: a
head of made-up framing tokens, the tokens of its text, scaled to the provider's count, and a tail
of framing tokens. A `TokenModel` gives the scale and the size of the framing.
"""

import json
import sys
import zlib
from contextlib import suppress
from functools import cache, lru_cache
from operator import itemgetter
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from outlast.io.read.models import StrictModel
from outlast.llm.prompt.messages import Message, Request, Tools, compact_json
from outlast.llm.prompt.tokenizers import (
    DEFAULT_ENCODING,
    TOKEN_BYTES,
    huggingface_tokenizer,
    tiktoken_tokenizer,
)

Overhead = Annotated[float, Field(ge=-1_000, le=1_000_000)]

# Halves round up, not to even, so that one more of overhead is always one more token.
HALF_UP = 1e-6
# The base is odd, so that no power of it is 0 in 32 bits.
_CHECKSUM_BASE = 2_654_435_761
# Most messages have under 2**15 tokens, and so share one table for rescaling.
_USUAL_SIZE_BITS = 15
_FRAMING_BIT = 1 << 31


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
    """Whether a cache marker stands at the segment's end."""
    role: str = "tools"

    def opened_by(self, label: str) -> "Segment":
        """Returns the segment with a first token that is made from `label`."""
        first = _framing_tokens(label, min(1, self.size))
        return self._replace(tokens=first + self.tokens[TOKEN_BYTES:])


class TokenCounter:
    """Counts tokens as one `TokenModel` says. Use `counter_for`, which shares its results."""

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
        self.preamble = Segment(_framing_tokens("preamble", hidden), hidden, role="preamble")
        """What the provider puts in front of every prompt."""
        self.opening_of_reply = _framing_tokens("assistant", self.priming)
        self._role_overheads = {"assistant": model.per_reply, "tool": model.per_tool_result}
        self._last = ("", self.preamble)

    def text(self, text: str) -> int:
        """Returns the provider's token count of a bare text."""
        return round(self.tokenizer.count(text) * self.model.scale)

    def output(self, reply: Message) -> int:
        """Returns how many tokens a model generates to write `reply`."""
        written = sum(map(self.tokenizer.count, self.texts(reply))) * self.model.scale
        return round(written + len(reply.calls) * max(0, self.model.per_tool_call))

    def size(self, request: Request) -> int:
        """Returns the prompt tokens of a whole request."""
        messages = sum([self.message(message).size for message in request.messages])
        return self.framing(request.tools) + messages

    def framing(self, tools: Tools | None) -> int:
        """Returns the prompt tokens of a request with these tools and no messages."""
        return self.preamble.size + (self.tool_list(tools).size if tools else 0) + self.priming

    def message(self, message: Message) -> Segment:
        """Returns the tokens of one message, which are worked out only once."""
        segment: Segment | None = message.memo.get(self)
        if segment is None:
            # A message is often followed by its copy with a cache marker.
            last_key, last = self._last
            if last_key == message.key and len(message.parts) == 1 and not last.inner_ends:
                segment = last._replace(marked=message.marked)
            else:
                segment = self._build_segment(message)
            message.memo[self] = segment
        self._last = (message.key, segment)
        return segment

    def tool_list(self, tools: Tools) -> Segment:
        """Returns the tokens of a request's tool definitions, which are worked out only once."""
        segment: Segment | None = tools.memo.get(self)
        if segment is None:
            model = self.model
            text = self.tokenizer.tokens(self.definitions(tools))
            overhead = model.per_tool_list + model.per_tool * len(tools.body)
            tokens = self._framed("tools", text, overhead, tools.key)[0]
            segment = tools.memo[self] = Segment(
                tokens, len(tokens) // TOKEN_BYTES, marked=tools.marked
            )
        return segment

    def texts(self, message: Message) -> list[str]:
        """Returns a message's texts to tokenise: its reasoning, content parts, then tool calls."""
        texts = [message.reasoning, *map(itemgetter(0), message.parts)]
        spaced = self.model.tools_json == "spaced"
        for _, name, arguments in message.calls:
            texts += [_spaced_call(name, arguments)] if spaced else [name, arguments]
        return texts

    def definitions(self, tools: Tools) -> str:
        """Returns the tool definitions as the chat template writes them."""
        if self.model.tools_json == "compact":
            return compact_json(tools.unmarked)
        return "".join(f"{json.dumps(tool, ensure_ascii=False)}\n" for tool in tools.unmarked)

    def _build_segment(self, message: Message) -> Segment:
        model = self.model
        overhead = model.per_message + self._role_overheads.get(message.role, 0)
        if message.calls:
            overhead += model.per_tool_batch + model.per_tool_call * len(message.calls)
        pieces = [self.tokenizer.tokens(text) if text else b"" for text in self.texts(message)]
        tokens, head_size = self._framed(message.role, b"".join(pieces), overhead, message.key)
        size = len(tokens) // TOKEN_BYTES
        part_ends = []
        text_bytes = len(pieces[0])  # The reasoning comes before the content parts.
        for piece, (_, marked) in zip(pieces[1:], message.parts[:-1], strict=False):
            text_bytes += len(piece)
            part_ends.append(
                (min(size, head_size + round(text_bytes // TOKEN_BYTES * model.scale)), marked)
            )
        return Segment(tokens, size, tuple(part_ends), message.marked, message.role)

    def _framed(self, role: str, text: bytes, overhead: float, key: str) -> tuple[bytes, int]:
        """Returns the tokens of `text` between a head and a tail, and the size of the head.

        The tail is made from `key`, so that a change outside the text, such as a new call id, still
        ends a cache match.
        """
        size = max(0, round(len(text) // TOKEN_BYTES * self.model.scale + overhead + HALF_UP))
        head_size = max(0, min(self.priming, round(overhead) - 1))
        scaled = text if self.model.scale == 1 else _rescaled(text, self.model.scale)
        head_and_text = (_framing_tokens(role, head_size) + scaled)[: size * TOKEN_BYTES]
        return head_and_text + _framing_tokens(
            key, size - len(head_and_text) // TOKEN_BYTES
        ), head_size


@cache
def counter_for(model: TokenModel) -> TokenCounter:
    """Returns the one shared counter for a token model."""
    return TokenCounter(model)


def _spaced_call(name: str, arguments: str) -> str:
    with suppress(ValueError, RecursionError):
        arguments = json.dumps(json.loads(arguments), ensure_ascii=False)
    return f'{{"name": "{name}", "arguments": {arguments}}}'


def _framing_tokens(label: str, size: int) -> bytes:
    """Returns `size` tokens made from a label. Their high bit keeps them out of any vocabulary."""
    token = zlib.crc32(label.encode(errors="replace")) | _FRAMING_BIT
    return token.to_bytes(TOKEN_BYTES, sys.byteorder) * size


def _rescaled(tokens: bytes, scale: float) -> bytes:
    """Returns `scale` times as many tokens, such that texts which start alike still do."""
    import numpy as np

    ours = np.frombuffer(tokens, np.uint32)
    size = int(len(ours) * scale)
    weights, starts, lasts = _overlaps(scale, 1 << max(_USUAL_SIZE_BITS, len(ours).bit_length()))
    if scale > 1:  # None of ours is skipped, so each new token copies the last that it overlaps.
        return bytes(ours.take(lasts[:size], mode="clip").tobytes())
    # Each new token is a checksum of the tokens that it overlaps: a difference of running sums.
    sums = np.zeros(len(ours) + 1, np.uint32)
    np.add.accumulate((ours + 1) * weights[: len(ours)], out=sums[1:])
    return bytes((sums[1:].take(lasts[:size], mode="clip") - sums.take(starts[:size])).tobytes())


@lru_cache(maxsize=4)
def _overlaps(scale: float, max_tokens: int) -> tuple[Any, Any, Any]:
    """Returns a checksum weight for each of our tokens, and what each rescaled token overlaps.

    The second and third arrays hold the index of the first and of the last token overlapped.
    """
    import numpy as np

    edges = np.arange(int(max_tokens * scale) + 1) / scale
    weights = np.full(max_tokens, _CHECKSUM_BASE, np.uint32).cumprod(dtype=np.uint32)
    return weights, edges[:-1].astype(int), np.ceil(edges[1:]).astype(int) - 1
