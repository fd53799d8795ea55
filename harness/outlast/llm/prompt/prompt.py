"""A whole prompt in tokens. Each is laid out from the one before, at the cost of what differs."""

from bisect import bisect_left
from typing import NamedTuple, Self

from outlast.llm.prompt.counting import Segment, TokenCounter
from outlast.llm.prompt.difference import common_prefix
from outlast.llm.prompt.messages import Message, Request, shared_length
from outlast.llm.prompt.tokenizers import WIDTH


class TokenSequence(NamedTuple):
    """The start of a tape that only ever grows, shared by prompts that extend each other."""

    tape: bytearray
    end: int
    """In bytes."""

    @classmethod
    def of(cls, data: bytes = b"") -> Self:
        return cls(bytearray(data), len(data))

    @property
    def size(self) -> int:
        return self.end // WIDTH

    def first(self, size: int) -> "TokenSequence":
        return TokenSequence(self.tape, min(self.end, size * WIDTH))

    def then(self, more: bytes) -> "TokenSequence":
        tape, ahead = self.tape, len(self.tape) - self.end
        if not tape.startswith(more[:ahead], self.end):
            tape, ahead = tape[: self.end], 0
        tape += more[ahead:]
        return TokenSequence(tape, self.end + len(more))

    def part(self, start: int, stop: int) -> bytes:
        return bytes(self.tape[start : min(stop, self.end)])

    def shared_with(self, other: "TokenSequence") -> int:
        """How many bytes of whole tokens both start with."""
        if other.tape is self.tape:
            return min(self.end, other.end)
        return self.matching(memoryview(other.tape)[: other.end], 0)

    def matching(self, data: bytes | memoryview, start: int) -> int:
        """How many bytes of whole tokens `data` shares with these from `start` on."""
        return min(common_prefix(data, self.tape, start), self.end - start) // WIDTH * WIDTH


class Prompt:
    """That of the request which it was last shown."""

    def __init__(self, counter: TokenCounter, *, tools_first: bool = True) -> None:
        self.tokens = TokenSequence.of()
        self.segments: list[Segment] = []
        """In the provider's order. What it adds of its own comes first."""
        self.ends: list[int] = []
        """Of each segment, in tokens."""
        self.marked: list[int] = []
        """The segments that may hold a cache marker."""
        self.size = 0
        self._counter, self._tools_first = counter, tools_first
        self._opening: list[Segment] = []
        self._messages: tuple[Message, ...] = ()

    def show(self, request: Request) -> Self:
        counter, messages, start = self._counter, request.messages, request.system_length
        opening = [*map(counter.message, messages[:start])]
        if request.tools:
            opening.insert(0 if self._tools_first else start, counter.tool_list(request.tools))
        opening.insert(0, counter.preamble)
        if opening == self._opening:
            same = max(start, shared_length(self._messages, messages))
            self._lay_out(len(opening) + same - start, [*map(counter.message, messages[same:])])
        else:
            self._lay_out(0, [*opening, *map(counter.message, messages[start:])])
        self._opening, self._messages = opening, messages
        return self

    @property
    def opening_size(self) -> int:
        """Up to the end of the tools and the system prompt."""
        return self.ends[len(self._opening) - 1]

    def _lay_out(self, kept: int, more: list[Segment]) -> None:
        del self.segments[kept:], self.ends[kept:], self.marked[bisect_left(self.marked, kept) :]
        start = end = self.ends[-1] if kept else 0
        for index, segment in enumerate(more, kept):
            self.ends.append(end := end + segment.size)
            if segment.marked or segment.inner_ends:
                self.marked.append(index)
        self.segments += more
        pieces = [*(segment.tokens for segment in more), self._counter.opening_of_reply]
        self.tokens = self.tokens.first(start).then(b"".join(pieces))
        self.size = self.tokens.size
