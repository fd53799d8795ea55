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


def interval(pairs: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """The paired 95% interval of (sum of firsts) / (sum of seconds).

    It is the ratio estimator's: one on plain differences would take a mix of large and small
    workloads for noise, even if each gave the very same ratio. It is taken on a log scale, so
    that A against B and B against A agree on whether there is a difference.
    """
    count, top, base = len(pairs), sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
    if count < 2 or not (top and base):
        return None
    ratio = top / base
    variance = sum((first - ratio * second) ** 2 for first, second in pairs) / (count - 1)
    if not variance:
        return ratio, ratio
    from scipy.special import stdtrit

    factor = math.exp(stdtrit(count - 1, 0.975) * math.sqrt(variance * count) / top)
    return ratio / factor, ratio * factor
