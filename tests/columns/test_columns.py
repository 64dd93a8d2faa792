"""The same table gives the same rows and columns, whichever library holds it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LinearRegression

from ogive._checks import check_sample_weight
from ogive._estimator import check_rows, check_target, numeric_rows
from ogive.columns import (
    TableSchema,
    column_names,
    count_rows,
    factorize,
    is_table,
    native_columns,
    select_columns,
    take_rows,
)
from ogive.distributions import Samples

COLUMNS = {"area": [1.5, None, 3.0], "town": ["Ely", None, "Rye"], "rooms": [4, 5, 6]}


def nullable(columns):
    return pd.DataFrame(columns, index=[2, 0, 1]).convert_dtypes()


@pytest.fixture(params=[dict, pd.DataFrame, nullable, pl.DataFrame, pa.table])
def table(request):
    return request.param(COLUMNS)


def listed(table):
    return [
        [values[code] for code in codes] for codes, values in map(factorize, native_columns(table))
    ]


def test_names_rows_and_values(table):
    assert is_table(table)
    assert (column_names(table), count_rows(table)) == (list(COLUMNS), 3)
    assert listed(table) == list(COLUMNS.values())


@pytest.mark.parametrize("rows", [slice(1, 3), np.array([2, 0, 2]), np.array([], dtype=np.intp)])
def test_rows_are_taken_by_position(table, rows):
    taken = take_rows(table, rows)
    assert type(taken) is type(table)
    assert listed(taken) == [np.array(c, dtype=object)[rows].tolist() for c in COLUMNS.values()]


def test_a_gap_among_listed_labels_stays_a_gap_in_part_of_the_rows():
    assert listed(take_rows({"town": ["Ely", np.nan, "Rye"]}, slice(0, 2))) == [["Ely", None]]


def test_columns_are_selected_by_name(table):
    assert listed(select_columns(table, ["rooms", "area"])) == [[4, 5, 6], [1.5, None, 3.0]]
    with pytest.raises(ValueError, match=r"lacks 1 .*'romos'. Did you mean 'rooms'"):
        select_columns(table, ["area", "romos"])


def test_arrays_have_no_names():
    array = np.arange(6.0).reshape(3, 2)
    assert column_names(array) is None
    assert column_names(pd.DataFrame(array)) == ["x0", "x1"]
    assert count_rows(array.tolist()) == count_rows(sparse.csr_array(array)) == 3
    assert_array_equal(take_rows(sparse.csr_array(array), np.array([2])).toarray(), [[4, 5]])


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, pd.NaT])
def test_every_kind_of_gap_is_none(gap):
    for column in ["a", gap], pd.Series(["a", gap], dtype=object):
        assert listed({"c": column}) == [["a", None]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: column_names(pd.DataFrame([[1, 2]], columns=["a", "a"])), "named 'a'"),
        (lambda: count_rows({"a": [1], "b": [1, 2]}), "differ in length"),
        (lambda: count_rows({"a": 1.5}), "'a' must hold one value for each row"),
        (lambda: count_rows({"a": "Ely"}), "'a' must hold one value for each row"),
        (lambda: count_rows(3.0), "one row for each case"),
        (lambda: factorize(np.ones((2, 2))), "one-dimensional"),
    ],
)
def test_mistakes_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        ([0, 1], [1, 0]),
        ([0, 1], ["1", "0"]),
        ([2020, 2021], [2021, 2020]),
        (["1", "0"], [0, 1]),
        ([("a", 1), ("a", 2)], ["('a', '2')", ("a", 1)]),
        (["Floor area", "b"], ["B ", "floor_area"]),
        (["a", "A"], ["A", "a"]),
    ],
)
def test_reordered_names_of_any_type_are_matched(trained, later):
    schema, _ = TableSchema.learn(pd.DataFrame([[1.0, 2.0]], columns=trained))
    frame = pd.DataFrame([[2.0, 1.0]], columns=later)
    for table in frame, dict(frame.items()):
        assert_array_equal(schema.read(table), [[1], [2]])
        assert listed(select_columns(table, schema.names)) == [[1], [2]]


def test_a_name_that_two_columns_could_have_is_refused():
    with pytest.raises(ValueError, match="'Area' and 'AREA', and either could be 'area'"):
        select_columns({"Area": [1], "AREA": [2]}, ["area"])
    with pytest.raises(ValueError, match=r"lacks 1 .*'A'"):
        select_columns({"a": [1]}, ["a", "A"])


@pytest.mark.parametrize("name", [None, "policy"])
def test_an_index_that_pandas_saved_is_no_column(name):
    frame = pd.DataFrame(COLUMNS, index=pd.Index([7, 3, 4], name=name))
    assert column_names(pa.Table.from_pandas(frame)) == list(COLUMNS)


def test_a_lazy_frame_is_computed():
    lazy = pl.LazyFrame(COLUMNS).filter(pl.col("rooms") > 4)
    assert count_rows(lazy) == 2
    assert listed(select_columns(lazy, ["rooms"])) == [[5, 6]]


@pytest.mark.parametrize(
    "values",
    [
        np.ma.masked_equal([1, -9], -9),
        [1, pd.NA],
        pd.Series([True, None], dtype="boolean"),
        pl.Series([1, None]),
        pa.chunked_array([pa.array([1.0, None]).dictionary_encode()]),
    ],
)
def test_gaps_in_outcomes_and_weights_are_refused(values):
    for check in check_target, check_sample_weight:
        with pytest.raises(ValueError, match="must be finite"):
            check(values, 2)


def test_masks_reach_matrices_and_distributions():
    masked = np.ma.masked_equal([[1.0, 2.0], [3.0, -9.0]], -9)
    with pytest.raises(ValueError, match="'x1' of X is missing"):
        numeric_rows(LinearRegression(), masked, reset=True)
    assert_array_equal(TableSchema.learn(check_rows(masked))[1][1], [2, np.nan])
    for draws in masked, list(masked):
        with pytest.raises(ValueError, match="finite"):
            Samples(draws)
