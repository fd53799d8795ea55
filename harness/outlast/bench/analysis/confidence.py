"""Computes the statistics behind confidence intervals and tests of chance."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from statistics import NormalDist, median
from typing import NamedTuple

CONFIDENCE = 0.95
_NORMAL_CRITICAL_VALUE = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_PRECISION = 1e-9


class Slope(NamedTuple):
    """An estimated slope, and the ends of its 95% confidence interval."""

    value: float
    low: float
    high: float


def ratio_interval(pairs: Sequence[tuple[float, float]]) -> tuple[float, float] | None:
    """The paired 95% interval of (sum of firsts) / (sum of seconds).

    Returns None for fewer than two pairs, or if either sum is zero.

    This is the interval of the ratio estimator. One on plain differences would take a mix of large
    and small workloads for noise, even if each gave the very same ratio. It is taken on a log
    scale, so that A against B and B against A agree on whether there is a difference.
    """
    count = len(pairs)
    numerator = sum(first for first, _ in pairs)
    denominator = sum(second for _, second in pairs)
    if count < 2 or not numerator or not denominator:
        return None
    ratio = numerator / denominator
    variance = sum((first - ratio * second) ** 2 for first, second in pairs) / (count - 1)
    if not variance:
        return ratio, ratio
    factor = math.exp(t_critical_value(count - 1) * math.sqrt(variance * count) / numerator)
    return ratio / factor, ratio * factor


@cache
def t_critical_value(degrees_of_freedom: int) -> float:
    """The t for which 95% of Student's distribution lies between -t and t."""
    import mpmath

    def excess_coverage(t: float) -> float:
        end = t * t / (degrees_of_freedom + t * t)
        coverage = mpmath.betainc(0.5, degrees_of_freedom / 2, 0, end, regularized=True)
        return coverage - CONFIDENCE  # type: ignore[no-any-return]

    # The answer is above the normal distribution's, and the search climbs steadily from there.
    start = (_NORMAL_CRITICAL_VALUE - 0.01, _NORMAL_CRITICAL_VALUE)
    return float(mpmath.findroot(excess_coverage, start))


def paired_score_interval(gains: float, losses: float, pairs: float) -> tuple[float, float]:
    """The 95% score interval of the difference between two paired shares (Tango, 1998).

    Of the `pairs`, only the first member succeeded in `gains`, and only the second in `losses`.
    """
    observed = (gains - losses) / pairs

    def is_plausible(difference: float) -> bool:
        # This is the likeliest share of losses, if the true difference is the given one.
        linear = (2 * pairs - gains + losses) * difference - gains - losses
        root = math.sqrt(max(0, linear**2 + 8 * pairs * losses * difference * (1 - difference)))
        loss_share = (root - linear) / (4 * pairs)
        variance = (2 * loss_share + difference * (1 - difference)) / pairs
        return (observed - difference) ** 2 <= _NORMAL_CRITICAL_VALUE**2 * variance

    def end_towards(outside: float) -> float:
        inside = observed
        while abs(outside - inside) > _PRECISION:
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if is_plausible(middle) else (inside, middle)
        return inside

    return end_towards(-1), end_towards(1)


def beta_binomial_tail(least: int, trials: int, alpha: float, beta: float) -> float:
    """The chance of `least` or more events in `trials`, at a rate drawn from Beta(alpha, beta)."""

    def chance_of(events: int) -> float:
        others = trials - events
        log_ways = math.lgamma(trials + 1) - math.lgamma(events + 1) - math.lgamma(others + 1)
        log_chance = _log_beta(alpha + events, beta + others) - _log_beta(alpha, beta)
        return math.exp(log_ways + log_chance)

    return math.fsum(chance_of(events) for events in range(least, trials + 1))


def median_slope(points: Sequence[tuple[float, float]]) -> Slope | None:
    """The Theil-Sen slope of (x, y) points, which a few outliers do not sway.

    It is the median of the slopes between all pairs of points. Returns None if too many of the
    points share an x or a y to give an interval.
    """
    pairs = combinations(points, 2)
    slopes = sorted((y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in pairs if x1 != x2)
    # The interval's ends are slopes too. Their ranks follow from the variance of Kendall's score.
    ties = [*Counter(x for x, _ in points).values(), *Counter(y for _, y in points).values()]
    variance = (_kendall_term(len(points)) - sum(map(_kendall_term, ties))) / 18
    if not slopes or variance < 0:
        return None
    width = _NORMAL_CRITICAL_VALUE * math.sqrt(variance)
    low_rank = max(round((len(slopes) - width) / 2) - 1, 0)
    high_rank = min(round((len(slopes) + width) / 2), len(slopes) - 1)
    return Slope(median(slopes), slopes[low_rank], slopes[high_rank])


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _kendall_term(count: int) -> int:
    """Eighteen times the variance of Kendall's score over `count` distinct values."""
    return count * (count - 1) * (2 * count + 5)
