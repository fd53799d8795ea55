"""Finding where a cache stops hitting, when any one miss may be chance."""

from collections.abc import Callable, Iterable
from math import ceil


def edge(hits: Callable[[int], bool], good: int, bad: int, first: Iterable[int] = ()) -> int:
    """The point nearest to `bad` that hits, by bisection. The points in `first` are tried first.

    A hit proves itself. The miss that decides the answer has to happen twice.
    """
    misses, hints = [bad], list(first)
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
        good = misses.pop()


def roundest(low: float, high: float, units: Iterable[float]) -> float:
    """A multiple of the first of `units` that has one from `low` to `high`. People set these."""
    multiples = (ceil(low / unit) * unit for unit in units)
    return next((multiple for multiple in multiples if multiple <= high), high)
