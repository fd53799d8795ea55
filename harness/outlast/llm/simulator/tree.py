"""The tokens that a cache holds: a radix tree that forgets by age and by size."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.llm.prompt.prompt import TokenSequence
from outlast.llm.prompt.tokenizers import WIDTH

_LONGEST_GROWING = 32_768  # bytes of an edge, which is copied whenever it grows


@dataclass(eq=False, slots=True)
class _Node:
    edge: bytes
    parent: "_Node | None"
    children: dict[bytes, "_Node"] = field(default_factory=dict)
    marked: bool = False
    """Whether the prefix that ends here was stored as an entry of its own."""

    @property
    def may_grow(self) -> bool:
        return 0 < len(self.edge) < _LONGEST_GROWING and not (self.children or self.marked)


class Match(NamedTuple):
    length: int
    """Leading tokens of the prompt that are held."""
    followed: list[int]
    """The lengths of the entries on the last path, of which it has those up to `parting`."""
    parting: int
    further: list[int]
    """Those of the other entries that it contains whole."""
    diverges: bool
    """Whether both the prompt and something held go on from there, differently."""

    def has_entry(self, length: int) -> bool:
        return _has(self.followed, length) if length <= self.parting else length in self.further

    @property
    def longest_entry(self) -> int:
        count = bisect_right(self.followed, self.parting)
        return max(self.further or self.followed[count - 1 : count], default=0)


@dataclass
class _Trail:
    """The path of the newest prompt. The next one mostly follows it, and can skip that far."""

    scope: Hashable = None
    tokens: TokenSequence = field(default_factory=TokenSequence.of)
    used: float = 0
    nodes: list[_Node] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    entries: list[int] = field(default_factory=list)

    def followed_by(self, scope: Hashable, tokens: TokenSequence, most: int) -> int:
        """How many of its nodes lie within the first `most` bytes of `tokens`."""
        shared = tokens.shared_with(self.tokens) if scope == self.scope else 0
        return bisect_right(self.ends, min(shared, most))


class PrefixTree:
    def __init__(self) -> None:
        self.size = 0
        self._roots: dict[Hashable, _Node] = {}
        self._trail = _Trail()
        # The nodes off the trail, least recently used first, and each before its parent.
        self._last_used: OrderedDict[_Node, float] = OrderedDict()

    def __del__(self) -> None:
        """Nodes and parents hold each other, and the collector cannot tell how large they are."""
        for node in (*self._last_used, *self._trail.nodes):
            node.parent = None

    def match(self, scope: Hashable, tokens: TokenSequence) -> Match:
        node, at = self._place(scope, self._trail.followed_by(scope, tokens, tokens.end))
        entries: tuple[list[int], int, list[int]] = (self._trail.entries, at // WIDTH, [])
        while node.children and (child := node.children.get(tokens.part(at, at + WIDTH))):
            if (matched := tokens.matching(child.edge, at)) < len(child.edge):
                return Match((at + matched) // WIDTH, *entries, at + matched < tokens.end)
            node, at = child, at + matched
            if node.marked:
                entries[2].append(at // WIDTH)
        return Match(at // WIDTH, *entries, at < tokens.end and bool(node.children))

    def store(
        self, scope: Hashable, tokens: TokenSequence, now: float, entries: Iterable[int] = ()
    ) -> None:
        """Hold `tokens`, as used at `now`, and mark the prefixes of these lengths as entries."""
        marks, trail = {length * WIDTH for length in entries if length}, self._trail
        new_marks = [mark for mark in marks if not _has(trail.entries, mark // WIDTH)]
        followed = trail.followed_by(scope, tokens, min(new_marks, default=tokens.end + 1) - 1)
        self._leave_trail(followed)
        node, at = self._place(scope, followed)
        for stop in sorted({*marks, tokens.end}):
            while at < stop:
                child = node.children.get(first := tokens.part(at, at + WIDTH))
                if child is None and node.may_grow:
                    child = trail.nodes.pop()  # a growing conversation needs few nodes
                    child.edge += tokens.part(at, stop)
                    self.size += (stop - at) // WIDTH
                    at = stop - len(child.edge)
                    trail.ends.pop()
                elif child is None:
                    child = node.children[first] = _Node(tokens.part(at, stop), node)
                    self.size += (stop - at) // WIDTH
                elif (matched := min(tokens.matching(child.edge, at), stop - at)) < len(child.edge):
                    child = _split(node, child, matched)
                node, at = child, at + len(child.edge)
                node.marked |= at in marks
                self._last_used.pop(node, None)
                trail.nodes.append(node)
                trail.ends.append(at)
                trail.entries += [at // WIDTH] * node.marked
        trail.scope, trail.tokens, trail.used = scope, tokens, now

    def expire(self, before: float) -> None:
        if self._trail.used < before:
            self._leave_trail(0)
        while self._last_used and next(iter(self._last_used.values())) < before:
            self._remove(next(iter(self._last_used)))

    def shrink(self, capacity: int) -> None:
        while (excess := self.size - capacity) > 0:
            if not self._last_used:
                self._leave_trail(0)
            leaf = next(iter(self._last_used))
            if excess * WIDTH >= len(leaf.edge):
                self._remove(leaf)
            else:
                leaf.edge, leaf.marked = leaf.edge[: -excess * WIDTH], False
                self.size = capacity

    def _place(self, scope: Hashable, nodes: int) -> tuple[_Node, int]:
        """The node, and the byte, that so many of the trail's nodes lead to."""
        if nodes:
            return self._trail.nodes[nodes - 1], self._trail.ends[nodes - 1]
        return self._roots.setdefault(scope, _Node(b"", None)), 0

    def _leave_trail(self, after: int) -> None:
        trail = self._trail
        if after == len(trail.nodes):
            return
        self._last_used.update(dict.fromkeys(reversed(trail.nodes[after:]), trail.used))
        del trail.nodes[after:], trail.ends[after:]
        del trail.entries[bisect_right(trail.entries, trail.ends[-1] // WIDTH if after else 0) :]

    def _remove(self, leaf: _Node) -> None:
        assert leaf.parent is not None
        del self._last_used[leaf], leaf.parent.children[leaf.edge[:WIDTH]]
        self.size -= len(leaf.edge) // WIDTH


def _has(ordered: list[int], value: int) -> bool:
    at = bisect_right(ordered, value)
    return at > 0 and ordered[at - 1] == value


def _split(parent: _Node, child: _Node, at: int) -> _Node:
    upper = parent.children[child.edge[:WIDTH]] = _Node(child.edge[:at], parent)
    child.edge, child.parent = child.edge[at:], upper
    upper.children[child.edge[:WIDTH]] = child
    return upper
