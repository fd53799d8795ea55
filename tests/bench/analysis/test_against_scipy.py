"""Our own statistics and least squares give SciPy's answers."""

import numpy as np
import pytest
import scipy  # Its submodules load on first use, so that only one worker pays for them.

from outlast.bench.analysis.confidence import beta_binomial_tail, median_slope, t_critical_value
from outlast.bench.analysis.least_squares import bounded_least_squares


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 7, 30, 101, 999, 5_000, 1_000_000])
def test_the_t_quantile(degrees):
    assert t_critical_value(degrees) == pytest.approx(scipy.stats.t.ppf(0.975, degrees), rel=1e-12)


@pytest.mark.parametrize("trials", [0, 1, 12, 400])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 19), (30, 25), (2, 5_000)])
def test_the_beta_binomial_tail(trials, alpha, beta):
    for least in {0, 1, trials // 10, trials // 2, trials, trials + 1}:
        expected = scipy.stats.betabinom.sf(least - 1, trials, alpha, beta)
        assert beta_binomial_tail(least, trials, alpha, beta) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_the_median_slope_and_its_interval_with_ties(seed):
    chance = np.random.default_rng(seed)
    xs = chance.integers(0, 15, size=5 + 2 * seed)
    ys = (0.7 * xs + chance.normal(scale=3, size=len(xs))).round()
    slope, _, low, high = scipy.stats.theilslopes(ys, xs)
    assert median_slope(list(zip(xs, ys, strict=True))) == pytest.approx((slope, low, high))


def test_points_that_share_an_x_or_a_y_have_no_slope():
    assert median_slope([(3, y) for y in range(6)]) is None
    assert median_slope([(x // 2, 5) for x in range(6)]) is None


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize(
    ("lowest", "highest"),
    [([0.5, 1, 0], [4, 200, 500]), ([0, -50, -50, -50, -np.inf, -50, -50], [np.inf] * 7)],
)
def test_bounded_least_squares(seed, lowest, highest):
    chance = np.random.default_rng(seed)
    terms = chance.random((12, len(lowest)))
    weights = chance.uniform(-300, 600, len(lowest))
    weights[0] /= 100
    targets = terms @ weights + chance.normal(size=12)
    expected = scipy.optimize.lsq_linear(terms, targets, (lowest, highest), "bvls")
    solution = bounded_least_squares(terms, targets, lowest, highest)
    assert solution.weights == pytest.approx(expected.x, abs=1e-6)
    assert solution.squared_error == pytest.approx(2 * expected.cost)
