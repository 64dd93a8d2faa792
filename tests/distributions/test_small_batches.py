"""A small batch's scores come from bare formulas, which must give way wherever they fail."""

from itertools import product

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive.distributions import (
    Bernoulli,
    Censored,
    Gamma,
    Laplace,
    Logistic,
    LogNormal,
    Mixture,
    NegativeBinomial,
    Normal,
    StudentT,
)

LOCS, SCALES = [-2.5, 0, 1], [0, 1e-300, 1e-3, 1, 7, 1e300]
SHAPES = [1e-3, 0.3, 1, 4.5, 290, 990, 1e4, 1e12]
OUTCOMES = [-np.inf, -1e300, -3, 0, 1e-200, 0.4, 1, 6, 280, 950, 1e12, 1e300, np.inf, np.nan]
GRIDS = {
    Normal: [LOCS, SCALES],
    Logistic: [LOCS, SCALES],
    Laplace: [LOCS, SCALES],
    StudentT: [SHAPES, [1], SCALES],
    LogNormal: [LOCS, SCALES[:-1]],
    Gamma: [SHAPES, SCALES],
    NegativeBinomial: [[0, 1e-9, 5, 900, 1e6], SHAPES],
    Bernoulli: [[0, 1e-20, 0.3, 1]],
}


@pytest.mark.parametrize(
    ("family", "method"),
    [(f, method) for f in GRIDS for method in ("crps", "logpdf") if getattr(f, f"_bare_{method}")],
)
def test_a_row_scores_as_it_does_in_a_table_of_rows(family, method):
    for parameters in product(*GRIDS[family]):
        row = family(*np.array(parameters, float)[:, None])
        expected = getattr(row, method)(np.array(OUTCOMES)[:, None])[:, 0]
        found = [getattr(row, method)([y])[0] for y in OUTCOMES]
        assert_allclose(found, expected, rtol=1e-10, atol=1e-12, err_msg=repr(row))


@pytest.mark.parametrize("method", ["crps", "logpdf"])
def test_shared_strided_and_read_only_arrays_are_read_and_left_alone(method):
    table = np.random.default_rng(0).uniform(1, 2, (9, 3))
    table.setflags(write=False)
    y, first, second = table.T
    for dist in Gamma(first, 2), Normal(0, second), StudentT(first, 1, second):
        score = getattr(dist, method)
        assert_allclose(score(y), score(y[None])[0], rtol=1e-12)
        assert_array_equal(score(own := y.copy()), score(y))
        assert_array_equal(own, y)


@pytest.mark.parametrize("size", [3, 500, 3000])
def test_checks_tell_extreme_values_from_wrong_ones(size):
    def last(value):
        return np.r_[np.ones(size - 1), value]

    largest = np.finfo(float).max
    assert Normal(last(-largest), last(largest)).shape == (size,)
    assert Gamma(last(5e-324), last(-0.0)).shape == (size,)
    for value in np.nan, -np.nan, np.inf, -np.inf:
        for build in Normal, Gamma, lambda values: Normal(0, values):
            with pytest.raises(ValueError, match="finite"):
                build(last(value))
    with pytest.raises(ValueError, match="non-negative"):
        Normal(0, last(-5e-324))
    with pytest.raises(ValueError, match="positive"):
        Gamma(last(0.0))
    with pytest.raises(ValueError, match="finite"):
        Normal(last(np.inf).astype(">f8"))


@pytest.mark.parametrize("mean", [1e-3, 1, 30, 1e6])
@pytest.mark.parametrize("size", [1e-6, 0.5, 2.5, 15, 900])
def test_negative_binomial_crps_at_zero_against_the_hypergeometric_function(mean, size):
    with mpmath.workdps(40):
        excess = mpmath.mpf(mean) / size
        spread = (1 + excess) * mpmath.hyp2f1(
            mpmath.mpf(size) + 1, 0.5, 2, -4 * excess * (1 + excess)
        )
        expected = float(mean * (1 - spread))
    assert_allclose(NegativeBinomial(mean, size).crps(0), expected, rtol=0, atol=1e-12 * mean)


def test_a_mixtures_log_density_where_densities_overflow_or_vanish():
    assert_allclose(Mixture(Normal(0, [1e-310, 1])).logpdf(0), Normal(0, 2e-310).logpdf(0))
    assert_allclose(Mixture(Gamma([0.5, 1]), [0, 1]).logpdf(0), 0)


def test_variance_of_a_normal_censored_far_from_its_mean():
    means = [-8, -4, -1, 0, 3]
    with mpmath.workdps(60):
        moments = [
            (m * mpmath.ncdf(m) + mpmath.npdf(m), (m * m + 1) * mpmath.ncdf(m) + m * mpmath.npdf(m))
            for m in means
        ]
        expected = [float(second - first**2) for first, second in moments]
    assert_allclose(Censored(Normal(means, 1), 0).var(), expected, rtol=1e-8)
