"""Folds keep groups apart and time in order, at every stage."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, ShuffleSplit, TimeSeriesSplit

from ogive.crossfit import Folds, blocked_folds, make_folds


def given(cv, n_rows, groups=None):
    return Folds.given(make_folds(cv, np.zeros(n_rows), groups), n_rows, groups)


def every_split(folds):
    """(training rows, test rows) of the encoders, the experts and the later stages."""
    rng = np.random.default_rng(0)
    first = folds.affordable(np.ones(len(folds.units), dtype=bool), rng)
    later = [(first.tested[a], first.tested[b]) for a, b in first.next_stage(rng).pairs]
    assert len(later) >= 2
    return [*folds.covering(rng), *first.pairs, *later]


@pytest.mark.parametrize("n_rows", [60, 30_000])
@pytest.mark.parametrize(
    "cv",
    [
        TimeSeriesSplit(),
        TimeSeriesSplit(2),
        TimeSeriesSplit(3, gap=4, max_train_size=9),
        [(range(40), range(40, 60))],
    ],
)
def test_no_stage_trains_on_a_later_row(cv, n_rows):
    assert all(train.max() < test.min() for train, test in every_split(given(cv, n_rows)))


def test_years_stay_in_order_when_the_rows_are_not_sorted_by_them():
    year = np.tile(np.arange(5), 20)
    cv = [(np.flatnonzero(year < k), np.flatnonzero(year == k)) for k in range(1, 5)]
    assert all(year[a].max() <= year[b].min() for a, b in every_split(given(cv, 100)))


@pytest.mark.parametrize(
    "cv", [5, GroupKFold(2), GroupShuffleSplit(1, test_size=0.4, random_state=0)]
)
def test_no_stage_parts_a_group(cv):
    groups = np.random.default_rng(0).integers(30, size=300)
    for train, test in every_split(given(cv, 300, groups)):
        assert not set(groups[train]) & set(groups[test])


def test_a_row_is_tested_once_and_never_by_a_fold_that_trains_on_it():
    folds = given(ShuffleSplit(10, test_size=0.3, random_state=0), 50)
    assert len(set(folds.tested)) == len(folds.tested)
    with pytest.raises(ValueError, match="2 rows in both the train and the test set"):
        given([(range(6), range(4, 10))], 10)


def test_a_large_table_gets_fewer_folds_and_a_rare_outcome_gets_them_back():
    folds = Folds.random(200_000, np.random.default_rng(0))
    every, rare = (
        folds.affordable(np.arange(200_000) % k == 0, np.random.default_rng(1)) for k in (1, 20)
    )
    assert (len(every.pairs), len(every.tested), len(every.pairs[0][0])) == (1, 12_000, 188_000)
    assert len(rare.pairs) == 5
    assert set(every.tested) <= set(rare.pairs[0][1])


def test_out_of_fold_answers_come_in_the_order_of_the_rows():
    folds = given(TimeSeriesSplit(3), 8)
    assert_array_equal(
        folds.out_of_fold(lambda fold, rows: 10 * rows + len(folds.train(fold))),
        [2, 12, 22, 32, 44, 54, 66, 76],
    )


def test_groups_stay_whole_and_every_row_is_tested_once():
    groups = np.random.default_rng(0).choice(list("abcdefg"), 60)
    folds = make_folds(3, np.zeros(60), groups)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(60))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)


@pytest.mark.parametrize(
    ("cv", "message"),
    [([([0], [9])], "names row 9"), ([([], [1])], "needs training rows"), (iter([]), "no folds")],
)
def test_bad_folds_are_named(cv, message):
    with pytest.raises(ValueError, match=message):
        make_folds(cv, np.zeros(4))


def test_folds_keep_ties_together_and_leave_a_gap():
    times = np.repeat(np.arange(12), 3)
    folds = blocked_folds(times, 3, gap=1)
    assert [(set(times[a]), set(times[b]), len(b)) for a, b in folds] == [
        ({5, 6, 7, 8, 9, 10, 11}, {0, 1, 2, 3}, 12),
        ({0, 1, 2, 9, 10, 11}, {4, 5, 6, 7}, 12),
        ({0, 1, 2, 3, 4, 5, 6}, {8, 9, 10, 11}, 12),
    ]
    assert blocked_folds(times, 3, gap=4) == []
