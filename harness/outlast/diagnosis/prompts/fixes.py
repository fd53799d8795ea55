"""Rewrites prompts so that they share a longer prefix, and counts the bytes left uncached.

The report names the fixes by letter. A, B and C rewrite the text. D changes only the launch: one
copy warms the cache before the others start.
"""

import re
from bisect import bisect, insort
from collections.abc import Sequence
from itertools import pairwise

from outlast.diagnosis.prompts.variation import common_lines, partition
from outlast.llm.prompt.difference import common_prefix

Groups = list[list[str]]
"""The copies of each prompt."""

_SEGMENT = r"[\w.@+~%=-]*[\w@+~%=-]"
PATH = re.compile(rf"(?<![\w~.:/\\<}}-])(?:[A-Za-z]:|[\w~.-]*)(?:[/\\]{_SEGMENT}){{2,}}")


def name_paths(groups: Groups) -> Groups:
    """Apply fix A: replace the varying part of each path with a variable, defined at the end."""
    return list(map(_name_paths_in_group, groups))


def invariant_first(groups: Groups) -> Groups:
    """Apply fix B: move the lines that all prompts hold to the start of each."""
    everything = [text for copies in groups for text in copies]
    reordered = iter(_common_lines_first(everything))
    return [[next(reordered) for _ in copies] for copies in groups]


def varying_last(groups: Groups) -> Groups:
    """Apply fix C: move the lines in which a group's copies differ to the end of each."""
    return [_common_lines_first(copies) for copies in groups]


def read_after_warm_up(groups: Sequence[Sequence[bytes]]) -> int:
    """Return the uncached bytes under fix D, where each prompt finds all earlier ones cached.

    Each distinct prefix is then read once. In sorted order, a text shares its longest prefix with
    its neighbour.
    """
    texts = sorted(text for copies in groups for text in copies)
    return sum(map(len, texts)) - sum(common_prefix(*pair) for pair in pairwise(texts))


def read_when_launched_together(groups: Sequence[Sequence[bytes]]) -> int:
    """Return the uncached bytes if a group's copies start at once, and find only earlier groups."""
    cached: list[bytes] = []
    total = 0
    for copies in groups:
        for text in copies:
            position = bisect(cached, text)
            neighbours = cached[max(0, position - 1) : position + 1]
            total += len(text) - max(
                (common_prefix(text, other) for other in neighbours), default=0
            )
        for text in copies:
            insort(cached, text)
    return total


def _common_lines_first(texts: list[str]) -> list[str]:
    """Return the texts with the lines that all of them hold first, in the first text's order."""
    common = common_lines(texts)
    opening, _ = partition(texts[0], common)
    reordered = []
    for text in texts:
        _, rest = partition(text, common)
        joined = "".join(opening + rest)
        # `partition` ends every line with a newline, which the text's last line may have lacked.
        reordered.append(joined if text.endswith("\n") else joined[:-1])
    return reordered


def _name_paths_in_group(copies: list[str]) -> list[str]:
    """Apply fix A to one group. A path's root is the part of it that varies between copies."""
    paths_by_copy = [PATH.findall(text) for text in copies]
    in_every_copy = set(paths_by_copy[0]).intersection(*paths_by_copy)
    varying = [[path for path in paths if path not in in_every_copy] for paths in paths_by_copy]
    roots: list[dict[str, str]] = [{path: path for path in paths} for paths in varying]
    # The copies' paths can be paired up only if every copy has as many.
    if len(set(map(len, varying))) == 1:
        for versions in zip(*varying, strict=True):
            tail = _common_tail(versions)
            for root_of, path in zip(roots, versions, strict=True):
                root_of[path] = path.removesuffix(tail)
    return list(map(_replace_roots, copies, roots))


def _common_tail(paths: Sequence[str]) -> str:
    """Return the whole segments that all the paths end in."""
    backwards = [path[::-1] for path in paths]
    length = common_prefix(min(backwards), max(backwards))
    tail = paths[0][len(paths[0]) - length :]
    separator = re.search(r"[/\\]", tail)
    return tail[separator.start() :] if separator else ""


def _replace_roots(text: str, root_of: dict[str, str]) -> str:
    """Return `text` with each root replaced by `${PATHn}`, and the definitions appended."""
    roots = dict.fromkeys(root_of.values())
    names = {root: f"PATH{number}" for number, root in enumerate(roots, 1)}

    def replace_root(match: re.Match[str]) -> str:
        path = match[0]
        root = root_of.get(path)
        return path if root is None else f"${{{names[root]}}}{path.removeprefix(root)}"

    definitions = "".join(f"\n{name}={root}" for root, name in names.items())
    return PATH.sub(replace_root, text) + definitions
