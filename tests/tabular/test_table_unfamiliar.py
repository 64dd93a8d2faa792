"""Rows unlike the training rows: how much wider they get, and what the user is told."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from interval_checks import covered
from numpy.testing import assert_allclose, assert_array_equal

import ogive
from ogive import DistributionRegressor, UnfamiliarRowsWarning

quietly = pytest.mark.filterwarnings("ignore::ogive.UnfamiliarRowsWarning")


def fit(X, y):
    return DistributionRegressor("additive", n_jobs=1).fit(X, y)


def widths(model, X):
    return np.ptp(model.predict_interval(X, 0.9), axis=1)


@pytest.fixture(scope="module")
def flats():
    random, n_rows = np.random.default_rng(0), 600
    X = pd.DataFrame(
        {
            "id": [f"flat {row}" for row in range(n_rows)],
            "area": random.uniform(30, 130, n_rows),
            "town": random.choice(["Ely", "Rye"], n_rows),
            "noise": random.normal(size=n_rows),
        }
    )
    y = X.area**2 / 40 + 100 * (X.town == "Rye") + random.normal(0, 5, n_rows)
    return X, y.to_numpy(), fit(X, y)


@quietly
@pytest.mark.parametrize("change", [{"area": np.nan}, {"town": "Wem"}, {"town": None}])
def test_an_unknown_value_gives_the_distribution_of_a_model_without_it(flats, change):
    X, y, model = flats
    without = fit(X.drop(columns=list(change)), y).predict_distribution(X).crps(y).mean()
    changed = X.assign(**change)
    assert model.predict_distribution(changed).crps(y).mean() < 1.05 * without
    assert 0.86 < covered(model, changed, y) < 0.98
    assert covered(model, changed, y, 0.99) > 0.98


@pytest.mark.parametrize("value", [np.nan, 6.0])
def test_a_column_that_does_not_matter_widens_nothing(flats, value):
    X, _, model = flats
    assert widths(model, X.assign(noise=value)).mean() < 1.1 * widths(model, X).mean()


@quietly
def test_other_columns_stand_in_for_a_blank():
    random = np.random.default_rng(0)
    size = random.normal(size=800)
    X = pd.DataFrame({"size": size, "proxy": size + random.normal(0, 0.3, 800)})
    y = size + random.normal(0, 0.05, 800)
    model, blank = fit(X, y), X.assign(size=np.nan)
    assert covered(model, blank, y) > 0.88
    assert widths(model, blank).mean() < 1.5  # 0.96 is the least, and 3.3 ignores the proxy


@quietly
@pytest.mark.parametrize(("spread", "most"), [(0.3, 1.8), (1, 3.6)])  # the least are 0.72 and 3.42
def test_a_blank_label_is_one_of_the_labels_that_the_other_columns_suggest(spread, most):
    random, effects = np.random.default_rng(0), np.array([5.0, -9, 1, 12, -3, 8])
    kinds = random.integers(6, size=900)
    X = pd.DataFrame({"kind": np.array([*"abcdef"])[kinds]})
    X["size"] = kinds + random.normal(0, spread, 900)
    y = effects[kinds] + random.normal(0, 0.1, 900)
    model, blank = fit(X, y), X.assign(kind=None)
    assert model.predict_distribution(blank).crps(y).mean() < most  # 4 ignores the size
    assert covered(model, blank, y, 0.99) > 0.95


@quietly
def test_width_grows_from_the_edge_of_the_range_without_a_step(flats):
    X, _, model = flats
    areas = np.arange(129, 160, 0.05)
    far = X.iloc[[0] * len(areas)].assign(area=areas)
    width = widths(model, far)
    assert np.abs(np.diff(width)).max() < 0.05 * width[0]
    assert width[-1] > 3 * width[0]
    assert covered(model, far, areas**2 / 40 + 100 * (far.town == "Rye")) > 0.9
    assert np.isfinite(model.predict(X[:2].assign(area=[1e300, -1e300]))).all()


def test_an_exact_line_stays_sharp():
    x = np.linspace(0, 1, 200)[:, None]
    assert_allclose(fit(x, 3 * x[:, 0] + 1).predict_interval([[3.0]]), 10, atol=0.05)


@quietly
def test_the_chance_of_a_spike_is_averaged_over_a_blank():
    random = np.random.default_rng(0)
    x = random.random((1000, 1))
    y = (x[:, 0] > 0.7) * random.gamma(3, 1, 1000)
    assert fit(x, y).predict_distribution([[np.nan]]).mass(0) == pytest.approx(0.7, abs=0.07)


def test_reasons_name_the_column_but_never_an_id(flats, tmp_path):
    X, _, model = flats
    model.save(tmp_path / "flats.ogive")
    model = ogive.load(tmp_path / "flats.ogive")
    assert set(model.unfamiliar(X)) == {""}
    new = X[:4].assign(id="flat 0b", area=[80, np.nan, 500, 1], town=["RYE", "Ely", "Ely", "Wem"])
    assert model.unfamiliar(new).tolist() == [
        "",
        "'area' is blank, which it never was in training",
        "'area' is above its range in training",
        "'area' is below its range in training; "
        "'town' has a label that is new, or was too rare to learn from",
    ]


@quietly
def test_a_row_s_answer_does_not_depend_on_the_others(flats):
    X, _, model = flats
    new = X[:5].assign(area=[80, np.nan, 500, 1, np.nan], town=["Ely", "Ely", "Wem", "Rye", None])
    alone = [model.predict_interval(new[row : row + 1])[0] for row in range(5)]
    assert_allclose(model.predict_interval(new), alone, rtol=1e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_one_warning_for_each_call(flats, lazy):
    X, _, model = flats
    many = pd.concat([X] * 15, ignore_index=True)
    many.loc[::1000, "area"] = np.nan
    with warnings.catch_warnings(record=True, action="always") as caught:
        np.asarray(model.predict(dd.from_pandas(many, 3) if lazy else many))
    (warning,) = caught
    assert warning.category is UnfamiliarRowsWarning
    assert "'area' is blank" in str(warning.message)
    assert lazy or (warning.filename == __file__ and "(9 rows)" in str(warning.message))


def test_no_value_of_a_training_row_is_kept():
    x = np.random.default_rng(0).normal(size=(100, 1))
    model = fit(x, x[:, 0] ** 2)
    assert_array_equal(np.intersect1d(model.background_, model.encoder_.encode([x[:, 0]])), [])
    assert_array_equal(np.intersect1d(model.familiar_.ranges, x), [])
