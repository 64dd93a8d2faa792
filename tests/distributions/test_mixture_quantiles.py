"""Mixture quantiles against bisection of the CDF, on mixtures chosen to be hard."""

import tracemalloc

import numpy as np
import pytest
from distribution_cases import area
from numpy.testing import assert_allclose, assert_array_equal

from ogive._threads import thread_count
from ogive.distributions import (
    Censored,
    Gamma,
    Laplace,
    LocationScale,
    Logistic,
    LogNormal,
    Mixture,
    Normal,
    Poisson,
    Quantiles,
    Samples,
    StudentT,
    stack,
)
from ogive.distributions._base._tail_integral import integrate_crps
from ogive.distributions._kernels._polyline import cramer_distance

LEVELS = np.r_[1e-12, 1e-5, np.arange(1, 20) / 20, 1 - 1e-5, 1 - 1e-12]
KNOTS = np.arange(1, 24) / 24


def bisect(dist, levels):
    """The least float at which the CDF reaches each level, by bisection of its bits."""

    def decode(bits):
        return np.copysign(abs(bits).view(float), bits)

    top = np.full((len(dist), len(levels)), np.array(1e300).view(np.int64))
    low, high = -top, top
    for _ in range(65):
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        x = decode(middle)
        column = dist[:, None]
        reached = np.where(levels > 0.5, column.sf(x) <= 1 - levels, column.cdf(x) >= levels)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return decode(high)


def hard_mixture(seed, rows, extra=()):
    rng = np.random.default_rng(seed)

    def placed():
        return rng.normal(size=rows) * 10 ** rng.uniform(-1, 2, rows), 10 ** rng.uniform(
            -3, 1, rows
        )

    components = [
        Normal(*placed()),
        StudentT(10 ** rng.uniform(-0.3, 3.9, rows), *placed()),
        Logistic(*placed()),
        Laplace(*placed()),
        LogNormal(0, rng.uniform(0, 3, rows)).affine(*placed()),
        LocationScale(Quantiles(KNOTS, np.sort(rng.normal(size=23).round(1))), *placed()),
        Samples(rng.normal(size=(rows, 7)) * 5),
        Normal(rng.normal(size=rows), 0),
        *extra,
    ]
    weights = rng.random((rows, len(components))) ** 3 * (rng.random((rows, len(components))) < 0.5)
    weights[np.arange(rows), rng.integers(len(components), size=rows)] += 0.01
    return Mixture(stack(components, -1), weights)


@pytest.mark.parametrize("extra", [(), (Gamma(0.5, 3), Poisson(4), Censored(Normal(), 0))])
def test_hard_mixtures(extra):
    dist = hard_mixture(0, 150, extra)
    found, expected = dist.quantiles(LEVELS), bisect(dist, LEVELS)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-10)
    on_atom = dist[:, None].mass(expected) > 0
    assert on_atom.sum() > 100
    assert_array_equal(found[on_atom], expected[on_atom])


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_far_tails_in_any_unit(unit):
    dist = Mixture(stack([Normal([0, 5]), StudentT([2, 60], 1), Logistic(3, 1e-3)], -1))
    dist = Mixture(dist.affine(0, unit)[:, None])[:, None]
    levels = np.array([1e-280, 1e-100, 1e-20])
    assert_allclose(dist.cdf(dist.ppf(levels)) / levels, 1, rtol=1e-8)
    assert_allclose(dist.sf(dist.isf(levels)) / levels, 1, rtol=1e-8)


def test_a_gap_between_smooth_components_is_split_by_their_tails():
    assert_allclose(Mixture(Normal([0, 60], [1, 2])).ppf(0.5), 20, rtol=1e-10)


@pytest.mark.parametrize(
    "right", [Quantiles([0, 1], [5, 6]), LogNormal().affine(5), Gamma(2).affine(5)]
)
def test_a_flat_stretch_gives_its_left_end(right):
    parts = stack([Quantiles([0, 1], [0, 0.5]), Quantiles([0, 1], [0.2, 1]), right])
    dist = Mixture(parts, [0.1, 0.2, 0.7])
    assert_allclose(dist.ppf([[0.9], [0.3], [0.1 + 0.2]])[1:], 1, rtol=1e-14)
    assert dist.ppf(0.3 + 1e-9) >= 5


def pool(rows, rng):
    values = np.sort(rng.gamma(2, 3, (rows, 40, 23)).round() - 2).clip(0)
    return Mixture(
        Quantiles(KNOTS, values), rng.random((rows, 40)) * (rng.random((rows, 40)) < 0.6)
    )


def test_a_pool_of_many_forecasts():
    dist = pool(30, np.random.default_rng(1))
    assert_allclose(dist.quantiles(KNOTS), bisect(dist, KNOTS), rtol=1e-12, atol=1e-12)


def test_memory_does_not_grow_with_rows_times_knots():
    dist = hard_mixture(2, 2)[0].broadcast_to(60_000)
    dist[:2].ppf(0.5)
    tracemalloc.start()
    dist.ppf(0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6 * min(thread_count(None), 8)


def test_cramer_distance():
    members = pool(1, np.random.default_rng(3)).components[0]
    one, other = members[0], members[1].affine(0.5, 2)
    expected = area(one, lambda x: (one.cdf(x) - other.cdf(x)) ** 2, extra=other.breakpoints())
    assert_allclose(cramer_distance(*one.polyline(), *other.polyline()), expected)


@pytest.mark.parametrize("bounds", [(None, None), (-0.5, 3.0)])
def test_the_compiled_crps_agrees_with_the_general_integral(bounds):
    dist = Censored(hard_mixture(1, 120), *bounds)
    y = np.where(np.arange(120) % 3, dist.sample(random_state=0), np.linspace(-300, 300, 120))
    assert_allclose(dist.crps(y), integrate_crps(dist, y), rtol=2e-7)
