import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooling_cases import LEVELS, season, values_of
from scipy import stats

from ogive import ForecastPool
from ogive.pooling import Forecasts, histogram

FORECASTS, TRUTH = season(2)
CLEAN = Forecasts.from_table(FORECASTS)


def one_task(**members):
    """Each member is an output type, its ids and its values."""
    rows = [
        (name, "06", kind, str(type_id), value)
        for name, (kind, ids, values) in members.items()
        for type_id, value in zip(ids, values, strict=True)
    ]
    return pd.DataFrame(
        rows, columns=["model_id", "location", "output_type", "output_type_id", "value"]
    )


def pooled(table, levels=None):
    pool = ForecastPool().fit(table, {"location": ["06"], "observation": [np.nan]})
    return pool.predict(table, levels)["value"].to_numpy()


@pytest.mark.parametrize(
    "table",
    [
        pl.from_pandas(FORECASTS),
        {name: FORECASTS[name].to_numpy() for name in FORECASTS},
        FORECASTS.astype({"reference_date": str, "output_type_id": str, "location": "category"}),
        FORECASTS.sample(frac=1, random_state=0),
        FORECASTS.rename(columns={"output_type_id": "Quantile", "model_id": "Model"}).drop(
            columns="output_type"
        ),
    ],
    ids=["polars", "dict", "text", "shuffled", "older names"],
)
def test_any_table_gives_the_same_forecasts(table):
    assert_array_equal(values_of(Forecasts.from_table(table)), values_of(CLEAN))


def test_a_file_from_a_european_spreadsheet(tmp_path):
    table = FORECASTS.rename(columns=lambda name: name.replace("_", " ").title())
    text = table.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y")
    (tmp_path / "f.csv").write_text(f"Forecasts\n\n{text}")
    forecasts = Forecasts.from_table(tmp_path / "f.csv")
    assert_array_equal(values_of(forecasts), values_of(CLEAN))
    assert_array_equal(forecasts.round_times(), CLEAN.round_times())


def test_each_output_type_is_read_as_its_distribution():
    forecasts = Forecasts.from_table(
        one_task(
            a=("cdf", [0, 10, 20], [0.0, 0.75, 1.0]),
            b=("normal", ["scale", "loc"], [2.0, 5.0]),
            c=("pmf", ["[10,20)", "[0,10)"], [0.6, 0.4]),
            d=("pmf", [4, 5, 6], [0.2, 0.3, 0.5]),
            e=("quantile", [0.25, 0.75], [4.0, 8.0]),
            f=("sample", ["NA"] * 4, [9.0, 1.0, 1.0, 2.0]),
            g=("Negative Binomial", ["mean", "size"], [4.0, 4.0]),
        )
    )
    expected = [0.375, 0.5, 0.2, 0.5, 0.375, 0.75, stats.nbinom.cdf(5, 4, 0.5)]
    assert_allclose(forecasts.batch().cdf(5.0), [expected])
    assert_allclose(histogram([0, 10, 20], [[4, 6]]).cdf(5.0), [0.2])


def test_members_with_7_levels_and_with_23_make_an_exact_ordered_pool():
    many = np.r_[0.01, 0.025, np.arange(1, 20) / 20, 0.975, 0.99]
    few, wide, narrow = stats.norm(9, 4).ppf(LEVELS), *(stats.gamma(a).ppf(many) for a in (5, 9))
    table = one_task(
        a=("quantile", LEVELS, few), b=("quantile", many, wide), c=("quantile", many, narrow)
    )
    values = pooled(table)
    assert len(values) == 23
    assert values[0] >= 0
    assert np.all(np.diff(values) > 0)
    cdfs = [np.interp(values, x, p) for x, p in ((few, LEVELS), (wide, many), (narrow, many))]
    assert_allclose(np.mean(cdfs, axis=0)[4:-5], many[4:-5], atol=1e-12)


def test_tied_quantiles_and_a_single_member():
    levels, tied = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95], [0, 0, 0, 1, 1, 2]
    assert_allclose(pooled(one_task(a=("quantile", levels, tied))), tied, atol=1e-12)
    both = one_task(a=("quantile", levels, tied), b=("quantile", levels, [0, 0, 1, 1, 1, 1]))
    assert_allclose(pooled(both), [0, 0, 0.5, 1, 1, 5 / 3])


def test_tails_cross_zero_only_where_some_forecast_does():
    assert pooled(one_task(a=("quantile", [0.25, 0.75], [1, 9])), [0.01])[0] >= 0
    assert pooled(one_task(a=("quantile", [0.25, 0.75], [-1, 9])), [0.01])[0] == pytest.approx(-5.8)


def test_faults_in_single_forecasts_are_mended_or_left_out_with_a_note():
    forecasts = Forecasts.from_table(
        one_task(
            a=("quantile", [0.25, 0.5, 0.75, 50], [3.0, np.nan, 1.0, 2.0]),
            b=("pmf", [1, 2], [0.2, 0.2]),
            c=("normal", ["loc"], [1.0]),
            d=("cdf", [1, 2], [0.9, 0.1]),
        )
    )
    assert forecasts.models == ["a"]
    assert_allclose(forecasts.batch()[0, 0].quantiles([0.25, 0.75]), [1, 3])
    for words in ("'50'", "1 row with no finite value", "1 forecast, which crossed", "3 forecasts"):
        assert words in " ".join(forecasts.notes)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FORECASTS.drop(columns="location"), "different values.*Is a task column missing"),
        (FORECASTS.drop(columns="model_id"), "no column 'model_id'"),
        (FORECASTS.rename(columns={"value": "vaule"}), "Did you mean 'vaule'"),
        (FORECASTS.reset_index(), "column 'index' tells their rows apart"),
        (FORECASTS.assign(team=FORECASTS.model_id), "column 'team' tells their rows apart"),
        (FORECASTS.assign(output_type="mode"), "no usable forecasts.*'mode'"),
        (FORECASTS[:0], "no rows"),
    ],
)
def test_a_table_that_cannot_be_meant_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        Forecasts.from_table(table)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        (TRUTH.query("location == 'US'").drop(columns="location"), "differ by 'location'"),
        (TRUTH.drop(columns="target_end_date"), "no column of dates"),
        (pd.concat([TRUTH, TRUTH[:1].assign(observation=0.0)]), "several observations.*'06'"),
        (TRUTH.assign(location="State " + TRUTH.location), "share no location"),
        (TRUTH.assign(observation=np.inf), "finite"),
        ([1.0, 2.0], "one outcome for each of the 12 rows"),
    ],
)
def test_a_truth_that_does_not_fit_is_refused(truth, message):
    with pytest.raises(ValueError, match=message):
        ForecastPool().fit(FORECASTS, truth)


def test_the_truth_matches_however_it_spells_its_labels():
    truth = TRUTH.replace({"location": {"06": 6, "US": "us "}}).astype({"target_end_date": str})
    assert ForecastPool().fit(CLEAN, truth).n_outcomes_ == len(CLEAN)
    assert ForecastPool().fit(CLEAN, TRUTH.query("location != 'US'")).notes_ == [
        "The truth has nothing for location 'US'."
    ]


def test_levels_in_percent_are_not_read_as_the_level_one():
    table = {"model_id": ["a"] * 3, "quantile": [1, 50, 99], "value": [1.0, 2.0, 3.0]}
    with pytest.raises(ValueError, match="no level from 0 to 1"):
        Forecasts.from_table(table)
