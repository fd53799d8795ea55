"""Does arithmetic in which None means unknown, and makes any result unknown too."""

from collections.abc import Iterable
from typing import Any, TypeVar

N = TypeVar("N", int, float)

ROUNDING = 1e-9
"""A margin for comparisons, so that equal figures do not seem to differ through rounding."""


def total(values: Iterable[N | None]) -> N | None:
    """The sum of the values, or None if any is unknown."""
    listed: list[Any] = list(values)
    return None if None in listed else sum(listed)


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values, or None if there are none or any is unknown."""
    listed = list(values)
    return share(total(listed), len(listed))


def weighted_mean(pairs: Iterable[tuple[float | None, float]]) -> float | None:
    """The mean of the known values, each given with its weight, or None if they have no weight."""
    known = [(value, weight) for value, weight in pairs if value is not None]
    return share(sum(value * weight for value, weight in known), sum(weight for _, weight in known))


def share(part: float | None, whole: float | None) -> float | None:
    """`part` / `whole`, or None if either is unknown or `whole` is zero."""
    return None if part is None or not whole else part / whole


def minus(first: N | None, second: N | None) -> N | None:
    return None if first is None or second is None else first - second


def relative_error(estimate: float | None, actual: float | None) -> float | None:
    """How far `estimate` is above `actual`, as a share of `actual`."""
    return 0.0 if estimate == actual == 0 else share(minus(estimate, actual), actual)
