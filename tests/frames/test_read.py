import datetime
import gzip
import os
import signal
import threading
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ogive.columns import TableSchema
from ogive.frames import TableFileError, open_table, read_many, read_table
from ogive.frames._sources import _csv

CLEAN = """\
state,city,area,garden,sold
06,"Zürich, ZH",1200.5,true,2024-01-31
36,Oslo,,false,2024-02-01
12,NA,80,true,
"""
EXPECTED = {
    "state": np.array(["06", "36", "12"], dtype=object),
    "city": np.array(["Zürich, ZH", "Oslo", "NA"], dtype=object),
    "area": np.array([1200.5, np.nan, 80]),
    "garden": np.array([True, False, True]),
    "sold": np.array(["2024-01-31", "2024-02-01", "NaT"], dtype="datetime64[us]"),
}
SEMICOLONS = CLEAN.replace(",", ";").replace("; ", ", ")
SPELLED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "decimal comma": SEMICOLONS.replace("1200.5", "1.200,5"),
    "spaces": CLEAN.replace(",", ", ").replace(",  ", ", "),
    "title": "Sales,,,,\nExported,2024\n\n" + CLEAN,
    "group names": "Where,,What,,When\n" + CLEAN,
    "empty rows": CLEAN.replace("\n36", "\n\n  \n,,,,\n36") + ",,,,\n\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "separator after each row": CLEAN.replace("\n", ",\n").replace("sold,", "sold"),
    "row labels": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "NA": CLEAN.replace("Oslo,", "Oslo,NA"),
    "spreadsheet error": CLEAN.replace("Oslo,", "Oslo,#DIV/0!"),
    "money": CLEAN.replace("1200.5", '"$1,200.50"').replace("80", "$80"),
    "capitals": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "01/02/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24").replace("2024-02-01", "2/1/24"),
    "month names": CLEAN.replace("2024-01-31", "31 Jan 2024").replace("2024-02-01", "1-Feb-24"),
}


@pytest.fixture(params=["short", "long"])
def read(tmp_path, monkeypatch, request):
    """Read text as a short file is read, and as a long one, whose numbers are cast early."""
    monkeypatch.setattr(_csv, "_LONG_COLUMN_BYTES", 0 if request.param == "long" else 10**9)

    def read(text, *args, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(path, *args, **options)

    return read


def assert_same(table, expected=EXPECTED):
    assert list(table) == list(expected)
    for name, column in expected.items():
        assert_array_equal(table[name], column, strict=True)


@pytest.mark.parametrize("spelling", SPELLED)
def test_every_spelling_gives_the_same_table(read, spelling):
    assert_same(read(SPELLED[spelling]))


def test_gzip(read):
    assert_same(read(gzip.compress(CLEAN.encode()), name="table.CSV.GZ"))


def test_parquet(tmp_path):
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "table.parquet")
    assert_same(read_table(tmp_path / "table.parquet"))


def test_parquet_keeps_its_types_unless_told_otherwise(tmp_path):
    path = tmp_path / "table.parquet"
    columns = {"zip": ["10001", None], "n": [6, None], "flag": [True, None], "many": [[1], [2]]}
    pl.DataFrame(columns).write_parquet(path)
    with open_table(path) as table:
        inferred = table.read(dict.fromkeys(["zip", "n", "flag"]))
        assert inferred["zip"].tolist() == ["10001", None]
        assert inferred["flag"].tolist() == [True, None]
        told = table.read({"zip": "number", "n": "text"})
        assert_array_equal(told["zip"], [10001, np.nan])
        assert told["n"].tolist() == ["6", None]
        with pytest.raises(TableFileError, match=r"'many' .* one value in each cell"):
            table.read({"many": None})
        with pytest.raises(TableFileError, match=r"'n' .* should hold dates"):
            table.read({"n": "date"})


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
def test_a_parquet_file_reads_as_its_frame_does(tmp_path, zone):
    frame = pd.DataFrame(
        {
            "at": pd.to_datetime(["2024-01-31 09:00", "2024-07-31 09:00", None]).tz_localize(zone),
            "wait": pd.to_timedelta([1.5, None, 30], "h"),
            "code": ["1,5", "NA", None],
            "price": [Decimal("1.10"), None, Decimal("2.25")],
            "flag": [True, None, False],
        }
    )
    pl.from_pandas(frame).write_parquet(tmp_path / "polars.parquet")
    frame.assign(zone=pd.Categorical([3, 1, 3])).to_parquet(tmp_path / "pandas.parquet")
    schema, (at, wait, code, price, flag) = TableSchema.learn(frame)
    for path in tmp_path.iterdir():
        table = read_table(path)
        learnt, values = TableSchema.learn({name: table[name] for name in frame})
        assert (learnt.kinds, learnt.zones) == (schema.kinds, schema.zones)
        assert_array_equal([values[0].instant, values[0].clock], [at.instant, at.clock])
        assert_array_equal([values[1], values[3], values[4]], [wait, price, flag])
        assert values[2].names == code.names
    assert read_table(tmp_path / "pandas.parquet")["zone"].tolist() == ["3", "1", "3"]


def test_workbook_with_notes_a_title_and_a_margin(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Sales")
    for row in [
        ["Sales by state"],
        [],
        list(EXPECTED),
        ["06", "Zürich, ZH", 1200.5, True, datetime.date(2024, 1, 31)],
        [36, "Oslo", None, False, datetime.datetime(2024, 2, 1)],
        [12, "NA", "80", True, None],
    ]:
        sheet.append([None, *row])
    book.save(path := tmp_path / "table.xlsx")
    assert_same(read_table(path))
    with pytest.raises(TableFileError, match="Its sheets are 'Sheet', 'Sales'"):
        read_table(path, sheet="sales")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows below the header"),
        ("1,2.5\n3,4\n", "no header"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* fewer fields than the header's 3"),
        ("a,b\n1,2\n3,4\n1,5,6\n7,8\n9,9\n", "Line 4 .* more fields than the header's 2"),
        ("a,b\n1,2\n1,5,6\n", "Line 3 .* more fields than the header's 2"),
        ('a,b\n1,"open\n2,x\n', "Line 2 .* stray quote"),
        ("a,b\n1,2\n3,4\n5,tbd\n", "Column 'b' .* numbers, but data row 3 has 'tbd'"),
        ('a,b\n1,2.5\n2,3.5\n3,"1,5"\n', "Column 'b' .* data row 3 has '1,5'"),
        ('a,b\n1,"1,200"\n2,7\n', "Column 'b' .* '1,200' .* --decimal"),
        ("a;b\n1;1.200\n2;7\n", "Column 'b' .* '1.200' .* --decimal"),
        ("a,b\n1,01/02/2024\n", "Column 'b' .* --dates"),
        ("a,b\n1,2024-01-31\n2,2024-02-30\n", "Column 'b' .* dates, but data row 2"),
        ("a,b\n1,$5\n2,€6\n", r"Column 'b' .* mixes \$ and €"),
        ("a,b\n" + "".join(f"{i},{i}.5 kg\n" for i in range(12)), "Column 'b' .* unit"),
        ("Sales\n\na,b\n" + "1,2\n" * 200 + "3\n", "Line 204 .* fewer fields"),
        ("a,b\n" + "1,2\n" * 200 + "3," + "x" * 2_100_000 + "\n", "Line 202 .* limit"),
        ("a,a\n1,2\n", "2 columns .* named 'a'"),
        ("a,b\n1,Zürich\n".encode("cp1252"), "not UTF-8"),
        (b"a,b\n" + b"1,Oslo\n" * 5000 + b"1,Z\xfcrich\n", "not UTF-8"),
        ("a," * 20_001 + "\n" + "1," * 20_001, "the limit is 20,000"),
        ("a,b\n1," + "x" * 2_000_000, "Line 2 .* limit of 2,000,000 bytes"),
    ],
    ids=range(22),
)
def test_bad_files_name_the_cause(read, text, message):
    with pytest.raises(TableFileError, match=message):
        read(text)


@pytest.mark.parametrize("name", ["table.xlsx", "table.parquet", "table.csv.gz"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(TableFileError, match=f"Cannot read .*{name} as "):
        read(CLEAN, name=name)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('a,b\n"1,200",2.5\n', {}, 1200),
        ("a;b\n1,200;2,5\n", {}, 1.2),
        ("a;b\n1.200;2,5\n", {}, 1200),
        ("a,b\n1.200,2\n", {}, 1.2),
        ("a,b\n1.200,2\n", {"decimal": "comma"}, 1200),
        ('a,b\n"1,200",2\n', {"decimal": "point"}, 1200),
        ('a,b\n"1,5",2\n', {}, 1.5),
        ("a,b\n12.5%,2\n", {}, 0.125),
        ('a,b\n"($1,200.50)",2\n(3),2\n', {}, -1200.5),
        ("a,b\n(12.5%),2\n", {}, -0.125),
        ("a;b\n1.200,5-;2\n-;3\n", {}, -1200.5),
        ("a,b\n1 days 00:00:01.500000,2\n", {}, 86401.5),
        ("a,b\n-1 days +23:00:00,2\n", {}, -3600),
        ("a,b\n012,1\n7,2\n", {}, 12),
        ("a,b\n1_2,1\n3_4,2\n", {}, "1_2"),
        ("a,b\n01/02/2024,2\n", {"dates": "month-first"}, np.datetime64("2024-01-02")),
        ("a,b\n01/02/2024,31/01/2024\n", {}, np.datetime64("2024-02-01")),
        ("a,b\n1/31/2024 2:30 PM,1\n", {}, np.datetime64("2024-01-31T14:30")),
    ],
)
def test_the_rest_of_the_file_or_an_option_settles_a_value(read, text, options, expected):
    assert read(text, **options)["a"][0] == expected


def test_the_last_cell_of_a_long_column_counts(read):
    rows = "a,b\n" + "1.5,2\n" * 3000
    assert read(rows + '"1,200.5",NA\n')["a"][-1] == 1200.5
    with pytest.raises(TableFileError, match="data row 3,001 has 'x'"):
        read(rows + "1.5,x\n")


def test_long_columns_that_repeat_are_read_as_short_ones_are(read, monkeypatch):
    monkeypatch.setattr("ogive.frames._table._BATCH_ROWS", 40)
    header, body = SPELLED["day first"].split("\n", 1)
    rows = f"{header}\n" + body * 20
    assert_same(read(rows), {name: np.tile(column, 20) for name, column in EXPECTED.items()})
    # Most cells are numbers, though most of the distinct ones are not.
    with pytest.raises(TableFileError, match="data row 61 has 'x'"):
        read("a\n" + "1\n" * 60 + "x\ny\n")


@pytest.mark.parametrize("late", ["NA,b", " ,b", "  \n,b", ",\n,b"])
def test_a_late_gap_among_decimals(read, late):
    table = read("a,b\n" + "1.5,a\n" * 150 + late + "\n")
    assert_array_equal(table["a"], [1.5] * 150 + [np.nan])


def test_one_other_digit_among_zeros_and_ones_is_no_truth_value(read):
    with pytest.raises(TableFileError, match="data row 3 has '2'"):
        read("a,b\n1,x\n0,x\n2,x\n", {"a": "boolean"})


def test_stated_kinds_win(read):
    table = read("a,b,c\n1.50,06,yes\n7,12,NO\n", {"A": "text", "b": "number", "c": "boolean"})
    assert [column.tolist() for column in table.values()] == [["1.50", "7"], [6, 12], [True, False]]


def test_a_row_of_totals_is_never_left_out_in_silence(read):
    with pytest.warns(UserWarning, match="last row .* total of 'area'"):
        assert_same(read(CLEAN + "Total,,1280.5,,\n"))


@pytest.mark.parametrize("rows", ["Shell,5\nBP,6\nTotal,7\n", "Shell,0\nBP,1\nTotal,1\n"])
def test_a_last_row_called_total_stays_if_it_is_no_sum(read, rows):
    assert len(read("firm,sales\n" + rows)["firm"]) == 3


def test_numbers_can_still_be_had_as_written(read):
    assert read("a,b\n1.50,2.25\n", {"a": "text"})["a"][0] == "1.50"


def test_a_late_leading_zero_makes_a_column_of_codes(read):
    codes = [*map(str, range(10_000, 13_000)), "02134"]
    assert read("zip\n" + "\n".join(codes))["zip"].tolist() == codes


def test_times_keep_their_offsets(read):
    times = ["2024-01-31 09:00:00-07:00", "2024-07-31T09:00:00.5-0600", "2024-07-31 09:00Z"]
    found = read("at,n\n" + "".join(f"{time},1\n" for time in [*times, "NA"]))["at"]
    assert [str(time) for time in found] == [
        *(str(datetime.datetime.fromisoformat(time)) for time in times),
        "None",
    ]


def test_a_workbook_s_typed_cells_keep_their_values_among_text(tmp_path):
    book, day = openpyxl.Workbook(), datetime.date(2024, 2, 1)
    for row in [
        ["typed", "mixed", "day", "label", "wait"],
        [1.234, 1.234, day, 1.5, datetime.timedelta(hours=30)],
        [2.345, "2,25", "31/01/2024", "A", None],
        [None, "1.200", "03/02/2024", "B", datetime.timedelta(minutes=1)],
    ]:
        book.active.append(row)
    book.save(tmp_path / "table.xlsx")
    expected = {
        "typed": np.array([1.234, 2.345, np.nan]),
        "mixed": np.array([1.234, 2.25, 1200]),
        "day": np.array(["2024-02-01", "2024-01-31", "2024-02-03"], "datetime64[us]"),
        "label": np.array(["1.5", "A", "B"], object),
        "wait": np.array([1800, "NaT", 1], "timedelta64[m]").astype("timedelta64[us]"),
    }
    assert_same(read_table(tmp_path / "table.xlsx"), expected)


@pytest.mark.parametrize("index", [pd.Index([7, 3]), pd.Index(["x", "y"], name="key")])
def test_an_index_that_pandas_saved_is_no_column(tmp_path, index):
    pd.DataFrame({"a": [1, 2]}, index).to_parquet(path := tmp_path / "table.parquet")
    assert list(read_table(path)) == ["a"]
    if index.name:
        assert read_table(path, {"key": "text"})["key"].tolist() == ["x", "y"]


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz", "table.parquet", "table.xlsx"])
def test_standard_input_in_any_format(tmp_path, monkeypatch, name):
    frame, path = pd.DataFrame(EXPECTED), tmp_path / name
    write = {".parquet": frame.to_parquet, ".xlsx": frame.to_excel}.get(path.suffix, frame.to_csv)
    write(path)
    with path.open(encoding="utf-8") as file:
        monkeypatch.setattr("sys.stdin", file)
        assert_same(read_table("-"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CLEAN.encode()], daemon=True).start()
    assert_same(read_table(pipe))


def test_many_files_are_stacked_and_a_bad_one_stops_no_other(tmp_path):
    for n in range(6):
        frame = pd.DataFrame({"place": ["06", "Total"], "value": [n + 0.5, n + 0.5]})
        frame.to_csv(tmp_path / f"{n}.csv", index=False)
        frame.to_parquet(tmp_path / f"{n}.parquet")
    (tmp_path / "2.csv").write_text("place,value\n06\n")
    (tmp_path / "3.parquet").write_text("not Parquet")

    def rows(table):
        codes, places = table.read_coded({"place": "text"})["place"]
        assert places.tolist() == ["06", "Total"]
        values = table.read({"value": "number"})["value"]
        return list(zip(table.file_of_rows(), places[codes], values, strict=True))

    results = list(read_many(sorted(tmp_path.iterdir()), rows))
    bad = {files[0].name for files, result in results if isinstance(result, ValueError)}
    assert bad == {"2.csv", "3.parquet"}
    assert max(len(files) for files, _ in results) == 5
    good = [(f[i], *rest) for f, result in results if f[0].name not in bad for i, *rest in result]
    assert sorted(good) == [
        (path, place, int(path.stem) + 0.5)
        for path in sorted(tmp_path.iterdir())
        if path.name not in bad
        for place in ("06", "Total")
    ]


def test_paths_are_not_globs_and_names_are_not_sql(read, tmp_path):
    (tmp_path / "x=1").mkdir()
    read("a\n2\n", name="x=1/it's 1.csv")
    name = "a'); DROP TABLE t1; --"
    table = read(f'{name},"b""",B,b\n1,2,3,4\n', name="x=1/it's [1]*.csv")
    assert_same(table, {key: np.array([i + 1.0]) for i, key in enumerate([name, 'b"', "B", "b"])})


def test_batches_cover_the_file_in_order(tmp_path):
    n_rows = 250_000
    pl.DataFrame({"row": range(n_rows)}).write_csv(path := tmp_path / "long.csv")
    with open_table(path) as table:
        batches = [batch["row"] for batch in table.batches({"row": None})]
    assert len(batches) == 3
    assert_array_equal(np.concatenate(batches), np.arange(n_rows, dtype=float), strict=True)


def test_ctrl_c_during_a_query_stays_an_interrupt(tmp_path):
    (path := tmp_path / "table.csv").write_text(CLEAN, encoding="utf-8")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)

    def read_slowly():
        with open_table(path) as table:
            timer = threading.Timer(0.03, signal.raise_signal, [signal.SIGINT])
            timer.start()
            table.database.connection.execute("SELECT sum(hash(range)) FROM range(200000000)")
            timer.join()

    try:
        with pytest.raises(KeyboardInterrupt):
            read_slowly()
    finally:
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_each_column_of_a_wide_table_is_read_as_it_is_in_a_narrow_one(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "code": ["06", "36", "12"],
            "label": [" x", None, "NA"],
            "money": ["$1,200.50", None, "$80"],
            "whole": [2**53 + 2, 0, -4],
            "decimal": [0.25, np.nan, 1e-9],
            "truth": [True, False, True],
            "gappy truth": [True, None, False],
            "day": pd.to_datetime(["2024-01-31", None, "2024-02-01"]),
        }
    )

    def read_back(frame):
        path = tmp_path / f"table{suffix}"
        (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)
        return read_table(path)

    narrow = read_back(frame)
    turns = [np.roll(range(3), copy) for copy in range(110)]
    copies = [frame.iloc[rows].reset_index(drop=True) for rows in turns]
    wide = read_back(pd.concat([each.add_suffix(f" {i}") for i, each in enumerate(copies)], axis=1))
    expected = {
        f"{name} {i}": narrow[name][rows] for i, rows in enumerate(turns) for name in narrow
    }
    assert list(wide) == list(expected)
    for name, column in expected.items():
        assert_array_equal(wide[name], column, strict=True)


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(np.arange(40) / 8),
        pd.Categorical(np.arange(40, dtype="float32") / 10),
        pd.Categorical(pd.date_range("2024-01-01", periods=40)),
        pd.Categorical(pd.date_range("2024-01-01", periods=40).astype(str)),
        pd.period_range("1990", periods=40, freq="Y"),
        pd.period_range("2024", periods=40, freq="D"),
        pd.interval_range(0.0, 40.0),
    ],
    ids=["floats", "float32", "dates", "iso", "years", "days", "intervals"],
)
def test_parquet_and_arrow_read_as_the_frame_does(tmp_path, column):
    frame = pd.DataFrame({"c": column}).reindex(range(41))
    frame.to_parquet(tmp_path / "t.parquet")
    schema, [expected] = TableSchema.learn(frame)
    for table in (read_table(tmp_path / "t.parquet"), pa.table(frame)):
        assert TableSchema.learn(table)[0].kinds == schema.kinds
        [found] = schema.read(table)
        if schema.kinds == ["date"]:
            assert_array_equal(found.instant, expected.instant)
        else:
            assert_array_equal(found.among(expected.names), expected.among(expected.names))


def test_a_named_index_of_periods_can_be_asked_for(tmp_path):
    months = pd.period_range("2024-01", periods=2, freq="M", name="month")
    pd.DataFrame({"x": [1, 2]}, months).to_parquet(tmp_path / "t.parquet")
    assert list(read_table(tmp_path / "t.parquet", {"month": "text"})["month"]) == [
        "2024-01",
        "2024-02",
    ]
