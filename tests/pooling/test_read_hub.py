import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pooling_cases import FIRST, LEVELS, output_path, season, values_of, week, write, write_hub

from ogive import ForecastPool, read_hub
from ogive.pooling import Forecasts

FORECASTS, TRUTH = season(3)
CLEAN = Forecasts.from_table(FORECASTS)


@pytest.fixture
def hub(tmp_path):
    return write_hub(tmp_path, FORECASTS, TRUTH)


def own_rows(model, date=FIRST):
    rows = FORECASTS[(FORECASTS.model_id == model) & (FORECASTS.reference_date == date)]
    return rows.drop(columns="model_id")


def said(hub, *words):
    return any(all(word in note for word in words) for note in hub.notes)


def test_files_as_teams_really_write_them_are_read_as_meant(hub):
    write(output_path(hub, "team-good"), "\ufeff" + own_rows("team-good").to_csv(index=False))
    quoted = (
        own_rows("team-wide").iloc[::-1, ::-1].to_csv(index=False, quoting=1, lineterminator="\r\n")
    )
    write(output_path(hub, "team-wide"), quoted)
    high = own_rows("team-high").astype({"output_type_id": str})
    others = pd.concat(
        [
            high.assign(output_type="sample", output_type_id=[f"s{i}" for i in range(len(high))]),
            high[:3].assign(output_type="pmf", output_type_id=["up", "down", "stable"]),
            high[:2].assign(target="peak", horizon=np.nan, target_end_date=pd.NaT),
            high[:1].assign(output_type="mean", output_type_id=None),
        ]
    )
    write(output_path(hub, "team-high"), pd.concat([others, high]).to_csv(index=False, na_rep="NA"))
    for date in map(week, range(2)):
        low = own_rows("team-low", date).astype({"output_type_id": str})
        low.to_parquet(output_path(hub, "team-low", date, ".parquet"), index=False)
    output_path(hub, "team-low", week(1)).unlink()
    spaced = output_path(hub, "team-good", week(1))
    spaced.rename(spaced.with_name("2025-01-11 -team-good.csv"))
    write(hub / "model-output/README.md", "Put your files here.")

    read = read_hub(hub)
    assert read.forecasts.models == CLEAN.models
    assert_array_equal(values_of(read.forecasts), values_of(CLEAN))
    assert set(read.forecasts.task_table()["location"]) == {"06", "36", "US"}
    assert said(read, "42 rows", "'sample'")
    assert said(read, "3 rows", "'pmf'")
    assert said(read, "2 rows", "'peak'")
    assert said(read, "1 row ", "'mean'")
    assert said(read, "README.md")
    assert said(read, "2025-01-04-team-low.csv", "same round")


def test_a_location_that_lost_its_zero_takes_the_hubs_spelling(hub):
    rows = own_rows("team-good").query("location == '06'").assign(location=6)
    rows.to_parquet(output_path(hub, "team-good", suffix=".parquet"), index=False)
    forecasts = read_hub(hub).forecasts.select(reference_date=FIRST)
    present = forecasts.present[:, forecasts.models.index("team-good")]
    assert set(forecasts.task_table()["location"][present]) == {"06"}
    assert len(forecasts) == 6


def test_what_cannot_be_used_is_left_out_and_named(hub):
    write(
        output_path(hub, "team-good"),
        own_rows("team-good").drop(columns="location").to_csv(index=False),
    )
    write(
        output_path(hub, "team-wide"),
        own_rows("team-wide").to_csv(index=False) + "2025-01-04,hosp\n",
    )
    write(output_path(hub, "team-wide", week(1)), "")
    high = own_rows("team-high")
    odd = [high, high[:7].assign(location="99"), high[:1].assign(value=1.0), high[7:9]]
    write(output_path(hub, "team-high"), pd.concat(odd).assign(remark="x").to_csv(index=False))
    read = read_hub(hub)
    assert said(read, "2025-01-04-team-good.csv", "'location'")
    assert said(read, "2025-01-04-team-wide.csv", "Line 44")
    assert said(read, "2025-01-11-team-wide.csv", "empty")
    assert said(read, "7 rows", "'99'")
    assert said(read, "8 rows", "different values")
    assert said(read, "2 rows", "repeat")
    assert said(read, "'remark'")
    assert read.forecasts.present.sum() == CLEAN.present.sum() - 3 * 6 - 1


def test_task_columns_and_dates_come_from_the_configuration(tmp_path):
    renamed = FORECASTS.rename(columns={"reference_date": "issued", "location": "age_group"})
    truth = TRUTH.rename(columns={"target_end_date": "date", "location": "age_group"})
    read = read_hub(
        write_hub(tmp_path, renamed.drop(columns="target_end_date"), truth, round_id="issued")
    )
    assert list(read.forecasts.tasks) == ["issued", "target", "horizon", "age_group"]
    assert ForecastPool().fit(read).weights_ == pytest.approx(
        ForecastPool().fit(CLEAN, TRUTH).weights_
    )


def test_rounds_that_are_named_only_by_their_files(tmp_path):
    for (model, date), rows in FORECASTS.groupby(["model_id", "reference_date"]):
        text = rows.drop(columns=["model_id", "reference_date"]).to_csv(index=False)
        write(output_path(tmp_path, model, date), text)
    forecasts = read_hub(tmp_path).forecasts
    assert forecasts.round_column == "round_id"
    assert [len(rows) for _, rows in forecasts.rounds()] == [6, 6, 6]


def oracle(folder):
    plain = TRUTH.rename(columns={"observation": "oracle_value"}).assign(
        target="hosp", as_of="2030-01-01"
    )
    kinds = [
        plain.assign(output_type="pmf", output_type_id="up", oracle_value=1),
        plain.assign(output_type="quantile"),
        plain.assign(output_type="sample"),
    ]
    write(folder / "oracle-output.csv", pd.concat(kinds).to_csv(index=False, na_rep="NA"))


def partitioned(folder):
    for target, as_of, shift in (
        ("hosp", "2025-01-01", 9),
        ("hosp", "2025-01-02", 0),
        ("deaths", "2025-01-02", 5),
    ):
        part = folder / f"time-series/target={target}/as_of={as_of}"
        part.mkdir(parents=True)
        TRUTH.assign(observation=TRUTH.observation + shift).to_parquet(part / "part-0.parquet")


def older(folder):
    table = TRUTH.rename(columns={"observation": "value", "target_end_date": "date"})
    write(
        folder / "target-hospital-admissions.csv",
        table.assign(location_name="x", weekly_rate=0.5).to_csv(index=False),
    )
    write(folder / "target-ed-visits-prop.csv", table.assign(value=0.01).to_csv(index=False))


@pytest.mark.parametrize("form", [oracle, partitioned, older])
def test_each_form_of_target_data(tmp_path, form):
    form(write_hub(tmp_path, FORECASTS) / "target-data")
    pool = ForecastPool().fit(tmp_path, date=week(9))
    assert pool.weights_ == pytest.approx(ForecastPool().fit(CLEAN, TRUTH).weights_)


def test_admissions_are_not_taken_for_another_target(tmp_path):
    write_hub(tmp_path, FORECASTS.assign(target="wk inc deaths", value=FORECASTS.value / 20))
    older(tmp_path / "target-data")
    (tmp_path / "target-data/target-ed-visits-prop.csv").unlink()
    assert read_hub(tmp_path).truth is None


def test_targets_are_chosen_by_name_or_by_size(tmp_path):
    peak = FORECASTS.query("horizon == 0").assign(
        target="peak", horizon=None, target_end_date=pd.NaT
    )
    write_hub(tmp_path, pd.concat([peak, FORECASTS]))
    config = json.loads((path := tmp_path / "hub-config/tasks.json").read_text())
    [task] = tasks = config["rounds"][0]["model_tasks"]
    none = {"required": None, "optional": None}
    ids = task["task_ids"] | {"horizon": none, "target_end_date": none}
    tasks.append(task | {"task_ids": ids, "target_metadata": [task["target_metadata"].pop(0)]})
    write(path, json.dumps(config))
    assert len(read_hub(tmp_path).forecasts) == 18
    forecasts = read_hub(tmp_path, "peak").forecasts
    assert_allclose(forecasts.task_table()["horizon"], np.full(9, np.nan))
    with pytest.raises(ValueError, match=r"No target matches 'hops'\. Did you mean 'hosp'"):
        read_hub(tmp_path, "hops")


def test_the_hubs_own_models_are_members_only_if_asked(tmp_path):
    names = {"team-good": "Flu-ensemble", "team-wide": "Flu-baseline", "team-low": "other-stack"}
    write_hub(tmp_path, FORECASTS.replace({"model_id": names}), TRUTH)
    write(tmp_path / "hub-config/admin.json", json.dumps({"name": "The Flu challenge"}))
    write(tmp_path / "model-metadata/other-stack.yaml", "ensemble_of_hub_models: true\n")
    write(tmp_path / "model-metadata/team-high.yml", "ensemble_of_models: true\n")
    read = read_hub(tmp_path)
    assert list(ForecastPool().fit(read).weights_) == ["team-high"]
    assert list(ForecastPool(include="*-ensemble").fit(read).weights_) == [
        "Flu-ensemble",
        "team-high",
    ]
    assert_array_equal(read.forecasts.rules.levels, LEVELS)


@pytest.mark.parametrize(
    ("text", "message"), [("{", "as JSON"), ('{"rounds": [{}]}', "model_tasks")]
)
def test_a_broken_configuration_is_named(hub, text, message):
    write(hub / "hub-config/tasks.json", text)
    with pytest.raises(ValueError, match=f"tasks.json.*{message}"):
        read_hub(hub)


def test_a_folder_that_is_no_hub(tmp_path):
    with pytest.raises(ValueError, match="no folder 'model-output'"):
        read_hub(tmp_path)
