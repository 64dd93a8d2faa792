"""No stage's held-out output for a row depends on that row's outcome, or on a later row's.

Each stage is built once, which fixes its settings, and is then run on changed outcomes.
"""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TimeSeriesSplit

from ogive.columns import Labels
from ogive.crossfit import (
    CrossFit,
    Folds,
    GammaLoss,
    LogLoss,
    ModelExpert,
    SquaredError,
    Training,
    make_folds,
)
from ogive.distributions import Normal
from ogive.tabular import DistributionRegressor
from ogive.tabular._experts import EXPERTS
from ogive.tabular._experts._boosting import GradientBoosting
from ogive.tabular._experts._leafwise import LeafwiseBoosting
from ogive.tabular._experts._penalised import PenalisedExpert, WeightedDesign
from ogive.tabular._model import STACK, Predictions, Stack, TargetTransform
from ogive.tabular._model._encoders import HashedLabels
from ogive.tabular._stages import _calibration, _encoding, _mixing
from ogive.tabular._stages._dictionary import LEVELS, Dictionary, knot_layout
from ogive.tabular._stages._matching import Matching, Support
from ogive.tabular._stages._stacking import Stacking

pytestmark = pytest.mark.usefixtures("blas_as_in_a_fit")

N, ROW = 520, 300
PLAIN = TargetTransform("identity")
LOSSES = {SquaredError: SquaredError(), LogLoss: LogLoss(), GammaLoss: GammaLoss(0.01)}
LEARNERS = list(
    dict.fromkeys((entry.expert, loss) for entry in EXPERTS for loss in entry.expert.losses)
)


@pytest.fixture(params=["random", "grouped", "time"])
def table(request):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 3)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=N)
    cv, groups = (TimeSeriesSplit(), None) if request.param == "time" else (5, np.arange(N) % 40)
    folds = Folds.given(make_folds(cv, y, groups), N, groups)
    return Training(
        X, y, np.ones(N), Folds.random(N, rng) if request.param == "random" else folds, y
    )


def changes(table):
    """The table with another outcome in one row, that row at a spike, and a new future."""
    is_row = np.arange(N) == ROW
    other = np.where(is_row, table.y[np.argmax(np.abs(table.y - table.y[ROW]))], table.y)
    yield replace(table, y=other, outcomes=other)
    yield replace(table, weights=table.weights * ~is_row, folds=table.folds.training_on(~is_row))
    if table.folds.kind == "time":
        future = np.r_[table.y[:ROW], table.y[ROW:][::-1]]
        yield replace(table, y=future, outcomes=future)


def assert_no_leak(stage, table, atol=1e-9):
    """`stage(table)` gives every row's held-out output."""
    before = stage(table)
    for changed in changes(table):
        after = stage(changed)
        assert_allclose(after[ROW], before[ROW], atol=atol, rtol=0)
        assert np.abs(after - before).max() > 10 * atol


def by_row(table, values):
    ordered = np.zeros(N)
    ordered[table.folds.tested] = values
    return ordered


@pytest.mark.parametrize(("learner", "loss"), LEARNERS)
def test_an_expert(learner, loss, table):
    y = {SquaredError: table.y, LogLoss: 1.0 * (table.y > 0), GammaLoss: np.exp(table.y / 2)}[loss]
    tuned = learner(table := replace(table, y=y, outcomes=y, loss=LOSSES[loss]))
    tuned.stages = 2  # where boosting stops is a setting

    def stage(data):
        expert = copy(tuned)
        expert.training = data
        if isinstance(expert, PenalisedExpert) and loss is SquaredError:
            weights = tuned.design.weights * (data.weights > 0)
            expert.design = expert._curved = copy(tuned.design)
            WeightedDesign.__init__(expert.design, tuned.design.matrix, weights)
            vars(expert.design).pop("gram", None)
        if data.folds.exchangeable and (exact := expert.leave_one_out()):
            return by_row(data, exact[1])
        fits = [(expert.fit(a, data.generator()), b) for a, b in data.folds.pairs]
        return by_row(data, np.concatenate([fit.predict(data.features[b]) for fit, b in fits]))

    assert_no_leak(stage, table, atol=1e-6)


@pytest.mark.parametrize("learner", [GradientBoosting, LeafwiseBoosting])
def test_early_stopping_only_chooses_the_number_of_trees(learner, table):
    expert = learner(table, from_line=True)
    expert.most_stages = 4
    for fold, stopped in enumerate(CrossFit(expert).run().fold_predictors()):
        trees = stopped.terms[-1]
        expert.stages = len(trees.roots if learner is LeafwiseBoosting else trees.values) // 20
        plain = expert.fit(table.folds.pairs[fold][0], table.generator(fold))
        assert_allclose(stopped.predict(table.features), plain.predict(table.features))


def test_a_users_model(table):
    def stage(data):
        return by_row(
            data, CrossFit(ModelExpert(data, "line", LinearRegression())).run().out_of_fold()
        )

    assert_no_leak(stage, table)


@pytest.mark.parametrize("is_text", [False, True])
def test_an_encoder(is_text, table):
    names = sorted(f"word{k % 7} word{k % 5} other{k % 3}" for k in range(40))
    labels = Labels(names, np.argsort(np.argsort(table.y)) * 40 // N)

    def stage(data):
        supervision = _encoding.Supervision(
            data.y, data.weights, data.folds.covering(data.generator())
        )
        learn = (
            _encoding.learn_text
            if is_text
            else lambda *given: _encoding.learn_target_encoding(
                given[0], names, HashedLabels.of([]), given[1]
            )
        )
        (feature,) = learn(labels, supervision)[1]
        first = data.folds.pairs[0][1]
        # The feature's unit is a setting, so measure in rows of this fold or an earlier one.
        own = next(test for _, test in data.folds.pairs if ROW in test)
        return feature / np.abs(feature[first if data.folds.kind == "time" else own]).mean()

    assert_no_leak(stage, table)


def earlier_outputs(table):
    X = table.features.astype(float)
    locations = {"a": X[:, 0] + X[:, 1], "b": X[:, 0] - X[:, 1] + 2 * X[:, 1] * X[:, 2]}
    return Predictions(locations, scale=np.exp(X[:, 2] / 5))


def test_stacking(table):
    def stage(data):
        predictions = earlier_outputs(table)
        Stacking(Stack(PLAIN, (-np.inf, np.inf)), predictions, data, [])
        return predictions.locations[STACK]

    assert_no_leak(stage, table)


def test_the_dictionary(table):
    predictions, stack = (
        earlier_outputs(table),
        Stack(PLAIN, (-np.inf, np.inf), weights={"a": 0.5, "b": 0.5}),
    )
    predictions.locations[STACK] = stack.blend(predictions)

    def stage(data):
        # Only the folds decide what is learnt from, so the windows, a setting, stay as they are.
        dictionary = Dictionary(
            replace(data, weights=table.weights), stack, predictions, predictions
        )
        return data.folds.out_of_fold(
            lambda fold, rows: np.hstack(
                [
                    c.quantiles(predictions[rows], PLAIN)
                    for c in dictionary.fit(data.folds.train(fold)).values()
                ]
            )
        )

    assert_no_leak(stage, table)


def test_the_mixtures_weights(table):
    batch = Normal(table.features[:, :1].astype(float), [0.3, 2.0])
    assert_no_leak(lambda data: _mixing._weights_out_of_fold(data, np.arange(N), batch), table)


def fold_weights(data):
    return np.array([data.weights * np.isin(np.arange(N), rows) for rows, _ in data.folds.pairs])


def test_the_width_and_the_mean(table):
    means = table.features[:, 0].astype(float)

    def stage(data):
        bins = _calibration._bin_shares(Normal(means, 0.6).cdf(data.y), np.zeros(N))
        weights = fold_weights(data)

        def predict(fold, rows):
            counts = weights[fold]
            shifts = _calibration._mean_shifts(means, np.ones(N), data.y - means - 0.3, counts)[1]
            learnt = np.append(_calibration._normal_scores(counts @ bins, LEVELS), shifts.mean())
            return np.tile(learnt, (len(rows), 1))

        return data.folds.out_of_fold(predict)

    assert_no_leak(stage, table)


def test_the_map_to_the_outcomes(table, monkeypatch):
    monkeypatch.setattr(Matching, "_grid", lambda *_: np.linspace(-30, 30, 601))  # a setting
    layout, wide = knot_layout(), (-30.0, 30.0)
    knots = layout.knots([Normal(table.features[:, 0].astype(float), 0.6).quantiles(LEVELS)])
    support, ones = Support(wide, np.arange(-9.0, 10), np.empty(0), wide, wide), np.ones((N, 1))

    def stage(data):
        given = (data.y.round(), fold_weights(data), support, 1.0, 3.0, ones[:, 0])
        matching = Matching(knots, ones, layout.knot_levels, *given)
        return data.folds.out_of_fold(
            lambda fold, rows: matching.fit(fold)(layout.distributions(knots[rows, 0])).mean()
        )

    assert_no_leak(stage, table)


OUTCOMES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 1, n),
    "claims": lambda rng, n: (rng.random(n) < 0.25) * rng.gamma(2, 1, n),
    "censored": lambda rng, n: np.clip(rng.normal(size=n), -1, 1),
    "counts": lambda rng, n: rng.poisson(1.5, n),
    "ratings": lambda rng, n: rng.integers(1, 6, n),
    "yes or no": lambda rng, n: rng.random(n) < 0.3,
}


@pytest.mark.parametrize("kind", OUTCOMES)
def test_outcomes_unrelated_to_the_columns_show_no_skill(kind):
    rng, ratios = np.random.default_rng(0), []
    for n, cv in ((300, None), (900, None), (600, TimeSeriesSplit())):
        X = {
            "x": rng.random(n),
            "few": rng.choice(list("abc"), n),
            "many": rng.integers(60, size=n).astype(str),
        }
        scores = DistributionRegressor(cv=cv).fit(X, OUTCOMES[kind](rng, n)).scores_
        ratios.append(scores.crps / scores.baseline_crps)
    assert min(ratios) > 0.97
    assert np.mean(ratios) > 0.99
