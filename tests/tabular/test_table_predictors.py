"""The fitted parts of a table model, each against its formula in plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ogive.tabular._model import LocalQuantiles
from ogive.tabular._model._encoders import NumberEncoder, phases
from ogive.tabular._predictors import Interactions, PairProducts, Splines, TreeSum


def test_splines_are_broken_lines_that_are_flat_past_their_ends():
    rng = np.random.default_rng(0)
    knots = [np.zeros(1), np.array([-1.0, 0, 0, 1]), np.sort(rng.normal(size=33))]
    heights = [rng.normal(size=len(each)) for each in knots]
    features = np.r_[rng.normal(0, 2, (300, 3)), np.eye(3)].astype(np.float32)
    lines = map(np.interp, features.T[[2, 0, 1]], knots, heights)
    predicted = Splines(0.5, np.array([2, 0, 1]), knots, heights).predict(features)
    assert_allclose(predicted, 0.5 + sum(lines), atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 7, 300, 1100])
def test_trees_add_up_however_many_are_walked_together(n_rows):
    rng, n_pairs = np.random.default_rng(0), 400
    # By turns, a tree that is one leaf, and a fork on the second feature with its two leaves.
    cuts = rng.normal(size=(n_pairs, 4)).astype(np.float32)
    columns, nodes = np.tile(np.int16([-1, 1, -1, -1]), n_pairs), np.arange(4 * n_pairs)
    trees = TreeSum(nodes[nodes % 4 < 2], columns, cuts.ravel(), (nodes + 1).astype(np.int32))
    features = rng.normal(size=(n_rows, 2)).astype(np.float32)
    leaves = np.where(features[:, 1:] > cuts[:, 1], cuts[:, 3], cuts[:, 2]).astype(float)
    assert_allclose(trees.predict(features), (leaves + cuts[:, 0]).sum(axis=1), atol=1e-9)


def test_pairs_that_share_a_feature_each_add_their_own_four_products():
    rng, pairs = np.random.default_rng(0), np.array([[0, 3, 0], [3, 1, 3]])
    features, coef = rng.normal(0, 3, (9, 5)).astype(np.float32), rng.normal(size=(3, 2, 2))
    lines = features / np.sqrt(1 + features.astype(float) ** 2 / 9)
    terms = np.stack([lines, lines**2 - 0.7], axis=2)
    expected = np.einsum("nka,nkb,kab->n", terms[:, pairs[0]], terms[:, pairs[1]], coef)
    flat = Splines(0.0, np.zeros(1, int), [np.zeros(1)], [np.zeros(1)])
    assert_allclose(
        Interactions(flat, PairProducts(pairs), coef.ravel()).predict(features), expected
    )


@pytest.mark.parametrize("anchors", [[0.0], [-1.0, 0.0, 0.5, 2.0]])
def test_local_quantiles_run_straight_between_anchors_and_stay_level_past_them(anchors):
    table = np.random.default_rng(0).normal(size=(len(anchors), 3))
    local, places = LocalQuantiles(np.array(anchors), table), np.arange(-2, 3, 0.25)
    expected = np.array([np.interp(places, anchors, column) for column in table.T])
    assert_allclose(local.at(places), expected.T)
    assert_allclose(local.at(places, places, places**2), (places + places**2 * expected).T)


def test_a_number_is_scaled_within_its_reach_and_marked_if_missing():
    encoder = NumberEncoder(middle=10, unit=2, missing_mark=3, typical=np.empty(0), farthest=5)
    features = encoder.encode(np.array([11, np.nan, 1e300, -50]))
    assert_array_equal(features, [[0.5, 0, 5, -5], [0, 3, 0, 0]])


def test_the_day_of_the_month_and_week_before_1970_and_when_missing():
    days = np.array(["1969-02-28", "2024-03-01", "NaT"], "datetime64[D]")
    seconds = (days - np.datetime64(0, "s")) / np.timedelta64(1, "s") + 3600
    assert_array_equal(phases(seconds, ["month", "week"]), [[27, 0, np.nan], [4, 4, np.nan]])
