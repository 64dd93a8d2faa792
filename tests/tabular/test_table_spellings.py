"""Values as readers and people really spell them."""

import numpy as np
import pandas as pd
import pytest

from ogive import DistributionRegressor


def test_dates_and_measurements_left_as_text_are_read():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"day": pd.date_range("2020", periods=200), "x": rng.normal(size=200)})
    y = np.arange(200) / 50 + table["x"] + rng.normal(size=200) / 4
    table.loc[3, "x"] = table.loc[5, "day"] = None
    text = table.astype(str).fillna("NA").assign(code=[f"{k % 40:02}" for k in range(200)])
    model = DistributionRegressor(experts="additive").fit(text, y)
    assert model.column_kinds_ == {"day": "date", "x": "number", "code": "category"}
    np.testing.assert_allclose(model.predict(text), model.predict(table.assign(code=text["code"])))


def test_an_unseen_outcome_with_two_decimals_has_mass():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 1))
    y = np.round(X[:, 0] + rng.normal(size=1300), 2)
    dist = DistributionRegressor(experts="additive").fit(X[:1000], y[:1000]).predict_distribution(X)
    assert np.isfinite(dist.logpdf(y)[1000:]).mean() > 0.98


@pytest.mark.filterwarnings("ignore::ogive.UnfamiliarRowsWarning")
def test_a_stray_letter_case_joins_its_level_but_recurring_ones_stay_apart():
    labels = np.repeat(["Ely", "Rye", "AA", "aa"], 40)
    y = np.repeat([0.0, 10, 20, 30], 40) + np.random.default_rng(0).normal(size=160)
    model = DistributionRegressor(experts="additive").fit({"label": labels}, y)
    found = model.predict({"label": ["RYE", "Rye", "AA", "aa", "Aa", "other"]})
    np.testing.assert_allclose(found[:4], [10, 10, 20, 30], atol=1)
    assert found[4] == found[5]
