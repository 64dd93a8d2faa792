"""On Dask, each row stays with its outcome, its weight and its prediction."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive import ScaledLasso
from ogive._estimator import draw_sample, training_partitions
from ogive._partitions import partitions
from ogive.columns import TableSchema

N = 600
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(N, 12))).add_prefix("x")
TABLE = TABLE.assign(row=np.arange(N), key=np.arange(N) * 7 % 31, y=5 * TABLE.x0 + TABLE.x1 / 9)


def scrambled(rows):
    return rows.sample(frac=1)


REORDERED = {
    "shuffle": lambda rows: rows.shuffle("key"),
    "shuffle and cut": lambda rows: rows.shuffle("key", ignore_index=True).repartition(
        npartitions=9
    ),
    "sort": lambda rows: rows.sort_values("key"),
    "index": lambda rows: rows.set_index("key"),
    "merge": lambda rows: rows.merge(rows[["row"]].repartition(npartitions=5), on="row"),
    "own function": lambda rows: rows.map_partitions(scrambled),
}


@pytest.fixture
def rows():
    return dd.from_pandas(TABLE, npartitions=6)


def computed(parts):
    return dask.compute(*(part.pieces for part in parts))


@pytest.mark.parametrize("reorder", REORDERED.values(), ids=REORDERED)
def test_reordered_rows_keep_their_outcomes_and_weights(rows, reorder):
    rows = reorder(rows)
    found = computed(partitions(rows[["row", "x0"]], y=rows.y, weight=rows.row + 1))
    for X, y, weight in found:
        assert_array_equal(y, TABLE.y[X.row])
        assert_array_equal(weight, X.row + 1)
    assert sum(len(X) for X, _, _ in found) == N


def test_every_pass_meets_shuffled_rows_in_one_order(rows):
    calls = []
    rows = rows.map_partitions(lambda part: calls.append(1) or part, meta=TABLE[:0]).shuffle("key")
    parts = partitions(rows[["row"]], y=rows.y)
    once = len(calls)
    first, second = (pd.concat(X for X, _ in computed(parts)) for _ in range(2))
    assert_array_equal(first, second)
    assert len(calls) == once


def test_outcomes_from_outside_a_shuffle_are_refused_until_it_is_persisted(rows):
    shuffled = rows.shuffle("key")
    for y in shuffled.y.compute(), rows.y, shuffled.y.values:
        with pytest.raises(ValueError, match=r"X and y cannot be paired.*persist"):
            ScaledLasso().fit(shuffled[["x0"]], y)
    kept = shuffled.persist()
    assert_allclose(ScaledLasso().fit(kept[["x0"]], kept.y.compute()).coef_, 5, atol=0.03)


def test_columns_that_are_cut_elsewhere_are_paired_by_position(rows):
    y, weight = rows.y.repartition(npartitions=4), rows.row.to_dask_array().astype(float)
    for X, *others in computed(partitions(rows[["row"]], y=y, w=weight, z=list(range(N)), k=2)):
        assert_array_equal(others[:3], [TABLE.y[X.row], X.row, X.row])
        assert others[3] == 2


def test_a_few_columns_of_parquet(rows, tmp_path):
    rows.to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    model = ScaledLasso().fit(stored[["x0", "x2"]], stored.y)
    assert_allclose(model.coef_, ScaledLasso().fit(TABLE[["x0", "x2"]], TABLE.y).coef_)
    assert_allclose(model.predict(stored[["x0", "x2"]]).compute(), model.predict(TABLE))


@pytest.mark.parametrize("name", ["shuffle and cut", "merge", "sort"])
def test_predictions_line_up_with_their_rows_or_are_refused(rows, name):
    model, rows = ScaledLasso().fit(TABLE[["x0"]], TABLE.y), REORDERED[name](rows)
    with pytest.raises(ValueError, match=r"predictions could not be paired.*persist"):
        model.predict(rows)
    rows = rows.persist()
    assert_allclose(model.predict(rows[["x0"]]).compute(), model.predict(rows.compute()))


def test_numbered_categories_stay_categories_in_a_sample(rows):
    rows = rows.assign(key=(rows.row // 100).astype("category"))
    sample = draw_sample(training_partitions(rows[["key"]], rows.y, None), 2)
    assert TableSchema.learn(sample.X)[0].kinds == ["category"]
