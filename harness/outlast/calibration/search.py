"""Finds the threshold between cache hits and misses, and picks a likely setting for it."""

from collections.abc import Callable, Iterable
from math import ceil


def last_hit(hits: Callable[[int], bool], good: int, bad: int, first: Iterable[int] = ()) -> int:
    """Bisect from `good`, which hits, to `bad`, which misses, and return the last point that hits.

    The points in `first` are tried before any midpoint. A hit is proof, but a miss may be chance,
    so the miss that decides the answer has to happen twice.
    """
    misses = [bad]
    hints = list(first)
    while True:
        while abs(misses[-1] - good) > 1:
            low, high = sorted((good, misses[-1]))
            point = next((hint for hint in hints if low < hint < high), (low + high) // 2)
            if hits(point):
                good = point
            else:
                misses.append(point)
        if len(misses) == 1 or not hits(misses[-1]):
            return good
        # That miss was chance, so the search goes on towards the miss before it.
        good = misses.pop()


def roundest(low: float, high: float, units: Iterable[float]) -> float:
    """The roundest number from `low` to `high`, since people choose round settings.

    It is a multiple of the first of `units` that has one in that range, or else `high`.
    """
    multiples = (ceil(low / unit) * unit for unit in units)
    return next((multiple for multiple in multiples if multiple <= high), high)
