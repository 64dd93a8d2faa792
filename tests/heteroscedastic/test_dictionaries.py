"""Terms for the mean, dictionaries for the noise, tables as users hold them, and bad options."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OneHotEncoder

from ogive import CDFMixture, HeteroscedasticLasso, ScaledLasso, load
from ogive.bases import CrossFitted
from ogive.heteroscedastic import (
    Additive,
    BlockVolatility,
    HatVolatility,
    PeriodicVolatility,
    lagged,
)

ROWS = 900


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(rng.uniform(-2, 2, (ROWS, 4)), columns=list("abcd"))
    frame["site"] = rng.choice(["north", "south", "east"], ROWS, p=[0.5, 0.3, 0.2])
    frame["day"] = pd.date_range("2020-01-01", periods=ROWS)
    return frame


def error(found, expected):
    return np.sqrt(np.mean((found - np.asarray(expected)) ** 2))


def test_additive_terms_find_curves(table, rng):
    mean = np.sin(2 * table.a) + table.c**2
    model = HeteroscedasticLasso(dictionary=Additive(8)).fit(table, rng.normal(mean, 0.3))
    assert set(model.effects_) == {"a", "c"}
    assert error(model.predict(table), mean) < 0.07


def test_pairwise_terms_find_products_with_numbers_and_categories(table, rng, tmp_path):
    mean = table.a * table.b + (table.site == "east") * table.d
    model = HeteroscedasticLasso(dictionary="pairwise").fit(table, rng.normal(mean, 0.3))
    assert {("a", "b"), ("d", "site")} <= set(model.effects_)
    assert model.support_.tolist() == [0, 1, 3, 4]
    assert error(model.predict(table), mean) < 0.08
    model.save(tmp_path / "model.ogive")
    assert load(tmp_path / "model.ogive").summary() == model.summary()


def test_a_category_is_one_group_and_can_drive_the_noise(table, rng):
    east = table.site == "east"
    y = rng.normal(table.a + 3 * east, np.where(table.site == "south", 3, 1))
    model = HeteroscedasticLasso().fit(table, y)
    coef = dict(zip(model.term_names_, model.coef_, strict=True))
    assert coef["site=east"] == pytest.approx(3, abs=0.3)
    assert 0 < abs(coef["site=south"]) < 0.6
    assert model.volatility_support_.tolist() == [4]
    mean, spread = model.summary().split("Spread")
    assert "site=east" in mean
    assert "site=south" in spread
    assert_allclose(model.predict(pl.from_pandas(table)), model.predict(table))


@pytest.mark.parametrize("penalty", ["chi2", "cv"])
def test_ids_and_levels_that_are_new_or_in_one_fold(table, rng, penalty):
    table["id"] = [f"row {row}" for row in range(ROWS)]
    table.loc[:1, "site"] = "west"
    table["spike"] = 1.0 * (table.index == 0)
    folds = [(np.arange(300, ROWS), np.arange(300)), (np.arange(600), np.arange(600, ROWS))]
    model = HeteroscedasticLasso(penalty, cv=folds).fit(table, rng.normal(table.a))
    assert len(model.term_names_) < 15
    assert error(model.predict(table.assign(site="moon", id="new")), table.a) < 0.2


def test_a_missing_category_is_named(table, rng):
    table.loc[4, "site"] = None
    with pytest.raises(ValueError, match=r"'site'.* 1 of its 900 rows"):
        HeteroscedasticLasso().fit(table, rng.normal(size=ROWS))


WEEK = 1 / (2 + np.cos(2 * np.pi * np.arange(ROWS) / 7))
BY_SITE = make_column_transformer((OneHotEncoder(), ["site"]))


@pytest.mark.parametrize(
    ("volatility", "spread"),
    [
        ("site", lambda t: np.where(t.site == "east", 2, 0.5)),
        (BY_SITE, lambda t: np.where(t.site == "east", 2, 0.5)),
        (["b", "site"], lambda t: 1 / (3 + t.b + (t.site == "east"))),
        (HatVolatility("b", [-2, 0, 2]), lambda t: 1 / (0.5 + t.b.abs())),
        (BlockVolatility("b", [0.5]), lambda t: np.where(t.b < 0.5, 2, 0.5)),
        (
            BlockVolatility("day", ["2021-01-01"]),
            lambda t: t.day.dt.year // 2021 + 1,
        ),
        (PeriodicVolatility("day", 7, harmonics=1), lambda t: WEEK),
    ],
)
def test_each_volatility_dictionary_recovers_its_noise(table, rng, volatility, spread, tmp_path):
    model = HeteroscedasticLasso(volatility=volatility)
    model.fit(table, rng.normal(2 * table.a + table.b, spread(table)))
    assert model.support_.tolist() == [0, 1]
    sd = model.predict_distribution(table).std()
    assert error(np.log(sd), np.log(spread(table))) < 0.1
    assert "coefficient of 1 / sd" in model.summary()
    if volatility is not BY_SITE:
        model.save(tmp_path / "model.ogive")
        assert_array_equal(load(tmp_path / "model.ogive").predict_distribution(table).std(), sd)


def test_lags_of_a_frame_hold_only_the_past():
    X, y, latest = lagged(pd.Series([1.0, 2, 3, 4], name="v"), [2], pd.DataFrame({"u": [*"abcd"]}))
    assert X.to_dict("list") == {"v[t-2]": [1, 2], "u[t-2]": ["a", "b"]}
    assert y.tolist() == [3, 4]
    assert latest.to_numpy().tolist() == [[3, "c"]]


def test_the_estimators_are_a_basis_for_a_mixture(table, rng):
    X, y = table[list("abc")].to_numpy(), rng.normal(table.a, np.exp(table.b))
    mixture = CDFMixture(CrossFitted([ScaledLasso(), HeteroscedasticLasso()])).fit(X, y)
    assert mixture.weights_[1] > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "bic"}, "penalty must be one of"),
        ({"penalty": -1}, "penalty must be a finite number"),
        ({"penalty": {"z": 1}}, "names 'z'"),
        ({"dense": "yes"}, "dense must be"),
        ({"groups": [1, 2]}, "a label for each of 6 columns"),
        ({"groups": {"z": 1}}, "keys of groups.*'z'"),
        ({"volatility": "stie"}, "volatility must.*'stie'.*'site'"),
        ({"volatility": [9]}, "X has 6 columns"),
        ({"volatility": HatVolatility("site")}, "is a category"),
        ({"volatility": BlockVolatility("a")}, "900 blocks; the limit is 200"),
        ({"volatility": PeriodicVolatility("a", 0)}, "period must be positive"),
        ({"volatility": lambda X: np.ones(3)}, r"shape \(900, q\)"),
        ({"volatility": np.ones(ROWS)}, "cannot be an array of values"),
        ({"mean": "log"}, "mean must be one of"),
        ({"refit": False}, "needs refit=True"),
        ({"solver": "newton"}, "solver must be one of"),
        ({"dictionary": Additive(1)}, "n_knots must be a whole number"),
        ({"delta": 1}, "delta must be between"),
    ],
)
def test_a_bad_option_is_named_and_leaves_no_model(table, rng, options, message):
    y = rng.normal(size=ROWS)
    model = HeteroscedasticLasso().fit(table, y).set_params(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(table, y)
    with pytest.raises(NotFittedError):
        model.summary()


def test_too_many_pairs_are_refused_before_they_are_built(rng):
    with pytest.raises(ValueError, match="The limits are"):
        HeteroscedasticLasso(dictionary="pairwise").fit(rng.normal(size=(9, 2000)), np.arange(9))
