"""Which date a forecast is about, and when its outcome became known."""

import numpy as np
import pandas as pd
import pytest
from pooling_cases import season, week

from ogive import ForecastPool, backtest
from ogive.distributions import Normal
from ogive.pooling import Forecasts
from ogive.pooling._data._forecasts import HubRules

FORECASTS, TRUTH = season(4)
DATE = "target_end_date"


def test_a_date_before_the_round_is_not_taken_for_the_target_date():
    table = FORECASTS.assign(cutoff=FORECASTS.reference_date - pd.Timedelta(weeks=1))
    with pytest.raises(ValueError, match="do not say which date they are about"):
        backtest(table.drop(columns=DATE), TRUTH)


def test_monthly_horizons_keep_to_the_months_end():
    rounds = ["2024-01-31", "2024-02-29", "2024-01-30", "2024-01-15", "2024-12-01"]
    batch = Forecasts.from_batch(
        Normal(np.zeros((5, 1))), tasks={"round": rounds, "horizon": [1, 1, 1, 2, -1]}
    )
    dates = Forecasts(
        batch.tasks, ["a"], batch.members, HubRules(horizon_unit="month")
    ).target_dates()
    expected = ["2024-02-29", "2024-03-31", "2024-02-29", "2024-03-15", "2024-11-01"]
    assert dates.array().astype(str).tolist() == expected


@pytest.mark.parametrize("name", ["horizon", "lead_time"])
def test_horizons_without_dates_cannot_leak_into_a_round(name):
    truth = FORECASTS.merge(TRUTH)[["reference_date", "horizon", "location", "observation"]]
    table, truth = (
        each.rename(columns={"horizon": name}) for each in (FORECASTS.drop(columns=DATE), truth)
    )
    with pytest.raises(ValueError, match="not clear when each outcome became known"):
        ForecastPool().fit(table, truth, date=week(2))
    with pytest.raises(ValueError, match="not clear when each outcome became known"):
        backtest(table, truth)


@pytest.mark.parametrize("spell", [lambda d: d.dt.day_of_year, lambda d: d.dt.strftime("%d %b")])
def test_dates_must_be_on_the_clock_of_the_rounds(spell):
    table, truth = (each.assign(**{DATE: spell(each[DATE])}) for each in (FORECASTS, TRUTH))
    with pytest.raises(ValueError, match="'target_end_date' must hold dates"):
        backtest(table, truth)


def test_a_lag_is_checked():
    with pytest.raises(ValueError, match="lag must be a number of days"):
        backtest(FORECASTS, TRUTH, lag=np.nan)
    notes = backtest(FORECASTS, TRUTH.assign(as_of=TRUTH[DATE]), lag=-30).notes
    assert any("published after its date" in note for note in notes)


def test_dates_that_the_truth_lacks_are_named():
    with pytest.raises(ValueError, match=r"share no date.*2025-01-04.*2025-01-05"):
        ForecastPool().fit(FORECASTS, TRUTH.assign(**{DATE: TRUTH[DATE] + pd.Timedelta(days=1)}))
    pool = ForecastPool().fit(FORECASTS, TRUTH[TRUTH[DATE] != week(2)])
    assert pool.notes_ == ["The truth skips the dates '2025-01-18'."]


def test_forecasts_whose_timing_is_unknown_are_refused():
    with pytest.raises(ValueError, match="do not say when they were made"):
        backtest(Normal(np.zeros((3, 2))), np.zeros(3))
    undated = FORECASTS.merge(TRUTH).drop(columns="target_end_date")
    truth = undated[["reference_date", "horizon", "location", "observation"]].drop_duplicates()
    with pytest.raises(ValueError, match="not clear when each outcome became known"):
        backtest(undated.drop(columns="observation"), truth)
