"""Each family against SciPy, scoringrules and mpmath, far tails included."""

import pickle

import mpmath
import numpy as np
import pytest
import scoringrules
from distribution_cases import area
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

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
    Poisson,
    Quantiles,
    Samples,
    StudentT,
    from_scipy,
)

PAIRS = [
    (Normal(1, 2), stats.norm(1, 2)),
    (Logistic(1, 2), stats.logistic(1, 2)),
    (Laplace(1, 2), stats.laplace(1, 2)),
    (StudentT(2.5, 1, 2), stats.t(2.5, 1, 2)),
    (LogNormal(0.3, 1.5), stats.lognorm(1.5, scale=np.exp(0.3))),
    (Gamma(2.5, 3), stats.gamma(2.5, scale=3)),
    (Poisson(4.2), stats.poisson(4.2)),
    (Poisson(3000), stats.poisson(3000)),
    (NegativeBinomial(6, 1.5), stats.nbinom(1.5, 0.2)),
    (Bernoulli(0.3), stats.bernoulli(0.3)),
]
Y = np.array([-3.0, 0.0, 1.0, 4.0, 17.0])


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=lambda pair: type(pair).__name__)
def test_agrees_with_scipy(ours, theirs):
    x = np.array([-60, -2, 0, 0.5, 1, 3, 7, 60, 300, 2900, 3500])
    levels = [1e-13, 1e-4, 0.2, 0.5, 0.9, 1 - 1e-7]
    logpdf = theirs.logpmf if ours.is_step else theirs.logpdf
    assert_allclose(ours.cdf(x), theirs.cdf(x), rtol=1e-11, atol=1e-300)
    assert_allclose(ours.sf(x), theirs.sf(x), rtol=1e-11, atol=1e-300)
    assert_allclose(ours.logpdf(x[:-2]), logpdf(x[:-2]), rtol=1e-11)
    assert_allclose(ours.ppf(levels), theirs.ppf(levels), rtol=1e-9)
    assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()])
    wrapped = from_scipy(theirs)
    assert_allclose(wrapped.cvar(0.9), ours.cvar(0.9), rtol=1e-7)
    assert_allclose(wrapped.crps(Y), ours.crps(Y), rtol=1e-6)


@pytest.mark.parametrize(("ours", "_"), PAIRS[:-1], ids=lambda pair: type(pair).__name__)
def test_far_upper_quantiles(ours, _):
    levels = np.array([1e-20, 1e-100, 1e-290])
    quantiles = ours.isf(levels)
    if ours.is_step:
        assert np.all((ours.sf(quantiles) <= levels) & (ours.sf(quantiles - 1) > levels))
    else:
        assert_allclose(ours.sf(quantiles), levels, rtol=1e-9)


@pytest.mark.parametrize(
    ("ours", "name", "arguments"),
    [
        (Normal(1, 2), "normal", (1, 2)),
        (Logistic(1, 2), "logistic", (1, 2)),
        (Laplace(1, 2), "laplace", (1, 2)),
        (StudentT(3, 1, 2), "t", (3, 1, 2)),
        (Gamma(2.5, 2), "gamma", (2.5, 0.5)),
        (NegativeBinomial(6, 1.5), "negbinom", (1.5, 0.2)),
        (Censored(Normal(1, 2), 0, 5), "cnormal", (1, 2, 0, 5)),
        (Censored(Logistic(1, 2), 0, 5), "clogistic", (1, 2, 0, 5)),
        (Censored(StudentT(3, 1, 2), 0, 5), "ct", (3, 1, 2, 0, 5)),
    ],
)
def test_crps_agrees_with_scoringrules(ours, name, arguments):
    y = Y[2:]
    with np.errstate(all="ignore"):
        expected = getattr(scoringrules, f"crps_{name}")(y, *arguments)
    assert_allclose(ours.crps(y), expected, rtol=1e-9)


def test_crps_of_samples_is_the_energy_form():
    values = np.random.default_rng(0).normal(size=(5, 30)).round(1)
    spread = abs(values[:, None] - values[..., None]).mean(axis=(1, 2))
    assert_allclose(Samples(values).crps(Y), abs(values - Y[:, None]).mean(axis=1) - spread / 2)
    assert_allclose(Samples(values[0]).crps(Y), abs(values[0] - Y[:, None]).mean(1) - spread[0] / 2)


@pytest.mark.parametrize("df", [0.7, 1, 1 + 1e-7, 1.001, 2])
def test_student_crps_with_heavy_tails(df):
    dist = StudentT(df)
    expected = area(dist, lambda x: np.where(x < 2, dist.cdf(x), dist.sf(x)) ** 2, extra=[2])
    assert_allclose(dist.crps(2), expected, rtol=1e-7)


def test_moments_that_do_not_exist():
    dist = StudentT([0.5, 1, 2])
    assert_array_equal(dist.mean(), [np.nan, np.nan, 0])
    assert_array_equal(dist.std(), np.inf)
    assert_array_equal(dist.cvar(0.1, "lower")[:2], -np.inf)
    assert dist.crps(0)[0] == np.inf
    assert_array_equal(Censored(dist, 0).mean()[:2], np.inf)
    assert_array_equal(Censored(dist, 0).std(), np.inf)
    assert Mixture(dist, [0, 0, 1]).mean() == 0


def test_log_masses_far_out_and_for_large_counts():
    assert_allclose(Censored(Normal(100, 1), 0).logpdf(0), stats.norm.logcdf(-100))
    assert_allclose(Mixture(Normal([0, 1], 1)).logpdf(101), stats.norm.logpdf(100) - np.log(2))
    with mpmath.workdps(40):
        k, mean, size = mpmath.mpf(10**10 + 10**5), mpmath.mpf(10**10), mpmath.mpf(10**12)
        poisson = k * mpmath.log(mean) - mean - mpmath.loggamma(k + 1)
        ways = mpmath.binomial(k + size - 1, k)
        binomial = mpmath.log(ways * (mean / size) ** k / (1 + mean / size) ** (k + size))
    assert_allclose(Poisson(1e10).logpdf(float(k)), float(poisson), rtol=1e-10)
    assert_allclose(NegativeBinomial(1e10, 1e12).logpdf(float(k)), float(binomial), rtol=1e-10)


@pytest.mark.parametrize(
    "dist", [StudentT(0.8), StudentT(1.0), StudentT(3.0), NegativeBinomial(3.0, 1e-9)], ids=repr
)
def test_the_crps_of_a_vast_outcome_is_its_distance(dist):
    assert_allclose(dist.crps([1e160, 1e300, -1e300]), [1e160, 1e300, 1e300])


def test_values_stay_exact_where_a_step_on_the_way_would_overflow_or_round():
    student = mpmath.log(6 * mpmath.sqrt(3) / mpmath.pi / (3 + mpmath.mpf(1e160) ** 2) ** 2)
    assert_allclose(StudentT(3.0).logpdf(1e160), float(student), rtol=1e-13)
    assert_allclose(Gamma(1e-12).logpdf(1e-9), stats.gamma(1e-12).logpdf(1e-9), rtol=1e-13)
    # Its mean is exp(800).
    crps = 2 * mpmath.exp(800) * (mpmath.ncdf(-40 / mpmath.sqrt(2)) - mpmath.ncdf(-40))
    assert_allclose(LogNormal(0.0, 40.0).crps(1.0), float(crps), rtol=1e-10)
    limited = 0.5 + mpmath.exp(800) * mpmath.ncdf(-40)
    assert_allclose(LogNormal(0.0, 40.0).restricted_mean(1.0), float(limited), rtol=1e-10)


def test_overdispersed_counts():
    dist = NegativeBinomial(50, 0.05)
    counts = np.arange(60_000.0)
    assert_allclose(dist.crps(3), np.sum((dist.cdf(counts) - (counts >= 3)) ** 2), rtol=1e-9)
    levels = np.linspace(0.01, 0.999, 50)
    assert_array_equal(dist.ppf(levels), np.searchsorted(dist.cdf(counts), levels))


def test_a_sliver_between_bounds_keeps_its_variance():
    assert_allclose(Censored(Normal(0, 1e9), 0, 1).std(), 0.5, rtol=1e-7)


def test_quantiles_continue_their_end_slopes():
    dist = Quantiles([0.2, 0.4, 0.9], [1, 3, 4])
    assert_allclose(dist.ppf([0, 0.1, 0.3, 0.95, 1]), [-1, 0, 2, 4.1, 4.2])
    assert_array_equal(dist.ppf(dist.levels), dist.values)
    assert Quantiles([0.5], [0.0]).crps(10) == 10
    assert_allclose(Quantiles([0, 1], [2, 6]).var(), 16 / 12)


def test_sample_weights_count_as_repeats():
    weighted, repeated = Samples([5, 1, 2, 9], [3, 1, 6, 0]), Samples([5] * 3 + [1] + [2] * 6)
    levels = np.arange(11) / 10
    assert_array_equal(weighted.ppf(levels), repeated.ppf(levels))
    assert_allclose(weighted.crps(Y), repeated.crps(Y))


def test_other_forms_from_scipy():
    variable = pickle.loads(pickle.dumps(from_scipy(stats.Normal(mu=1, sigma=2))))
    assert_allclose(variable.cvar(0.9), Normal(1, 2).cvar(0.9))
    assert_allclose(from_scipy(stats.poisson(3, loc=0.5)).mass(2.5), Poisson(3).mass(2))
    assert_allclose(pickle.loads(pickle.dumps(from_scipy(stats.Uniform(a=0, b=4)))).cvar(0.5), 3)
    listed = stats.rv_discrete(values=([0.5, 2], [0.25, 0.75]))()
    assert from_scipy(listed).mean() == 1.625
    assert from_scipy(stats.pareto(1)).cvar(0.5) == np.inf


@pytest.mark.parametrize("df", [0.3, 1, 2, 3, 4, 7.5, 29, 30, 9000])
def test_large_jobs_take_compiled_paths_that_agree(df):
    z = np.sinh(np.linspace(-12, 12, 5001))
    assert_allclose(StudentT(df).cdf(z), stats.t.cdf(z, df), rtol=2e-11, atol=1e-290)
    assert_allclose(Normal().crps(z)[::9], Normal().crps(z[::9]), rtol=1e-13)


def test_a_tail_is_found_when_half_the_mass_is_next_to_zero():
    single = Gamma(0.003, [1.0])
    assert Mixture(single).crps(0.0) == pytest.approx(single.crps(0.0)[0], rel=1e-6)


@pytest.mark.parametrize(
    ("mean", "size"), [(1e-6, 100), (0.3, 100), (30, 1e4), (30, 1e7), (400, 3), (400, 1e18)]
)
def test_negative_binomial_tails_are_exact_and_invert(mean, size):
    dist = NegativeBinomial(mean, size)
    counts = np.arange(dist.isf(1e-9) + 3)
    with mpmath.workdps(80):
        q = mean / (mpmath.mpf(size) + mean)
        ratios = [q * (mpmath.mpf(size) + k) / (k + 1) for k in counts[:-1]]
        below = np.cumsum(np.cumprod([(1 - q) ** size, *ratios]))
        expected = below.astype(float), (1 - below).astype(float)
    assert_allclose([dist.cdf(counts), dist.sf(counts)], expected, rtol=1e-12)
    likely = counts[dist.mass(counts) > 1e-9]
    assert_array_equal(dist.ppf(dist.cdf(likely)), likely)
    assert_array_equal(dist.isf(dist.sf(likely)), likely)


@pytest.mark.parametrize("df", [1, 1.5, 4, 30, 1000])
def test_student_quantiles_have_all_their_digits(df):
    levels = [1e-30, 1e-9, 1e-3, 0.05, 0.1, 0.2, 0.3]
    assert_allclose(StudentT(df).cdf(StudentT(df).ppf(levels)), levels, rtol=2e-13)
