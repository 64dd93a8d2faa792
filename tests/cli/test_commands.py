import io
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive import DistributionRegressor, HeteroscedasticLasso, __version__, load
from ogive.cli._terminal import progress, say
from ogive.frames import _table
from ogive.report import write_page
from ogive.storage import save

FEATURES = ["state", "area", "garden", "sold"]


def printed_table(result):
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), dtype={"id": str})


def test_the_commands_agree_with_the_library(ogive, houses, houses_csv, model_file):
    model = DistributionRegressor(experts="additive", random_state=0)
    dist = model.fit(houses[FEATURES], houses["price"]).predict_distribution(houses[FEATURES])
    options = ["--quantiles", "0.9,0.025", "--above", "500", "--cvar", "0.95"]
    table = printed_table(ogive("predict", model_file, houses_csv, *options))
    assert list(table) == ["id", "mean", "q0.9", "q0.025", "p_above_500", "cvar0.95"]
    assert table["id"].tolist() == houses["id"].tolist()
    expected = [dist.mean(), dist.ppf(0.9), dist.ppf(0.025), dist.sf(500), dist.cvar(0.95)]
    assert_allclose(table.iloc[:, 1:].T, expected, rtol=1e-9)
    scores = ogive("evaluate", model_file, houses_csv).out
    printed = float(re.search(r"CRPS +([\d.]+)", scores)[1])
    assert printed == pytest.approx(dist.crps(houses["price"]).mean(), rel=1e-3)


@pytest.mark.parametrize("name", ["new.tsv", "new.parquet", "new.xlsx"])
def test_every_format_and_order_of_columns_predicts_alike(
    ogive, houses, houses_csv, model_file, name
):
    new = houses.iloc[:, ::-1].rename(columns=str.upper).assign(notes="1,2,tbd")
    if name.endswith("tsv"):
        new.to_csv(name, sep="\t", decimal=",", index=False)
    else:
        (new.to_excel if name.endswith("xlsx") else new.to_parquet)(name, index=False)
    expected = ogive("predict", model_file, houses_csv).out.splitlines()
    assert ogive("predict", model_file, name).out.splitlines() == [
        "ID,mean,q0.05,q0.5,q0.95",
        *expected[1:],
    ]


def test_a_row_of_units_that_reads_as_blank_is_pointed_out(ogive, houses_csv, model_file):
    header, *rows = houses_csv.read_text().splitlines()
    units = ["-" if name == "area" else "" for name in header.split(",")]
    Path("new.csv").write_text("\n".join([header, ",".join(units), *rows]))
    note = " ".join(ogive("predict", model_file, "new.csv").err.split())
    assert "in 1 of the rows. The first is data row 1. If that is a row of units" in note


def test_a_column_of_codes_stays_text_when_the_new_rows_look_like_numbers(
    ogive, houses, houses_csv, model_file
):
    rows = houses["state"] == "36"
    houses[rows].to_csv("new.csv", index=False)
    expected = printed_table(ogive("predict", model_file, houses_csv))["mean"][rows]
    assert_allclose(printed_table(ogive("predict", model_file, "new.csv"))["mean"], expected)


def test_every_command_reads_standard_input(ogive, houses_csv, model_file, monkeypatch):
    def piped(*arguments, source=houses_csv):
        with Path(source).open(encoding="utf-8") as file:
            monkeypatch.setattr(sys, "stdin", file)
            return ogive(*arguments)

    options = ["-t", "price", "--id", "id", "--experts", "additive", "-o", "piped.ogive"]
    assert piped("fit", "-", *options).status == 0
    for command in ("predict", "evaluate"):
        assert piped(command, "piped.ogive", "-") == ogive(command, model_file, houses_csv)
    shutil.copy(houses_csv, "new.csv")
    assert (
        "also an input" in piped("predict", model_file, "-", "-o", "new.csv", source="new.csv").err
    )


def test_reproduce_replaces_its_own_files_until_they_are_edited(ogive):
    command = ["reproduce", "solvers", "--quick"]
    assert [ogive(*command).status for _ in range(2)] == [0, 0]
    with Path("solvers.csv").open("a", encoding="utf-8") as file:
        file.write("my own note")
    assert "not as ogive wrote it" in ogive(*command).err


def test_batches_give_the_same_file(ogive, houses_csv, model_file, monkeypatch):
    whole = printed_table(ogive("predict", model_file, houses_csv))
    monkeypatch.setattr(_table, "_BATCH_ROWS", 53)
    assert ogive("predict", model_file, houses_csv, "-o", "out.parquet").status == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), whole)


def test_fit_leaves_out_what_it_is_told_to(ogive, houses):
    table = houses.assign(times=np.arange(len(houses)) % 3, street=np.arange(len(houses)) // 8)
    table["floor"] = table["times"]
    table.loc[:4, "price"] = np.nan
    table.to_csv("sales.csv", index=False)
    options = "-t PRICE --ignore id,sold --ignore garden --text floor --weights times"
    options += " --weighting frequency"
    options += " --groups street --skip-missing --experts additive -o model.ogive"
    result = ogive("fit", "sales.csv", *options.split())
    assert "Left out 5 of 160 rows" in result.err
    model = load("model.ogive")
    assert model.column_kinds_ == {"state": "category", "area": "number", "floor": "category"}
    assert model.weighting == "frequency"
    kept = table[5:].astype({"floor": str, "street": str})
    X = kept[list(model.column_kinds_)]
    predicted = model.predict(X)
    model.fit(X, kept["price"], kept["times"], groups=kept["street"])
    assert_allclose(predicted, model.predict(X))


def test_time_ordered_validation(ogive, houses_csv):
    options = ["-t", "price", "--time-ordered", "--experts", "additive", "-o", "model.ogive"]
    assert ogive("fit", houses_csv, *options).status == 0
    assert type(load("model.ogive").cv).__name__ == "TimeSeriesSplit"


@pytest.mark.parametrize("named", [True, False])
def test_other_estimators_saved_from_python(ogive, houses, named):
    X = houses[FEATURES] if named else houses[["area", "garden"]].astype(float)
    model = HeteroscedasticLasso().fit(X if named else X.to_numpy(), houses["price"])
    model.save("model.ogive")
    houses[["id", *X]].to_csv("new.csv", index=False)
    table = printed_table(ogive("predict", "model.ogive", "new.csv", "--id", "id"))
    assert_allclose(table["mean"], model.predict(X if named else X.to_numpy()))
    assert "Name it with --target" in ogive("evaluate", "model.ogive", "new.csv").err


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_new_labels_and_empty_rows_are_pointed_out(ogive, houses, houses_csv, model_file, command):
    assert not ogive(command, model_file, houses_csv).err
    new = houses.astype({"garden": object})
    new.loc[:2, "state"] = "48"
    new.loc[3, "state"] = "6"
    new.loc[5, FEATURES] = None
    new.to_csv("new.csv", index=False)
    result = ogive(command, model_file, "new.csv")
    assert result.status == 0
    assert re.search(r"'state' has a label that is new.* \(3 rows\)", result.err)
    assert "empty in 1 of the rows" in result.err


def test_formulas_stay_text_in_the_output(ogive, houses, model_file):
    houses.assign(**{"=1+1": "=2+2"}).to_csv("new.csv", index=False)
    table = printed_table(ogive("predict", model_file, "new.csv", "--id", "=1+1"))
    assert_array_equal(table["'=1+1"], "'=2+2")


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("fit houses.csv -t prise -o old", 1, "lacks .* 'prise'. Did you mean 'price'"),
        ("fit houses.csv -t price --ignore aera -o old", 1, "Did you mean 'area'"),
        ("fit houses.csv -t price -o ./houses.csv", 1, "also an input"),
        ("fit houses.csv -t price -o link.csv", 1, "also an input"),
        ("fit houses.csv -t price -o nowhere/model", 1, "there is no folder nowhere"),
        ("fit houses.csv -t sold -o old", 1, "'sold' .* should hold numbers"),
        ("fit gaps.csv -t price -o old", 1, "no value in 2 of its 160 rows.*--skip-missing"),
        ("fit gaps.csv -t area --weights price -o old", 1, "missing, negative or infinite weight"),
        ("fit absent.csv -t price -o old", 1, "no such file"),
        ("fit houses.csv -o old", 2, "Missing option '--target'"),
        ("fit houses.csv -t price -o old --experts best", 2, "'best' is not one of"),
        ("predict model.ogive houses.csv -o houses.csv", 1, "also an input"),
        ("predict model.ogive houses.csv -o old", 1, r"must end in \.csv"),
        ("predict model.ogive houses.csv -q 5,95", 2, "levels between 0 and 1"),
        ("predict model.ogive houses.csv --above much", 2, "takes numbers"),
        ("predict model.ogive narrow.csv", 1, "lacks .* 'area'"),
        ("predict model.ogive typo.csv -o gaps.csv", 1, "'area' .* row 160 has 'tbd'"),
        ("predict houses.csv model.ogive", 1, "houses.csv is not an ogive model file"),
        ("predict absent.ogive houses.csv", 1, "absent.ogive: No such file"),
        ("predict list.ogive houses.csv", 1, "holds a list, not a fitted model"),
        ("evaluate model.ogive houses.csv --report model.ogive", 1, "also an input"),
        ("evaluate cut.ogive houses.csv", 1, "truncated"),
        ("fit houses.csv -t price -o gaps.csv", 1, "is not an ogive model"),
        ("predict model.ogive houses.csv -o model.csv", 1, "is not a table"),
        ("evaluate model.ogive houses.csv --report gaps.csv", 1, "is not an HTML page"),
        ("demo", 1, "is not a report of ogive's"),
        ("reproduce solvers --quick", 1, "solvers.csv: .* is not as ogive wrote it"),
        ("fitt", 2, "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_changes_no_file(
    ogive, houses, houses_csv, model_file, command, status, message
):
    shutil.copy(houses_csv, ".")
    shutil.copy(model_file, ".")
    os.link("houses.csv", "link.csv")
    houses.assign(price=houses["price"][2:]).to_csv("gaps.csv", index=False)
    houses.assign(area=[*houses["area"][1:], "tbd"]).to_csv("typo.csv", index=False)
    houses.drop(columns="area").to_csv("narrow.csv", index=False)
    Path("cut.ogive").write_bytes(model_file.read_bytes()[:-50])
    shutil.copy(model_file, "old")
    shutil.copy(model_file, "model.csv")
    Path("ogive-demo.html").write_text("<html>My own notes</html>")
    shutil.copy(houses_csv, "solvers.csv")
    save([], "list.ogive")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = ogive(*shlex.split(command))
    assert (result.status, result.out) == (status, "")
    assert re.fullmatch(f"error: .*{message}.*\n", result.err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("stage", ["fitting", "saving"])
def test_ctrl_c_leaves_the_earlier_model_whole(ogive, houses_csv, model_file, monkeypatch, stage):
    def interrupt(*arguments, **options):
        signal.raise_signal(signal.SIGINT)

    victim = (
        (DistributionRegressor, "fit") if stage == "fitting" else (np.lib.format, "write_array")
    )
    monkeypatch.setattr(*victim, interrupt)
    shutil.copy(model_file, ".")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = ogive(
            "fit", houses_csv, "-t", "price", "--experts", "additive", "-o", "model.ogive"
        )
    finally:
        signal.signal(signal.SIGINT, previous)
    assert result.status == 130
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {
        "model.ogive": model_file.read_bytes()
    }


def test_demo(ogive):
    write_page("ogive-demo.html", "An earlier demo", "", [])
    result = ogive("demo")
    crps, baseline = map(float, re.findall(r"^CRPS\D+([\d.]+)$", result.out, re.MULTILINE)[-2:])
    assert crps < 0.9 * baseline
    assert float(re.findall(r"^90% +([\d.]+)%", result.out, re.MULTILINE)[-1]) > 75
    assert Path("ogive-demo.html").read_text(encoding="utf-8").count("<img") >= 6


def test_version(ogive):
    assert ogive("--version").out == f"ogive {__version__}\n"


def test_help_imports_nothing_heavy():
    printed, imported = run_noting_imports("-m", "ogive", "--help")
    assert "predict" in printed
    assert "typer" in imported
    assert not imported & {"sklearn", "numba", "numpy", "duckdb", "matplotlib"}


def test_predict_imports_no_learner_and_answers_as_the_estimator_does(model_file, houses_csv):
    printed, imported = run_noting_imports("-m", "ogive", "predict", model_file, houses_csv)
    # Prediction needs SciPy's special functions, and in SciPy 1.15 they import scipy.sparse.
    imported -= run_noting_imports("-c", "import scipy.special")[1]
    means = load(model_file).predict(pd.read_csv(houses_csv, dtype={"state": str}))
    assert pd.read_csv(io.StringIO(printed))["mean"].to_numpy() == pytest.approx(means)
    assert {"ogive.tabular._pricing", "ogive.tabular._survival"} <= imported
    unwanted = "sklearn matplotlib pandas joblib scipy.optimize scipy.stats scipy.sparse ogive.cdf"
    unwanted += " scipy.fft ogive.crossfit ogive.solvers"
    unwanted += " ogive.tabular._experts ogive.tabular._stages"
    assert not imported & set(unwanted.split())


def test_tariff_imports_no_learner(tmp_path):
    table = {"years": [1.0, 2.0] * 20, "town": ["Ely"] * 20 + ["Rye"] * 20}
    model = DistributionRegressor("additive", exposure="years").fit(table, [0, 1, 1, 3] * 10)
    model.save(tmp_path / "m.ogive")
    printed, imported = run_noting_imports("-m", "ogive", "tariff", tmp_path / "m.ogive")
    assert printed.split() == repr(model.rating_table()).split()
    assert not imported & {"sklearn", "ogive.tabular._experts", "ogive.tabular._stages"}


def run_noting_imports(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return result.stdout, {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with progress("reading") as show:
        show("[bold]trees", 0.5)
    assert ("[bold]trees" in stream.getvalue()) == is_terminal


def test_progress_says_when_it_is_compiling(monkeypatch):
    shown = []
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("rich.progress.Progress.update", lambda *_, aside: shown.append(aside))
    with progress("reading"):
        numba.njit(lambda: 1)()
    assert shown == [" (compiling, on first use only)", ""]


def test_names_cannot_command_the_terminal(capsys):
    say("\x1b[2Jarea\nprice")
    assert capsys.readouterr().out == "\\x1b[2Jarea\nprice\n"


def test_three_groups_are_enough(ogive, houses_csv):
    options = ["-t", "price", "--groups", "state", "--experts", "additive", "-o", "model.ogive"]
    assert ogive("fit", houses_csv, *options).status == 0


def test_fit_names_labels_that_differ_only_in_case(ogive, houses):
    houses.assign(town=["ELY"] * 10 + ["Ely"] * 150).to_csv("towns.csv", index=False)
    result = ogive("fit", "towns.csv", "-t", "price", "--experts", "additive", "-o", "m.ogive")
    assert "has both 'ELY' and 'Ely'" in result.err
