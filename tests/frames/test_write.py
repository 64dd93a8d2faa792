import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from ogive.frames import TableFileError, open_table, read_table, write_beside, write_table

COLUMNS = {
    'a "b", c': np.array(["06", None, 'two\nlines, "quoted"'], dtype=object),
    "fixed.width": np.array(["x", "yy", "z"]),
    "number": np.array([0.1 + 0.2, np.nan, -1e-300]),
    "flag": np.array([True, False, True]),
    "day": np.array(["2024-01-31", "NaT", "1969-12-31"], dtype="datetime64[D]"),
}


@pytest.mark.parametrize("suffix", [".csv", ".TSV", ".parquet"])
def test_round_trip(tmp_path, suffix):
    write_table(COLUMNS, path := tmp_path / f"it's [1]{suffix}")
    table = read_table(path)
    assert list(table) == list(COLUMNS)
    for name, column in COLUMNS.items():
        assert_array_equal(table[name], column)


def test_days_whole_numbers_and_masks_keep_their_meaning(tmp_path):
    columns = {
        "day": COLUMNS["day"][:2],
        "n": np.ma.masked_equal(np.array([1, -9], np.int32), -9),
        "note": np.array([None, None]),
    }
    write_table(columns, tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert written.dtypes == [pl.Date, pl.Int32, pl.String]
    assert written["n"].to_list() == [1, None]


def test_no_text_in_a_csv_is_a_formula(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+A1", "-1+2", " =1", "\t=1", "-1.5", "a=b"]
    write_table({"=1+1": np.array(texts), "n": -np.ones(8)}, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=1+1", "n"]
    assert rows == [[f"'{text}", "-1.0"] for text in texts[:6]] + [[t, "-1.0"] for t in texts[6:]]
    write_table({"=1+1": np.array(texts)}, tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["=1+1"].to_list() == texts


def test_carried_columns_keep_their_type_and_their_rows(tmp_path):
    ids = 2**60 + np.arange(150_000)
    pl.DataFrame({"x": ids % 1000, "id": ids}).write_parquet(tmp_path / "in.parquet")
    with open_table(tmp_path / "in.parquet") as table:
        doubled = ([2 * batch["x"]] for batch in table.batches({"x": None}))
        write_beside(table, ["id"], ["twice"], doubled, tmp_path / "out.parquet")
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert_array_equal(written["id"].to_numpy(), ids, strict=True)
    assert_array_equal(written["twice"], 2 * (ids % 1000))


def test_unknown_formats_and_clashing_names_are_refused(tmp_path):
    with pytest.raises(TableFileError, match=r"must end in \.csv"):
        write_table(COLUMNS, tmp_path / "out.xlsx")
    with pytest.raises(TableFileError, match="2 columns named 'mean'"):
        write_table({"Mean": np.ones(1), "mean": np.ones(1)}, tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())


def test_a_frame_is_refused_by_name(tmp_path):
    with pytest.raises(TypeError, match="dict of columns, not a DataFrame"):
        write_table(pd.DataFrame({"a": [1.0]}), tmp_path / "out.csv")


def test_no_frame_library_is_needed(tmp_path):
    script = """
import sys
sys.modules.update(pandas=None, polars=None)
import numpy as np
from ogive.frames import read_table, write_table
day = np.array(["2024-01-31"], "datetime64[D]")
for path in ("t.csv", "t.parquet"):
    write_table({"a": np.array(["x"]), "b": np.ones(1), "c": day}, path)
    assert [column[0] for column in read_table(path).values()] == ["x", 1, day[0]]
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["out.arrow", "out.gzip.parquet"])
def test_arrow_and_compressed_parquet_keep_their_types(tmp_path, name):
    days = np.array(["2025-01-04", "NaT"], "datetime64[D]")
    write_table({"code": np.array(["06", None]), "day": days}, tmp_path / name)
    table = read_table(tmp_path / name)
    assert table["code"].tolist() == ["06", None]
    np.testing.assert_array_equal(table["day"], days)
