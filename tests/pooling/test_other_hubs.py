"""Hubs that are unlike FluSight: other columns, calendars, targets and levels."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooling_cases import FIRST, LEVELS, output_path, season, week, write, write_hub

from ogive import ForecastPool, backtest, read_hub
from ogive.cdf import component_distances
from ogive.cli import main
from ogive.distributions import Normal, Quantiles, Samples, stack
from ogive.pooling import Forecasts
from ogive.pooling._data._forecasts import HubRules
from ogive.pooling._data._members import member_distances

FORECASTS, TRUTH = season(4)
DATE = "target_end_date"


def test_the_date_column_may_have_any_name(tmp_path):
    names = {DATE: "week_ending"}
    hub = write_hub(tmp_path, FORECASTS.rename(columns=names), TRUTH.rename(columns=names))
    assert_allclose(backtest(hub).weights, backtest(FORECASTS, TRUTH, lag=3).weights, atol=1e-12)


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


def test_a_submission_spells_its_columns_as_the_hub_does(tmp_path):
    names = {"location": "Age.Group"}
    hub = write_hub(tmp_path, FORECASTS.rename(columns=names), TRUTH.rename(columns=names))
    assert main(["pool", str(hub), "-o", str(tmp_path / "out.csv")]) == 0
    theirs = pd.read_csv(output_path(hub, "team-good"))
    assert list(pd.read_csv(tmp_path / "out.csv")) == list(theirs)


def test_a_pool_written_into_the_hub_is_not_its_own_member(tmp_path):
    output = write(output_path(write_hub(tmp_path, FORECASTS, TRUTH), "our-pool", week(3)), "")
    texts = []
    for _ in range(2):
        assert main(["pool", str(tmp_path), "-o", str(output)]) == 0
        texts.append(output.read_text())
    assert texts[0] == texts[1]


def test_an_older_file_is_not_taken_for_another_target(tmp_path):
    both = pd.concat([FORECASTS.assign(target=name) for name in ("inc case", "inc death")])
    write(write_hub(tmp_path, both) / "target-data/truth-cases.csv", TRUTH.to_csv(index=False))
    assert read_hub(tmp_path, "inc case").truth is not None
    assert read_hub(tmp_path, "inc death").truth is None


def test_a_hub_of_samples_bounds_the_pool_and_is_told_of_the_quantiles(tmp_path):
    hub = write_hub(tmp_path, FORECASTS.assign(output_type="sample"), TRUTH)
    config = json.loads((path := hub / "hub-config/tasks.json").read_text())
    config["rounds"][0]["model_tasks"][0]["output_type"] = {"sample": {"value": {"maximum": 200}}}
    write(path, json.dumps(config))
    pool = ForecastPool().fit(hub)
    assert pool.predict(hub)["value"].max() == 200
    assert any("does not take" in note for note in pool.notes_)


def test_an_impossible_date_in_a_files_name_stops_nothing(tmp_path):
    path = output_path(write_hub(tmp_path, FORECASTS, TRUTH), "team-good")
    path.rename(path.with_name("2025-14-01-team-good.csv"))
    assert read_hub(tmp_path).forecasts.select(reference_date=FIRST).present.all()


def test_a_minimum_and_a_maximum_are_written_but_not_scored():
    ends = FORECASTS.replace({"output_type_id": {0.025: 0.0, 0.975: 1.0}})
    result = backtest(ends, TRUTH)
    assert set(result.pooled()["output_type_id"]) == set(ends.output_type_id)
    assert result.scores["trained pool"].wis == pytest.approx(
        backtest(ends, TRUTH, levels=LEVELS[1:-1]).scores["trained pool"].wis
    )


def test_levels_in_percent_are_not_read_as_the_level_one():
    table = {"model_id": ["a"] * 3, "quantile": [1, 50, 99], "value": [1.0, 2.0, 3.0]}
    with pytest.raises(ValueError, match="no level from 0 to 1"):
        Forecasts.from_table(table)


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


def test_an_update_says_if_its_observations_match_nothing():
    pool = (
        ForecastPool()
        .fit(FORECASTS, TRUTH)
        .update(truth=TRUTH.assign(location=TRUTH.location + "x"))
    )
    assert pool.notes_ == ["None of the observations is about a task of the pool."]


def test_several_targets_in_one_pool_are_noted():
    both = [pd.concat([each.assign(target=t) for t in "ab"]) for each in (FORECASTS, TRUTH)]
    assert "share one set of weights" in ForecastPool().fit(*both).notes_[0]


@pytest.mark.parametrize("part", ["model_id == 'team-good'", "location == '06'"])
def test_a_late_file_joins_its_round(part):
    late = FORECASTS.eval(part) & (FORECASTS.reference_date == week(1))
    pool = ForecastPool().fit(FORECASTS[~late], TRUTH).update(FORECASTS[late])
    whole = ForecastPool().fit(FORECASTS, TRUTH)
    assert pool.n_outcomes_ == whole.n_outcomes_
    assert pool.weights_ == pytest.approx(whole.weights_, abs=1e-9)


def test_costly_members_are_measured_apart_to_the_same_result():
    random = np.random.default_rng(0)
    usual = [Quantiles(LEVELS, np.sort(random.normal(size=(4, 7)))) for _ in range(3)]
    batch = stack([Samples(random.normal(size=(4, 99))), *usual, Normal(np.arange(4.0))], axis=1)
    present = np.arange(20).reshape(4, 5) % 7 > 0
    distances = member_distances(Forecasts.from_batch(batch, present=present).members)
    expected = component_distances(batch) * (present[:, :, None] & present[:, None, :])
    assert_allclose(distances, expected, atol=1e-7)


def test_members_may_come_as_a_dict_or_a_list():
    members = {"near": Normal(np.zeros(9)), "far": Normal(np.full(9, 3.0))}
    pool = ForecastPool().fit(members, np.zeros(9))
    assert pool.weights_["near"] > 0.9
    assert pool.weights_for("far") == {"far": 1.0}
    assert_array_equal(pool.predict(members, [0.5]), pool.predict(list(members.values()), [0.5]))
    with pytest.raises(TypeError, match="Samples"):
        pool.predict(np.zeros((9, 2, 5)))
