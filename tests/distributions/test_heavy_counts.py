"""Counts whose tails are too long, or whose means are too large, to sum."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from ogive.distributions import Gamma, from_scipy


class Harmonic(stats.rv_discrete):
    def _pmf(self, k):
        return 1 / (k * (k + 1.0))


class Halving(stats.rv_discrete):
    def _pmf(self, k):
        return 0.5**k


@pytest.mark.parametrize(
    "frozen", [stats.zipf(3), stats.zipf(1.5), stats.yulesimon(1.5), stats.poisson(1e12)]
)
def test_far_quantiles_are_the_least_whole_numbers_that_reach_their_level(frozen):
    dist, levels = from_scipy(frozen), np.array([0.3, 1e-3, 1e-6])
    found = dist.isf(levels)
    assert np.all((dist.sf(found) <= levels) & (dist.sf(found - 1) > levels))
    assert_allclose(np.mean(dist.sample(400, 0) > found[0]), dist.sf(found[0]), atol=0.07)


def test_zipf_against_its_series():
    dist, ranks = from_scipy(stats.zipf(3)), np.arange(1, 20_001)
    tails = 1 - np.cumsum(stats.zipf.pmf(ranks, 3))
    assert_allclose(dist.sf([0, 1, 7.5]), [1, tails[0], tails[6]])
    assert_allclose(dist.sf(1e13), 0.5e-26 / special.zeta(3))
    assert_allclose(dist.crps(1), np.sum(tails**2))
    assert_allclose(dist.cvar(0.5), 2 * special.zeta(2) / special.zeta(3) - 1)
    assert dist.var() == from_scipy(stats.zipf(1.5)).crps(1) == np.inf


def test_a_family_with_only_masses_is_summed_until_they_run_out():
    dist = from_scipy(Halving(a=1)())
    assert_allclose([dist.mean(), dist.var(), dist.crps(1), dist.sf(80)], [2, 2, 1 / 3, 0.5**80])
    rows = from_scipy(stats.betabinom([5, 300], 2, 3))
    assert_allclose(rows.sf([[1], [4]]), stats.betabinom.sf([[1], [4]], [5, 300], 2, 3))
    ranks = from_scipy(stats.zipfian([1.2, 0], [50, 4]))
    assert_allclose(ranks.cdf(3), [stats.zipfian.cdf(3, 1.2, 50), 0.75])
    assert_array_equal(ranks.ppf(1), [50, 4])


def test_a_sum_that_is_too_long_is_refused():
    dist = from_scipy(Harmonic(a=1, name="harmonic")())
    assert_allclose([dist.sf(999), dist.ppf(0.9)], [1e-3, 9])
    for call in dist.mean, lambda: dist.cdf(1e13), lambda: dist.crps(1), lambda: dist.isf(1e-9):
        with pytest.raises(ValueError, match="no formula for the CDF of harmonic"):
            call()
    with pytest.raises(ValueError, match="n may be at most"):
        from_scipy(stats.zipfian(1.2, 10**9))


def test_the_far_tail_of_a_huge_mean():
    mean, count = 1e8, 1e8 + 6e4
    with mpmath.workdps(30):
        first = mpmath.exp((count + 1) * mpmath.log(mean) - mean - mpmath.loggamma(count + 2))
    ratios = np.cumprod(mean / np.arange(count + 2, count + 60_000))
    expected = float(first) * (1 + ratios.sum())
    assert_allclose(from_scipy(stats.poisson(mean)).sf(count), expected, rtol=1e-9)
    assert_allclose(Gamma(count + 1).ppf(expected), mean, rtol=1e-12)
