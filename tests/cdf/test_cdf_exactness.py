"""Each estimator against CVXPY, and the lazy and screened routes against the dense one."""

import cvxpy as cp
import numpy as np
import pytest

from ogive import CDFDantzig, CDFElasticNet, CDFLasso, CDFMixture, CDFRidge, cdf
from ogive.bases import Precomputed
from ogive.cdf._estimators import _base
from ogive.cdf._integrals._outcomes import GroupedOutcomes
from ogive.cdf._selection import _columns, _normal_bounds
from ogive.cdf._sums import _components, _lazy
from ogive.datasets import make_normal_mixture
from ogive.distributions import Bernoulli, Normal, Quantiles
from ogive.measures import Lebesgue, Uniform


def normals_with_twins():
    data = make_normal_mixture(150, 12, 3, context_columns=3, random_state=0)
    return data.basis(data.X, np.r_[0:12, data.support]), data.y, Uniform(-4, 4)


def singular_bernoulli():
    rng = np.random.default_rng(0)
    return Bernoulli(rng.random((8, 20))), rng.integers(2, size=8), Uniform(0, 1)


PROBLEMS = pytest.mark.parametrize("problem", [normals_with_twins, singular_bernoulli])
FORMS = pytest.mark.parametrize("form", ["cdf", "survival"])


def least(objective, constraints=()):
    program = cp.Problem(cp.Minimize(objective), list(constraints))
    return program.solve(solver=cp.CLARABEL, tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-11)


def loss_of(theta, quadratic):
    curvature = cp.quad_form(theta, cp.psd_wrap(quadratic.matrix))
    return curvature - 2 * quadratic.linear @ theta + quadratic.constant


@PROBLEMS
@FORMS
@pytest.mark.parametrize(
    ("estimator", "l1", "l2"),
    [
        (CDFLasso(penalty=1e-3), 1e-3, 0),
        (CDFElasticNet(penalty=1e-3, l2_penalty=1e-4), 1e-3, 1e-4),
        (CDFRidge(penalty=1e-4), 0, 1e-4),
    ],
    ids=["lasso", "elastic net", "ridge"],
)
def test_penalised_least_squares(problem, form, estimator, l1, l2):
    batch, y, measure = problem()
    model = estimator.set_params(basis=Precomputed(), measure=measure, form=form).fit(batch, y)
    quadratic, theta = cdf.quadratic(batch, y, measure, form), cp.Variable(batch.shape[1])
    objective = loss_of(theta, quadratic) + l1 * cp.norm1(theta) + l2 * cp.sum_squares(theta)
    best = least(objective)
    theta.value = model.coef_
    assert objective.value == pytest.approx(best, abs=1e-9) == model.objective_
    assert model.dual_gap_ < 1e-8
    gradient, active = quadratic.gradient(model.coef_) - l2 * model.coef_, model.coef_ != 0
    assert np.abs(gradient).max() <= l1 / 2 + 1e-10
    np.testing.assert_allclose(gradient[active], l1 / 2 * np.sign(model.coef_[active]), atol=1e-10)


@PROBLEMS
@FORMS
def test_dantzig_selector(problem, form):
    batch, y, measure = problem()
    model = CDFDantzig(Precomputed(), measure, 1e-3, form).fit(batch, y)
    quadratic, theta = cdf.quadratic(batch, y, measure, form), cp.Variable(batch.shape[1])
    best = least(cp.norm1(theta), [cp.abs(quadratic.linear - quadratic.matrix @ theta) <= 1e-3])
    assert np.abs(model.coef_).sum() == pytest.approx(best, abs=1e-8)
    assert np.abs(quadratic.gradient(model.coef_)).max() <= 1e-3 + 1e-10


@PROBLEMS
@pytest.mark.parametrize("shrinkage", [0, 0.25])
def test_mixture(problem, shrinkage):
    batch, y, _ = problem()
    model = CDFMixture(Precomputed(), max_components=None, shrinkage=shrinkage).fit(batch, y)
    quadratic, w = cdf.quadratic(batch, y), cp.Variable(batch.shape[1], nonneg=True)
    equal = np.full(w.size, 1 / w.size)
    objective = loss_of(w, quadratic) / quadratic.loss(equal) + shrinkage * cp.sum_squares(
        w - equal
    )
    best = least(objective, [cp.sum(w) == 1])
    w.value = model.weights_
    assert objective.value == pytest.approx(best, abs=1e-9)
    assert model.loss_ == pytest.approx(model.predict_distribution(batch).crps(y).mean())


def test_refitted_and_projected_weights():
    batch, y, measure = normals_with_twins()
    model = CDFLasso(Precomputed(), measure, 0.02).fit(batch, y)
    kept = np.flatnonzero(model.coef_)
    on_support = CDFMixture(Precomputed(), measure, None).fit(batch[:, kept], y)
    np.testing.assert_allclose(model.weights_[kept], on_support.weights_, atol=1e-9)
    w = cp.Variable(batch.shape[1], nonneg=True)
    least(cp.sum_squares(w - model.coef_), [cp.sum(w) == 1])
    model.set_params(weights="project").fit(batch, y)
    np.testing.assert_allclose(model.weights_, w.value, atol=1e-7)


def test_theory_penalties_count_weights_as_rows():
    batch, y, measure = singular_bernoulli()
    tau = np.sqrt(2 / 24 * np.log(2 * 20 / 0.05))
    for kind, multiple in ((CDFLasso, 4), (CDFDantzig, 1), (CDFElasticNet, 4)):
        model = kind(Precomputed(), measure, "theory", delta=0.05).fit(batch, y, np.full(8, 3))
        assert model.penalty_ == pytest.approx(multiple * tau)
        assert model.weights_.sum() == pytest.approx(1)
    assert model.l2_penalty_ == pytest.approx(3 * tau)


def test_the_cv_curve_is_that_of_separate_fits():
    batch, y, measure = normals_with_twins()
    folds = [(np.arange(60), np.arange(60, 100)), (np.arange(100), np.arange(100, 150))]
    curve = CDFLasso(Precomputed(), measure, cv=folds).fit(batch, y).cv_curve_
    lasso = CDFLasso(Precomputed(), measure, curve.chosen)
    losses = [
        cdf.quadratic(batch[test], y[test], measure).loss(lasso.fit(batch[train], y[train]).coef_)
        for train, test in folds
    ]
    assert curve.loss.min() == pytest.approx(np.average(losses, weights=[40, 50]))


FAMILIES = {
    "normal": lambda normal: normal,
    "scales by row": lambda n: Normal(n.loc, n.scale * np.exp(np.sin(n.loc) / 4)),
    "quantiles": lambda normal: Quantiles([0.1, 0.5, 0.9], normal.quantiles([0.1, 0.5, 0.9])),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "estimator",
    [CDFMixture(max_components=None), CDFLasso(penalty=2e-3), CDFDantzig(penalty=1e-3)],
    ids=["mixture", "lasso", "Dantzig"],
)
def test_streamed_lazy_columns_give_the_dense_answer(monkeypatch, family, estimator):
    data = make_normal_mixture(30, 40, 2, context_columns=4, random_state=1)
    estimator.set_params(
        basis=lambda X, components=None: FAMILIES[family](data.basis(X, components))
    )
    dense = estimator.fit(data.X, data.y).weights_
    monkeypatch.setattr(_base, "is_cheaper_whole", lambda *_: False)
    monkeypatch.setattr(_components, "_VALUES_HELD", 600)
    monkeypatch.setattr(_components, "_TILE_COLUMNS", 25)
    monkeypatch.setattr(_lazy, "_MOST_CACHED_ENTRIES", 120)
    if isinstance(estimator, CDFMixture) and family != "quantiles":
        monkeypatch.setattr(_columns, "MOST_WHOLE_COLUMNS", 10)
        monkeypatch.setattr(_columns, "_FIRST_CANDIDATES", 6)
    np.testing.assert_allclose(estimator.fit(data.X, data.y).weights_, dense, atol=1e-6)


@pytest.mark.parametrize(
    ("spread", "measure"), [(0, Lebesgue()), (1, Lebesgue()), (4, Lebesgue()), (2, Uniform(-3, 9))]
)
def test_screening_bounds_never_exceed_the_products(spread, measure):
    rng = np.random.default_rng(2)
    loc = rng.standard_t(2, (40, 300))
    batch = Normal(loc, np.exp(spread * rng.normal(size=loc.shape)) * (rng.random(300) > 0.05))
    outcomes = GroupedOutcomes(rng.normal(size=40), rng.random(40), np.arange(40) % 2, 2)
    components = _components.Components(Precomputed(), batch)
    statistics = _lazy.LazyStatistics.of(components, outcomes, measure, 1)
    weights = np.r_[rng.dirichlet(np.ones(6)), np.zeros(294)]
    exact = statistics.products(weights)
    slack = exact - _normal_bounds.product_bounds(statistics, weights)
    assert slack.min() > -1e-12 * exact.max()
    assert spread > 1 or np.median(slack / exact) < 0.02


def test_a_wide_fit_is_optimal_among_all_components():
    data = make_normal_mixture(400, 5000, 2, random_state=3)
    model = CDFMixture(data.basis, max_components=None).fit(data.X, data.y)
    outcomes = GroupedOutcomes.ungrouped(data.y, np.ones(400))
    components = _components.Components(data.basis, data.X)
    quadratic = _lazy.LazyStatistics.of(components, outcomes, Lebesgue(), None).quadratic()
    assert quadratic.product(model.weights_).min() > model.loss_ - 1e-10
    model.set_params(max_components="cv").fit(data.X, data.y)
    np.testing.assert_array_equal(model.support_, data.support)
