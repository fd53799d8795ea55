"""Logs that are trees: going back to an earlier message leaves the old branch in the file."""

from collections.abc import Sequence


def live_branch(parents: Sequence[int | None], leaf: int | None) -> set[int]:
    """The positions from `leaf` up to its root. Each parent must come before its child."""
    live = set()
    while leaf is not None:
        live.add(leaf)
        leaf = parents[leaf]
    return live
