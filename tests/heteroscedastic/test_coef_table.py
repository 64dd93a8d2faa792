"""Standard errors against their textbook formulas, and their coverage after selection."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from ogive import HeteroscedasticLasso, ScaledLasso, SqrtLasso

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 4)) + 10
Y = X[:, 0] + np.exp(0.5 * X[:, 1] - 5) * rng.normal(size=120)
WEIGHTS, CLUSTERS = rng.uniform(500, 3000, 120), rng.integers(0, 15, 120)


def sandwich(weights, kind):
    """Estimates, standard errors and Satterthwaite's degrees of freedom, the intercept last."""
    A = np.column_stack([X, np.ones(120)]) * np.sqrt(weights)[:, None]
    influences = np.linalg.pinv(A)
    leave, y = np.eye(120) - A @ influences, Y * np.sqrt(weights)
    middle = {
        "independent": np.diag(1 / leave.diagonal()),
        "clusters": np.equal.outer(CLUSTERS, CLUSTERS),
        "lags": np.maximum(1 - np.abs(np.subtract.outer(*np.mgrid[:2, :120][1])) / 4, 0),
    }[kind]
    forms = [leave @ (middle * np.outer(each, each)) @ leave for each in influences]
    variances = [y @ form @ y / form.trace() for form in forms] * np.square(influences).sum(axis=1)
    freedom = [form.trace() ** 2 / np.square(form).sum() for form in forms]
    return influences @ y, np.sqrt(variances), freedom


@pytest.mark.parametrize(
    ("kind", "options"),
    [("independent", {}), ("clusters", {"clusters": CLUSTERS}), ("lags", {"lags": 3})],
)
def test_with_rows_to_spare_it_is_least_squares_with_a_sandwich(kind, options):
    table = SqrtLasso(0.4).fit(X, Y).coef_table(coverage=0.9, **options)
    coef, errors, freedom = sandwich(np.ones(120), kind)
    assert_allclose([table["estimate"], table["std_error"]], [coef, errors])
    assert_allclose(table["df"], freedom, rtol=0.15)
    limits = stats.t.interval(0.9, table["df"], coef, errors)
    assert_allclose([table["lower"], table["upper"]], limits)
    assert_allclose(table["p_value"], 2 * stats.t.sf(np.abs(coef / errors), table["df"]))
    assert pd.DataFrame(table).term[table["selected"]].tolist() == ["x0", "(intercept)"]


def test_a_rare_level_has_the_degrees_of_freedom_of_its_own_rows():
    table = ScaledLasso().fit((np.arange(120) < 3)[:, None] * 1.0, Y).coef_table()
    welch = (1 / 3 + 1 / 117) ** 2 / (1 / 3**2 / 2 + 1 / 117**2 / 116)
    assert table["df"] == pytest.approx([welch, 116], rel=0.02)


def test_a_term_that_rests_on_one_cluster_is_not_taken_for_certain():
    rng, treated = np.random.default_rng(2), (CLUSTERS == 0)[:, None] * 1.0
    model = ScaledLasso().fit(treated, Y)
    nulls = [rng.normal(size=15)[CLUSTERS] + rng.normal(size=120) for _ in range(40)]
    tables = [model.coef_table(treated, y, clusters=CLUSTERS) for y in nulls]
    assert sum(table["p_value"][0] < 0.05 for table in tables) <= 4
    assert np.isnan(model.coef_table(clusters=treated[:, 0])["std_error"]).all()


def test_the_rounding_in_an_exact_fit_is_not_significant():
    p_values = ScaledLasso().fit(X, 2 * X[:, 0]).coef_table()["p_value"]
    assert p_values[0] < 1e-20
    assert p_values[1:].min() > 0.9


def test_a_survey_weight_is_one_draw_and_a_frequency_is_many():
    table = ScaledLasso().fit(X, Y, WEIGHTS).coef_table()
    assert_allclose([table["estimate"], table["std_error"]], sandwich(WEIGHTS, "independent")[:2])
    counts = CLUSTERS % 3
    rows = np.repeat(np.arange(120), counts)
    weighted, repeated = ScaledLasso(weighting="frequency"), ScaledLasso().fit(X[rows], Y[rows])
    for given, same in [(None, None), (CLUSTERS, CLUSTERS[rows])]:
        found = weighted.fit(X, Y, counts).coef_table(clusters=given)
        assert_allclose(found["upper"], repeated.coef_table(clusters=same)["upper"])


def test_learnt_noise_sharpens_the_estimates():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 4))
    y = X[:, 0] + np.exp(X[:, 1]) * rng.normal(size=500)
    ours, plain = (kind().fit(X, y).coef_table() for kind in (HeteroscedasticLasso, ScaledLasso))
    assert (ours["std_error"] < 0.5 * plain["std_error"]).all()


def test_a_confounder_that_selection_misses_does_not_bias_a_wide_table():
    covered, naive = [], []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(100, 150))
        X[:, 1] = 0.8 * X[:, 0] + 0.6 * X[:, 1]
        model = ScaledLasso().fit(X, X[:, 0] + 0.3 * X[:, 1] + rng.normal(size=100))
        table = model.coef_table(terms=["x0", "x1", "x2"])
        covered.append((table["lower"] < [1, 0.3, 0]) & (table["upper"] > [1, 0.3, 0]))
        naive.append(model.coef_[1] == 0)
    assert np.mean(naive) > 0.25
    assert np.mean(covered, axis=0).min() >= 0.87


def test_terms_that_others_determine_have_no_estimate():
    padded = sparse.csr_array(np.column_stack([X, X[:, 1] + X[:, 2], np.zeros(120)]))
    table = ScaledLasso().fit(padded, Y).coef_table()
    assert np.flatnonzero(np.isnan(table["p_value"])).tolist() == [1, 2, 4, 5]
    assert table["std_error"][0] == pytest.approx(sandwich(np.ones(120), "independent")[1][0])


def test_a_copy_holds_no_rows_and_gives_the_same_table_from_them():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(site=np.array(list("pqr"))[CLUSTERS % 3])
    model = HeteroscedasticLasso().fit(frame, Y)
    assert Y.tobytes() not in pickle.dumps(model)
    copy = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="needs the training X and y"):
        copy.coef_table()
    found = copy.coef_table(frame, Y, terms="a", clusters=frame.site)
    assert repr(found) == repr(model.coef_table(terms="a", clusters="site"))
    frame.loc[7, "c"] = 0.0
    with pytest.raises(ValueError, match="have changed"):
        model.coef_table()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"terms": ["x9"]}, "terms has 'x9'"),
        ({"clusters": [1, 2]}, "a label for each of 120 rows"),
        ({"clusters": np.ones(120)}, "at least two labels"),
        ({"clusters": CLUSTERS, "lags": 2}, "not both"),
        ({"lags": -1}, "lags must be"),
        ({"coverage": 95}, "coverage must be"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        ScaledLasso().fit(X, Y).coef_table(**options)
