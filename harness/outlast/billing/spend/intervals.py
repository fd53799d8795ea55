"""Gives 95% intervals for how several ratios differ between two groups of sessions.

The calls of a session are alike, so the session is the unit, and a ratio's standard error comes
from leaving out each session in turn. Sessions are far from normal, and many ratios are compared at
once. So the number of standard errors in an interval is found by shuffling the sessions between the
groups: in 95% of shuffles, no ratio differs by more. If nothing changed, the chance that any
interval excludes zero is then at most 5%.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]

_BATCHES, _SHUFFLES_A_BATCH = 40, 50
_CONFIDENCE = 0.95
_NORMAL_ERRORS = 1.96
_ROUNDING = 1e-9


class SessionRatio(NamedTuple):
    """The sum of `tops` over the sum of `bottoms`. Each has a value for every session."""

    tops: Sequence[float]
    bottoms: Sequence[float]
    is_relative: bool
    """Whether a change is a share of the ratio before, as opposed to a plain difference."""


Interval = tuple[float, float]


def change_intervals(ratios: Sequence[SessionRatio], before: int) -> list[Interval | None]:
    """Returns an interval for each ratio's change from the first `before` sessions to the rest.

    It is None where a group has too few sessions with the ratio's terms.
    """
    tops = np.array([ratio.tops for ratio in ratios], dtype=float)
    bottoms = np.array([ratio.bottoms for ratio in ratios], dtype=float)
    relative = np.array([ratio.is_relative for ratio in ratios])
    changes, errors = _changes(tops, bottoms, relative, before)
    usable = np.isfinite(changes + errors)
    widths = errors * _errors_by_chance(tops[usable], bottoms[usable], relative[usable], before)
    intervals: list[Interval | None] = []
    for change, width, is_relative in zip(changes, widths, relative, strict=True):
        ends = np.array([change - width, change + width])
        with np.errstate(over="ignore"):
            low, high = np.expm1(ends) if is_relative else ends
        intervals.append((float(low), float(high)) if np.isfinite([low, high]).all() else None)
    return intervals


def _errors_by_chance(
    tops: Numbers, bottoms: Numbers, relative: NDArray[np.bool_], before: int
) -> float:
    """Returns how many standard errors the largest change stays within, in 95% of shuffles."""
    random = np.random.default_rng(0)  # The same logs always give the same report.
    largest = []
    for _ in range(_BATCHES):
        in_order = np.tile(np.arange(tops.shape[1]), (_SHUFFLES_A_BATCH, 1))
        orders = random.permuted(in_order, axis=1)
        changes, errors = _changes(tops[:, orders], bottoms[:, orders], relative[:, None], before)
        sizes = np.abs(changes) / errors
        largest.append(np.where(np.isfinite(sizes), sizes, 0).max(axis=0, initial=0))
    # A shuffle that only ties with the real groups must not make them look different.
    found = float(np.quantile(largest, _CONFIDENCE, method="higher")) * (1 + _ROUNDING)
    return max(_NORMAL_ERRORS, found)


@np.errstate(divide="ignore", invalid="ignore")
def _changes(
    tops: Numbers, bottoms: Numbers, relative: NDArray[np.bool_], before: int
) -> tuple[Numbers, Numbers]:
    """Returns each ratio's change and its standard error. Relative ones are in logarithms.

    The first axis is that of the ratios, and the last that of the sessions.
    """
    values, variances = [], []
    for group in (slice(before), slice(before, None)):
        top, bottom = tops[..., group], bottoms[..., group]
        top_sum, bottom_sum = top.sum(axis=-1, keepdims=True), bottom.sum(axis=-1, keepdims=True)
        value = (top_sum / bottom_sum)[..., 0]
        without_each = (top_sum - top) / (bottom_sum - bottom)
        variance = without_each.var(axis=-1) * (top.shape[-1] - 1)
        values.append(np.where(relative, np.log(value), value))
        variances.append(np.where(relative, variance / value**2, variance))
    return values[1] - values[0], np.sqrt(variances[0] + variances[1]) + _ROUNDING
