"""The tokens that a cache holds: a radix tree that forgets by age and by size."""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from outlast.wire.difference import common_prefix
from outlast.wire.tokenizers import WIDTH


@dataclass(eq=False, slots=True)
class _Node:
    edge: bytes
    parent: "_Node | None"
    children: dict[bytes, "_Node"] = field(default_factory=dict)
    marked: bool = False
    """Whether the prefix that ends here was stored as an entry of its own."""


@dataclass(frozen=True)
class Match:
    length: int
    """Leading tokens of the prompt that are held."""
    entries: list[int]
    """The lengths of the entries that the prompt contains whole, shortest first."""
    diverges: bool
    """Whether both the prompt and something held go on from there, differently."""


@dataclass
class _Trail:
    """The path of the newest prompt. The next one mostly follows it, and can skip that far."""

    scope: Hashable = None
    tokens: bytes = b""
    used: float = 0
    nodes: list[_Node] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    entries: list[int] = field(default_factory=list)

    def followed_by(self, scope: Hashable, tokens: bytes, most: int) -> int:
        """How many of its nodes lie within the first `most` bytes of `tokens`."""
        shared = _common(self.tokens, tokens, 0) if scope == self.scope else 0
        return bisect_right(self.ends, min(shared, most))


class PrefixTree:
    def __init__(self) -> None:
        self.size = 0
        self._roots: dict[Hashable, _Node] = {}
        self._trail = _Trail()
        # The nodes off the trail, least recently used first, and each before its parent.
        self._last_used: OrderedDict[_Node, float] = OrderedDict()

    def match(self, scope: Hashable, tokens: bytes) -> Match:
        node, at = self._place(scope, self._trail.followed_by(scope, tokens, len(tokens)))
        entries = self._trail.entries[: bisect_right(self._trail.entries, at // WIDTH)]
        while child := node.children.get(tokens[at : at + WIDTH]):
            if not tokens.startswith(child.edge, at):
                at += _common(child.edge, tokens, at)
                return Match(at // WIDTH, entries, at < len(tokens))
            node, at = child, at + len(child.edge)
            if node.marked:
                entries.append(at // WIDTH)
        return Match(at // WIDTH, entries, at < len(tokens) and bool(node.children))

    def store(
        self, scope: Hashable, tokens: bytes, now: float, entries: Iterable[int] = ()
    ) -> None:
        """Hold `tokens`, as used at `now`, and mark the prefixes of these lengths as entries."""
        marks, trail = {length * WIDTH for length in entries if length}, self._trail
        new_marks = [mark for mark in marks if not _has(trail.entries, mark // WIDTH)]
        followed = trail.followed_by(scope, tokens, min(new_marks, default=len(tokens) + 1) - 1)
        self._leave_trail(followed)
        node, at = self._place(scope, followed)
        for stop in sorted(stop for stop in {*marks, len(tokens)} if stop > at):
            while at < stop:
                child = node.children.get(tokens[at : at + WIDTH])
                if child is None and node.parent and not node.children and not node.marked:
                    child = trail.nodes.pop()  # a growing conversation stays one node
                    child.edge += tokens[at:stop]
                    self.size += (stop - at) // WIDTH
                    at = stop - len(child.edge)
                    trail.ends.pop()
                elif child is None:
                    child = node.children[tokens[at : at + WIDTH]] = _Node(tokens[at:stop], node)
                    self.size += (stop - at) // WIDTH
                elif not tokens.startswith(child.edge, at, stop):
                    child = _split(node, child, min(_common(child.edge, tokens, at), stop - at))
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


def _common(edge: bytes, tokens: bytes, start: int) -> int:
    """How many bytes of whole tokens `edge` shares with `tokens` from `start` on."""
    return common_prefix(edge, tokens, start) // WIDTH * WIDTH
