"""A row gets the same answer alone as in a batch, whatever holds it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ogive.columns import TableSchema
from ogive.tabular import DistributionRegressor

LEVELS = [0.05, 0.5, 0.95]
FORMS = [lambda rows: rows, lambda rows: rows.to_dict("list"), lambda rows: rows.to_numpy()]


@pytest.mark.filterwarnings("ignore::ogive.tabular.UnfamiliarRowsWarning")
@pytest.mark.parametrize("kind", ["plain", "rates", "censored"])
def test_one_row_is_predicted_as_in_a_batch(kind):
    rng, n = np.random.default_rng(0), 200
    X = pd.DataFrame({"size": rng.normal(size=n), "years": rng.uniform(0.5, 2, n)})
    X["town"] = rng.choice(["Ely", "Rye", "Wem"], n)
    X["note"] = [f"a {rng.choice(['damp', 'dry'])} house, number {k}" for k in range(n)]
    mean = np.exp(0.5 * X["size"] + (X["town"] == "Ely") + X["note"].str.contains("damp"))
    y = rng.gamma(2, mean * X["years"]) * (rng.random(n) < (0.7 if kind == "plain" else 1))
    model = DistributionRegressor("additive", exposure="years" if kind == "rates" else None)
    model.fit(X, y, event=rng.random(n) < 0.7 if kind == "censored" else None)

    new = X[:40].copy()
    new.loc[1, "size"], new.loc[2, "size"] = np.nan, 50
    new.loc[3, "town"], new.loc[4, "town"], new.loc[5, "note"] = "Hay", None, None
    reasons = model.unfamiliar(new)
    for row, reason in enumerate(["blank", "above", "new", "blank", "blank"], 1):
        assert reason in reasons[row]
    together = model.predict_quantiles(new, LEVELS)
    for form in FORMS:
        alone = [model.predict_quantiles(form(new[row : row + 1]), LEVELS)[0] for row in range(7)]
        assert_allclose(alone, together[:7], rtol=1e-6)
    assert model.predict_quantiles(new[:0], LEVELS).shape == (0, 3)


@pytest.mark.parametrize("n_rows", [1, 100])
@pytest.mark.parametrize(
    ("value", "message"), [(np.inf, "infinity"), ("many", "must hold a number")]
)
def test_a_bad_number_is_named_in_a_table_of_any_length(n_rows, value, message):
    schema, _ = TableSchema.learn({"a": [1.5, 2], "b": [1.5, 2]})
    with pytest.raises(ValueError, match=f"'b' .*{message}"):
        schema.read({"a": [1.0] * n_rows, "b": [value] * n_rows})
