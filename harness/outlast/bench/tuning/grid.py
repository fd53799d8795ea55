"""Holds the names that a sweep varies, with their values in order."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from outlast.errors import InputError
from outlast.io.read.numbers import parse_amount, parse_count, parse_seconds, parse_share

MAX_POINTS = 500
_MAX_NAMES = 2
_COUNTS = ("turns", "context_limit")


@dataclass(frozen=True)
class Axis:
    """One name of --vary, and its values as they were typed."""

    name: str
    values: Sequence[str]

    @property
    def numbers(self) -> dict[str, float] | None:
        """The quantity that each value stands for, or None if some value is no quantity."""
        # 1m is a minute, unless the name or the capital says that it is a million.
        is_count = self.name in _COUNTS or any(value.endswith("M") for value in self.values)
        parsers: Sequence[Callable[[str], float]] = (
            (parse_count,) if is_count else (parse_amount, parse_seconds, parse_count, parse_share)
        )
        for parse in parsers:
            with suppress(ValueError):
                return {value: parse(value) for value in self.values}
        return None

    @property
    def ordered(self) -> list[str]:
        """The values from least to most, or as typed if they have no order."""
        numbers = self.numbers
        return sorted(self.values, key=numbers.__getitem__) if numbers else [*self.values]


def axes_of(varied: Mapping[str, Sequence[str]]) -> list[Axis]:
    """Return the axes, and refuse too many names or points before anything is loaded."""
    if not 1 <= len(varied) <= _MAX_NAMES:
        raise InputError(
            "give --vary once or twice, as in --vary pause=1m,6m,20m. "
            "--set holds any other name at one value."
        )
    sizes = [len(values) for values in varied.values()]
    if (points := math.prod(sizes)) > MAX_POINTS:
        raise InputError(
            f"--vary: {points:,} points are over the limit of {MAX_POINTS:,}. List fewer values, "
            "and then sweep again between those where the winner changes."
        )
    return [Axis(name, values) for name, values in varied.items()]


def grid_of(axes: Sequence[Axis]) -> list[dict[str, str]]:
    """Return every combination of values, in the order typed. The last name changes fastest."""
    names = [axis.name for axis in axes]
    combinations = product(*(axis.values for axis in axes))
    return [dict(zip(names, values, strict=True)) for values in combinations]
