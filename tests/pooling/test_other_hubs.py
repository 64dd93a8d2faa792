"""Hubs that are unlike FluSight: other columns, calendars, targets and levels."""

import json

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pooling_cases import FIRST, output_path, season, week, write, write_hub

from ogive import ForecastPool, backtest, read_hub
from ogive.cli import main

FORECASTS, TRUTH = season(4)
DATE = "target_end_date"


def test_the_date_column_may_have_any_name(tmp_path):
    names = {DATE: "week_ending"}
    hub = write_hub(tmp_path, FORECASTS.rename(columns=names), TRUTH.rename(columns=names))
    assert_allclose(backtest(hub).weights, backtest(FORECASTS, TRUTH, lag=3).weights, atol=1e-12)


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
