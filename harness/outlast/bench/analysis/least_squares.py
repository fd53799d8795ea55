"""Solves small least-squares problems whose unknowns have bounds.

At the best solution each unknown either lies on one of its bounds or is free. With only a few
unknowns, it is quick to try each such combination with an ordinary least-squares solver.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.float64]


class Solution(NamedTuple):
    weights: Numbers
    squared_error: float


def bounded_least_squares(
    terms: Numbers, targets: Numbers, lowest: ArrayLike, highest: ArrayLike
) -> Solution:
    """The weights within their bounds that bring `terms @ weights` nearest to `targets`.

    `lowest` and `highest` have one bound for each column of `terms`. A bound may be infinite.
    """
    lower, upper = np.asarray(lowest, dtype=float), np.asarray(highest, dtype=float)
    candidates = []
    for pinned in _combinations(lower, upper):
        weights, is_free = np.nan_to_num(pinned), np.isnan(pinned)
        remainder = targets - terms @ weights
        weights[is_free] = np.linalg.lstsq(terms[:, is_free], remainder, rcond=None)[0]
        if (weights < lower).any() or (weights > upper).any():
            continue
        residuals = terms @ weights - targets
        candidates.append(Solution(weights, float(np.square(residuals).sum())))
        # The error is convex, so this is the best unless a pinned weight gains by moving inwards.
        gradient = terms.T @ residuals
        gains_by_moving = np.where(weights == lower, gradient < 0, gradient > 0)
        if not gains_by_moving[~is_free].any():
            break
    return min(candidates, key=lambda candidate: candidate.squared_error)


def _combinations(lower: Numbers, upper: Numbers) -> list[Numbers]:
    """Each way to pin weights to finite bounds, the fewest pinned first. NaN marks a free one."""
    choices = [[np.nan, *filter(np.isfinite, bounds)] for bounds in zip(lower, upper, strict=True)]
    combinations = np.array(list(product(*choices)))
    pinned_counts = np.isfinite(combinations).sum(axis=1)
    return list(combinations[np.argsort(pinned_counts, kind="stable")])
