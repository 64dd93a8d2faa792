"""A saved table model is small, and holds no row's features, outcome or rare label."""

import io
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import ogive
from ogive.crossfit import CrossFit, Folds, Training
from ogive.storage import save
from ogive.tabular._experts._additive import AdditiveSplines
from ogive.tabular._experts._forest import ExtraTrees
from ogive.tabular._experts._kernel import ExactProcess, InducedProcess
from ogive.tabular._pooling import pooled

N = 600


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 3)).astype(np.float32)
    y = np.sin(2 * X[:, 0]) * X[:, 1] + 0.1 * rng.normal(size=N)
    return Training(X, y, np.ones(N), Folds.random(N, rng), y)


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    rng, rows = np.random.default_rng(0), np.arange(N)
    X = {
        "client": [f"Client{k // 3}" for k in rows],
        "town": np.where(rows < 4, "Tinyville", rng.choice(["Ely", "Rye"], N)),
        "note": [f"the {k} {'Zebedee' if k < 4 else 'usual'} words of a note" for k in rows],
        "income": rng.lognormal(10, 1, N),
    }
    y = rng.normal(0, 3, N // 3).repeat(3) + np.log(X["income"]) + 0.3 * rng.normal(size=N)
    path = tmp_path_factory.mktemp("people") / "model.ogive"
    ogive.DistributionRegressor().fit(X, y).save(path)
    return X, y, path


def test_rare_labels_and_words_are_neither_stored_nor_shown(people):
    model, content = ogive.load(people[2]), b"".join(members_of(people[2]).values())
    assert model.column_kinds_["note"] == "text"
    for text in (content.decode("latin-1"), f"{model.effects()} {model.summary()}"):
        assert "usual" in text
        assert "Rye" in text
        assert not any(word in text.lower() for word in ("client1", "tinyville", "zebedee"))


def test_rare_labels_still_predict_in_any_spelling(people):
    X, y, path = people
    model = ogive.load(path)
    predicted = model.predict(X)
    assert np.std(predicted - y) < 0.4 * y.std()
    assert_array_equal(model.predict(X | {"client": np.char.upper(X["client"])}), predicted)


def test_no_stored_array_lists_a_column_or_the_outcomes(people):
    X, y, path = people
    for name, content in members_of(path).items():
        if name.endswith(".npy"):
            assert np.isin(np.load(io.BytesIO(content)).ravel(), np.r_[y, X["income"]]).sum() <= 2


@pytest.mark.parametrize("ties", [0, 1, 6])
def test_five_rows_stand_behind_each_pooled_value(ties):
    values = np.sort(np.random.default_rng(0).lognormal(size=203).round(ties))
    shown, counts = np.unique(pooled(values), return_counts=True)
    distinct, repeats = np.unique(values, return_counts=True)
    assert counts.min() >= 5
    assert set(distinct[repeats >= 5]) <= set(shown)
    assert ties < 6 or pooled(values).sum() == pytest.approx(values.sum())


@pytest.mark.parametrize("expert", [ExactProcess, InducedProcess])
def test_no_centre_of_a_kernel_is_a_row(expert, table):
    machine = CrossFit(expert(table)).final()
    rows = table.features * machine.precisions
    spacing = np.median(np.sort(cdist(rows, rows))[:, 1])
    gaps = cdist(rows, machine.centres).min(axis=1)
    assert gaps.min() > 0.01 * spacing
    assert np.median(gaps) > 0.5 * spacing


def test_moving_the_centres_keeps_the_fit(table):
    process, new = ExactProcess(table), table.features[::-1, ::-1] / 2
    exact = process.fit(table.live[1:], table.generator())
    assert_allclose(CrossFit(process).final().predict(new), exact.predict(new), atol=0.03)


def test_trees_and_splines_hold_no_rows_own_number(table):
    forest = CrossFit(ExtraTrees(table)).run().final()
    assert len(forest.outcomes) <= N / 2
    assert not np.isin(forest.outcomes, table.y).any()
    assert not np.isin(forest.cuts, table.features).any()
    assert not np.isin(
        np.hstack(CrossFit(AdditiveSplines(table)).final().knots), table.features
    ).any()


def test_a_forest_takes_four_bytes_a_leaf(table, tmp_path):
    forest = CrossFit(ExtraTrees(table)).run().final()
    save(forest, tmp_path / "forest.ogive")
    assert (tmp_path / "forest.ogive").stat().st_size < 4 * len(forest.draws)
