"""Checks of input, sharing of memory, and joining."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from ogive.distributions import (
    Bernoulli,
    Censored,
    Gamma,
    LocationScale,
    LogNormal,
    Mixture,
    NegativeBinomial,
    Normal,
    Poisson,
    Quantiles,
    Rounded,
    Samples,
    StudentT,
    concatenate,
    from_scipy,
    stack,
)

PAIR = Normal([0, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Normal([0, np.nan, np.inf]), "loc must be finite.* 2 of its 3"),
        (lambda: Normal(0, [1, -2]), "scale must be non-negative.*-2"),
        (lambda: Normal([0, 1], [1, 2, 3]), r"loc \(2,\), scale \(3,\)"),
        (lambda: Normal("a"), "loc must hold numbers"),
        (lambda: StudentT(0), "df must be positive"),
        (lambda: Gamma(-1), "shape must be positive"),
        (lambda: LogNormal(0, -1), "log_scale must be non-negative"),
        (lambda: Poisson(-1), "mean must be non-negative"),
        (lambda: NegativeBinomial(1, 0), "size must be positive"),
        (lambda: Bernoulli([0.5, np.nan]), "p must be between 0 and 1"),
        (lambda: Quantiles([0.5, 0.2], [1, 2]), "strictly increasing"),
        (lambda: Quantiles([5, 95], [1, 2]), "levels must be between 0 and 1"),
        (lambda: Quantiles([0.2, 0.5], [[1, 2], [4, 3]]), r"cross in 1 .*index \(1,\)"),
        (lambda: Quantiles([0.2, 0.5], [1, 2, 3]), r"got \(2,\) and \(3,\)"),
        (lambda: Samples([]), "one or more samples"),
        (lambda: Samples([1, 2], [1]), "each of the 2 values"),
        (lambda: Mixture(Normal()), "last axis"),
        (lambda: Mixture(PAIR, [0.5, -0.5]), "weights must be non-negative"),
        (lambda: Mixture(PAIR, [0, 0]), "sum of weights must be positive"),
        (lambda: Mixture([Normal(), Normal()]), "got list. Join several with stack"),
        (lambda: Censored(PAIR, 2, 1), "low must be at most high"),
        (lambda: Censored(PAIR, np.nan), "low must be a number"),
        (lambda: Rounded(PAIR, [0, 2, 1]), "grid must be increasing"),
        (lambda: Rounded(PAIR, [[0, 1], [2, 3]]), "grid must be a list"),
        (lambda: Rounded([0, 1], [0, 1]), "unrounded must be an ogive distribution"),
        (lambda: PAIR.affine(0, -1), "scale must be non-negative"),
        (lambda: from_scipy(stats.gamma), "frozen"),
        (lambda: from_scipy(stats.gamma(-1)), "invalid"),
        (lambda: concatenate([PAIR, PAIR[None]]), "Shapes must agree"),
        (lambda: concatenate([]), "at least one"),
        (lambda: PAIR.ppf(95), "level must be between 0 and 1, got 95"),
        (lambda: PAIR.cdf([1, 2, 3]), r"shape \(3,\) does not broadcast"),
        (lambda: PAIR.cvar(0.9, "left"), "tail must be one of"),
        (lambda: PAIR.broadcast_to(3), "Cannot broadcast"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_an_index_past_a_shared_axis_is_refused():
    for key in 5, [0, 5], (0, 0):
        with pytest.raises(IndexError):
            Normal().broadcast_to(3)[key]


def test_parameters_are_read_only_views():
    loc = np.zeros((4, 3))
    dist = Normal(loc, [1.0, 2.0, 3.0])
    assert np.shares_memory(dist.loc, loc)
    assert loc.flags.writeable
    assert not dist.loc.flags.writeable
    assert dist.scale.shape == (4, 3)
    assert dist[[2, 0]].scale.strides[0] == dist[:, [2, 0]].scale.strides[0] == 0


def test_what_rows_share_is_stored_once():
    residuals = Quantiles(np.arange(1, 100) / 100, np.arange(99.0))
    rows = LocationScale(residuals, np.arange(1000.0), 2.0)
    dist = Mixture(stack([rows, Normal()], -1), [0.4, 0.6])
    dist = concatenate([dist[np.arange(500)], dist[500:]])
    assert len(pickle.dumps(dist)) < 12_000


def test_affine_keeps_a_symmetric_family():
    dist = StudentT(4, [0, 1], 2).affine(10, 3)
    assert repr(dist) == "StudentT(loc=[10, 13], scale=6, df=4, batch_shape=(2,))"


def test_parts_gather_each_family():
    batch = stack([Normal([0, 1]), Poisson(2), Normal(5), Samples([1, 5]), Poisson(4)], axis=-1)
    found = [(places.tolist(), type(part)) for places, part in batch.parts()]
    assert found == [([0, 2], Normal), ([1, 4], Poisson), ([3], Samples)]
    assert_array_equal(batch.mean(), [[0, 2, 5, 3, 4], [1, 2, 5, 3, 4]])
    assert isinstance(batch[:, [2, 0]], Normal)
    assert len(batch[[1, 1, 0]].parts()) == len(concatenate([batch, batch]).parts()) == 3
    assert_allclose(
        concatenate([batch, batch[:, ::-1]], 1).mean()[0], [0, 2, 5, 3, 4, 4, 3, 5, 2, 0]
    )


@pytest.mark.parametrize("upper", [False, True])
def test_rounding_a_normal_gives_each_point_its_interval(upper):
    grid = np.arange(-3.0, 4)
    rounded = Rounded(Normal(0.1, 1.3), grid)
    borders = np.r_[-np.inf, grid[:-1] + 0.5, np.inf]
    assert_allclose(rounded.mass(grid), np.diff(stats.norm.cdf(borders, 0.1, 1.3)))
    back = rounded.isf(rounded.sf(grid)) if upper else rounded.ppf(rounded.cdf(grid))
    assert_array_equal(back, grid)


def test_importing_loads_none_of_scipy_s_subpackages():
    heavy = {"scipy.special", "scipy.stats", "scipy.fft"}
    code = f"import sys, ogive.distributions; sys.exit(bool({heavy} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_batches_of_one_scipy_family_join_unless_their_settings_differ():
    joined = concatenate([from_scipy(stats.gumbel_r([loc])) for loc in (1.0, 2.0)])
    assert type(joined) is type(from_scipy(stats.gumbel_r()))
    np.testing.assert_allclose(joined.cdf(0.0), stats.gumbel_r.cdf(0.0, [1.0, 2.0]))
    stable = [stats.levy_stable(1.5, 0.5) for _ in range(2)]
    stable[1].parameterization = "S0"
    joined = concatenate([from_scipy(each)[None] for each in stable])
    np.testing.assert_allclose(joined.cdf(0.0), [each.cdf(0.0) for each in stable])
