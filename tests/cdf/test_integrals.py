"""The quadratic against SciPy's adaptive quadrature."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, stats

from ogive import cdf
from ogive.cdf._integrals import _panels, _quadrature
from ogive.cdf._integrals._outcomes import GroupedOutcomes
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
    stack,
)
from ogive.measures import Discrete, Gaussian, Lebesgue, LowerTail, Uniform, UpperTail

Y = np.array([0.4, 3.0])
SHIFT = np.array([[0.0], [1.5]])
BATCHES = {
    "normal": Normal(SHIFT + np.array([0.0, 1.0, -1.0]), [1.0, 0.3, 2.0]),
    "narrow": Normal(SHIFT + np.array([0.4, 0.401, 1.7]), [0.002, 0.001, 0.003]),
    "point masses": Normal(SHIFT + np.array([0.4, 1.0, 0.0]), [0.0, 0.0, 1.0]),
    "quantiles": Quantiles(
        [0.1, 0.5, 0.9], SHIFT[:, :, None] + np.array([[0, 0, 1], [-1, 0.5, 4], [0.2, 0.3, 0.35]])
    ),
    "samples": Samples(SHIFT[:, :, None] + np.array([[0, 0.4, 1], [-1, 2, 2], [5, 6, 7]])),
    "bernoulli": Bernoulli([[0.2, 0.9, 1.0], [0.5, 0.0, 0.3]]),
    "poisson": Poisson(SHIFT + np.array([0.3, 2.0, 4.0])),
    "skewed": stack([Gamma(0.5, [1.0, 2.0]), LogNormal(0.0, 0.7), Laplace(1.0, 0.002)], axis=1),
    "mixed": stack(
        [StudentT(3.0, [0.0, 1.0]), Censored(Normal(), 0.0), Mixture(Normal([-1.0, 2.0], 0.01))],
        axis=1,
    ),
}
MEASURES = [Lebesgue(), Uniform(-20, 20), Uniform(0, 2), Gaussian(1, 2), UpperTail(0.5, 0.3)]


def oracle(components, y, measure, integrand):
    """The mean over rows of the integral of `integrand(F, H)`, cut wherever anything happens."""
    total = 0
    for row, outcome in zip(components, y, strict=True):
        levels = [1e-15, 1e-9, 1e-4, 0.02, 0.25, 0.49, 0.51, 0.75, 0.98]
        cuts = [row.quantiles(levels), row[:, None].isf(levels[:3]), row.breakpoints(), [outcome]]
        cuts += [np.arange(30)] if row.has_integer_atoms else []
        cuts = np.concatenate([np.ravel(cut) for cut in [*cuts, measure.breaks, [-30, 30]]])
        edges = np.unique(np.clip(cuts[~np.isnan(cuts)], *measure.support))

        def on_all_pieces(u, row=row, outcome=outcome, edges=edges):
            t = edges[:-1] + u[0] * np.diff(edges)
            values = integrand(row.cdf(t[:, None]), (t >= outcome)[:, None])
            return np.tensordot(np.diff(edges) * measure.density(t), values, 1)

        result = integrate.cubature(
            lambda us: np.array([on_all_pieces(u) for u in us]), [0], [1], rtol=1e-10, atol=1e-12
        )
        total = total + result.estimate
    return total / len(y)


def outer(values):
    return values[:, :, None] * values[:, None, :]


@pytest.mark.parametrize("measure", MEASURES, ids=str)
@pytest.mark.parametrize("name", BATCHES)
def test_the_centred_gram_matrix(name, measure):
    expected = oracle(BATCHES[name], Y, measure, lambda F, H: outer(F - H))
    found = cdf.quadratic(BATCHES[name], Y, measure, "centred").matrix
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-8 * expected.max())


@pytest.mark.parametrize("form", ["cdf", "survival"])
@pytest.mark.parametrize("measure", [Uniform(-20, 20), Uniform(0, 2), Gaussian(1, 2)], ids=str)
@pytest.mark.parametrize("name", ["narrow", "quantiles", "mixed"])
def test_the_papers_statistics(name, measure, form):
    def with_outcome(F, H):
        both = np.hstack([F, H])
        return outer(both if form == "cdf" else 1 - both)

    expected = oracle(BATCHES[name], Y, measure, with_outcome)
    found = cdf.quadratic(BATCHES[name], Y, measure, form)
    np.testing.assert_allclose(found.matrix, expected[:3, :3], atol=1e-9)
    np.testing.assert_allclose(found.linear, expected[3, :3], atol=1e-9)
    assert found.constant == pytest.approx(expected[3, 3], abs=1e-9)


def test_bernoulli_statistics_are_matrix_products():
    rng = np.random.default_rng(0)
    X, y = rng.random((300, 6)), rng.integers(2, size=300)
    for form, P, target in (("cdf", 1 - X, 1 - y), ("survival", X, y)):
        found = cdf.quadratic(Bernoulli(X), y, Uniform(0, 1), form)
        np.testing.assert_allclose(found.matrix, P.T @ P / 300, atol=1e-13)
        np.testing.assert_allclose(found.linear, P.T @ target / 300, atol=1e-13)


def test_a_discrete_measure_counts_an_outcome_on_a_node_as_reached():
    measure, batch = Discrete([3.0, 0.0, 1.0], [2, 1, 1]), BATCHES["poisson"]
    F = batch[:, None].cdf(measure.nodes[:, None])
    steps = (measure.nodes >= Y[:, None]) * measure.weights
    found = cdf.quadratic(batch, Y, measure)
    np.testing.assert_allclose(found.matrix, np.einsum("jti,t,jtk->ik", F, measure.weights, F) / 2)
    np.testing.assert_allclose(found.linear, np.einsum("jti,jt->i", F, steps) / 2)
    assert found.constant == pytest.approx(steps.sum() / 2)


def test_power_basis_of_a_scipy_family():
    rng = np.random.default_rng(1)
    x, powers = rng.uniform(0.5, 2, 40), np.array([1, 2, 3, 1 / 2, 1 / 3])
    batch = from_scipy(stats.powerlaw(powers, scale=1 / x[:, None]))
    sums = powers[:, None] + powers
    found = cdf.quadratic(batch, rng.random(40) / x, Uniform(0, 2))
    np.testing.assert_allclose(found.matrix, 1 - np.mean(1 / x) / 2 * sums / (sums + 1), atol=1e-8)


@pytest.mark.parametrize("offset", [0.0, 1e7])
def test_quadrature_finds_components_a_million_times_narrower_than_the_range(offset):
    rng = np.random.default_rng(2)
    batch = Normal(offset + rng.uniform(0, 1000, (20, 6)), 10.0 ** rng.uniform(-3, 2, (20, 6)))
    y = offset + rng.uniform(0, 1000, 20)
    found = _quadrature.cross(batch, batch, GroupedOutcomes.ungrouped(y, np.ones(20)), Lebesgue())[
        0
    ]
    np.testing.assert_allclose(found / 20, cdf.quadratic(batch, y).matrix, rtol=1e-9)


@pytest.mark.parametrize("name", BATCHES)
def test_the_loss_is_the_mixtures_crps_and_the_tails_add_up(name):
    weights = np.array([0.5, 0.2, 0.3])
    whole = cdf.quadratic(BATCHES[name], Y).loss(weights)
    assert whole == pytest.approx(Mixture(BATCHES[name], weights).crps(Y).mean(), rel=1e-7)
    tails = [cdf.quadratic(BATCHES[name], Y, side(0.7)) for side in (LowerTail, UpperTail)]
    assert sum(tail.loss(weights) for tail in tails) == pytest.approx(whole, rel=1e-7)


@pytest.mark.parametrize("name", BATCHES)
def test_distances_within_each_row(name):
    distances = cdf.component_distances(BATCHES[name])
    for row in range(2):
        gram = cdf.quadratic(BATCHES[name][row : row + 1], [7.0]).matrix
        for i, k in pairwise([0, 1, 2, 0]):
            expected = gram[i, i] + gram[k, k] - 2 * gram[i, k]
            assert distances[row, i, k] == pytest.approx(expected, abs=1e-7)


def test_heavy_tails_are_integrated_or_refused():
    cauchy = StudentT(1.0, [[0.0]])
    assert cdf.quadratic(cauchy, [0.0]).matrix[0, 0] == pytest.approx(np.log(4) / np.pi, rel=1e-8)
    with pytest.raises(ValueError, match="too heavy"):
        cdf.quadratic(StudentT(0.4, [[0.0]]), [0.0])


def test_a_point_forecast_of_zero_and_an_outcome_of_ten():
    for batch in (Samples([[[0.0]]]), Normal([[0.0]], 0.0), Laplace([[0.0]], 0.0)):
        assert cdf.quadratic(batch, [10.0]).matrix[0, 0] == pytest.approx(10.0)


@pytest.mark.parametrize("mean", [300.0, 3e4])
@pytest.mark.parametrize("measure", [Lebesgue(), Uniform(0, 2e6)], ids=str)
def test_long_staircases_match_a_sum_over_the_integers(mean, measure):
    batch = stack([NegativeBinomial([mean], 4), Poisson([mean]), Poisson([2.0])], axis=1)
    y, integers = np.array([mean + 7]), np.arange(12 * mean)
    errors = batch.cdf(integers[:, None]) - (integers >= y)[:, None]
    found = cdf.quadratic(batch, y, measure, "centred").matrix / measure.flat_density
    np.testing.assert_allclose(found, errors.T @ errors, atol=1e-7 * found.max())


def test_a_long_stretch_that_ends_within_a_step_keeps_that_step():
    batch, measure = (
        stack([Poisson([2.0]), NegativeBinomial([300.0], 4)], axis=1),
        Uniform(-500, 0.9),
    )
    found = cdf.quadratic(batch, [5.0], measure, "centred").matrix / measure.flat_density
    assert found[0, 0] == pytest.approx(0.9 * np.exp(-4), rel=1e-7)


def test_counts_in_the_millions():
    batch = NegativeBinomial([[5e5, 1e6, 2e9]], 2)
    losses = cdf.quadratic(batch, [1e6]).diagonal
    np.testing.assert_allclose(losses, batch.crps(1e6)[0], rtol=1e-6)


def test_far_tails_are_resolved_no_finer_than_the_loss_needs():
    y = np.linspace(1.5, 5.5, 30)
    batch = Logistic(np.zeros((30, 1)) + np.linspace(1, 6, 150), 0.02)
    pieces = list(_panels.panels(batch, y, Lebesgue()))
    losses = sum(_panels.squared_errors(each.weights, each.errors).sum(axis=0) for each in pieces)
    np.testing.assert_allclose(losses, batch.crps(y[:, None]).sum(axis=0), rtol=1e-9)
    assert sum(each.weights.size for each in pieces) < 2000 * y.size
