"""Kinds, labels, numbers and times, read alike from every container."""

import datetime
import subprocess
import sys
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from ogive import columns
from ogive.columns import (
    TableSchema,
    column_kind,
    factorize,
    missing_rows,
    read_labels,
    read_numbers,
    read_times,
)
from ogive.storage._migration._columns import respelt_levels

DAY, HOUR = datetime.date(2024, 3, 1), datetime.timedelta(hours=1)
DENVER = ZoneInfo("America/Denver")
CONTAINERS = {
    "list": list,
    "objects": lambda values: np.array(values, dtype=object),
    "pandas objects": lambda values: pd.Series(values, dtype=object),
    "pandas nullable": lambda values: pd.Series(pd.array(values)),
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
}


@pytest.fixture(params=CONTAINERS.values(), ids=CONTAINERS)
def held(request):
    return request.param


def spelt(labels):
    return [labels.names[code] if code >= 0 else None for code in labels.codes]


@pytest.mark.parametrize(
    ("values", "kind", "read"),
    [
        ([1.5, None, 3.0], "number", [1.5, np.nan, 3]),
        ([1, None, 3], "number", [1, np.nan, 3]),
        ([Decimal("1.5"), None, Decimal("3.0")], "number", [1.5, np.nan, 3]),
        ([HOUR, None, HOUR / 2], "number", [3600, np.nan, 1800]),
        (["-1 days +23:00:00", None, "2 days"], "number", [-3600, np.nan, 172800]),
        ([True, None, False], "boolean", [1, np.nan, 0]),
        (["b ", None, "a"], "category", ["b", None, "a"]),
        ([DAY, None, DAY], "date", [1709251200, np.nan, 1709251200]),
        (["2024-03-01", None, "2024-03-01 01:00"], "date", [1709251200, np.nan, 1709254800]),
        ([datetime.datetime(2024, 3, 1, tzinfo=DENVER), None], "date", [1709276400, np.nan]),
    ],
)
def test_kinds_values_and_gaps(held, values, kind, read):
    schema, (found,) = TableSchema.learn({"c": held(values)})
    assert schema.kinds == [kind]
    for each in found, schema.read({"c": values})[0]:
        assert_array_equal(
            spelt(each) if kind == "category" else getattr(each, "seconds", each), read
        )
    gaps = [value is None for value in values]
    assert missing_rows(held(values)).tolist() == missing_rows(found).tolist() == gaps
    codes, distinct = factorize(held(values))
    assert [distinct[code] is None for code in codes] == gaps


@pytest.mark.parametrize("dtype", [float, int, bool, str, object, "M8[D]", "m8[s]"])
def test_a_masked_entry_is_missing(dtype):
    column = np.ma.array(np.array([1, 1, 0]).astype(dtype), mask=[0, 1, 0])
    (values,) = TableSchema.learn({"c": column})[1]
    assert missing_rows(values).tolist() == [False, True, False]
    assert spelt(read_labels(column, "c"))[1] is None


@pytest.mark.parametrize(
    "values", [["b", None, "a"], [7, None, 6], ["2024-01-02", None, "2024-01-01"]]
)
def test_a_typed_category_stays_one_and_keeps_its_nulls(values):
    frame = pd.DataFrame(
        {"c": pd.Categorical(values).add_categories(["unused"] * (values[0] == "b"))}
    )
    for table in frame, pa.Table.from_pandas(frame):
        schema, (labels,) = TableSchema.learn(table)
        assert (schema.kinds, labels.codes.tolist()) == (["category"], [1, -1, 0])
        assert labels.names == [str(values[2]), str(values[0])]


def test_big_integers_in_a_category_keep_their_digits():
    assert read_labels(pd.Categorical([2**60 + 1, None]), "c").names == [str(2**60 + 1)]


def test_big_integers_keep_their_digits(held):
    big = 2**60 + 1
    assert spelt(read_labels(held([big, None, big + 1]), "c")) == [str(big), None, str(big + 1)]


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["01", "02"], "category"),
        ([1, 2, "4+"], "category"),
        (pd.period_range("2024", periods=2, freq="D"), "date"),
        (pl.Series([1, 2], dtype=pl.Int128), "number"),
        ([1, "NA", 2], "number"),
        ([1.5, "2"], "number"),
        ([f"{k}.5" for k in range(40)] + ["n/a"], "number"),
        ([f"note number {k}" for k in range(40)], "text"),
        ([f"note number {k}" for k in range(40)] * 4, "category"),
        ([[1], [2]] * 2, "category"),
    ],
)
def test_the_kind_of_untyped_values(values, kind):
    assert column_kind(values, "c") == kind


@pytest.mark.parametrize(
    ("levels", "labels"),
    [
        (["Ely", "Rye"], [" ELY", "rye."]),
        (["John's", "1-2"], ["John\u2019s", "1\u20132"]),
        (["01", "02"], [1, 2.0]),
        (["1", "2.5"], ["01", "2.50"]),
        (["False", "True"], [0, 1]),
        (["0", "1"], [False, True]),
        (["0", "1"], ["false", "TRUE"]),
        (["Z\xfcrich", "A 1"], ["Zu\u0308rich", "\uff21\xa01"]),
        (["2024-03-01", "2024-03-02 00:00:00"], [DAY, pd.Timestamp("2024-03-02")]),
        (["AA", "aa"], ["AA", "aa"]),
        (["01", "1"], ["01", "1"]),
    ],
)
def test_labels_match_across_spellings_but_levels_stay_apart(levels, labels):
    assert read_labels(labels, "c").among(levels).tolist() == [0, 1]


def read_as(training, later):
    return TableSchema.learn({"c": training})[0].read({"c": later})[0]


@pytest.mark.parametrize(
    ("recurring", "rare"), [(["lost", "none yet"], [101, 102]), (["1", "2"], ["3+", "other"])]
)
def test_a_batch_of_rare_labels_is_not_taken_for_another_sort(recurring, rare):
    assert read_as(recurring * 5 + rare, rare).among(recurring).tolist() == [3, 3]


def test_new_and_missing_labels():
    assert read_labels(["Aa", " ", "Wem"], "c").among(["AA", "aa"]).tolist() == [3, 2, 3]
    assert read_labels(["other"], "c").among(["1", "2"]).tolist() == [3]
    assert read_labels(["7", "8"], "id").among(["NA", "lost"]).tolist() == [3, 3]
    assert read_labels([9], "c").among(["1", "2"]).tolist() == [3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: read_labels([1], "c").among(["01", "1"]), "'c' holds 1, which could be any"),
        (lambda: read_as(["Ely", "Rye"], [0]), "'c' .* '0', .* another sort: words"),
        (lambda: read_as(["1", "2"], ["Ely", "Rye"]), "another sort: numbers"),
        (lambda: column_kind([1.5, "1,5"], "c"), "'c' mixes numbers .* '1,5'"),
        (lambda: read_numbers(["Ely"], "c"), "'c' must hold a number"),
        (lambda: read_numbers([DAY], "c"), "'c' must hold a number"),
        (lambda: read_times([2024], "c"), "'c' must hold a date"),
        (lambda: read_times(["2024-03-01T00:00Z"], "c", columns.NO_ZONE), "times had none"),
        (lambda: read_times([DAY], "c", columns.MANY_ZONES), "each needs its offset"),
    ],
)
def test_a_mismatch_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def forms(times):
    series = times.to_series()
    objects = [time.astimezone(DENVER) for time in times.to_pydatetime()]
    return series, pl.from_pandas(series), pa.array(series), objects, [t.isoformat() for t in times]


def test_the_training_zone_is_found_in_every_form():
    times = pd.date_range("2024-03-01", "2024-11-09", freq="150min", tz="America/Denver")
    later = pd.date_range("2025-01-01", periods=12, freq="MS", tz="UTC")
    for column in forms(times):
        schema, (found,) = TableSchema.learn({"at": column})
        assert_array_equal(found.instant, times.tz_convert(None))
        assert_array_equal(found.clock, times.tz_localize(None))
        assert_array_equal(
            schema.read({"at": later})[0].clock, later.tz_convert(DENVER).tz_localize(None)
        )


def test_one_instant_is_read_alike_on_the_night_that_the_clocks_go_back():
    times = pd.date_range("2024-11-03", periods=9, freq="30min", tz="America/Denver")
    for column in *forms(times), *forms(times.tz_convert("Asia/Tokyo")):
        found = read_times(column, "at", "America/Denver")
        assert_array_equal(found.instant, times.tz_convert(None))
        assert_array_equal(found.clock, times.tz_localize(None))


def test_a_time_with_no_zone_is_on_the_training_clock():
    clock = pd.to_datetime(["2024-01-01 09:00", "2024-03-10 04:00", "2024-11-03 01:30", None])
    wanted = clock.tz_localize(DENVER, ambiguous=True).tz_convert(None)
    assert_array_equal(read_times(clock, "at", "America/Denver").instant, wanted)


def test_offsets_that_are_fixed_or_from_many_places():
    assert read_times(["2024-01-01T09:00+05:30"], "at").zone == "+05:30"
    assert read_times(pd.to_datetime(["2024-01-01T09:00-03:00"]), "at").zone == "-03:00"
    found = read_times(
        ["2024-01-01T09:00+01:00", "2024-01-01T09:00+09:00", "2024-01-02T09:00Z"], "at"
    )
    assert found.zone == columns.MANY_ZONES
    assert (found.clock_seconds - found.seconds).tolist() == [3600, 32400, 0]


def test_an_ignored_zone_leaves_each_time_on_its_own_clock():
    times = pd.date_range("2024-07-01 09:00", periods=2, freq="h", tz="America/Denver")
    for column in forms(times):
        found = read_times(column, "at", columns.ZONE_IGNORED)
        assert_array_equal([found.instant, found.clock], [times.tz_localize(None)] * 2)


def test_importing_loads_no_large_library():
    script = "import sys, ogive.columns; print({'sklearn', 'pandas', 'duckdb'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_row_reads_alike_alone_and_in_a_long_table(make):
    at = datetime.datetime(2024, 11, 3, 1, 30, fold=1, tzinfo=DENVER)
    values = {"n": 2.5, "flag": True, "town": "Ely", "day": DAY, "at": at, "wait": HOUR}
    table = make({name: [value, None] * 600 for name, value in values.items()})
    schema, whole = TableSchema.learn(table)
    for row in 0, 1:
        for alone, among in zip(schema.read(table[row : row + 1]), whole, strict=True):
            if isinstance(alone, columns.Labels):
                assert spelt(alone) == spelt(among[[row]]) == [["Ely", None][row]]
            else:
                assert_array_equal(*(getattr(v, "instant", v) for v in (alone, among[[row]])))


def test_format_1_levels_of_a_category_of_dates_still_match():
    levels = respelt_levels(["Ely", "1709251200000000000"])
    assert read_labels(pd.Categorical([pd.Timestamp(DAY)]), "c").among(levels).tolist() == [1]


@pytest.mark.parametrize("container", [pa.table, pl.from_pandas])
@pytest.mark.parametrize("n_rows", [2, 20])
def test_bands_and_periods_keep_their_labels_outside_pandas(container, n_rows):
    frame = pd.DataFrame(
        {
            "band": pd.cut(np.arange(n_rows), [0, 5, 30]),
            "year": pd.period_range("2000", periods=n_rows, freq="Y"),
        }
    )
    schema, expected = TableSchema.learn(frame)
    for found, labels in zip(schema.read(container(frame)), expected, strict=True):
        assert_array_equal(found.among(labels.names), labels.among(labels.names))


def test_bands_match_whether_or_not_a_row_is_missing():
    levels = read_labels(pd.cut([20, 50, np.nan], [18, 30, 65]), "age").names
    for later in (pd.cut([20, 50], [18, 30, 65]), ["(18,30]", "(30,65]"]):
        assert read_labels(later, "age").among(levels).tolist() == [0, 1]
    assert read_labels(["[18,30)"], "age").among(levels).tolist() == [3]


def test_durations_as_labels_match_as_frames_and_files_spell_them():
    terms = pd.Series(pd.to_timedelta([1, 30], "h").as_unit("ns"))
    levels = read_labels(terms.astype("category"), "term").names
    for later in (terms.astype(str), terms.astype("int64").astype(str)):
        assert [levels[k] for k in read_labels(later, "term").among(levels)] == levels[::-1]


def test_an_arrow_record_batch_is_a_table():
    schema, _ = TableSchema.learn(pa.record_batch({"a": [1.0, 2.0], "b": [3.0, 4.0]}))
    a, b = schema.read(pa.record_batch({"b": [5.0], "a": [6.0]}))
    assert (a.tolist(), b.tolist()) == ([6.0], [5.0])
