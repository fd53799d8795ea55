"""The fixes, each as a rewriting of the prompts, and what a cache then has to read."""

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
    """A: the part of a path that differs between copies becomes a name, defined at the end."""
    return list(map(_name_paths, groups))


def invariant_first(groups: Groups) -> Groups:
    """B: the lines that all prompts hold go first."""
    everything = [text for copies in groups for text in copies]
    common = common_lines(everything)
    opening = "".join(partition(everything[0], common)[0])
    return [[_joined(text, opening, partition(text, common)[1]) for text in g] for g in groups]


def varying_last(groups: Groups) -> Groups:
    """C: the lines in which copies differ go last."""
    moved = []
    for copies in groups:
        common = common_lines(copies)
        opening = "".join(partition(copies[0], common)[0])
        moved.append([_joined(text, opening, partition(text, common)[1]) for text in copies])
    return moved


def read_after_warm_up(groups: Sequence[Sequence[bytes]]) -> int:
    """D: each prompt finds every earlier one in the cache, so each prefix is read once."""
    texts = sorted(text for copies in groups for text in copies)
    return sum(map(len, texts)) - sum(common_prefix(*pair) for pair in pairwise(texts))


def read_when_launched_together(groups: Sequence[Sequence[bytes]]) -> int:
    """Copies start at once, so they find only the earlier groups in the cache."""
    held: list[bytes] = []
    total = 0
    for copies in groups:
        for text in copies:
            at = bisect(held, text)
            nearest = held[max(0, at - 1) : at + 1]
            total += len(text) - max((common_prefix(text, other) for other in nearest), default=0)
        for text in copies:
            insort(held, text)
    return total


def _joined(original: str, opening: str, rest: list[str]) -> str:
    text = opening + "".join(rest)
    return text if original.endswith("\n") else text[:-1]


def _name_paths(copies: list[str]) -> list[str]:
    found = [PATH.findall(text) for text in copies]
    everywhere = set(found[0]).intersection(*found)
    own = [[path for path in paths if path not in everywhere] for paths in found]
    roots: list[dict[str, str]] = [{path: path for path in paths} for paths in own]
    if len(set(map(len, own))) == 1:
        for versions in zip(*own, strict=True):
            tail = _common_tail(versions)
            for root_of, path in zip(roots, versions, strict=True):
                root_of[path] = path.removesuffix(tail)
    return list(map(_with_names, copies, roots))


def _common_tail(paths: Sequence[str]) -> str:
    """The whole segments that they all end in."""
    backwards = [path[::-1] for path in paths]
    tail = paths[0][len(paths[0]) - common_prefix(min(backwards), max(backwards)) :]
    separator = re.search(r"[/\\]", tail)
    return tail[separator.start() :] if separator else ""


def _with_names(text: str, root_of: dict[str, str]) -> str:
    names = {root: f"PATH{n}" for n, root in enumerate(dict.fromkeys(root_of.values()), 1)}

    def named(found: re.Match[str]) -> str:
        root = root_of.get(found[0])
        return found[0] if root is None else f"${{{names[root]}}}{found[0].removeprefix(root)}"

    return PATH.sub(named, text) + "".join(f"\n{name}={root}" for root, name in names.items())
