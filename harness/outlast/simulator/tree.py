"""The tokens that a cache holds: a radix tree that forgets by age and by size."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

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


class PrefixTree:
    def __init__(self) -> None:
        self.size = 0
        self._roots: dict[Hashable, _Node] = {}
        # Least recently used first. A node always comes before its parent, so leaves go first.
        self._last_used: OrderedDict[_Node, float] = OrderedDict()

    def match(self, scope: Hashable, tokens: bytes) -> Match:
        node = self._roots.get(scope) or _Node(b"", None)
        at = 0
        entries: list[int] = []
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
        node = self._roots.setdefault(scope, _Node(b"", None))
        marks = {length * WIDTH for length in entries}
        at, path = 0, []
        for stop in sorted({*marks, len(tokens)}):
            while at < stop:
                child = node.children.get(tokens[at : at + WIDTH])
                if child is None and node.parent and not node.children and not node.marked:
                    node.edge += tokens[at:stop]  # keeps a long conversation one node
                    self.size += (stop - at) // WIDTH
                    at = stop
                    continue
                if child is None:
                    child = node.children[tokens[at : at + WIDTH]] = _Node(tokens[at:stop], node)
                    self.size += (stop - at) // WIDTH
                elif not tokens.startswith(child.edge, at, stop):
                    child = _split(node, child, min(_common(child.edge, tokens, at), stop - at))
                node, at = child, at + len(child.edge)
                path.append(node)
            node.marked |= stop in marks
        for node in reversed(path):
            self._last_used[node] = now
            self._last_used.move_to_end(node)

    def expire(self, before: float) -> None:
        while self._last_used and next(iter(self._last_used.values())) < before:
            self._remove(next(iter(self._last_used)))

    def shrink(self, capacity: int) -> None:
        while (excess := self.size - capacity) > 0:
            leaf = next(iter(self._last_used))
            if excess * WIDTH >= len(leaf.edge):
                self._remove(leaf)
            else:
                leaf.edge, leaf.marked = leaf.edge[: -excess * WIDTH], False
                self.size = capacity

    def _remove(self, leaf: _Node) -> None:
        assert leaf.parent is not None
        del self._last_used[leaf], leaf.parent.children[leaf.edge[:WIDTH]]
        self.size -= len(leaf.edge) // WIDTH


def _split(parent: _Node, child: _Node, at: int) -> _Node:
    upper = parent.children[child.edge[:WIDTH]] = _Node(child.edge[:at], parent)
    child.edge, child.parent = child.edge[at:], upper
    upper.children[child.edge[:WIDTH]] = child
    return upper


def _common(edge: bytes, tokens: bytes, start: int) -> int:
    """How many bytes of whole tokens `edge` shares with `tokens` from `start` on."""
    low, high = 0, min(len(edge), len(tokens) - start) // WIDTH
    while low < high:
        middle = (low + high + 1) // 2
        if tokens.startswith(edge[low * WIDTH : middle * WIDTH], start + low * WIDTH):
            low = middle
        else:
            high = middle - 1
    return low * WIDTH
