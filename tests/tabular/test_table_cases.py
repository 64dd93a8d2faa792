"""Inputs on which similar libraries failed their users."""

import datetime
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from interval_checks import covered
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import PredefinedSplit

from ogive.distributions import Poisson
from ogive.tabular import DistributionRegressor

LEVELS = [0.01, 0.1, 0.5, 0.9, 0.99]
both_modes = pytest.mark.parametrize("experts", ["auto", "additive"])


def curved(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 3))
    return X, np.sin(3 * X[:, 0]) + X[:, 1] + 0.2 * rng.standard_normal(n)


def quantiles(X, y, new=None, sample_weight=None, **options):
    model = DistributionRegressor(**options).fit(X, y, sample_weight)
    return model.predict_quantiles(X if new is None else new, LEVELS)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_change_nothing(factor):
    X, y = curved(200)
    plain = DistributionRegressor().fit(X, y)
    stretched = X * [factor, 1, 1 / factor]
    scaled = DistributionRegressor().fit(stretched, y * factor)
    assert scaled.component_names_ == plain.component_names_
    found = scaled.predict_quantiles(stretched, LEVELS) / factor
    assert_allclose(found, plain.predict_quantiles(X, LEVELS), atol=1e-5)


@both_modes
def test_constant_and_duplicate_columns(experts):
    X, y = curved(200)
    one_row = np.arange(200) == 7
    wide = np.column_stack([X, np.zeros(200), np.full(200, 0.1), X[:, 0], one_row])
    model = DistributionRegressor(experts).fit(wide, y)
    moved = wide + np.array([0, 0, 0, 5, -3, 0, 0])
    assert_array_equal(model.predict(moved), model.predict(wide))
    assert np.ptp(model.effects()["x3"].centre) == 0
    assert model.scores_.crps < 0.15


def test_only_constant_columns_give_the_outcomes_distribution():
    y = np.random.default_rng(0).standard_normal(400)
    found = quantiles(np.ones((400, 2)), y)
    assert_allclose(found[0, 1:4], np.quantile(y, LEVELS[1:4]), atol=0.15)


@pytest.mark.parametrize("value", [0.0, -3.7, 1e12])
def test_constant_outcome_is_a_point_mass(value):
    X, _ = curved(30)
    model = DistributionRegressor().fit(X, np.full(30, value))
    assert_array_equal(model.predict_distribution(X).mass(value), 1)
    assert "constant" in model.summary()


@both_modes
@pytest.mark.parametrize("skewed", [False, True])
def test_exact_line_is_sharp_and_extrapolates(experts, skewed):
    X, _ = curved(150)
    X = np.exp(2 * X) if skewed else X
    new = 2 * X[:20]
    found = quantiles(X, 20 + X @ [2, -1, 0], new, experts=experts)
    assert_allclose(found - (20 + new @ [2, -1, 0])[:, None], 0, atol=1e-3)


def test_exact_function_of_whole_numbers_is_not_rounded():
    x = np.tile(np.arange(10.0), 20)[:, None]
    assert_allclose(quantiles(x, 3 * x[:, 0] + 1, [[2.5]])[0, 2], 8.5, atol=0.01)


@both_modes
def test_zeros_get_an_atom(experts):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1200, 2))
    y = np.where(rng.random(1200) < 0.8 - 0.6 * X[:, 0], 0, rng.lognormal(1, 0.7, 1200))
    model = DistributionRegressor(experts).fit(X, y)
    dist = model.predict_distribution([[0.1, 0.5], [0.9, 0.5]])
    assert_allclose(dist.mass(0), [0.74, 0.26], atol=0.12)
    assert_array_equal(dist.ppf(0), 0)
    assert "never negative" in model.summary()


def test_counts_get_whole_numbers():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1500, 2))
    rates = np.exp(2 * X[:, 0])
    y = rng.poisson(rates)
    dist = DistributionRegressor().fit(X[:1000], y[:1000]).predict_distribution(X[1000:])
    found = dist.quantiles(LEVELS)
    assert_array_equal(found, np.round(np.abs(found)))
    truth = Poisson(rates[1000:])
    assert dist.crps(y[1000:]).mean() < 1.04 * truth.crps(y[1000:]).mean()
    assert dist.logpdf(y[1000:]).mean() > truth.logpdf(y[1000:]).mean() - 0.06


def test_heavy_ties_get_a_jump():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (800, 2))
    y = np.where(rng.random(800) < 0.5, 40.0, rng.normal(35 + 5 * X[:, 0], 10))
    assert DistributionRegressor().fit(X, y).predict_distribution(X + 0.01).mass(40).mean() > 0.35


def test_yes_or_no_outcome_gives_probabilities():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1000, 2))
    model = DistributionRegressor().fit(X, rng.random(1000) < X[:, 0])
    dist = model.predict_distribution([[0.2, 0.5], [0.8, 0.5]])
    assert_allclose(dist.mass(1), [0.2, 0.8], atol=0.1)
    assert_allclose(dist.mass(0) + dist.mass(1), 1)


def test_signal_is_found_among_5000_columns():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 5000))
    y = X[:, [5, 900, 4000]] @ [2, -1.5, 1] + 0.5 * rng.standard_normal(500)
    model = DistributionRegressor().fit(X[:200], y[:200])
    assert list(model.effects())[:3] == ["x5", "x900", "x4000"]
    assert 0.82 < covered(model, X[200:], y[200:]) < 0.97
    assert np.diff(model.predict_interval(X[200:])).mean() < 2.1


def test_every_spelling_of_missing_is_alike():
    X, y = curved(150)
    gone = np.arange(150) % 5 == 0
    y = y + 3 * gone

    def column(values, blank):
        return [blank if missing else v for v, missing in zip(values, gone, strict=True)]

    x, sign = X[:, 0].tolist(), np.where(X[:, 1] > 0, "up", "down").tolist()
    tables = [
        {"x": np.array(column(x, np.nan)), "sign": column(sign, np.nan)},
        {"x": np.array(column(x, None)), "sign": column(sign, None)},
        pd.DataFrame({"x": column(x, pd.NA), "sign": column(sign, pd.NA)}),
        pd.DataFrame({"x": column(x, None), "sign": column(sign, None)}).convert_dtypes(),
        pl.DataFrame({"x": column(x, None), "sign": column(sign, None)}),
        np.array([column(x, None), column(sign, None)], dtype=object).T,
    ]
    first, *others = (quantiles(table, y, experts="additive") for table in tables)
    assert first[gone, 2].mean() > first[~gone, 2].mean() + 2
    for other in others:
        assert_array_equal(other, first)


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([1, np.nan, np.nan, 4], None, "y must be finite.* 2 of its 4"),
        ([1, np.inf, 3, 4], None, "y must be finite.* 1 of its 4"),
        ([1, 2, 3, 4], [1, -1, -1, -1], "sample_weight must be non-negative.* 3 of its 4"),
        ([], None, "no rows"),
    ],
)
def test_bad_outcomes_and_weights_are_named(y, weights, message):
    with pytest.raises(ValueError, match=message):
        DistributionRegressor().fit({"x": np.arange(len(y))}, y, weights)


def test_bad_columns_are_named():
    with pytest.raises(ValueError, match="'x' holds infinity in 1 of"):
        DistributionRegressor().fit({"x": [1, np.inf, 3]}, [1, 2, 3])
    model = DistributionRegressor().fit({"x": [1, 2, 3]}, [1, 2, 3])
    with pytest.raises(ValueError, match="'x' must hold a number"):
        model.predict({"x": ["1,5"]})


@pytest.mark.filterwarnings("ignore::ogive.UnfamiliarRowsWarning")
def test_new_rare_and_unique_levels():
    rng = np.random.default_rng(0)
    shop, effects = rng.integers(80, size=1200), rng.standard_normal(80)
    table = pd.DataFrame(
        {
            "shop": [f"shop {k}" for k in shop],
            "colour": ["rare", *rng.choice(["red", "blue"], 1199)],
            "id": [f"row-{k}" for k in range(1200)],
        }
    )
    y = effects[shop] + 0.3 * rng.standard_normal(1200)
    model = DistributionRegressor().fit(table[:900], y[:900])
    assert model.predict_distribution(table[900:]).crps(y[900:]).mean() < 0.22
    assert "id" not in model.effects()
    found = model.predict_quantiles({"shop": ["new"], "colour": ["green"], "id": ["?"]}, LEVELS)
    assert np.all(np.diff(found) > 0)
    assert abs(found[0, 2]) < 0.5


def test_text_dates_and_booleans_carry_signal():
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{k}" for k in range(30)], (700, 4))
    days = [
        datetime.date(2020, 1, 1) + datetime.timedelta(int(k)) for k in rng.integers(900, size=700)
    ]
    flag = rng.random(700) < 0.5
    table = pl.DataFrame({"note": [" ".join(row) for row in words], "day": days, "flag": flag})
    weekend = np.array([day.weekday() >= 5 for day in days])
    y = 2 * (words == "word3").any(axis=1) + 2 * weekend + flag + 0.1 * rng.standard_normal(700)
    model = DistributionRegressor().fit(table[:500], y[:500])
    assert model.column_kinds_ == {"note": "text", "day": "date", "flag": "boolean"}
    assert model.predict_distribution(table[500:]).crps(y[500:]).mean() < 0.12
    assert_array_equal(model.predict(table.to_pandas()), model.predict(table))


def test_columns_are_matched_by_name():
    X, y = curved(100)
    table = pd.DataFrame(X, columns=["a", "b", "c"])
    model = DistributionRegressor("additive").fit(table, y)
    shuffled = table[["c", "a", "b"]].assign(extra="x")
    assert_array_equal(model.predict(shuffled), model.predict(table))
    assert model.predict_quantiles(table[:0], LEVELS).shape == (0, 5)
    with pytest.raises(ValueError, match="'b'"):
        model.predict(table[["a", "c"]])


@both_modes
def test_frequencies_are_repeats(experts):
    X, y = curved(150)
    counts, folds = np.random.default_rng(1).integers(4, size=150), np.arange(150) % 5
    weighted = quantiles(
        X, y, X, counts, experts=experts, weighting="frequency", cv=PredefinedSplit(folds)
    )
    rows = np.random.default_rng(2).permutation(np.repeat(np.arange(150), counts))
    repeated = quantiles(X[rows], y[rows], X, experts=experts, cv=PredefinedSplit(folds[rows]))
    assert_allclose(weighted, repeated, rtol=1e-9)


def test_weights_tilt_the_distribution():
    rng = np.random.default_rng(0)
    X, y = rng.random((1000, 1)), rng.standard_normal(1000)
    found = quantiles(X, y, sample_weight=1e-6 * np.exp(0.7 * y))
    assert abs(found[:, 2].mean() - 0.7) < 0.15


def test_copied_rows_do_not_make_it_overconfident():
    (X, y), (new, truth) = curved(200), curved(1000, seed=1)
    model = DistributionRegressor().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    assert covered(model, new, truth) > 0.84


@pytest.mark.parametrize("bend", [lambda y: y, np.exp, lambda y: np.sinh(2 * y) ** 3])
@pytest.mark.filterwarnings("ignore::ogive.UnfamiliarRowsWarning")
def test_far_rows_get_valid_distributions(bend):
    X, y = curved(200)
    far = np.array([[1e3, 0, 0], [0, -1e6, 0], [0, 1e6, 0], [1e300, -1e300, 1e300]])
    dist = DistributionRegressor().fit(X, bend(y)).predict_distribution(far)
    found = dist.quantiles(LEVELS)
    assert np.isfinite(found).all()
    assert np.all(np.diff(found) >= 0)
    assert np.all((dist.std() > 0) & np.isfinite(dist.std()))


def test_wild_values_do_not_spoil_the_rest():
    (X, y), (new, truth) = curved(400), curved(500, seed=1)
    X[3, 0], y[5], y[6] = 1e9, 1e6, -1e5
    dist = DistributionRegressor().fit(X, y).predict_distribution(new)
    assert np.abs(dist.ppf(0.5) - truth).mean() < 0.2
    assert dist.crps(truth).mean() < 0.2


@pytest.mark.parametrize("n", [1, 2, 4, 5, 6, 9])
def test_a_handful_of_rows(n):
    X, y = curved(n)
    found = quantiles(X, y)
    assert np.isfinite(found).all()
    assert np.all(np.diff(found) >= 0)


def test_many_rows_are_predicted_in_chunks():
    X, y = curved(200)
    model = DistributionRegressor("additive").fit(X, y)
    peaks = []
    for n_rows in (100_000, 500_000):
        new = np.resize(X, (n_rows, 3))
        tracemalloc.start()
        model.predict(new)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 40 * 400_000


def test_markup_in_names_stays_text():
    X, y = curved(100)
    model = DistributionRegressor("additive").fit({"<script>": X[:, 0], "=1+1\x1b": X[:, 1]}, y)
    assert "<script>" in model.summary()
    assert "=1+1\\x1b" in model.summary()
