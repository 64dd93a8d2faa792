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


def cases_and_deaths(folder, ratio=50):
    deaths = FORECASTS.assign(target="deaths", value=FORECASTS.value / ratio)
    return write_hub(folder, pd.concat([FORECASTS.assign(target="cases"), deaths])) / "target-data"


def test_files_with_no_target_column_are_told_apart_by_their_values(tmp_path):
    folder, deaths = cases_and_deaths(tmp_path), TRUTH.assign(observation=TRUTH.observation / 50)
    write(folder / "deaths.csv", TRUTH.to_csv(index=False))
    write(folder / "locations.csv", "location,population\n06,39000000\n")
    assert_allclose(read_hub(tmp_path, "cases").truth.values, TRUTH.observation)
    assert read_hub(tmp_path, "deaths").truth is None
    write(folder / "cases.csv", deaths.to_csv(index=False))
    assert_allclose(read_hub(tmp_path, "deaths").truth.values, deaths.observation)


def test_a_file_that_suits_two_targets_is_not_guessed_at(tmp_path):
    write(cases_and_deaths(tmp_path, ratio=1.1) / "truth.csv", TRUTH.to_csv(index=False))
    hub = read_hub(tmp_path, "cases")
    assert hub.truth is None
    assert "Left out target-data/truth.csv, which could as well be about 'deaths'." in hub.notes


def test_a_target_column_settles_it_and_the_dates_may_have_any_name(tmp_path):
    folder = cases_and_deaths(tmp_path, ratio=1.1)
    for name, target, shift in (("a", "deaths", 1), ("b", "cases", 0)):
        table = TRUTH.assign(target=target, observation=TRUTH.observation + shift)
        write(folder / f"{name}.csv", table.rename(columns={DATE: "week"}).to_csv(index=False))
    pool = ForecastPool().fit(read_hub(tmp_path, "cases"))
    assert pool.weights_ == pytest.approx(ForecastPool().fit(FORECASTS, TRUTH).weights_)


@pytest.mark.parametrize("command", ["pool", "backtest"])
def test_two_files_that_disagree_are_both_named(tmp_path, capsys, command):
    folder = write_hub(tmp_path, FORECASTS) / "target-data"
    write(folder / "final.csv", TRUTH.to_csv(index=False))
    write(folder / "copy.csv", TRUTH[::-1].to_csv(index=False))
    assert read_hub(tmp_path).truth is not None
    write(folder / "copy.csv", TRUTH.assign(observation=TRUTH.observation - 5).to_csv(index=False))
    write(tmp_path / "model-output/target-data.txt", "A stray file, which is not the cause.")
    assert main([command, str(tmp_path), "-o", str(tmp_path / "out.csv")]) == 1
    error = capsys.readouterr().err
    assert "any of 'target-data/copy.csv', 'target-data/final.csv'" in error
    assert "target-data.txt" not in error


def test_the_first_round_takes_the_only_file_before_it_has_an_outcome(tmp_path):
    early = TRUTH.assign(**{DATE: TRUTH[DATE] - pd.Timedelta(weeks=9)})
    write(write_hub(tmp_path, FORECASTS) / "target-data/history.csv", early.to_csv(index=False))
    assert_allclose(read_hub(tmp_path).truth.values, TRUTH.observation)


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
