"""Arithmetic in which None is unknown, and so is whatever is made from it."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeVar

N = TypeVar("N", int, float)


def total(values: Iterable[N | None]) -> N | None:
    known = []
    for value in values:
        if value is None:
            return None
        known.append(value)
    return sum(known)


def mean(values: Iterable[float | None]) -> float | None:
    listed = list(values)
    return share(total(listed), len(listed))


def share(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else part / whole


def minus(first: N | None, second: N | None) -> N | None:
    return None if first is None or second is None else first - second


def error(estimate: float | None, actual: float | None) -> float | None:
    """How far `estimate` is above `actual`, as a share of it."""
    return 0.0 if estimate == actual == 0 else share(minus(estimate, actual), actual)


def margin(pairs: Sequence[tuple[float, float]]) -> float | None:
    """Half the paired 95% interval of (sum of firsts) / (sum of seconds).

    This is the ratio estimator's interval. One on plain differences would take a mix of large and
    small workloads for noise, even if each of them gave the very same ratio.
    """
    count, base = len(pairs), sum(second for _, second in pairs)
    if count < 2 or not base:
        return None
    from scipy.special import stdtrit

    ratio = sum(first for first, _ in pairs) / base
    variance = sum((first - ratio * second) ** 2 for first, second in pairs) / (count - 1)
    return float(stdtrit(count - 1, 0.975)) * math.sqrt(variance * count) / base
