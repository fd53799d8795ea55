"""Takes apart the text that follows `--arm`, such as `a.py:keep=3+dedupe-reads`."""

import os
import re
from collections.abc import Callable, Sequence

from outlast.bench.external.program_file import SUFFIXES
from outlast.io.read.paths import expand_home

# A `+` before a digit belongs to a number, such as 1e+5.
NEXT_ARM = re.compile(r"\+(?!\d)")


def split_chain(text: str) -> list[str]:
    """Split a chain into its arms. A `+` in a file's name or in a number, as in 1e+5, stays."""
    pieces = NEXT_ARM.split(text)
    links = []
    while pieces:
        length = _pieces_in_first_arm(pieces)
        links.append("+".join(pieces[:length]))
        del pieces[:length]
    return links


def _pieces_in_first_arm(pieces: Sequence[str]) -> int:
    """Return how many pieces make up the first arm: one, unless several name an existing file."""
    for length in range(2, len(pieces) + 1):
        name, _ = name_and_settings("+".join(pieces[:length]))
        spans_all = name.count("+") >= length - 1
        # Unlike `Path.exists`, this raises nothing for text that cannot be a path.
        if spans_all and os.path.exists(expand_home(name)):  # noqa: PTH110
            return length
    return 1


def name_and_settings(text: str) -> tuple[str, str]:
    """Split an arm's text at its first colon, other than that of a Windows drive."""
    name, *settings = re.split(r":(?![/\\])", text.strip(), maxsplit=1)
    return name, "".join(settings)


def is_path(name: str) -> bool:
    return name.endswith((".py", *SUFFIXES)) or bool(re.search(r"[/\\]", name))


def with_paths(text: str, change: Callable[[str], str]) -> str:
    """Return the same chain of arms, with `change` applied to the path of each file in it."""
    links = []
    for link in split_chain(text):
        name, _ = name_and_settings(link)
        links.append(link.replace(name, change(name), 1) if is_path(name) else link)
    return "+".join(links)
