"""What each fold of a CDF fit may see, and what happens when a solver gives up."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import TimeSeriesSplit

from ogive import CDFDantzig, CDFElasticNet, CDFLasso, CDFMixture, CDFRidge
from ogive.bases import CrossFitted, Precomputed
from ogive.cdf._estimators import _penalised
from ogive.cdf._selection import _pruning
from ogive.datasets import make_normal_mixture
from ogive.distributions import Normal
from ogive.solvers import ConvergenceError

DATA = make_normal_mixture(120, 8, 2, random_state=0)


def stall(monkeypatch, kind, call):
    """Make the solver report that it stalled on its `call`-th problem. Returns the problems."""
    problems = []

    def reported(solution, number):
        return replace(solution, status="stalled") if number == call else solution

    if kind is CDFMixture:
        module, name = _pruning, "solve_simplex"
    else:
        module = _penalised
        name = {CDFDantzig: "dantzig_path", CDFRidge: "ridge_path"}.get(kind, "lasso_path")
    solver = getattr(module, name)

    def failing(quadratic, *arguments, **options):
        problems.append(quadratic)
        found, number = solver(quadratic, *arguments, **options), len(problems)
        if kind is CDFMixture:
            return reported(found, number)
        return (reported(solution, number) for solution in found)

    monkeypatch.setattr(module, name, failing)
    return problems


@pytest.mark.parametrize(
    "model",
    [
        CDFMixture(DATA.basis, max_components=None),
        CDFLasso(DATA.basis, penalty=0.01),
        CDFElasticNet(DATA.basis, penalty=0.01, l2_penalty=0.01),
        CDFDantzig(DATA.basis, penalty=0.01),
        CDFRidge(DATA.basis, penalty=0.01),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_stalled_solver_fails_the_fit_and_leaves_no_weights(monkeypatch, model):
    model.fit(DATA.X, DATA.y)
    stall(monkeypatch, type(model), call=1)
    with pytest.raises(ConvergenceError, match="stalled"):
        model.fit(DATA.X, DATA.y)
    assert not hasattr(model, "weights_")


@pytest.mark.parametrize("kind", [CDFMixture, CDFLasso, CDFElasticNet, CDFDantzig, CDFRidge])
def test_a_stall_in_one_fold_fails_the_fit(monkeypatch, kind):
    model = kind(DATA.basis)
    problems = stall(monkeypatch, kind, call=None)
    model.fit(DATA.X, DATA.y)
    whole = problems[0 if kind is CDFMixture else -1]
    monkeypatch.undo()
    problems = stall(monkeypatch, kind, call=3)
    with pytest.raises(ConvergenceError, match="stalled"):
        model.fit(DATA.X, DATA.y)
    assert problems[2].size == whole.size
    assert not np.allclose(problems[2].diagonal, whole.diagonal)


class LastSeen(RegressorMixin, BaseEstimator):
    """Predicts the latest time that it was trained on. X holds each row's time."""

    def fit(self, X, y):
        self.last_ = X.max()
        return self

    def predict(self, X):
        return np.full(len(X), self.last_)


def test_time_ordered_folds_never_train_on_a_later_row(monkeypatch):
    time = np.arange(60.0)[:, None]
    model = CDFMixture(CrossFitted([LastSeen()], scales=[1, 2]), cv=TimeSeriesSplit(5))
    seen, gather = {}, model._gather

    def watched(components, y, weight, folds):
        [(_, batch)] = components.strips(60)
        seen.update(last=batch.mean()[:, 0], weight=weight, folds=folds)
        seen["sums"], seen["splits"] = gather(components, y, weight, folds)
        return seen["sums"], seen["splits"]

    monkeypatch.setattr(model, "_gather", watched)
    model.fit(time, time[:, 0])
    # The basis: the first block has no earlier rows, so it is left out.
    np.testing.assert_array_equal(seen["weight"], time[:, 0] >= 10)
    np.testing.assert_allclose(seen["last"][10:], time[10:, 0] // 10 * 10 - 1)
    # The weights: each fold is fitted on the held-out blocks before its own.
    sizes = [np.array([s.train, s.test]) @ seen["sums"].weight for s in seen["splits"]]
    np.testing.assert_array_equal(sizes, [[10, 10], [20, 10], [30, 10], [40, 10]])
    for split, (train, test) in zip(seen["splits"], seen["folds"][1:], strict=True):
        assert train.max() < test.min()
        assert not split.train @ split.test


def test_later_outcomes_do_not_move_an_earlier_folds_components():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2)), rng.normal(size=60)
    folds = list(TimeSeriesSplit(5).split(X))
    before, after = (
        CrossFitted().cross_fit(X, outcome, np.ones(60), folds)[0][10:50].quantiles([0.1, 0.5])
        for outcome in (y, np.r_[y[:50], y[50:] + 100])
    )
    np.testing.assert_allclose(after, before)


def test_the_dantzig_selector_looks_past_an_early_rise_in_its_loss():
    rng = np.random.default_rng(1)
    X, W = rng.normal(size=(100, 3)), rng.normal(size=(3, 30))
    batch, y = Normal(X @ W, np.geomspace(0.3, 2, 30)), rng.normal(X[:, 0], 0.5)
    dantzig, lasso = (kind(Precomputed(), cv=2).fit(batch, y) for kind in (CDFDantzig, CDFLasso))
    losses = dantzig.cv_curve_.loss
    assert (np.diff(losses[: losses.argmin()]) > 0).sum() >= 4
    assert dantzig.loss_ == pytest.approx(lasso.loss_, rel=0.01)
