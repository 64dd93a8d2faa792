import io

import numpy as np
import pandas as pd
import pytest

from ogive import ConformalRegressor, DistributionRegressor, HeteroscedasticLasso


def test_a_portfolio_is_priced_and_explained(ogive):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"years": rng.uniform(0, 2, 500), "malus": rng.integers(0, 9, 500)})
    table["claims"] = rng.poisson(table["years"] * (1 + table["malus"]) / 4)
    table.to_csv("policies.csv", index=False)
    pd.DataFrame({"years": [0, 1, 2, 1], "malus": [1, 1, 1, 8]}).to_csv("new.csv", index=False)
    fit = ["fit", "policies.csv", "-t", "claims", "-o", "m.ogive", "--exposure", "years"]
    assert "never falls as 'malus' rises" in ogive(*fit, "--increasing", "malus").out

    out = pd.read_csv(io.StringIO(ogive("predict", "m.ogive", "new.csv", "--explain").out))
    np.testing.assert_allclose(out["mean"][:3], out["mean"][1] * np.arange(3))
    assert out["mean"][3] > 2 * out["mean"][1]
    shares = out[["baseline", "from_years", "from_malus"]]
    np.testing.assert_allclose(shares.sum(axis=1), out["mean"], atol=1e-9)

    assert "both increasing" in ogive(*fit, "--increasing", "malus", "--decreasing", "malus").err
    assert "not among the columns" in ogive(*fit, "--ignore", "years").err


def test_a_tariff_and_a_total_agree_with_the_library(ogive):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"years": rng.uniform(0, 2, 300), "town": rng.choice(["=Ely", "Rye"], 300)}
    )
    counts = rng.poisson(table["years"] * np.where(table["town"] == "Rye", 2, 1))
    model = DistributionRegressor("additive", exposure="years").fit(table, counts)
    model.save("m.ogive")
    table.to_csv("policies.csv", index=False)

    assert "Rye" in ogive("tariff", "m.ogive").out
    assert ogive("tariff", "m.ogive", "-o", "rates.csv").status == 0
    rates = pd.read_csv("rates.csv")
    np.testing.assert_allclose(rates["factor"], model.rating_table().factor)
    assert rates["level"][1] == "'=Ely"

    out = pd.read_csv(io.StringIO(ogive("total", "m.ogive", "policies.csv", "-q", "0.99").out))
    dist = model.predict_distribution(table).total()
    expected = [300, counts.sum(), dist.std(), dist.ppf(0.99), dist.cvar(0.99)]
    np.testing.assert_allclose(out["value"], expected, rtol=1e-5)


@pytest.mark.parametrize("inner", [HeteroscedasticLasso(), DistributionRegressor("additive")])
def test_every_command_gives_a_conformal_models_balanced_means(ogive, inner):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=60)})
    y = np.exp(table["size"] + rng.normal(size=60))
    model = ConformalRegressor(inner).fit(table, y)
    model.save("m.ogive")
    table.assign(cost=y).to_csv("new.csv", index=False)
    predicted = ogive("predict", "m.ogive", "new.csv", "--cvar", "0.9")
    np.testing.assert_allclose(pd.read_csv(io.StringIO(predicted.out))["mean"].sum(), y.sum())
    assert "tails are cautious" in predicted.err

    total = ogive("total", "m.ogive", "new.csv", "--quantiles", "0.01,0.5")
    _, mean, std, lowest, median, *_ = pd.read_csv(io.StringIO(total.out))["value"]
    assert mean == pytest.approx(y.sum())
    assert 0 < lowest < median == pytest.approx(mean, abs=0.3 * std)
    assert "tails are cautious" in total.err

    rmse = np.mean((y - model.predict(table)) ** 2) ** 0.5
    scores = ogive("evaluate", "m.ogive", "new.csv", "-t", "cost").out
    assert float(scores.split("RMSE of the mean")[1].split()[0]) == pytest.approx(rmse, rel=1e-3)


def test_a_table_of_cells_names_its_own_labels(ogive):
    cells = pd.DataFrame({"band": ["young", "middle", "old"] * 3, "years": 1e4})
    cells.assign(deaths=[90, 205, 420, 112, 180, 395, 98, 215, 385]).to_csv("c.csv", index=False)
    terms = ["-t", "deaths", "--exposure", "years", "--experts", "additive"]
    ogive("fit", "c.csv", *terms, "-o", "m.ogive")
    assert "ogive tariff MODEL DATA" in " ".join(ogive("tariff", "m.ogive").err.split())
    ogive("tariff", "m.ogive", "c.csv", "-o", "rates.csv")
    factors = pd.read_csv("rates.csv").set_index("level")["factor"]
    np.testing.assert_allclose(factors[["young", "middle", "old"]], [0.5, 1, 2], rtol=0.03)
