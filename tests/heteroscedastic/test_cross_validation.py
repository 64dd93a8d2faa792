"""What folds may learn from, and what happens when a solver fails in one."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import SplineTransformer

from ogive import heteroscedastic as het
from ogive import theory
from ogive.crossfit import forward_folds
from ogive.heteroscedastic._fitting._path import PenaltyPath
from ogive.solvers import ConvergenceError
from ogive.solvers.grouped import GroupedProblem, _descent

FOLDS = forward_folds(400, 3)


def table(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.standard_normal((400, 4)), columns=list("abcd"))
    X["site"] = rng.choice(["north", "south", "west"], 400, p=rng.dirichlet([20] * 3))
    y = np.sin(2 * X.a) + X.b + (X.site == "west") + np.exp(0.6 * X.c) * rng.standard_normal(400)
    return X, y.to_numpy(), rng.uniform(0.5, 2, 400)


class SplinesOfC(SplineTransformer):
    def fit(self, X, y=None):
        return super().fit(X[["c"]].to_numpy())

    def transform(self, X):
        return super().transform(X[["c"]].to_numpy())


@pytest.mark.parametrize(
    "model",
    [
        het.HeteroscedasticLasso(),
        het.HeteroscedasticLasso(mean="ratio"),
        het.HeteroscedasticLasso(dictionary=het.Pairwise(4, 2), volatility=["c", "site"]),
        het.HeteroscedasticLasso(volatility=SplinesOfC(2, 1, extrapolation="constant")),
        het.WeightedLasso(refit=False),
        het.DiffusionLasso(dictionary="additive"),
        het.DiffusionLasso(volatility=lambda X: np.exp(0.1 * X.c.to_numpy())),
    ],
    ids=lambda model: type(model).__name__,
)
def test_later_rows_do_not_change_a_time_ordered_folds_scores(model, monkeypatch):
    found, scores = [], PenaltyPath.scores

    def recorded(path, levels, test):
        found.append((levels, scores(path, levels, test)))
        return found[-1][1]

    monkeypatch.setattr(PenaltyPath, "scores", recorded)
    is_path = isinstance(model, het.DiffusionLasso)
    model = clone(model).set_params(penalty="cv", cv=3 if is_path else FOLDS)
    X, y, weights = table(0)
    model.fit(X, y, sample_weight=weights)
    X.loc[301:, list("abcd")] *= 3
    X.loc[301:, "site"] = "east"
    y, weights = np.r_[y[:301], 5 * y[301:] + 9], np.r_[weights[:301], 4 * weights[301:]]
    model.fit(X, y, sample_weight=weights)

    for before, after in zip(found[:2], found[3:5], strict=True):
        assert_allclose(after[0], before[0], rtol=1e-9)
        assert_allclose(after[1], before[1], rtol=1e-7)
    assert found[5][1][0] > 2 * found[2][1][0]


def test_time_ordered_folds_reach_both_the_empty_model_and_the_true_one():
    rng = np.random.default_rng(0)
    X, noise = rng.standard_normal((400, 30)), rng.standard_normal(400)
    model = het.HeteroscedasticLasso("cv", cv=FOLDS)
    assert model.fit(X, noise).support_.size == 0
    assert model.fit(X, X[:, 3] - X[:, 8] + noise).support_.tolist() == [3, 8]
    late = (X[:, 3] + 0.3 * noise) * (np.arange(400) >= 100)
    assert model.fit(X, late).support_.tolist() == [3]


def stall_below(n_rows, monkeypatch):
    """Make every solve on fewer than `n_rows` rows end without its certificate."""
    solution = GroupedProblem.solution

    def stalled(problem, *arguments, **options):
        found = solution(problem, *arguments, **options)
        return replace(found, status="stalled") if problem.total < n_rows - 0.5 else found

    monkeypatch.setattr(GroupedProblem, "solution", stalled)


@pytest.mark.parametrize(
    "model",
    [het.HeteroscedasticLasso(), het.HeteroscedasticDantzig(), het.SqrtLasso()],
    ids=repr,
)
def test_a_solver_that_stalls_raises_and_leaves_no_model(model, monkeypatch):
    X, y, _ = table(0)
    model = clone(model).fit(X, y)
    stall_below(np.inf, monkeypatch)
    with pytest.raises(ConvergenceError, match="The selection at a penalty of"):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("cv", [3, FOLDS], ids=["shuffled", "in time order"])
def test_a_solver_that_stalls_in_a_fold_alone_raises(cv, monkeypatch):
    X, y, _ = table(0)
    stall_below(400, monkeypatch)
    if cv == 3:  # these folds share a Gram matrix, and solve on that
        monkeypatch.setattr(_descent, "_FEW_SWEEPS", 0)
        monkeypatch.setattr(_descent, "descend", lambda problem, w, alpha, _: (w, alpha, 0))
    assert het.HeteroscedasticLasso().fit(X, y).support_.size
    with pytest.raises(ConvergenceError, match="The selection at a penalty of"):
        het.HeteroscedasticLasso("cv", cv=cv).fit(X, y)


def test_the_bootstrap_reads_weights_as_the_model_does():
    X, y, weights = table(0)

    def width(weighting, scale):
        model = het.ScaledLasso(weighting=weighting).fit(X, y, scale * weights)
        result = theory.bootstrap(model, X, y, scale * weights, n_resamples=20)
        return result.upper[1] - result.lower[1]

    assert width("relative", 100) == pytest.approx(width("relative", 0.001))
    assert 5 < width("relative", 100) / width("frequency", 100) < 20


@pytest.mark.parametrize(
    "model",
    [
        het.ScaledLasso(),
        het.WeightedLasso(sigma=1.5),
        het.HeteroscedasticLasso(volatility="constant"),
    ],
    ids=repr,
)
def test_folds_that_share_a_gram_matrix_score_as_folds_fitted_apart(model, monkeypatch):
    X, y, weights = table(0)
    model = clone(model).set_params(penalty="cv")
    shared = clone(model).fit(X, y, weights).cv_curve_.loss
    monkeypatch.setattr(PenaltyPath, "tall_folds", lambda *_: None)
    apart = model.fit(X, y, weights).cv_curve_.loss
    assert_allclose(shared[-1], apart[-1], rtol=1e-6)
    assert np.median(np.abs(shared / apart - 1)) < 1e-3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("row", range(1, 16, 2))
def test_a_fold_with_one_outcome_has_a_score(row):
    X, y = np.random.default_rng(row).normal(size=(100, 3)), 1.0 * (np.arange(100) == row)
    X[:, 0] = y + 0.1 * X[:, 0]
    assert np.isfinite(het.HeteroscedasticLasso(penalty="cv").fit(X, y).cv_curve_.loss).all()
