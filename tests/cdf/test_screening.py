"""Screening against the dense answer, and its bounds against exact integrals."""

import numpy as np
import pytest
from scipy import stats

from ogive import CDFDantzig, CDFElasticNet, CDFLasso, CDFMixture, cdf
from ogive.bases import Precomputed
from ogive.cdf._estimators import _base
from ogive.cdf._integrals import _areas, _tables, _values, _walks
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._selection import _screening
from ogive.cdf._sums import _components
from ogive.cdf._sums._wide import FINEST_CELLS, Residual, WideBasis, is_cheaper_whole
from ogive.distributions import (
    Censored,
    Gamma,
    Laplace,
    LocationScale,
    Logistic,
    LogNormal,
    Mixture,
    NegativeBinomial,
    Normal,
    Poisson,
    Quantiles,
    Samples,
    StudentT,
    concatenate,
    expected_excess,
    from_scipy,
    stack,
    standardised,
)
from ogive.measures import Discrete, Gaussian, Lebesgue, Uniform, UpperTail

SKEWED = Quantiles([0.1, 0.5, 0.9], [-1.0, 0.0, 2.0])
FAMILIES = {
    "normal": Normal,
    "logistic": Logistic,
    "Laplace": Laplace,
    "Student": lambda loc, scale: StudentT(np.resize([2.3, 4.0], scale.size), loc, scale),
    "Cauchy": lambda loc, scale: StudentT(1.0, loc, scale),
    "gamma": lambda loc, scale: Gamma(np.resize([0.7, 3.3, 90], scale.size), np.exp(loc) * scale),
    "shapes by row": lambda loc, scale: Gamma(2 + np.tanh(loc) / 8, scale),
    "lognormal": lambda loc, scale: LogNormal(loc, 0.9 + np.tanh(scale) / 8),
    "shifted": lambda loc, scale: LocationScale(SKEWED, loc, scale),
    "atoms": lambda loc, scale: LocationScale(Samples([-1.0, 0.0, 3.0]), loc, scale),
    "SciPy": lambda loc, scale: from_scipy(stats.gumbel_r(loc, scale)),
    "no formula": lambda loc, scale: from_scipy(stats.weibull_min(2 + np.tanh(scale), loc)),
    "censored": lambda loc, scale: Censored(Normal(loc, scale), -0.5),
    "censored twice": lambda loc, scale: Censored(
        Censored(Logistic(loc, scale), loc[:, :1] - 2, 3.0), -1.0, 1.5
    ),
    "censored apart": lambda loc, scale: Censored(Normal(loc, scale), -np.tanh(scale)),
    "mixtures": lambda loc, scale: Mixture(
        stack([Normal(loc, scale), Censored(Logistic(-loc), high=1.0)], axis=2), [0.7, 0.3]
    ),
    "weights by row": lambda loc, scale: Mixture(
        Logistic(loc[..., None] * [1, -1], scale[:, None]), np.exp(loc[..., None] * [0, 1])
    ),
    "quantiles": lambda loc, scale: Quantiles(
        [0.1, 0.3, 0.5, 0.9], loc[..., None] + scale[:, None] * [-1, 0, 0, 2]
    ),
    "many shapes": lambda loc, scale: StudentT(np.linspace(3, 4, scale.size), loc, scale),
    "overdispersed": lambda loc, scale: NegativeBinomial(np.exp(1 + loc / 2), 0.5 + scale),
    "counts": lambda loc, scale: Poisson(np.exp(loc / 2) + np.tanh(scale)),
    "point masses": lambda loc, scale: Logistic(loc, scale * (np.arange(scale.size) % 3 > 0)),
    "mixed": lambda loc, scale: concatenate(
        [
            FAMILIES[name](loc[:, k::4], scale[k::4])
            for k, name in enumerate(["normal", "Laplace", "lognormal", "censored"])
        ],
        axis=1,
    ),
}


def problem(family, n, d, spread=0.4):
    rng = np.random.default_rng(0)
    batch = FAMILIES[family](rng.normal(size=(n, d)), np.exp(spread * rng.normal(size=d)) / 2)
    return batch, Mixture(batch[:, [1, d // 2, d - 2]]).sample(random_state=rng), rng.random(n)


def wide(batch, y, weight, measure):
    outcomes = GroupedOutcomes(y, weight, np.arange(len(y)) % 2, 2)
    return WideBasis.of(_components.Components(Precomputed(), batch), outcomes, measure, 1)


def read_areas(batch, knots):
    return _areas.reader(batch)(np.arange(len(knots)), knots)


@pytest.fixture
def screen(monkeypatch):
    """Call it to send even small bases through screening, with little room at every stage."""

    def start():
        monkeypatch.setattr(_base, "is_cheaper_whole", lambda *_: False)
        monkeypatch.setattr(_base, "is_cheaper_lazy", lambda *_: False)
        for name in ("_FIRST_CANDIDATES", "_CANDIDATES", "_SMALLEST_POOL", "_FEWEST_ROWS"):
            monkeypatch.setattr(_screening, name, 4)
        monkeypatch.setattr(_screening, "_SPARE", 1)

    return start


@pytest.mark.parametrize("family", FAMILIES)
def test_bounds_hold_and_tighten(family):
    batch, y, weight = problem(family, 4, 12, spread=2)
    y[0] = 1e4
    signed = Residual(np.array([0, 3, 7]), np.array([0.9, -0.4, 0.3]), (0.1, -0.2))
    mixture = Residual(signed.members, np.array([0.5, 0.2, 0.3]))
    for measure in (Lebesgue(), UpperTail(0.5, 0.3), Uniform(-3, 9), Gaussian(1, 2)):
        basis = wide(batch, y, weight, measure)
        residual = signed if measure.is_probability else mixture
        exact = basis.products(residual)
        for count in (3, FINEST_CELLS, 64):
            estimates, errors = basis.bounds(residual, count)
            errors += 1e-7 * np.abs(exact).max()
            assert (exact >= estimates - errors).all()
            assert (exact <= estimates + 2 * errors).all() or not measure.is_probability
        assert np.median(np.abs(estimates - exact)) < 0.01 * np.abs(exact).max()
        loosest = {
            "no formula": np.inf,
            "atoms": 0.5,
            "censored": 0.2,
            "censored apart": 0.2,
            "overdispersed": 0.1,
        }.get(family, 0.05)
        assert np.median(errors) <= loosest * np.abs(exact).max()


@pytest.mark.parametrize("family", ["gamma", "Student"])
def test_products_are_those_of_the_whole_gram_matrix(family):
    basis = wide(*problem(family, 6, 70), Uniform(-3, 9)).pooled()
    residual = Residual(np.array([0, 3, 69]), np.array([0.9, -0.4, 0.3]), (0.1, -0.2))
    expected = residual.products(basis.exact())
    np.testing.assert_allclose(basis.products(residual)[0] / basis.weight, expected, atol=1e-8)


def test_the_finest_bounds_are_free_of_the_residuals_staircases():
    batch = Gamma([[0.1, 0.2, 5.0]], [[10.0, 5.0, 0.2]])
    basis = wide(batch, np.ones(1), np.ones(1), Uniform(-1, 9))
    residual = Residual(np.array([0, 1]), np.array([3.0, -2.0]))
    errors = [basis.bounds(residual, count)[1, 0, 2] for count in (FINEST_CELLS - 1, FINEST_CELLS)]
    assert errors[1] < errors[0] / 10


def test_a_short_table_of_many_counts_is_screened():
    components = _components.Components(Precomputed(), Poisson(np.full((64, 1000), 200.0)))
    assert not is_cheaper_whole(components, Lebesgue(), 100, 5)


@pytest.mark.parametrize(
    "family",
    ["Laplace", "Student", "gamma", "lognormal", "shifted", "atoms", "many shapes", "mixtures"],
)
def test_a_staircase_is_within_its_stated_error(family):
    batch = problem(family, 1, 20)[0]
    knots = np.sinh(np.linspace(-6, 6, 3001))[None]
    reading = read_areas(batch, knots)
    errors = reading.areas - expected_excess(batch[:, None], knots[:, :, None], False)
    assert (np.ptp(errors, axis=1) <= 2 * reading.area_errors).all()
    assert (reading.area_errors < 0.01 * batch.std()).all()


@pytest.mark.parametrize(
    "family",
    sorted(set(FAMILIES) - {"normal", "shifted", "atoms", "no formula", "quantiles"}),
)
def test_tabulated_cdfs_are_the_familys_own(monkeypatch, family):
    monkeypatch.setattr(_values, "_FEWEST_CELLS", 0)
    monkeypatch.setattr(_values, "_FEWEST_COLUMNS", 0)
    monkeypatch.setattr(_tables, "_FEWEST_CELLS_PER_SHAPE", 0)
    batch, rows = problem(family, 2, 8, spread=2)[0], np.array([1, 0, 1])
    far = np.geomspace(1e-12, 1e14, 300)
    nodes = np.stack([far, -far, np.r_[np.linspace(-4, 4, 291), 0, batch[1].ppf(0.5)]])
    nodes.sort(axis=1)
    expected = batch[rows, None].cdf(nodes[:, :, None])
    np.testing.assert_allclose(_values.cdf_reader(batch)(rows, nodes), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "batch",
    [
        Gamma(np.geomspace([0.2, 5, 50], [0.3, 7, 90], 40), 3.0),
        LogNormal(1.0, np.geomspace([0.1, 1.5], [0.14, 2], 40)),
        StudentT(np.geomspace([0.9, 20], [1.1, 22], 40), 1.0, 2.0),
    ],
    ids=["gamma", "lognormal", "Student"],
)
def test_shapes_that_change_by_row_are_read_from_tables(monkeypatch, batch):
    monkeypatch.setattr(_tables, "_FEWEST_CELLS_PER_SHAPE", 0)
    nodes = np.sort(batch.quantiles(np.linspace(0.1, 0.999, 50)).reshape(40, -1))
    expected = batch[:, None].cdf(nodes[:, :, None])
    # With no batch to fall back on, a gap in a table would show.
    read = _tables.reader(Samples([np.pi]).broadcast_to(batch.shape), standardised(batch))
    np.testing.assert_allclose(read(np.arange(40), nodes), expected, rtol=0, atol=5e-9)


@pytest.mark.parametrize("family", ["quantiles", "counts", "overdispersed"])
def test_a_walk_is_exact(family):
    batch = problem(family, 3, 5)[0]
    knots = np.sort(np.hstack([batch.ppf(0.4), np.tile([-9, 0, 0.5, 7, 7, 90], (3, 1))]))
    levels, areas = _walks.read(batch, knots)
    each, at = batch[:, None], knots[:, :, None]
    np.testing.assert_allclose(levels, each.cdf(at), atol=1e-13)
    np.testing.assert_allclose(areas, expected_excess(each, at, False), atol=1e-11)


@pytest.mark.parametrize(
    "batch",
    [
        StudentT(np.linspace(1.2, 1.3, 30)[None]),
        LogNormal(0, np.linspace(1.9, 2.1, 30)[None]),
        Gamma(np.linspace(0.5, 1.1, 30)[None]),
    ],
    ids=["Student", "lognormal", "gamma"],
)
def test_blends_are_close_even_where_the_form_changes_quickly(batch):
    knots = np.sinh(np.linspace(-20, 20, 2001))[None]
    reading = read_areas(batch, knots)
    errors = reading.areas - expected_excess(batch[:, None], knots[:, :, None], False)
    assert (np.ptp(errors, axis=1) <= 2 * reading.area_errors).all()
    assert reading.area_errors.max() < 1.5e-3


@pytest.mark.parametrize("df", [[0.7], np.linspace(0.6, 1.1, 20)], ids=["one", "blended"])
def test_a_tail_with_no_mean_has_a_bound_that_grows_with_the_reach(df):
    places, shares = np.polynomial.legendre.leggauss(8)
    stated = []
    for reach in (3, 16):
        knots = np.sinh(np.linspace(-reach, reach, 801))
        halves = np.diff(knots)[:, None] / 2
        levels = stats.t.cdf((knots[:-1, None] + halves * (1 + places))[..., None], df)
        areas = np.einsum("kj,kji->ki", halves * shares, levels).cumsum(axis=0)
        reading = read_areas(StudentT(np.array([df])), knots[None])
        assert (np.ptp(reading.areas[0, 1:] - areas, axis=0) <= 2 * reading.area_errors).all()
        stated.append(reading.area_errors.max())
    assert stated[0] < 1e-4 < stated[1] < 0.1


def test_counts_too_large_to_walk_are_read_by_their_formulas():
    batch, knots = Poisson([[2.0, 5000.0]]), np.array([[1.0, 4950.5]])
    np.testing.assert_allclose(read_areas(batch, knots).levels, batch.cdf(knots.T)[None])


@pytest.mark.parametrize(
    ("family", "spread"), [*((family, 0.4) for family in FAMILIES), ("logistic", 2.5)]
)
def test_a_screened_mixture_is_the_dense_one(screen, family, spread):
    batch, y, weight = problem(family, 12, 40, spread)
    weight[0] = 0
    dense = cdf.quadratic(batch, y, sample_weight=weight)
    screen()
    model = CDFMixture(Precomputed(), max_components=None).fit(batch, y, weight)
    np.testing.assert_allclose(model.weights_, cdf.mixture_weights(dense), atol=1e-5)
    assert model.loss_ == pytest.approx(dense.loss(model.weights_), rel=1e-7)
    assert dense.product(model.weights_).min() > model.loss_ * (1 - 1e-7)


@pytest.mark.parametrize(
    "estimator",
    [
        CDFMixture(measure=UpperTail(0, 0.5), max_components=2),
        CDFMixture(measure=Discrete([-1, 0, 1]), max_components=None),
        CDFLasso(measure=Gaussian(0, 2), penalty=1e-3, form="survival"),
        CDFLasso(penalty=5.0),
        CDFLasso(penalty=0.01, weights="project"),
        CDFElasticNet(measure=Uniform(-2, 2), penalty=0.01, l2_penalty=1e-3),
        CDFDantzig(measure=Uniform(-5, 5), penalty=1e-3),
    ],
    ids=str,
)
def test_screened_and_streamed_fits_are_the_dense_ones(monkeypatch, screen, estimator):
    batch, y, weight = problem("logistic", 30, 50, spread=1.5)
    y[0] = 50
    estimator.set_params(basis=lambda X, components=slice(None): batch[X[:, 0]][:, components])
    X = np.arange(30)[:, None]
    dense = vars(estimator.fit(X, y, weight)).copy()
    screen()
    monkeypatch.setattr(_components, "_VALUES_HELD", 900)
    monkeypatch.setattr(_components, "_TILE_COLUMNS", 25)
    found = vars(estimator.fit(X, y, weight))
    for name in {"weights_", "coef_", "loss_", "objective_", "dual_gap_"} & set(dense):
        np.testing.assert_allclose(found[name], dense[name], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("kind", [CDFLasso, CDFDantzig])
def test_the_proof_alone_finds_the_answer(monkeypatch, screen, kind):
    batch, y, _ = problem("normal", 20, 80)
    model = kind(Precomputed(), Uniform(-9, 9), penalty=2e-4)
    dense = model.fit(batch, y).coef_
    screen()
    monkeypatch.setattr(_screening.Screening, "search", lambda screening: screening)
    np.testing.assert_allclose(model.fit(batch, y).coef_, dense, atol=1e-6)
    assert dense.min() < 0


@pytest.mark.parametrize("kind", [CDFMixture, CDFLasso, CDFElasticNet, CDFDantzig])
def test_rough_folds_choose_as_exact_ones_do(monkeypatch, kind):
    batch, y, _ = problem("logistic", 60, 30)
    dense = kind(Precomputed(), cv=2).fit(batch, y)
    monkeypatch.setattr(_base, "is_cheaper_whole", lambda *_: False)
    model = kind(Precomputed(), cv=2).fit(batch, y)
    assert model.cv_curve_.chosen == pytest.approx(dense.cv_curve_.chosen)
    assert model.cv_curve_.loss.min() == pytest.approx(dense.cv_curve_.loss.min(), rel=2e-3)
    np.testing.assert_allclose(model.weights_, dense.weights_, atol=1e-5)


def test_screened_folds_go_on_while_negative_coefficients_help(monkeypatch):
    rng = np.random.default_rng(0)
    X, W = rng.normal(size=(80, 6)), rng.normal(size=(6, 250)) / 4
    batch, y = Logistic(X @ W, 1.0), rng.normal(X[:, 0], 0.2)  # every component is too wide
    monkeypatch.setattr(_base, "is_cheaper_whole", lambda *_: False)
    model = CDFLasso(Precomputed(), cv=2).fit(batch, y)
    monkeypatch.setattr(_base, "is_cheaper_whole", lambda *_: True)
    dense = CDFLasso(Precomputed(), cv=2).fit(batch, y)
    assert np.count_nonzero(dense.coef_ < 0) > 10
    assert model.penalty_ == pytest.approx(dense.penalty_, rel=0.4)
    assert model.cv_curve_.loss.min() == pytest.approx(dense.cv_curve_.loss.min(), rel=0.02)


def test_a_screened_path(screen):
    batch, y, _ = problem("logistic", 20, 30)
    model, penalties = CDFLasso(Precomputed()), [2.0, 0.1, 0.003]
    dense = model.path(batch, y, penalties=penalties).coefs
    screen()
    np.testing.assert_allclose(model.path(batch, y, penalties=penalties).coefs, dense, atol=1e-5)
