"""Parses the sizes, repeats and pauses of a scenario, each of which may be a range."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import PlainValidator

from outlast.io.read import limits
from outlast.io.read.numbers import parse_count, parse_seconds

Number = TypeVar("Number", int, float)

_DASH = re.compile(r"(?<=\w) ?[-–] ?")
_BARE_NUMBER = re.compile(r"[\d.]+")
_NUMBER_AND_UNIT = re.compile(r"[\d.]+ ?([a-z]+)", re.I)


def _written_ends(value: Any, example: str) -> list[str]:
    """Return the one or two ends of a value written as 300, "200-400" or [200, 400]."""
    ends = value if isinstance(value, list | tuple) else _DASH.split(str(value))
    if len(ends) not in (1, 2):
        raise ValueError(f"{value!r} is not a number or a range. Write {example}")
    return [str(end) for end in ends]


def _parse_ends(
    value: Any, ends: list[str], parse: Callable[[str], Number]
) -> tuple[Number, Number]:
    low, high = parse(ends[0]), parse(ends[-1])
    if low > high:
        raise ValueError(f"{value!r} runs backwards. Write {ends[-1]}-{ends[0]}")
    return low, high


def _parse_size(value: Any) -> tuple[int, int]:
    low, high = _parse_ends(value, _written_ends(value, "300 or 200-400"), parse_count)
    if high > limits.TEXT_TOKENS:
        raise ValueError(f"{high:,} is over the limit of {limits.TEXT_TOKENS:,}. Use less")
    return low, high


def _parse_repeat(value: Any) -> int | tuple[int, int]:
    low, high = _parse_ends(value, _written_ends(value, "5 or 3-8"), parse_count)
    if low == 0:
        raise ValueError(f"{str(value)!r} does not fit. It must be greater than 0")
    return low if low == high else (low, high)


def _parse_pause(value: Any) -> float | tuple[float, float]:
    with suppress(ValueError):
        return parse_seconds(value)
    ends = _written_ends(value, "30s or 30s-5m")
    # In 2-5m, the unit belongs to both ends.
    if _BARE_NUMBER.fullmatch(ends[0]) and (upper := _NUMBER_AND_UNIT.fullmatch(ends[-1])):
        ends[0] += upper[1]
    low, high = _parse_ends(value, ends, parse_seconds)
    return low if low == high else (low, high)


Size = Annotated[
    tuple[int, int], PlainValidator(_parse_size, json_schema_input_type=int | str | list[int])
]
# A fixed repeat or pause stays one number, which is how the digests of stored runs know it.
Repeat = Annotated[
    int | tuple[int, int],
    PlainValidator(_parse_repeat, json_schema_input_type=int | str | list[int]),
]
Pause = Annotated[
    float | tuple[float, float],
    PlainValidator(_parse_pause, json_schema_input_type=float | str | list[float | str]),
]


def most(repeat: int | tuple[int, int]) -> int:
    """Return the largest number of times that a `repeat` can stand for."""
    return repeat if isinstance(repeat, int) else repeat[1]
