import numpy as np
import pytest
from scipy import special, stats

from ogive.distributions import (
    Bernoulli,
    Censored,
    Gamma,
    Mixture,
    Normal,
    Poisson,
    Quantiles,
    Samples,
    StudentT,
    concatenate,
)

LEVELS = [0.01, 0.5, 0.99, 0.999]


@pytest.mark.parametrize("n_rows", [1, 3, 2000])
def test_poisson_counts_add_up_exactly(n_rows):
    rates = np.random.default_rng(0).uniform(0, 2, n_rows)
    total, truth = Poisson(rates).total(), stats.poisson(rates.sum())
    counts = np.arange(truth.ppf(1 - 1e-9))
    np.testing.assert_allclose(total.cdf(counts), truth.cdf(counts), atol=1e-8)


@pytest.mark.parametrize("n_rows", [2, 1000])
def test_normals_and_gammas_add_up_to_their_own_kind(n_rows):
    sizes = np.random.default_rng(0).uniform(1, 2, n_rows)
    normal = stats.norm(-5 * n_rows, np.sqrt(sizes @ sizes))
    for dist, truth in [
        (Normal(-5, sizes), normal),
        (Gamma(sizes, 1e3), stats.gamma(sizes.sum(), scale=1e3)),
    ]:
        found = dist.total().quantiles(LEVELS)
        np.testing.assert_allclose(found, truth.ppf(LEVELS), atol=0.005 * truth.std())


@pytest.mark.parametrize("n_rows", [1, 5, 300])
def test_rare_heavy_amounts_agree_with_simulation(n_rows):
    rng = np.random.default_rng(0)
    chances, knots = rng.uniform(0.02, 0.2, n_rows), np.zeros((n_rows, 2, 5))
    knots[:, 1] = np.outer(rng.uniform(1, 2, n_rows), [1, 500, 4000, 3e4, 5e5])
    dist = Mixture(Quantiles([0, 0.5, 0.9, 0.99, 1], knots), np.c_[1 - chances, chances])
    total, draws = dist.total(), dist.sample(10_000, random_state=0).sum(axis=1)
    assert total.mean() == pytest.approx(dist.mean().sum(), rel=1e-4)
    assert total.var() == pytest.approx(dist.var().sum(), rel=2e-3)
    assert total.cdf(0.0) == pytest.approx(np.prod(1 - chances), rel=1e-9, abs=0)
    assert np.mean(draws > total.value_at_risk(0.99)) == pytest.approx(0.01, abs=0.003)


@pytest.mark.parametrize(("n_rows", "chance"), [(1, 0.3), (20, 0.1), (500, 0.004)])
def test_small_totals_are_right_beside_a_far_tail(n_rows, chance):
    """Small claims are uniform, so that a total below 1 has a formula."""
    claims = Quantiles([0, 1 - chance, 1 - chance / 2, 1], [0, 0, 1, 1e7])
    total, counts = claims.broadcast_to((n_rows,)).total(), np.arange(20)
    odds = chance / 2 / (1 - chance)
    assert total.cdf(0.0) == pytest.approx((1 - chance) ** n_rows, rel=1e-9)
    for x in (0.1, 0.5, 0.9):
        terms = special.comb(n_rows, counts) * (odds * x) ** counts / special.factorial(counts)
        assert total.cdf(x) == pytest.approx((1 - chance) ** n_rows * terms.sum(), abs=2e-3)


def test_an_atom_below_a_smooth_family_is_exact():
    dist = Censored(Normal([-1.0, -2.0, 0.5], 1.0), 0.0, None)
    assert dist.total().cdf(0.0) == pytest.approx(dist.cdf(0.0).prod(), rel=1e-9)
    assert dist.total().mean() == pytest.approx(dist.mean().sum(), rel=1e-4)


def test_families_can_be_joined():
    total = concatenate([Bernoulli([0.5, 0.5]), Samples([[2.5]]), Poisson([0.0])]).total()
    np.testing.assert_allclose(total.mass([2.5, 3.5, 4.5]), [0.25, 0.5, 0.25])


def test_nothing_and_constants_add_up():
    assert Poisson(np.empty(0)).total().ppf(1.0) == 0
    assert Normal([1.0, 2.5], 0.0).total().quantiles([0, 1]).tolist() == [3.5, 3.5]


def test_what_has_no_total_is_refused():
    with pytest.raises(ValueError, match="shape"):
        Poisson(np.ones((2, 2))).total()
    with pytest.raises(ValueError, match="finite variance"):
        StudentT(df=[1.5, 5.0]).total()
