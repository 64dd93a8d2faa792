"""What every family and composite must do."""

import pickle
import tracemalloc

import numpy as np
import pytest
from distribution_cases import CASES, area
from numpy.testing import assert_allclose, assert_array_equal

from ogive.distributions import Mixture, concatenate, stack

LEVELS = np.r_[1e-9, 0.001, np.arange(1, 20) / 20, 0.999, 1 - 1e-9]
GRID = np.array([-50, -1, 0, 0.1, 0.5, 1, 2, 2.5, 40, 1500, 1e6])[:, None]


@pytest.fixture(params=CASES)
def dist(request):
    return CASES[request.param]


def atoms(one):
    places = np.r_[one.breakpoints(), np.arange(-5, 60.0)]
    return places[one.mass(places) > 1e-9]


def test_tails_are_monotone_and_complementary(dist):
    cdf, sf = dist.cdf(GRID), dist.sf(GRID)
    assert np.all((cdf >= 0) & (cdf <= 1) & (sf >= 0) & (sf <= 1))
    assert np.all(np.diff(cdf, axis=0) >= 0)
    assert_allclose(cdf + sf, 1, atol=1e-13)


def test_limits_and_nan(dist):
    x = [-np.inf, np.inf, np.nan]
    assert_array_equal(dist.cdf(x), [0, 1, np.nan])
    assert_array_equal(dist.sf(x), [1, 0, np.nan])
    assert_array_equal(dist.crps(x), [np.inf, np.inf, np.nan])
    assert_array_equal(dist.logpdf(x), [-np.inf, -np.inf, np.nan])


def test_ppf_is_the_generalised_inverse(dist):
    quantiles = dist.quantiles(LEVELS).T
    nudge = 1e-10 * np.minimum(dist.std(), 1) + 4 * np.spacing(abs(quantiles))
    assert np.all(np.diff(quantiles, axis=0) >= 0)
    assert np.all(dist.cdf(quantiles + nudge) >= LEVELS[:, None] - 1e-14)
    assert np.all(dist.cdf(quantiles - nudge) <= LEVELS[:, None] + 1e-14)
    if dist.is_step or dist.polyline() is not None:
        assert np.all(dist.cdf(quantiles - 1e-9) < LEVELS[:, None])
    assert_allclose(dist.isf([[0.875], [0.25]]), dist.ppf([[0.125], [0.75]]), 1e-9, 1e-9)
    assert_allclose(dist.quantiles(LEVELS[::-1]).T[::-1], quantiles, rtol=1e-9, atol=1e-9)


def test_levels_0_and_1_give_the_ends_of_the_support(dist):
    low, high = dist.quantiles([0, 1]).T
    assert_array_equal([dist.isf(1), dist.isf(0)], [low, high])
    assert_array_equal(dist.cdf(low - 1e-9), 0)
    assert_array_equal(dist.sf(high), 0)
    assert np.all((dist.sf(high - 0.5) > 0) | np.isinf(high))


def test_atoms_are_exact(dist):
    for one in dist:
        at = atoms(one)
        top, mass = one.cdf(at), one.mass(at)
        assert_allclose(top - one.cdf(np.nextafter(at, -np.inf)), mass, atol=1e-11)
        assert_allclose(one.logpdf(at), np.log(mass), atol=1e-12)
        assert_array_equal(one.ppf(top - mass / 2), at)
        assert_array_equal(one.ppf(top[top < 1]), at[top < 1])


def test_density_is_the_slope_of_the_cdf(dist):
    for one in dist:
        x = one.ppf([0.13, 0.47, 0.81])
        x = x[one.mass(x) == 0]
        slope = (one.cdf(x + 1e-8) - one.cdf(x - 1e-8)) / 2e-8
        assert_allclose(np.exp(one.logpdf(x)), slope, rtol=1e-4, atol=1e-7)


def test_moments_and_cvar_match_quadrature(dist):
    for one, mean, variance, upper, lower in zip(
        dist, dist.mean(), dist.var(), dist.cvar(0.85), dist.cvar(0.85, "lower"), strict=True
    ):
        edge = one.ppf(0.85)
        above, below = area(one, one.sf, low=edge), area(one, one.cdf, high=edge)
        expected = [edge + above - below, edge + above / 0.15, edge - below / 0.85]
        assert_allclose([mean, upper, lower], expected, rtol=1e-8, atol=1e-9)

        def spread(x, one=one, mean=mean):
            return 2 * abs(x - mean) * np.where(x < mean, one.cdf(x), one.sf(x))

        assert_allclose(variance, area(one, spread, extra=[mean]), rtol=1e-7, atol=1e-14)


def test_crps_matches_quadrature(dist):
    for one, y, score in zip(dist, [0, 1.7, 40.01], dist.crps([0, 1.7, 40.01]), strict=True):

        def squared(x, one=one, y=y):
            return np.where(x < y, one.cdf(x), one.sf(x)) ** 2

        assert_allclose(score, area(one, squared, extra=[y]), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_do_not_matter(dist, factor):
    if dist.has_integer_atoms and factor > 1:
        factor += 0.5
    scaled = Mixture(dist.affine(0, factor)[:, None])
    assert_allclose(scaled.quantiles(LEVELS) / factor, dist.quantiles(LEVELS), 1e-6, 1e-9)
    assert_allclose(scaled.crps(factor) / factor, dist.crps(1), rtol=1e-6, atol=1e-9)
    assert_allclose(scaled.std() / factor, dist.std(), rtol=1e-7, atol=1e-12)


def test_samples_follow_the_cdf(dist):
    draws = dist.sample(2000, random_state=0)
    assert draws.shape == (2000, 3)
    assert_array_equal(dist.sample(3, 1), dist.sample(3, np.random.default_rng(1)))
    at = dist.quantiles([0.1, 0.5, 0.9]).T
    assert_allclose((draws <= at[:, None]).mean(axis=1), dist.cdf(at), atol=0.045)
    assert dist.sample().shape == (3,)
    assert np.ndim(dist[0].sample()) == 0


@pytest.mark.parametrize("name", ["laplace", "warped quantiles", "expert mixture", "joined"])
def test_a_large_sample_is_drawn_in_blocks_that_repeat(name):
    dist = CASES[name]
    dist.sample(2)
    tracemalloc.start()
    draws = dist.sample(45_000, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * draws.nbytes
    assert_array_equal(dist.sample(45_000, random_state=0), draws)
    at = dist.ppf(0.4)
    assert_allclose((draws <= at).mean(axis=0), dist.cdf(at), atol=0.01)


def test_hooks_describe_the_cdf(dist):
    assert dist.breakpoints().shape[:-1] == (3,)
    for one in dist:
        quantiles = one.ppf(LEVELS)
        jumps = quantiles[one.mass(quantiles) > 0]
        integers = one.has_integer_atoms & (jumps == np.round(jumps))
        assert np.all(np.isin(jumps, one.breakpoints()) | integers)
        assert not dist.is_step or len(jumps) == len(LEVELS)
    if (knots := dist.polyline()) is not None:
        for one, x, p in zip(dist, *knots, strict=True):
            assert (p[0], p[-1]) == (0, 1)
            assert min(np.diff(x).min(), np.diff(p).min()) >= 0
            at = np.linspace(-5, 45, 501) + 0.0123
            assert_allclose(np.interp(at, x, p), one.cdf(at), atol=1e-12)


KEYS = [
    1, -1, slice(1, None), slice(0, 0), [1, 0, 1], [], (..., None), (None, 0), (1, 2), (..., 0),
    (slice(None), slice(None, None, -1)), (slice(None), [2, 0, 2]), ([0, 1], [2, 1]), (0, [2, 1]),
    np.ix_([1, 0], [0, 2]), (slice(None), [[0, 1], [2, 0]]), ([1], None, [0, 2]), (..., []),
    np.array([True, False]), np.array([[True, False, True], [False, True, False]]),
]  # fmt: skip


def test_indexing_follows_numpy(dist):
    for batch in dist.broadcast_to((2, 3)), stack([dist, dist[::-1]]):
        expected = batch.cdf(0.6)
        for key in KEYS:
            assert batch[key].shape == expected[key].shape
            assert_allclose(batch[key].cdf(0.6), expected[key], rtol=1e-13, err_msg=str(key))


def test_no_rows(dist):
    empty = dist[:0]
    assert empty.quantiles([0.1, 0.9]).shape == (0, 2)
    assert empty.crps([]).shape == empty.mean().shape == empty.sample().shape == (0,)
    assert len(empty.breakpoints()) == 0
    assert repr(empty)


def test_cutting_and_joining_changes_nothing(dist):
    joined = concatenate([dist[:1], dist[:0], dist[1:]])
    assert type(joined) is type(dist)
    assert_array_equal(joined.cdf(GRID), dist.cdf(GRID))


def test_blocks_and_threads_change_nothing(dist, monkeypatch):
    expected = dist.cdf(GRID), dist.quantiles([0.2, 0.7]), dist.cvar(0.9)
    monkeypatch.setattr("ogive.distributions._base._tails.VALUES_PER_BLOCK", 2)
    found = dist.cdf(GRID), dist.quantiles([0.2, 0.7]), dist.cvar(0.9)
    for one, other in zip(found, expected, strict=True):
        assert_allclose(one, other, rtol=1e-8, atol=1e-10)


def test_pickles_and_is_immutable(dist):
    assert_array_equal(pickle.loads(pickle.dumps(dist)).cdf(GRID), dist.cdf(GRID))
    with pytest.raises(AttributeError, match="immutable"):
        dist.shape = (4,)
    assert "(3,)" in repr(dist)
