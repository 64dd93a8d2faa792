"""Forecasts as other tools write them, and rounds as teams date them."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooling_cases import season, values_of, week

from ogive import ForecastPool, backtest
from ogive.cli import main
from ogive.pooling import Forecasts, read_forecasts, write_submission

FORECASTS, TRUTH = season(5)
DAY = pd.Timedelta(days=1)
LONG = FORECASTS[FORECASTS.output_type_id.isin([0.1, 0.5, 0.9]) & (FORECASTS.horizon == 1)]
NAMES = {"location": "unique_id", "target_end_date": "ds", "reference_date": "cutoff"}
ENDS = {0.1: "-lo-80", 0.5: "", 0.9: "-hi-80"}
WIDE = (
    LONG.assign(column=LONG.model_id + LONG.output_type_id.map(ENDS))
    .pivot_table("value", list(NAMES), "column")
    .reset_index()
    .merge(TRUTH)
    .rename(columns=NAMES | {"observation": "y"})
)


def test_cross_validation_is_scored_as_the_long_table_is():
    wide = backtest(WIDE)
    # What happened on the day of a cutoff was known at it.
    long = backtest(LONG.assign(reference_date=LONG.reference_date + DAY), TRUTH)
    assert_allclose(wide.weights, long.weights, atol=1e-9)
    assert wide.members["team-low"].wis == pytest.approx(long.members["team-low"].wis)
    assert_array_equal(wide.y, WIDE.y)


def test_a_forecasters_origin_is_a_cutoff():
    ours = WIDE.rename(columns={"cutoff": "origin"}).assign(step=1)
    assert_allclose(backtest(ours).weights, backtest(WIDE).weights)


def test_the_commands_take_the_names_of_columns(tmp_path):
    names = {"unique_id": "Store", "ds": "Week", "cutoff": "Issued", "y": "Sold"}
    table = WIDE.rename(columns=names).replace({"Store": {"US": "7"}}).assign(remark="x")
    table.to_csv(source := tmp_path / "in.csv", index=False, date_format="%d %b %Y")
    options = (
        "--round-column issued --date-column week --series-columns store --outcome-column sold"
    )
    assert main(["pool", str(source), "-o", str(tmp_path / "out.csv"), *options.split()]) == 0
    pool = ForecastPool().fit(LONG, TRUTH, date=week(4))
    expected = pool.predict(LONG[LONG.reference_date == week(4)])
    assert_allclose(pd.read_csv(tmp_path / "out.csv").value, expected.value)


@pytest.mark.parametrize(
    ("columns", "options", "models", "levels"),
    [
        ("yhat_lower yhat yhat_upper trend", {}, ["yhat"], [0.1, 0.5, 0.9]),
        ("yhat_lower yhat yhat_upper", {"coverage": 0.95}, ["yhat"], [0.025, 0.5, 0.975]),
        ("q0.05 q0.5 q0.95 mean cvar0.9 p_above_3", {}, ["forecast"], [0.05, 0.5, 0.95]),
        ("0.1 0.5 0.9", {}, ["forecast"], [0.1, 0.5, 0.9]),
        ("a_p10 a_p50 a_p90 ses_0.3", {}, ["a", "ses_0.3"], [0.1, 0.5, 0.9]),
        ("A-lo-99.5 A-median A-hi-99.5", {}, ["A"], [0.0025, 0.5, 0.9975]),
        ("lo-90 median hi-90", {}, ["forecast"], [0.05, 0.5, 0.95]),
    ],
)
def test_names_of_columns_give_members_and_levels(columns, options, models, levels):
    table = {"ds": ["2025-01-04"]} | {name: [i + 1.0] for i, name in enumerate(columns.split())}
    forecasts = read_forecasts(table, **options).forecasts
    assert (forecasts.models, list(forecasts.tasks)) == (models, ["ds"])
    assert_allclose(forecasts.batch()[0, 0].quantiles(levels), [1, 2, 3])


def test_a_lone_end_of_an_interval_is_no_member_and_a_misspelt_outcome_is_named():
    table = WIDE.drop(columns="team-low-hi-80")
    assert read_forecasts(table).forecasts.models == read_forecasts(WIDE).forecasts.models
    with pytest.raises(ValueError, match="no column 'sold'"):
        read_forecasts(table, outcome_column="sold")


def test_a_column_of_models_beside_columns_of_quantiles():
    index = ["model_id", "reference_date", "target", "horizon", "location", "target_end_date"]
    table = FORECASTS.pivot_table("value", index, "output_type_id").add_prefix("q").reset_index()
    read = Forecasts.from_table(table)
    assert_array_equal(values_of(read), values_of(Forecasts.from_table(FORECASTS)))


@pytest.mark.parametrize("in_days", [False, True])
def test_teams_that_date_a_round_differently_are_pooled_in_it(in_days):
    before = FORECASTS.model_id.map({"team-good": 2, "team-low": 1}).fillna(0)
    table = FORECASTS.assign(reference_date=FORECASTS.reference_date - before * DAY)
    if in_days:
        table["horizon"] = (table.target_end_date - table.reference_date).dt.days
    result, expected = backtest(table, TRUTH), backtest(FORECASTS, TRUTH)
    assert_array_equal(result.rounds, expected.rounds)
    assert_allclose(result.quantiles["trained pool"], expected.quantiles["trained pool"])
    assert "Joined the dates that teams gave to 5 rounds" in result.notes[0]


def test_teams_that_take_turns_keep_their_rounds_and_are_named():
    turn = (FORECASTS.reference_date - week(0)).dt.days // 7 % 2
    table = FORECASTS[FORECASTS.model_id == turn.map({0: "team-good", 1: "team-low"})]
    result = backtest(table, TRUTH)
    assert len(result.rounds) == 5
    assert any("any task of 'team-good', 'team-low'" in note for note in result.notes)


def test_a_wrong_unit_in_a_pool_of_two_is_named():
    two = FORECASTS[FORECASTS.model_id.isin(["team-good", "team-high"])]
    slip = (two.model_id == "team-high") & (two.reference_date == week(4))
    wrong = two.assign(value=two.value.mask(slip, 100 * two.value))
    pool = ForecastPool().fit(two, TRUTH)
    assert not pool.notes_
    with pytest.warns(UserWarning, match="On 6 tasks .* 'team-good' and 'team-high' .* wrong unit"):
        pool.predict(wrong)
    assert any("wrong unit" in note for note in backtest(wrong, TRUTH).notes)


def test_a_submission_notes_a_wrong_unit_and_does_not_warn_of_it_too(tmp_path):
    two = FORECASTS[FORECASTS.model_id.isin(["team-good", "team-high"])]
    wrong = two.assign(value=two.value.mask(two.model_id == "team-high", 100 * two.value))
    written = write_submission(read_forecasts(wrong, truth=TRUTH), tmp_path / "out.csv")
    assert any("wrong unit" in note for note in written.notes)
