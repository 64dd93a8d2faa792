"""Hubs whose rounds differ from each other, and the submissions that they take."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooling_cases import LEVELS, output_path, season, values_of, week, write, write_hub

from ogive import ForecastPool, backtest, read_hub
from ogive.pooling import Forecasts, write_submission

FORECASTS, TRUTH = season(4, members={"team-good": (0, 10), "team-high": (25, 10)})
DAY = pd.Timedelta(days=1)
WEEKS = [f"{week(number):%Y-%m-%d}" for number in range(4)]
LAST = FORECASTS[FORECASTS.reference_date == week(3)]
VALUE = {"type": "double", "minimum": 0}


def hub_with(folder, change, forecasts=FORECASTS, truth=TRUTH):
    """A hub with one entry for each round, which `change(entry, task, number)` may alter."""
    path = write_hub(folder, forecasts, truth) / "hub-config/tasks.json"
    entries = [json.loads(path.read_text())["rounds"][0] for _ in WEEKS]
    for number, entry in enumerate(entries):
        [task] = entry["model_tasks"]
        task["task_ids"]["reference_date"]["optional"] = [WEEKS[number]]
        change(entry, task, number)
    write(path, json.dumps({"rounds": entries[::-1]}))
    return folder


def submitted(folder, name="out.csv", **options):
    write_submission(folder, folder / name, **options)
    return pd.read_csv(folder / name, dtype={"location": str})


def test_no_round_changes_with_what_came_after_its_own_deadline(tmp_path):
    early = [1, 6, 2, 5]

    def change(entry, task, number):
        due = f"{week(number) - early[number] * DAY:%Y-%m-%d}"
        if number % 2:
            entry["submissions_due"] = {"start": "2024-01-01", "end": due}
        else:
            entry["submissions_due"]["end"] = -early[number]

    forecasts = read_hub(hub_with(tmp_path, change)).forecasts
    versions = pd.concat(
        TRUTH.assign(as_of=TRUTH.target_end_date + n * DAY, observation=TRUTH.observation + n)
        for n in range(1, 9)
    )
    before = backtest(forecasts, versions).quantiles["trained pool"]
    for number in (1, 2, 3):
        rows, due = (
            forecasts.rows_where(reference_date=week(number)),
            week(number) - early[number] * DAY,
        )
        for changed, same in ((versions.as_of > due, True), (versions.as_of == due, False)):
            other = versions.assign(observation=versions.observation + 40 * changed)
            after = backtest(forecasts, other).quantiles["trained pool"]
            assert np.array_equal(after[rows], before[rows]) == same


def test_a_deadline_may_count_from_another_column(tmp_path):
    def change(entry, task, number):
        entry["submissions_due"] = {"relative_to": "data_date", "start": 0, "end": 1}

    table = FORECASTS.assign(data_date=FORECASTS.reference_date - 9 * DAY)
    hub = read_hub(hub_with(tmp_path, change, table))
    # The deadline is a day before week 2, so only weeks 0 and 1 are out.
    assert ForecastPool().fit(hub, date=week(3)).n_outcomes_ == 9


def test_rounds_with_names_are_dated_by_their_deadlines(tmp_path):
    names = ["spring", "autumn", "round_10", "final"]

    def change(entry, task, number):
        due = {"start": "2024-01-01", "end": WEEKS[number]}
        entry.update(round_id_from_variable=False, round_id=names[number], submissions_due=due)

    for path in list(hub_with(tmp_path, change).glob("model-output/*/*")):
        path.rename(path.with_name(names[WEEKS.index(path.name[:10])] + path.name[10:]))
    table = submitted(tmp_path, date="round_10")
    pool = ForecastPool().fit(FORECASTS, TRUTH, date=week(2))
    expected = pool.predict(FORECASTS[FORECASTS.reference_date == week(2)])
    assert list(table) == list(expected)
    assert_allclose(table.value, expected.value)


def test_columns_levels_and_bounds_are_the_rounds_own(tmp_path):
    def change(entry, task, number):
        if number == 3:
            task["task_ids"]["age"] = {"required": ["all"], "optional": None}
            ids = {"required": [0.2, 0.8]}
            task["output_type"]["quantile"] = {"output_type_id": ids, "value": {"maximum": 200}}

    hub_with(tmp_path, change)
    for model, rows in LAST.assign(age="all").groupby("model_id"):
        rows.drop(columns="model_id").to_csv(output_path(tmp_path, model, week(3)), index=False)
    new, old = submitted(tmp_path), submitted(tmp_path, date=WEEKS[2])
    assert (set(new.age), set(new.output_type_id), new.value.max()) == ({"all"}, {0.2, 0.8}, 200)
    assert "age" not in old
    assert set(old.output_type_id) == set(LEVELS)
    assert old.value.max() > 200


def test_text_horizons_listed_keys_and_every_file_format(tmp_path):
    def change(entry, task, number):
        task["target_metadata"][0]["target_keys"]["target"] = ["hosp"]

    table = FORECASTS.assign(horizon=FORECASTS.horizon.astype(str) + " wk")
    hub_with(tmp_path, change, table.drop(columns="target_end_date"))
    for number, path in enumerate(sorted(tmp_path.glob("model-output/*/*"))[:5]):
        rows = pd.read_csv(path, dtype={"location": str})
        path.unlink()
        if number:
            rows.to_feather(path.with_suffix(".arrow"))
        else:
            rows.to_parquet(path.with_suffix(".gzip.parquet"), compression="gzip")
    hub = read_hub(tmp_path)
    assert_array_equal(values_of(hub.forecasts), values_of(Forecasts.from_table(FORECASTS)))
    expected = ForecastPool().fit(FORECASTS, TRUTH).weights_
    assert ForecastPool().fit(hub).weights_ == pytest.approx(expected)


def test_the_oracle_scores_and_the_time_series_teaches(tmp_path):
    oracle = TRUTH.assign(oracle_value=TRUTH.observation + 25)
    write_hub(tmp_path, FORECASTS, TRUTH)
    oracle.drop(columns="observation").to_csv(
        tmp_path / "target-data/oracle-output.csv", index=False
    )
    result, plain = backtest(tmp_path), backtest(FORECASTS, TRUTH, lag=3)
    assert_allclose(result.y, plain.y + 25)
    assert_allclose(result.weights, plain.weights)


def test_a_team_that_the_metadata_marks_as_the_hubs_is_no_member(tmp_path):
    own = [LAST[:42].assign(model_id=name) for name in ("euro-mix", "euro-flat")]
    write_hub(tmp_path, pd.concat([FORECASTS, *own]), TRUTH)
    write(tmp_path / "model-metadata/euro-flat.yml", "team_model_designation: hub_other\n")
    assert read_hub(tmp_path).forecasts.outsiders == ("euro-flat", "euro-mix")


def test_every_required_target_and_output_type_in_the_hubs_types(tmp_path):
    def change(entry, task, number):
        task["task_ids"]["target"] = {"required": ["hosp", "deaths"], "optional": None}
        samples = {"type": "integer", "min_samples_per_task": 4, "is_required": True}
        task["output_type"] |= {
            "mean": {"is_required": True, "value": {"type": "integer"}},
            "median": {"is_required": False, "value": VALUE},
            "cdf": {"output_type_id": {"required": [200, 250]}, "value": VALUE},
            "pmf": {"output_type_id": {"required": ["[200,Inf)", "[0,200)"]}, "value": VALUE},
            "sample": {"output_type_id_params": samples, "value": VALUE},
        }

    both = [
        pd.concat([each.assign(target=t) for t in ("hosp", "deaths")])
        for each in (FORECASTS, TRUTH)
    ]
    write_submission(hub_with(tmp_path, change, *both), path := tmp_path / "out.parquet")
    types = {field.name: str(field.type) for field in pq.read_schema(path)}
    assert [types[n] for n in ("horizon", "output_type_id", "value")] == [
        "int32",
        "string",
        "double",
    ]
    table = pd.read_parquet(path)
    assert set(table.target) == {"hosp", "deaths"}
    assert table.output_type_id[table.output_type == "sample"].is_unique
    values = {
        name: rows.value.to_numpy().reshape(6, -1)
        for name, rows in table[table.target == "hosp"].groupby("output_type")
    }
    pooled = ForecastPool().fit(FORECASTS, TRUTH, date=week(3), lag=3).predict_distribution(LAST)
    below = pooled[:, None].cdf([200, 250])
    assert values.keys() == {"quantile", "mean", "cdf", "pmf", "sample"}
    assert_allclose(values["mean"][:, 0], pooled.mean().round())
    assert_allclose(values["cdf"], below, atol=1e-9)
    assert_allclose(values["pmf"], np.c_[below[:, 0], 1 - below[:, 0]], atol=1e-9)
    assert_allclose(values["sample"], pooled.quantiles([0.125, 0.375, 0.625, 0.875]))


def test_a_place_that_lacks_a_required_horizon_is_left_out(tmp_path):
    def change(entry, task, number):
        task["task_ids"]["horizon"] = {"required": [0, 1], "optional": None}

    hub_with(tmp_path, change, FORECASTS.query("not (location == '36' and horizon == 1)"))
    notes = write_submission(tmp_path, tmp_path / "out.arrow").notes
    assert set(pd.read_feather(tmp_path / "out.arrow").location) == {"06", "US"}
    assert any("only together with horizon '1'" in note for note in notes)


JOINT = {"output_type_id_params": {"compound_taskid_set": ["location"]}, "is_required": True}
TREND = {"output_type_id": {"required": ["up", "down"]}}


@pytest.mark.parametrize(
    ("part", "addition", "message"),
    [
        ("output_type", {"sample": JOINT}, "joint over 'horizon'"),
        ("output_type", {"pmf": TREND}, "pmf of categories"),
        ("task_ids", {"location": {"required": ["72"], "optional": ["06"]}}, "location '72'"),
        (None, {"file_format": ["parquet"]}, "takes only 'parquet'"),
    ],
)
def test_what_a_pool_cannot_give_is_refused(tmp_path, part, addition, message):
    hub_with(tmp_path, lambda entry, task, _: (task[part] if part else entry).update(addition))
    with pytest.raises(ValueError, match=message):
        submitted(tmp_path)
    assert not (tmp_path / "out.csv").exists()
    assert set(submitted(tmp_path, partial=True).output_type) == {"quantile"}


def test_a_later_file_with_a_stale_date_stays_out_of_the_earlier_round(tmp_path):
    hub_with(tmp_path, lambda *_: None, FORECASTS[FORECASTS.model_id == "team-good"])
    before = submitted(tmp_path, date=WEEKS[2])
    stale = FORECASTS[(FORECASTS.model_id == "team-high") & (FORECASTS.reference_date == week(2))]
    write(
        output_path(tmp_path, "team-high", week(3)),
        stale.drop(columns="model_id").to_csv(index=False),
    )
    assert_array_equal(submitted(tmp_path, date=WEEKS[2]).value, before.value)
    assert f"than their file's, by 'team-high' for '{WEEKS[3]}'" in " ".join(
        read_hub(tmp_path).notes
    )


def test_a_round_is_not_written_over_another_rounds_file(tmp_path):
    hub_with(tmp_path, lambda *_: None)
    first = submitted(tmp_path, name := f"{WEEKS[2]}-team-pool.csv", date=WEEKS[2])
    for partial in (False, True):
        with pytest.raises(ValueError, match=f"named for {WEEKS[2]}"):
            submitted(tmp_path, name, partial=partial)
    assert_array_equal(pd.read_csv(tmp_path / name).value, first.value)


def test_a_round_that_most_members_missed_is_named(tmp_path):
    hub_with(tmp_path, lambda *_: None)
    output_path(tmp_path, "team-high", week(3)).unlink()
    said = f"The round of {WEEKS[3]} has only 1 member, after 2"
    assert said in " ".join(write_submission(tmp_path, tmp_path / "out.csv").notes)
    assert said in " ".join(backtest(tmp_path).notes)
    earlier = write_submission(tmp_path, tmp_path / "out.csv", date=WEEKS[2])
    assert "has only" not in " ".join(earlier.notes)


def test_a_hub_that_has_been_read_takes_observations_too(tmp_path):
    hub, path = read_hub(write_hub(tmp_path, FORECASTS)), tmp_path / "out.csv"
    with pytest.raises(ValueError, match="truth is needed"):
        write_submission(hub, path)
    write_submission(hub, path, truth=TRUTH)
    assert_allclose(pd.read_csv(path).value, submitted(tmp_path, "whole.csv", truth=TRUTH).value)
