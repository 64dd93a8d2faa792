"""Risk measures against closed forms, sums over atoms and integrals of the quantile function."""

import math

import numpy as np
import pytest
from distribution_cases import CASES, EXPERTS, area
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from ogive.distributions import (
    Censored,
    LogNormal,
    Mixture,
    Normal,
    Poisson,
    Samples,
    StudentT,
    from_scipy,
    stack,
)


def wang(p):
    return special.ndtr(special.ndtri(p) + 0.5)


def inverse_s(p, c):
    return p**c / (p**c + (1 - p) ** c) ** (1 / c)


@pytest.mark.parametrize("dist", CASES.values(), ids=CASES)
def test_every_distribution(dist):
    assert_array_equal(dist.value_at_risk(0.9), dist.ppf(0.9))
    found = dist.distortion_risk(lambda p: np.minimum(p / 0.13, 1), tail="lower")
    assert_allclose(found, dist.cvar(0.13, "lower"), rtol=1e-7, atol=1e-7)
    found = dist.spectral_risk(lambda p: (p > 0.83) / 0.17)
    assert_allclose(found, dist.cvar(0.83), rtol=1e-7, atol=1e-7)
    one = dist[1]
    gains = area(one, lambda x: inverse_s(one.sf(x), 0.61) * 0.88 * x**-0.12, low=0)
    losses = area(one, lambda x: inverse_s(one.cdf(x), 0.69) * 0.88 * (-x) ** -0.12, high=0)
    assert_allclose(dist.prospect_value()[1], gains - 2.25 * losses, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_wang_transform_shifts_a_normal(unit):
    assert_allclose(Normal(3 * unit, 2 * unit).distortion_risk(wang), 4 * unit, rtol=1e-7)
    assert_allclose(Normal(3 * unit, 2 * unit).distortion_risk(wang, "lower"), 2 * unit, rtol=1e-7)
    assert_allclose(LogNormal(np.log(unit), 3).distortion_risk(wang), unit * np.exp(6), rtol=1e-7)


@pytest.mark.parametrize("dist", [Samples([-4, 0, 0, 1, 30], [1, 2, 3, 4, 5]), Poisson(300)])
def test_atoms_are_exact(dist):
    values = np.arange(-5.0, 900)
    expected = values[1:] @ -np.diff(np.sqrt(dist.sf(values)))
    assert_allclose(dist.distortion_risk(math.sqrt), expected, rtol=1e-10)


@pytest.mark.parametrize("alpha", [1.01, 1.5, 2.05, 30])
def test_pareto_tails(alpha):
    dist = from_scipy(stats.pareto(alpha))
    assert_allclose(dist.cvar(0.99), 0.01 ** (-1 / alpha) * alpha / (alpha - 1), rtol=1e-7)
    for power in 0.5, 0.04:
        expected = 1 + 1 / (alpha * power - 1) if alpha * power > 1 else np.inf
        assert_allclose(dist.distortion_risk(lambda p, power=power: p**power), expected, rtol=1e-7)
    expected = 1 + 1 / (alpha / 2 - 1) if alpha > 2 else np.inf
    assert_allclose(dist.spectral_risk(lambda p: 0.5 / np.sqrt(1 - p)), expected, rtol=1e-6)


@pytest.mark.parametrize("df", [1.1, 1.5, 4])
def test_both_tails_heavy(df):
    """The greater of two draws exceeds the mean by half their mean distance."""
    dist = StudentT(df, 1, 2)
    expected = 1 + 2 * (dist.cvar(0.5) - 1) / 2 - dist.crps(1)
    assert_allclose(dist.distortion_risk(lambda p: 1 - (1 - p) ** 2), expected, rtol=1e-7)
    assert_allclose(dist.spectral_risk(lambda p: 2 * p), expected, rtol=1e-7)
    assert_allclose(dist.distortion_risk(lambda p: p), 1, rtol=1e-7)


def test_infinite_where_the_integral_diverges():
    cauchy = StudentT(1)
    assert cauchy.spectral_risk(lambda p: 2 * p) == np.inf
    assert cauchy.distortion_risk(lambda p: np.minimum(10 * p, 1), "lower") == -np.inf
    assert np.isnan(cauchy.distortion_risk(lambda p: p))
    assert StudentT(2).distortion_risk(np.sqrt) == np.inf
    assert Censored(cauchy, 0).prospect_value() == np.inf
    assert StudentT(2).mean_variance(0.1) == np.inf
    assert_allclose(cauchy.spectral_risk(lambda p: (abs(p - 0.5) < 0.4) / 0.8), 0, atol=1e-8)


def test_exponential_spectrum():
    def spectrum(p):
        return 10 * math.exp(-10 * (1 - p)) / (1 - math.exp(-10))

    expected = integrate.quad(lambda p: spectrum(p) * stats.norm.ppf(p, 1, 2), 0, 1)[0]
    assert_allclose(Normal(1, 2).spectral_risk(spectrum), expected, rtol=1e-8)


def test_cvar_at_the_ends():
    dist = Samples([1, 2, 6])
    assert_allclose([dist.cvar([0, 1]), dist.cvar([0, 1], "lower")], [[3, 6], [1, 3]])


def test_prospect_value_without_biases_is_the_mean_gain():
    plain = dict.fromkeys(["gain_power", "loss_power", "loss_aversion", "gain_weighting"], 1)
    value = Normal([1, 5], 2).prospect_value([[0], [1e4]], loss_weighting=lambda p: p, **plain)
    assert_allclose(value, [[1, 5], [-9999, -9995]], rtol=1e-7)


@pytest.mark.parametrize("most_knots", [1 << 22, 0])
def test_marginal_counts_weights_as_repeats(most_knots, monkeypatch):
    monkeypatch.setattr("ogive.distributions._mixtures._mixture.MOST_MERGED_KNOTS", most_knots)
    rows = Censored(Mixture(EXPERTS), -1.5)
    marginal, repeated = rows.marginal([2, 0, 1]), rows[[0, 0, 2]].marginal()
    assert marginal.shape == ()
    assert_allclose(marginal.cdf(0.4), np.average(rows.cdf(0.4), weights=[2, 0, 1]))
    for measure in lambda d: d.cvar([0.1, 0.9]), lambda d: d.std(), lambda d: d.prospect_value():
        assert_allclose(measure(marginal), measure(repeated), rtol=1e-8)
    edge = marginal.ppf(0.9)
    assert_allclose(marginal.cvar(0.9), edge + area(marginal, marginal.sf, low=edge) / 0.1)


def test_marginal_of_each_column():
    policies = stack([Normal([0, 4]), Poisson([1, 5]), Normal(7)], axis=-1)
    assert_allclose(policies.marginal([3, 1]).mean(), [1, 2, 7])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.distortion_risk(lambda p: p / 2), "map 0 to 0 and 1 to 1"),
        (lambda d: d.distortion_risk(lambda p: p + np.sin(2 * np.pi * p)), "non-decreasing"),
        (lambda d: d.distortion_risk(0.5), "must be a function"),
        (lambda d: d.spectral_risk(lambda p: p), "integrate to 1.*0.5"),
        (lambda d: d.spectral_risk(lambda p: 4 * p - 1), "non-negative"),
        (lambda d: d.prospect_value(gain_weighting=0.1), "at least 0.28"),
        (lambda d: d.mean_variance(-1), "risk_aversion"),
        (lambda d: d.marginal([1, 2, 3]), r"shape \(2,\)"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(Normal([0, 1]))


def test_a_wide_marginal_agrees_with_the_few_rows_that_it_repeats():
    few = Mixture(Normal([[0, 1], [5, 2], [-1, 9]], [1, 0.1]))
    wide, narrow = few[np.arange(3000) % 3].marginal(), few.marginal()
    x = np.linspace(-2, 9, 30)
    for name in "cdf", "logpdf", "crps":
        assert_allclose(getattr(wide, name)(x), getattr(narrow, name)(x), rtol=1e-7)
    assert_allclose([wide.std(), wide.cvar(0.9)], [narrow.std(), narrow.cvar(0.9)])


def test_the_marginal_of_samples_is_their_union():
    values = np.random.default_rng(0).normal(size=(400, 5))
    marginal, union = Samples(values).marginal(), Samples(values.ravel())
    assert_array_equal(marginal.ppf(np.arange(11) / 10), union.ppf(np.arange(11) / 10))
    assert_allclose(marginal.distortion_risk(wang), union.distortion_risk(wang), rtol=1e-9)


def test_a_wide_marginal_of_polylines_is_merged_without_change():
    few = CASES["polyline mixture"]
    wide, narrow = few[np.arange(600) % 3].marginal(), few.marginal()
    x = np.r_[np.linspace(-2, 6, 97), 0.1, 0.7]
    for name in "cdf", "sf", "mass", "logpdf", "crps":
        assert_allclose(getattr(wide, name)(x), getattr(narrow, name)(x), atol=1e-11)
    assert_allclose(wide.distortion_risk(wang), narrow.distortion_risk(wang))
