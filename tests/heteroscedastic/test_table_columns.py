"""Labels and times mean the same in any spelling, container or zone."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from ogive import DiffusionLasso, HeteroscedasticLasso, ScaledLasso, load
from ogive.heteroscedastic import BlockVolatility, HatVolatility, lagged

NOISE = np.random.default_rng(0).normal(0, 0.1, 400)
LEVEL = np.repeat([0, 0, 0, 1], 100)
HOURS = pd.date_range("2025-10-20", periods=400, freq="h", tz="Europe/Vienna")


def by_site(labels, model=None):
    X = pd.DataFrame({"site": pd.Categorical(np.array(labels)[LEVEL])})
    return (model or HeteroscedasticLasso()).fit(X, 8.0 * LEVEL + NOISE)


@pytest.mark.parametrize(
    ("trained", "asked"),
    [(["Bath", "Looe"], [" bath", "LOOE"]), (["07", "08"], [7, 8.0]), ([False, True], [0, 1])],
)
def test_a_level_is_known_in_another_spelling(trained, asked):
    assert_allclose(by_site(trained).predict({"Site": asked}), [0, 8], atol=0.05)


@pytest.mark.parametrize(
    "model",
    [HeteroscedasticLasso(), HeteroscedasticLasso(volatility="site"), ScaledLasso()],
    ids=repr,
)
def test_a_new_label_gets_the_average_effect(model, tmp_path):
    by_site(["Bath", "Looe"], model).save(tmp_path / "model.ogive")
    found = load(tmp_path / "model.ogive").predict({"site": ["Bath", "Wells"]})
    assert_allclose(found, [0, 2], atol=0.05)


def test_a_new_label_joins_the_rare_ones():
    sites = np.where(LEVEL, np.char.add("farm ", np.arange(400).astype(str)), "Bath")
    model = HeteroscedasticLasso().fit({"site": sites}, 8.0 * LEVEL + NOISE)
    assert_allclose(model.predict({"site": ["Bath", "Wells"]}), [0, 8], atol=0.05)


def test_codes_in_place_of_names_are_refused():
    with pytest.raises(ValueError, match="'site' holds labels such as '1'"):
        by_site(["Bath", "Looe"]).predict({"site": [1, 2]})


def test_a_row_with_no_weight_may_have_gaps():
    X = pd.DataFrame({"x": np.r_[np.nan, LEVEL[1:]], "site": [None] + ["Bath"] * 399})
    model = ScaledLasso().fit(X, 8.0 * LEVEL + NOISE, np.arange(400) > 0)
    assert model.coef_[0] == pytest.approx(8, abs=0.05)


def test_an_instant_is_the_same_in_any_zone_and_container():
    X = pd.DataFrame({"at": HOURS})
    model = HeteroscedasticLasso().fit(X, np.arange(400) + NOISE)
    tokyo = pd.DataFrame({"at": HOURS.tz_convert("Asia/Tokyo")})
    texts = {"at": [time.isoformat() for time in tokyo["at"]]}
    for form in (tokyo, texts, pa.Table.from_pandas(tokyo), pl.from_pandas(tokyo).lazy()):
        assert_allclose(model.predict(form), model.predict(X), rtol=0, atol=1e-6)


@pytest.mark.parametrize("dictionary", [BlockVolatility, HatVolatility])
def test_knots_and_edges_are_read_in_the_columns_zone(dictionary):
    X, marks = pd.DataFrame({"at": HOURS}), HOURS[[100, 300]]
    spreads = [
        HeteroscedasticLasso(volatility=dictionary("AT", each))
        .fit(X, NOISE * (1 + 5 * LEVEL))
        .predict_distribution(X)
        .std()
        for each in (marks.tz_localize(None), marks.tz_convert("UTC"), marks.astype(str).tolist())
    ]
    assert spreads[0][-1] > 2 * spreads[0][0]
    assert_allclose(spreads[1:], [spreads[0]] * 2)


def test_a_diffusions_steps_ignore_a_change_of_clocks():
    x = NOISE.cumsum()
    expected = DiffusionLasso(0.0).fit(x[:, None], x, np.arange(400) / 24)
    for times in (HOURS, pl.Series(HOURS), list(HOURS), HOURS - HOURS[0]):
        found = DiffusionLasso(0.0).fit(x[:, None], x, times)
        assert_allclose([found.dt_, *found.coef_], [1 / 24, *expected.coef_])


def test_groups_take_columns_by_name_or_position():
    X = pd.DataFrame({"Area": LEVEL, "rooms": NOISE, "age": np.arange(400)})
    model = HeteroscedasticLasso(groups={"area": "size", 1: "size"}).fit(X, np.sin(X.age))
    assert model.group_labels_ == ["size", "age"]


def test_a_masked_value_is_a_gap_in_the_lags():
    past = lagged([1.0, 2.0, 3.0], 1, np.ma.masked_equal([5, -1, 7], -1))
    assert_allclose(past.X, [[1, 5], [2, np.nan]])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_lagged_columns_keep_their_kinds(convert):
    level = np.random.default_rng(1).permutation(LEVEL)
    others = pd.DataFrame({"site": pd.Categorical(np.array(["7", "9"])[level]), "at": HOURS})
    others.index += 50
    past = lagged(8.0 * np.roll(level, 2) + NOISE, [1, 2], convert(others))
    model = ScaledLasso().fit(past.X, past.y)
    assert list(model.column_kinds_.values())[2:] == ["category", "category", "date", "date"]
    assert model.coef_[model.term_names_.index("site[t-2]=9")] == pytest.approx(8, abs=0.1)


def test_a_format_1_model_keeps_frequencies_and_says_how_it_reads_a_new_label():
    saved = load(Path(__file__).parents[1] / "fixtures/format_1/HeteroscedasticLasso.ogive")
    model, X = saved["model"], pd.DataFrame(saved["X"])
    assert model.weighting == "frequency"
    with pytest.warns(UserWarning, match="'town'.*'Wells'.*reads them as 'Rye'"):
        model.predict(X.assign(town="Wells"))


def test_lagged_follows_the_dates():
    y = pd.Series(np.arange(12.0), pd.date_range("2024-01-01", periods=12, freq="MS"), name="y")
    y = y.drop(y.index[4])[::-1]
    X, now, latest = lagged(y, 2, (10 * y).to_frame("x"))
    assert now.tolist() == [2, 3, 7, 8, 9, 10, 11]
    np.testing.assert_array_equal(X, np.c_[now - 1, now - 2, 10 * now - 10, 10 * now - 20])
    assert latest.to_numpy().tolist() == [[11, 10, 110, 100]]
    with pytest.raises(ValueError, match="repeats 2024-12-01"):
        lagged(pd.concat([y, y[:1]]), 1)


def test_lagged_counts_business_days_by_rows():
    y = pd.Series(np.arange(29.0), pd.bdate_range("2024-01-01", periods=30).delete(12))
    assert lagged(y, 1).y.tolist() == list(range(1, 29))
