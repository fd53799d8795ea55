"""Finds the texts inside an endpoint's error, which may have any shape and any size."""

from collections.abc import Container, Iterator
from typing import Any

LONGEST_SEARCHED = 4_000
_MAX_DEPTH = 6
_MAX_LIST_ITEMS = 10


def named_texts(
    value: Any, ignored: Container[str], name: str = "", depth: int = 0
) -> Iterator[tuple[str, str]]:
    """Yields each string and whole number with its field's name, except in `ignored` fields."""
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, inner in value.items():
            if key not in ignored:
                yield from named_texts(inner, ignored, key, depth + 1)
    elif isinstance(value, list) and depth < _MAX_DEPTH:
        for inner in value[:_MAX_LIST_ITEMS]:
            yield from named_texts(inner, ignored, name, depth + 1)
    elif isinstance(value, str | int):
        yield name, str(value)[:LONGEST_SEARCHED]
