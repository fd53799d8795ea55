"""Lays out a whole request as one sequence of tokens.

Each prompt is built from the one before it, so the work grows only with what changed.
"""

from bisect import bisect_left
from typing import NamedTuple, Self

from outlast.llm.prompt.counting import Segment, TokenCounter
from outlast.llm.prompt.difference import common_prefix
from outlast.llm.prompt.messages import Message, Request, shared_length
from outlast.llm.prompt.tokenizers import TOKEN_BYTES


class TokenSequence(NamedTuple):
    """An immutable sequence of tokens, kept as the first `end` bytes of a buffer.

    The buffer only ever grows, so prompts that extend each other share it without copying.
    """

    buffer: bytearray
    end: int
    """The length of the sequence in bytes."""

    @classmethod
    def of(cls, data: bytes = b"") -> Self:
        return cls(bytearray(data), len(data))

    @property
    def size(self) -> int:
        """The length of the sequence in tokens."""
        return self.end // TOKEN_BYTES

    def first(self, size: int) -> "TokenSequence":
        """Returns the first `size` tokens."""
        return TokenSequence(self.buffer, min(self.end, size * TOKEN_BYTES))

    def then(self, more: bytes) -> "TokenSequence":
        """Returns this sequence followed by `more`."""
        buffer = self.buffer
        surplus = len(buffer) - self.end
        if not buffer.startswith(more[:surplus], self.end):
            # A longer sequence goes on differently in this buffer, so this one needs a copy.
            buffer = buffer[: self.end]
            surplus = 0
        buffer += more[surplus:]
        return TokenSequence(buffer, self.end + len(more))

    def part(self, start: int, stop: int) -> bytes:
        """Returns the bytes between two byte offsets."""
        return bytes(self.buffer[start : min(stop, self.end)])

    def shared_with(self, other: "TokenSequence") -> int:
        """Returns the length in bytes of the whole tokens that both sequences start with."""
        if other.buffer is self.buffer:
            return min(self.end, other.end)
        return self.matching(memoryview(other.buffer)[: other.end], 0)

    def matching(self, data: bytes | memoryview, start: int) -> int:
        """Returns how many bytes of whole tokens `data` shares with this sequence from `start`."""
        return (
            min(common_prefix(data, self.buffer, start), self.end - start)
            // TOKEN_BYTES
            * TOKEN_BYTES
        )


class Prompt:
    """The tokens of the latest request, and where each of its messages ends. It is reused."""

    def __init__(self, counter: TokenCounter, *, tools_first: bool = True) -> None:
        self.tokens = TokenSequence.of()
        self.segments: list[Segment] = []
        """The provider's preamble, then the tools and the messages, in the provider's order."""
        self.ends: list[int] = []
        """Where each segment ends, in tokens."""
        self.marked: list[int] = []
        """The indexes of the segments that may hold a cache marker."""
        self.size = 0
        self._counter, self._tools_first = counter, tools_first
        self._opening: list[Segment] = []
        self._messages: tuple[Message, ...] = ()
        self._settings = ""

    def show(self, request: Request, settings: str = "") -> Self:
        """Updates this prompt in place to hold `request`, and returns it.

        `settings` are parameters that the provider writes in front of the history. They take no
        room here, but prompts with other settings part at that place.
        """
        counter, messages = self._counter, request.messages
        system_length = request.system_length
        opening = [*map(counter.message, messages[:system_length])]
        if request.tools:
            tools_index = 0 if self._tools_first else system_length
            opening.insert(tools_index, counter.tool_list(request.tools))
        opening.insert(0, counter.preamble)
        same_opening = opening == self._opening and settings == self._settings
        shared = shared_length(self._messages, messages) if same_opening else 0
        unchanged = max(system_length, shared)
        added = [*map(counter.message, messages[unchanged:])]
        if settings and added and unchanged == system_length:
            added[0] = added[0].opened_by(settings)
        if same_opening:
            self._replace_segments(len(opening) + unchanged - system_length, added)
        else:
            self._replace_segments(0, [*opening, *added])
        self._opening, self._messages, self._settings = opening, messages, settings
        return self

    @property
    def opening_size(self) -> int:
        """The number of tokens up to the end of the tools and the system prompt."""
        return self.ends[len(self._opening) - 1]

    def _replace_segments(self, kept: int, more: list[Segment]) -> None:
        """Replaces all but the first `kept` segments with `more`."""
        del self.segments[kept:], self.ends[kept:], self.marked[bisect_left(self.marked, kept) :]
        start = end = self.ends[-1] if kept else 0
        pieces = []
        for index, segment in enumerate(more, kept):
            end += segment.size
            self.ends.append(end)
            pieces.append(segment.tokens)
            if segment.marked or segment.inner_ends:
                self.marked.append(index)
        self.segments += more
        pieces.append(self._counter.opening_of_reply)
        self.tokens = self.tokens.first(start).then(b"".join(pieces))
        self.size = self.tokens.size
