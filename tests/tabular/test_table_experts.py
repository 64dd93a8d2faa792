"""The parts against independent oracles."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from sklearn.datasets import make_friedman1
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.linear_model import GammaRegressor, LogisticRegression
from sklearn.model_selection import cross_val_predict

from ogive.crossfit import CrossFit, Folds, GammaLoss, LogLoss, Training, labelled_folds
from ogive.tabular._experts import _kernel
from ogive.tabular._experts._boosting import GradientBoosting
from ogive.tabular._experts._forest import ExtraTrees
from ogive.tabular._experts._leafwise import LeafwiseBoosting
from ogive.tabular._experts._linear import RidgeRegression
from ogive.tabular._experts._network import NeuralNetwork

pytestmark = pytest.mark.usefixtures("blas_as_in_a_fit")


def friedman(n, weighted=False):
    X, y = make_friedman1(n, 6, noise=0.5, random_state=0)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 1.5, n) if weighted else np.ones(n)
    features = ((X - 0.5) / X.std()).astype(np.float32)
    y = (y - y.mean()) / y.std()
    return Training(features, y, weights, Folds.random(n, rng), y)


def held_out_error(expert):
    data = expert.training
    return np.std(CrossFit(expert).run().out_of_fold() - data.y[data.folds.tested])


@pytest.mark.parametrize("expert", [RidgeRegression, _kernel.ExactProcess])
def test_closed_form_leave_one_out_equals_refitting(expert):
    data = friedman(30, weighted=True)
    weights = data.weights * (np.arange(30) % 7 > 0)
    folds = Folds(labelled_folds(np.arange(30)), "given", np.arange(30)).training_on(weights > 0)
    learner = expert(replace(data, weights=weights, folds=folds))
    refitted, live = CrossFit(learner).run().out_of_fold(), weights > 0
    assert_allclose(learner.leave_one_out()[1][live], refitted[live], atol=1e-9)
    assert_allclose(learner.leave_one_out()[1], refitted, atol=0.02)


@pytest.mark.parametrize("family", ["logistic", "gamma"])
def test_newtons_method_agrees_with_scikit_learn(family):
    data, rng = friedman(500, weighted=True), np.random.default_rng(1)
    if family == "logistic":
        data = data.with_target(1.0 * (rng.logistic(2 * data.y) > 1), LogLoss())
    else:
        data = data.with_target(rng.gamma(5, np.exp(data.y) / 5), GammaLoss(0.01, np.inf))
    expert, rows = RidgeRegression(data), np.arange(300)
    penalty, weights = expert.penalties[1], data.weights[rows]
    peer = (
        LogisticRegression(C=1 / penalty)
        if family == "logistic"
        else GammaRegressor(alpha=penalty / weights.sum())
    )
    peer.set_params(tol=1e-9).fit(data.features[rows].astype(float), data.y[rows], weights)
    assert_allclose(expert.fit(rows, rng).coef, peer.coef_.ravel(), atol=2e-3)


@pytest.mark.parametrize("tiny", [1e-30, 1e-120])
def test_a_gamma_regression_converges_where_the_expected_curvature_is_far_too_high(tiny):
    data, rng = friedman(200), np.random.default_rng(0)
    y = np.where(np.arange(200) < 20, rng.gamma(5, 0.2, 200), tiny)
    expert = RidgeRegression(data.with_target(y, GammaLoss(0.01)))
    logs = expert.fit(np.arange(20, 200), rng).predict(data.features)
    assert_allclose(logs, np.log(tiny), atol=0.1)


def test_gradient_of_the_evidence():
    data = friedman(60, weighted=True)
    blocks = [
        (data.features[r].astype(float), data.y[r], data.weights[r])
        for r in (slice(25), slice(25, 60))
    ]
    logs, start = np.linspace(-2, -0.5, 7), np.zeros(7)
    numeric = approx_fprime(logs, lambda v: _kernel._evidence(v, blocks, start)[0], 1e-6)
    assert_allclose(_kernel._evidence(logs, blocks, start)[1], numeric, atol=1e-4)


@pytest.mark.parametrize(
    ("learner", "peer"),
    [
        (GradientBoosting, GradientBoostingRegressor(random_state=0)),
        (ExtraTrees, ExtraTreesRegressor(24, random_state=0)),
    ],
)
def test_trees_match_scikit_learns_accuracy(learner, peer):
    data = friedman(400)
    theirs = np.std(cross_val_predict(peer, data.features, data.y, cv=data.folds.pairs) - data.y)
    assert held_out_error(learner(data)) < 1.06 * theirs


def test_full_trees_return_the_mean_of_each_rows_pair_of_outcomes():
    data = friedman(200)
    forest = ExtraTrees(data).fit(np.arange(200), data.generator())
    means, draws = forest.predict_with_draws(data.features[np.argsort(data.y)])
    expected = np.sort(data.y).reshape(-1, 2).mean(axis=1).repeat(2)
    assert_allclose(means, expected, atol=1e-6)
    assert_allclose(draws.T, np.broadcast_to(expected, draws.T.shape))


def test_smooth_experts_approach_the_noise_on_many_rows():
    data = friedman(2000)
    assert held_out_error(NeuralNetwork(data)) < 0.15  # the noise is 0.1
    process = _kernel.InducedProcess(data)
    in_sample = np.std(CrossFit(process).final().predict(data.features) - data.y)
    assert in_sample < held_out_error(process) < 0.115


def test_a_kernel_of_close_points_far_from_the_origin_can_be_factorised():
    points = 3e3 + 1e-4 * np.random.default_rng(0).normal(size=(300, 4))
    assert np.linalg.eigvalsh(_kernel._kernel_among(points))[0] > 0


@pytest.mark.parametrize("n", [7, 99, 100])
def test_one_more_row_leaves_the_others_in_their_folds(n):
    before, after = (Folds.random(size, np.random.default_rng(3)) for size in (n, n + 1))
    for (_, old), (_, new) in zip(before.pairs, after.pairs, strict=True):
        assert old.tolist() == new[new < n].tolist()
        assert abs(len(old) - n / 5) < 1


@pytest.mark.parametrize("learner", [GradientBoosting, LeafwiseBoosting])
def test_boosting_from_a_line_keeps_its_slope_where_rows_are_few(learner):
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(500, 2)).astype(np.float32)
    outcomes = 1 + 2.0 * X[:, 0] + rng.random(500)
    data = Training(X, np.sqrt(outcomes), np.ones(500), Folds.random(500, rng), outcomes)
    far = np.array([[X[:, 0].max(), 1]], dtype=np.float32)
    predicted = CrossFit(learner(data, from_line=True)).run().final().predict(far) ** 2
    assert_allclose(predicted, 1.5 + 2 * far[0, 0], rtol=0.05)


@pytest.mark.parametrize("learner", [GradientBoosting, LeafwiseBoosting, NeuralNetwork])
def test_learners_under_the_log_loss_find_the_chances(learner):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2)).astype(np.float32)
    chances = 1 / (1 + np.exp(-2.0 * X[:, 0]))
    y = 1.0 * (rng.random(1500) < chances)
    data = Training(X, y, np.ones(1500), Folds.random(1500, rng), y, loss=LogLoss())
    scores = learner(data).fit_fold(0).predict(X)
    assert np.abs(1 / (1 + np.exp(-scores)) - chances).mean() < 0.08
