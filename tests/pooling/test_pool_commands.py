import base64
import re
import subprocess
import sys

import pandas as pd
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from pooling_cases import LEVELS, season, week, write_hub

from ogive import ForecastPool
from ogive.cli import main
from ogive.report import write_page

FORECASTS, TRUTH = season(7)


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    FORECASTS.to_csv("forecasts.csv", index=False)
    TRUTH.to_csv("truth.csv", index=False)
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_pool_writes_a_submission_that_the_hub_would_accept(run, tmp_path):
    write_hub(tmp_path / "hub", FORECASTS, TRUTH, value={"type": "integer", "maximum": 250})
    status, out, _ = run("pool hub --date 2025-02-01 -o out.parquet")
    assert status == 0
    assert re.search(r"member +weight.*\nteam-good +0\.\d{4}", out)
    types = {field.name: str(field.type) for field in pq.read_schema("out.parquet")}
    assert types == {
        **{"reference_date": "date32[day]", "target": "string", "horizon": "int32"},
        **{"location": "string", "target_end_date": "date32[day]", "output_type": "string"},
        **{"output_type_id": "double", "value": "int32"},
    }
    table = pd.read_parquet("out.parquet")
    assert table.value.max() == 250
    assert len(table) == 6 * len(LEVELS)
    for _, task in table.groupby(["location", "horizon"]):
        assert task.output_type_id.tolist() == LEVELS.tolist()
        assert task.value.is_monotonic_increasing


def test_pool_of_a_table_agrees_with_the_estimator(run, tmp_path):
    assert (
        run("pool forecasts.csv --truth truth.csv --exclude *-low --max-members 2 -o out.csv")[0]
        == 0
    )
    assert (
        (tmp_path / "out.csv")
        .read_text()
        .splitlines()[1]
        .startswith("2025-02-15,hosp,0,06,2025-02-15,quantile,0.025,")
    )
    pool = ForecastPool(exclude="*-low", max_members=2).fit(FORECASTS, TRUTH, date=week(6))
    assert_allclose(
        pd.read_csv("out.csv").value,
        pool.predict(FORECASTS[FORECASTS.reference_date == week(6)]).value,
    )


def test_backtest_writes_forecasts_and_a_report_in_which_names_stay_text(run, tmp_path):
    names = {
        "model_id": {"team-high": "<script>$x^$", "team-wide": "_wide"},
        "location": {"36": "=1+1"},
    }
    other = FORECASTS[:7].assign(target="deaths")
    pd.concat([FORECASTS, other]).replace(names).to_csv("odd.csv", index=False)
    TRUTH.replace(names).to_csv("truth.csv", index=False)
    status, out, err = run("backtest odd.csv --truth truth.csv --reference team-low -o out.csv")
    assert status == 0
    assert all(
        name in out
        for name in ("trained pool", "equal median", "relative skill", "team-low", "Training")
    )
    assert "1 forecast of targets other than 'hosp'" in err
    table = pd.read_csv("out.csv", dtype=str)
    assert len(table) == 42 * len(LEVELS)
    assert set(table.location) == {"06", "'=1+1", "US"}
    page = (tmp_path / "out.html").read_text("utf-8")
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert all(
        text in page
        for text in ("By horizon", "By location", "Calibration", "location US, horizon 1")
    )
    weights = base64.b64decode(re.search(r'base64,([^"]+)', page)[1]).decode()
    assert "_wide" in weights


def test_versions_on_standard_input_serve_as_the_truth_too(run, tmp_path):
    (tmp_path / "versions.csv").write_text(TRUTH.assign(as_of="2025-01-01").to_csv(index=False))
    assert run("backtest forecasts.csv --vintages versions.csv -o file.csv")[0] == 0
    with (tmp_path / "versions.csv").open() as versions:
        line = "-m ogive backtest forecasts.csv --vintages - -o piped.csv"
        subprocess.run([sys.executable, *line.split()], stdin=versions, check=True)
    assert (tmp_path / "piped.csv").read_text() == (tmp_path / "file.csv").read_text()


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("pool", "hub/target-data/time-series.csv"),
        ("backtest", "hub/model-output/team-low/2025-01-04-team-low.csv"),
    ],
)
def test_a_hubs_own_files_are_not_replaced(run, tmp_path, command, name):
    write_hub(tmp_path / "hub", FORECASTS, TRUTH)
    before = (tmp_path / name).read_text()
    status, _, err = run(f"{command} hub -o {name}")
    assert (status, (tmp_path / name).read_text()) == (1, before)
    assert f"Cannot write {name}" in err


def test_a_default_report_replaces_only_an_earlier_report(run, tmp_path):
    (page := tmp_path / "out.html").write_text(mine := "<html>My own page</html>")
    status, _, err = run("backtest forecasts.csv --truth truth.csv -o out.csv")
    assert (status, page.read_text()) == (1, mine)
    assert "not a report of ogive's" in err
    write_page(page, "An earlier report", "", [])
    assert run("backtest forecasts.csv --truth truth.csv -o out.csv")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pool forecasts.csv -o out.csv", "needs --truth"),
        (
            "pool forecasts.csv --truth truth.csv --date 2025-01-19 -o out.csv",
            "nearest is 2025-01-18",
        ),
        ("pool forecasts.csv --truth truth.csv --date soon -o out.csv", "such as 2025-01-18"),
        ("pool forecasts.csv --truth truth.csv --exclude * -o out.csv", "No member is left"),
        ("pool forecasts.csv --truth truth.csv --target flu -o out.csv", "No target matches"),
        ("pool forecasts.csv --truth truth.csv -o truth.csv", "also an input"),
        ("pool - --truth - -o out.csv", "Only one table"),
        ("pool nowhere -o out.csv", "no such file"),
        ("backtest forecasts.csv --truth truth.csv -o out.txt", "must end in"),
        (
            "backtest forecasts.csv --truth truth.csv --reference team-god -o out.csv",
            "Did you mean 'team-good'",
        ),
        ("backtest forecasts.csv --truth truth.csv --vintages truth.csv -o out.csv", "'as_of'"),
    ],
)
def test_mistakes_get_one_line_and_no_file(run, tmp_path, line, message):
    status, _, err = run(line)
    assert status in (1, 2)
    assert message in err
    assert not list(tmp_path.glob("out.*"))
