"""A request laid out as the tokens that a provider would see."""

import json
import zlib
from array import array
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from math import ceil
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from outlast.inputs.models import Strict
from outlast.wire.messages import Message, Request, Tools, compact_json
from outlast.wire.tokenizers import (
    DEFAULT_ENCODING,
    WIDTH,
    huggingface_tokenizer,
    tiktoken_tokenizer,
)

Overhead = Annotated[float, Field(ge=-1_000, le=1_000_000)]

# Halves round up, not to even, so that one more of overhead is always one more token.
HALF_UP = 1e-6
_SPANS_KEPT = 8_000


class TokenModel(Strict):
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


@dataclass(frozen=True)
class Prompt:
    segments: list[Segment]
    """In the provider's order. What it adds of its own comes first."""
    tokens: bytes
    opening_of_reply: int
    """The last few tokens, which prime the assistant's answer."""

    @property
    def size(self) -> int:
        return len(self.tokens) // WIDTH


class Counter:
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
        self._preamble = Segment(_filler("preamble", hidden), hidden, role="preamble")
        self._opening_of_reply = _filler("assistant", self.priming)

    def text(self, text: str) -> int:
        return round(self.tokenizer.count(text) * self.model.scale)

    def output(self, reply: Message) -> int:
        """The tokens that a model generates to write `reply`."""
        written = sum(map(self.tokenizer.count, self.texts(reply))) * self.model.scale
        return round(written + len(reply.calls) * max(0, self.model.per_tool_call))

    def size(self, request: Request) -> int:
        tools = self.tool_list(request.tools).size if request.tools else 0
        messages = sum([segment.size for segment in self._segments(request)])
        return self._preamble.size + tools + messages + self.priming

    def prompt(self, request: Request, *, tools_first: bool = True) -> Prompt:
        segments = self._segments(request)
        if request.tools:
            at = 0 if tools_first else request.system_length
            segments.insert(at, self.tool_list(request.tools))
        segments.insert(0, self._preamble)
        tokens = b"".join([*[segment.tokens for segment in segments], self._opening_of_reply])
        return Prompt(segments, tokens, self.priming)

    def message(self, message: Message) -> Segment:
        found: Segment | None = message.layouts.get(self)
        if found is None:
            found = message.layouts[self] = self._lay_out(message)
        return found

    def tool_list(self, tools: Tools) -> Segment:
        found: Segment | None = tools.layouts.get(self)
        if found is None:
            model = self.model
            text = self.tokenizer.tokens(self.definitions(tools))
            overhead = model.per_tool_list + model.per_tool * len(tools.body)
            tokens = self._framed("tools", text, overhead, tools.key)[0]
            found = tools.layouts[self] = Segment(tokens, len(tokens) // WIDTH, (), tools.marked)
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

    def _segments(self, request: Request) -> list[Segment]:
        return [message.layouts.get(self) or self.message(message) for message in request.messages]

    def _lay_out(self, message: Message) -> Segment:
        model = self.model
        extra = {"assistant": model.per_reply, "tool": model.per_tool_result}.get(message.role, 0)
        overhead = model.per_message + extra
        if message.calls:
            overhead += model.per_tool_batch + model.per_tool_call * len(message.calls)
        pieces = [self.tokenizer.tokens(text) for text in self.texts(message)]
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
        opened = (_filler(role, head) + _rescaled(text, self.model.scale))[: size * WIDTH]
        return opened + _filler(key, size - len(opened) // WIDTH), head


@cache
def counter_for(model: TokenModel) -> Counter:
    return Counter(model)


def _spaced_call(name: str, arguments: str) -> str:
    with suppress(ValueError, RecursionError):
        arguments = json.dumps(json.loads(arguments), ensure_ascii=False)
    return f'{{"name": "{name}", "arguments": {arguments}}}'


def _filler(label: str, size: int) -> bytes:
    """Framing tokens. The high bit keeps them apart from any vocabulary's."""
    return array("I", [zlib.crc32(label.encode(errors="replace")) | 1 << 31]).tobytes() * size


def _rescaled(tokens: bytes, scale: float) -> bytes:
    """`scale` times as many tokens, such that texts which start alike still do."""
    if scale == 1:
        return tokens
    size = int(len(tokens) // WIDTH * scale)
    known = _spans(scale)
    rest = (_span(index, scale) for index in range(len(known), size))
    spans = map(tokens.__getitem__, chain(known[:size], rest))
    return array("I", map(zlib.crc32, spans)).tobytes()


@lru_cache(maxsize=2)
def _spans(scale: float) -> list[slice]:
    """Enough for most messages. Working them out anew took a third of a replay's time."""
    return [_span(index, scale) for index in range(_SPANS_KEPT)]


def _span(index: int, scale: float) -> slice:
    return slice(int(index / scale) * WIDTH, ceil((index + 1) / scale) * WIDTH)
