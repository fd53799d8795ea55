"""Stores the tokens that a cache holds, in a radix tree that evicts by age and by size.

Nearly every prompt extends the one before it, so the tree remembers the path of the last prompt
that it stored. The next one skips the part of that path which it shares, and costs only as much as
it adds.

Public lengths are in tokens. Offsets inside the tree are in bytes, `TOKEN_BYTES` to a token.
"""

from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from outlast.llm.prompt.prompt import TokenSequence
from outlast.llm.prompt.tokenizers import TOKEN_BYTES

# An edge is copied whenever it grows, so a long one gets a child instead.
_MAX_GROWING_EDGE_BYTES = 32_768


@dataclass(eq=False, slots=True)
class _Node:
    edge: bytes
    """The tokens between the parent and this node."""
    parent: "_Node | None"
    children: dict[bytes, "_Node"] = field(default_factory=dict)
    """The children, by the first token of their edges."""
    is_entry: bool = False
    """Whether the prefix that ends here was stored as an entry of its own."""

    @property
    def may_grow(self) -> bool:
        return 0 < len(self.edge) < _MAX_GROWING_EDGE_BYTES and not (self.children or self.is_entry)


class Match(NamedTuple):
    """What a prompt has in common with the tree. All lengths are in tokens."""

    length: int
    """How many leading tokens of the prompt the tree holds."""
    last_path_entries: list[int]
    """The sorted lengths of the entries on the last path. The list is shared, to save a copy."""
    last_path_shared: int
    """How far the prompt follows the last path. It contains that path's entries up to here."""
    other_entries: list[int]
    """The lengths of the entries beyond that point which the prompt contains whole."""
    diverges: bool
    """Whether both the prompt and something in the tree go on past `length`, differently."""

    def has_entry(self, length: int) -> bool:
        """Whether the prompt's first `length` tokens are an entry."""
        if length <= self.last_path_shared:
            return _sorted_contains(self.last_path_entries, length)
        return length in self.other_entries

    @property
    def longest_entry(self) -> int:
        """The length of the longest entry that the prompt starts with, or 0."""
        if self.other_entries:
            return max(self.other_entries)
        count = bisect_right(self.last_path_entries, self.last_path_shared)
        return self.last_path_entries[count - 1] if count else 0


@dataclass
class _LastPath:
    """The path of the newest prompt. The next one mostly follows it, and can skip that far."""

    scope: Hashable = None
    tokens: TokenSequence = field(default_factory=TokenSequence.of)
    used: float = 0
    nodes: list[_Node] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    """The byte at which each node ends."""
    entries: list[int] = field(default_factory=list)
    """The length in tokens of each entry on the path."""

    def shared_nodes(self, scope: Hashable, tokens: TokenSequence, max_bytes: int) -> int:
        """Returns how many nodes of the path lie within the first `max_bytes` of `tokens`."""
        shared = tokens.shared_with(self.tokens) if scope == self.scope else 0
        return bisect_right(self.ends, min(shared, max_bytes))


class PrefixTree:
    """The prefixes that a cache holds, with a root for each scope. `size` counts their tokens."""

    def __init__(self) -> None:
        self.size = 0
        self._roots: dict[Hashable, _Node] = {}
        self._last_path = _LastPath()
        # These are the nodes off the last path, least recently used first, children before parents.
        self._last_used: OrderedDict[_Node, float] = OrderedDict()

    def __del__(self) -> None:
        """Breaks the cycles between nodes, since the collector cannot tell how large they are."""
        for node in (*self._last_used, *self._last_path.nodes):
            node.parent = None

    def match(self, scope: Hashable, tokens: TokenSequence) -> Match:
        """Returns how much of `tokens` the tree holds. A match does not count as a use."""
        path = self._last_path
        node, offset = self._node_at(scope, path.shared_nodes(scope, tokens, tokens.end))
        path_shared = offset // TOKEN_BYTES
        other_entries: list[int] = []
        while node.children and (
            child := node.children.get(tokens.part(offset, offset + TOKEN_BYTES))
        ):
            matched = tokens.matching(child.edge, offset)
            node = child
            offset += matched
            if matched < len(child.edge):
                diverges = offset < tokens.end
                break
            if node.is_entry:
                other_entries.append(offset // TOKEN_BYTES)
        else:
            diverges = offset < tokens.end and bool(node.children)
        return Match(offset // TOKEN_BYTES, path.entries, path_shared, other_entries, diverges)

    def store(
        self, scope: Hashable, tokens: TokenSequence, now: float, entries: Iterable[int] = ()
    ) -> None:
        """Stores `tokens` as used at `now`, and makes entries of the prefixes of these lengths."""
        path = self._last_path
        entry_ends = {length * TOKEN_BYTES for length in entries if length}
        new_ends = [
            end for end in entry_ends if not _sorted_contains(path.entries, end // TOKEN_BYTES)
        ]
        # The walk must start before the first new entry, as a node has to end there.
        may_skip = min(new_ends) - 1 if new_ends else tokens.end
        shared_nodes = path.shared_nodes(scope, tokens, may_skip)
        self._cut_last_path(shared_nodes)
        node, offset = self._node_at(scope, shared_nodes)
        for stop in sorted({*entry_ends, tokens.end}):
            while offset < stop:
                first_token = tokens.part(offset, offset + TOKEN_BYTES)
                child = node.children.get(first_token)
                if child is None and node.may_grow:
                    # Lengthening the leaf keeps a growing conversation to a few nodes.
                    child = path.nodes.pop()
                    path.ends.pop()
                    child.edge += tokens.part(offset, stop)
                    self.size += (stop - offset) // TOKEN_BYTES
                    offset = stop - len(child.edge)
                elif child is None:
                    child = node.children[first_token] = _Node(tokens.part(offset, stop), node)
                    self.size += (stop - offset) // TOKEN_BYTES
                else:
                    matched = min(tokens.matching(child.edge, offset), stop - offset)
                    if matched < len(child.edge):
                        child = _split(node, child, matched)
                node = child
                offset += len(node.edge)
                node.is_entry |= offset in entry_ends
                self._last_used.pop(node, None)
                path.nodes.append(node)
                path.ends.append(offset)
                if node.is_entry:
                    path.entries.append(offset // TOKEN_BYTES)
        path.scope, path.tokens, path.used = scope, tokens, now

    def expire(self, before: float) -> None:
        """Removes everything that was last used before the time `before`."""
        if self._last_path.used < before:
            self._cut_last_path(0)
        while self._last_used and next(iter(self._last_used.values())) < before:
            self._remove(next(iter(self._last_used)))

    def shrink(self, capacity: int) -> None:
        """Evicts from the ends of the least recently used prompts, down to `capacity` tokens."""
        while (excess := self.size - capacity) > 0:
            if not self._last_used:
                self._cut_last_path(0)
            leaf = next(iter(self._last_used))
            if excess * TOKEN_BYTES >= len(leaf.edge):
                self._remove(leaf)
            else:
                leaf.edge = leaf.edge[: -excess * TOKEN_BYTES]
                leaf.is_entry = False
                self.size = capacity

    def _node_at(self, scope: Hashable, nodes: int) -> tuple[_Node, int]:
        """Returns the node and the byte offset that so many nodes of the last path lead to."""
        if nodes:
            return self._last_path.nodes[nodes - 1], self._last_path.ends[nodes - 1]
        return self._roots.setdefault(scope, _Node(b"", None)), 0

    def _cut_last_path(self, keep: int) -> None:
        """Shortens the last path to `keep` nodes. The others join the queue for eviction."""
        path = self._last_path
        if keep == len(path.nodes):
            return
        self._last_used.update(dict.fromkeys(reversed(path.nodes[keep:]), path.used))
        del path.nodes[keep:], path.ends[keep:]
        length = path.ends[-1] // TOKEN_BYTES if keep else 0
        del path.entries[bisect_right(path.entries, length) :]

    def _remove(self, leaf: _Node) -> None:
        assert leaf.parent is not None
        del self._last_used[leaf], leaf.parent.children[leaf.edge[:TOKEN_BYTES]]
        self.size -= len(leaf.edge) // TOKEN_BYTES


def _sorted_contains(ordered: list[int], value: int) -> bool:
    index = bisect_right(ordered, value)
    return index > 0 and ordered[index - 1] == value


def _split(parent: _Node, child: _Node, offset: int) -> _Node:
    """Cuts the edge to `child` at a byte offset, and returns the new node at the cut."""
    upper = parent.children[child.edge[:TOKEN_BYTES]] = _Node(child.edge[:offset], parent)
    child.edge, child.parent = child.edge[offset:], upper
    upper.children[child.edge[:TOKEN_BYTES]] = child
    return upper
