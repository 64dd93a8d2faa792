"""Save a small fitted model of each kind, with its input and its predictions.

    python tools/make_model_fixtures.py [NAME ...]

The tests check that these files go on loading and predicting the same. They go to the folder of the
format that the imported ogive writes, so run this at a release. No file is ever replaced.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

import ogive
from ogive import bases, heteroscedastic, measures, pooling, storage
from ogive import distributions as families
from ogive.distributions import Normal, Quantiles, StudentT, stack

FOLDER = Path(__file__).parents[1] / "tests" / "fixtures" / f"format_{storage.FORMAT}"
LEVELS = [0.05, 0.5, 0.95]
ROWS, KEPT_ROWS = 120, 6


def cases() -> dict[str, tuple]:
    """By name: an estimator, and its X and y. Between them they use most built-in parts."""
    random = np.random.default_rng(0)
    X, noise = random.normal(size=(ROWS, 3)), random.normal(size=ROWS)
    y = 2 * X[:, 0] + np.exp(0.8 * X[:, 1]) * noise
    table = {
        "size": X[:, 0],
        "age": X[:, 1],
        "town": random.choice(np.array(["Ely", "Rye", "Looe"], dtype=object), ROWS),
        "garden": X[:, 2] > 0,
        "day": np.datetime64("2024-01-01") + 3 * np.arange(ROWS),
    }
    words = [f"word{k}" for k in range(12)]
    messy = table | {
        "note": np.array([" ".join(random.choice(words, 6)) for _ in y], dtype=object),
        "age": np.where(random.random(ROWS) < 0.1, np.nan, X[:, 1]),
        "street": np.array([f"street {k}" for k in random.integers(50, size=ROWS)], dtype=object),
    }
    bent = np.sin(2 * X[:, 0]) * X[:, 2] + (X[:, 1] > 0) + (table["town"] == "Rye") + 0.1 * noise
    counts = random.poisson(np.exp(1 + 0.5 * X[:, 0]))
    members = stack([Normal(2 * X[:, 0], 1.0), StudentT(4, X[:, 0], 2.0), Normal(0.0, 3.0)], -1)
    forecasts = Quantiles([0.1, 0.5, 0.9], members.quantiles([0.1, 0.5, 0.9]))
    grid = bases.LocationScaleGrid([-2, 0, 2], [1, 3], StudentT(5))
    volatility = [
        heteroscedastic.HatVolatility("age"),
        heteroscedastic.BlockVolatility("town"),
        heteroscedastic.PeriodicVolatility("day", 90, harmonics=1),
    ]
    history = {"ds": table["day"], "y": np.cumsum(y), "visits": np.roll(y, -1)}
    constant_noise = [
        "WeightedLasso",
        "DantzigSelector",
        "ScaledLasso",
        "SqrtLasso",
        "ScaledDantzig",
    ]
    return {
        "DistributionRegressor": (ogive.DistributionRegressor(), messy, np.exp(bent)),
        "DistributionRegressor-additive": (ogive.DistributionRegressor("additive"), messy, counts),
        "DistributionRegressor-trees": (ogive.DistributionRegressor(), *_boxes()),
        "DistributionRegressor-constant": (ogive.DistributionRegressor(), X[:4], y[:4]),
        "DistributionRegressor-supplied": (
            ogive.DistributionRegressor(["additive", ogive.HeteroscedasticLasso()]),
            X,
            y,
        ),
        "CDFMixture": (ogive.CDFMixture(), X, y),
        "CDFMixture-precomputed": (ogive.CDFMixture(bases.Precomputed()), members, y),
        "CDFLasso": (ogive.CDFLasso(grid, measures.Gaussian(0, 4), cv=KFold(3)), X, y),
        "CDFElasticNet": (ogive.CDFElasticNet(grid, measures.Uniform(-9, 9), 0.01), X, y),
        "CDFDantzig": (ogive.CDFDantzig(grid, measures.Discrete(np.arange(-6, 7)), 0.01), X, y),
        "CDFRidge": (ogive.CDFRidge(grid, penalty=0.01), X, y),
        "HeteroscedasticLasso": (ogive.HeteroscedasticLasso(), table, y),
        "HeteroscedasticLasso-dictionaries": (
            ogive.HeteroscedasticLasso(volatility=volatility, dictionary="additive"),
            table,
            y,
        ),
        "HeteroscedasticLasso-additive": (
            ogive.HeteroscedasticLasso(dictionary=heteroscedastic.Additive(4)),
            X,
            bent,
        ),
        "HeteroscedasticLasso-pairwise": (
            ogive.HeteroscedasticLasso(dictionary=heteroscedastic.Pairwise(4, 2)),
            X,
            bent,
        ),
        "HeteroscedasticDantzig": (ogive.HeteroscedasticDantzig(mean="ratio"), X, y),
        "DiffusionLasso": (ogive.DiffusionLasso(), X, np.cumsum(y) - y),
        **{name: (getattr(ogive, name)(), X, y) for name in constant_noise},
        "ConformalRegressor": (ogive.ConformalRegressor(ogive.ScaledLasso(), by="town"), table, y),
        "Forecaster": (ogive.Forecaster(horizon=3, past="visits", max_rows=300), history, None),
        "ForecastPool": (ogive.ForecastPool(), forecasts, y),
    }


def _boxes() -> tuple[np.ndarray, np.ndarray]:
    """Counts that step with several columns at once, on which trees do best."""
    random = np.random.default_rng(0)
    X = random.random((ROWS, 4))
    a, b, c, d = X.T
    trials = 1 + 20 * ((a > 0.4) & (b > 0.3) & (c > 0.3)) + 10 * ((a < 0.4) & (d > 0.5))
    return X, random.binomial(trials, 0.9)


def fitted(estimator, X, y) -> dict:
    """The fixture of a fit, with the first few rows."""
    if y is None:  # a forecaster, which predicts the steps after its history
        return predictions(estimator.fit(X), None)
    rows = {k: v[:KEPT_ROWS] for k, v in X.items()} if isinstance(X, dict) else X[:KEPT_ROWS]
    return predictions(estimator.fit(X, y), rows)


def predictions(model, rows) -> dict:
    """What a fixture holds: the model, a few rows, and the quantiles that it predicts for them."""
    quantiles = model.predict_distribution(rows).quantiles(LEVELS)
    return {"model": model, "X": rows, "levels": LEVELS, "quantiles": quantiles}


def network() -> dict:
    """Enough rows for a network to be tried, and a ridge across the columns, on which it wins."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1600, 8))
    y = np.abs(X.sum(axis=1)) + np.abs(X[:, ::2].sum(axis=1)) + 0.05 * random.normal(size=len(X))
    return fitted(ogive.DistributionRegressor(), X, y)


def priced(experts: str, in_money: bool) -> dict:
    """Claims that are proportional to an exposure, which is column 0."""
    random = np.random.default_rng(0)
    X = random.uniform(0.1, 2, (4 * ROWS, 3))
    counts = random.poisson(X[:, 0] * np.exp(X[:, 1] * X[:, 2] / 2 - 1))
    y = random.gamma(2 * counts, 500) if in_money else counts
    return fitted(ogive.DistributionRegressor(experts, exposure=0, monotone={1: 1}), X, y)


def monotone() -> dict:
    """A monotone effect with no exposure."""
    _, X, y = cases()["CDFMixture"]
    return fitted(ogive.DistributionRegressor(monotone={0: 1}), X, y)


def seasonal() -> dict:
    """Four years of weeks with a yearly season, and weeks after them to predict."""
    weeks = np.arange(208 + KEPT_ROWS)
    days, noise = np.datetime64("2020-01-06") + 7 * weeks, np.random.default_rng(0).normal(size=208)
    y = 9 * (weeks[:208] % 52 == 2) + noise.cumsum() / 3 + noise[::-1]
    model = ogive.DistributionRegressor().fit({"day": days[:208]}, y)
    return predictions(model, {"day": days[208:]})


def pool_of_points() -> dict:
    """Point forecasts, which the pool turns into distributions by their past errors."""
    _, X, y = cases()["CDFMixture"]
    return fitted(ogive.ForecastPool(), 2 * X, y)


def censored(estimator, follow_up: float) -> dict:
    """Times to an event, of about 1. Each row is followed for `follow_up` on average."""
    random = np.random.default_rng(0)
    X = random.normal(size=(4 * ROWS, 3))
    life = np.exp(np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2) * random.weibull(2, len(X))
    end = random.exponential(follow_up, len(X))
    return predictions(estimator.fit(X, np.minimum(life, end), event=life <= end), X[:KEPT_ROWS])


def unsaved_splitter() -> dict:
    """A model whose `cv` option was a generator, which no file can hold."""
    _, X, y = cases()["CDFMixture"]
    return fitted(ogive.CDFMixture(cv=KFold(3).split(X)), X, y)


def from_command_line() -> dict:
    """A model of `ogive fit`, which also records the target, the ids and the labels."""
    _, table, y = cases()["HeteroscedasticLasso"]
    with tempfile.TemporaryDirectory() as folder:
        data, output = f"{folder}/houses.csv", f"{folder}/houses.ogive"
        pd.DataFrame(table | {"ref": np.arange(ROWS), "price": y}).to_csv(data, index=False)
        options = ["--target", "price", "--id", "ref", "--experts", "additive", "-o", output]
        subprocess.run([sys.executable, "-m", "ogive", "fit", data, *options], check=True)
        return predictions(ogive.load(output), {k: v[:KEPT_ROWS] for k, v in table.items()})


def pool_of_long_tables() -> dict:
    """A pool with labelled tasks, dated rounds and the truth."""
    random = np.random.default_rng(0)
    weeks, places = np.datetime64("2025-01-04") + 7 * np.arange(7), ["06", "US"]
    truth = pd.DataFrame(
        [(week, place, random.uniform(150, 300)) for week in weeks for place in places],
        columns=["target_end_date", "location", "observation"],
    )
    rows = [
        (name, week - pd.Timedelta(days=7), 1, week, place, "quantile", level, value)
        for name, bias, spread in [("good", 0, 10), ("wide", 0, 30), ("high", 25, 10)]
        for week, place, seen in truth.itertuples(index=False)
        for forecast in [Normal(seen + bias + random.normal(0, 10), spread)]
        for level, value in zip(LEVELS, forecast.quantiles(LEVELS), strict=True)
    ]
    names = "model_id reference_date horizon target_end_date location output_type output_type_id"
    table = pd.DataFrame(rows, columns=[*names.split(), "value"])
    is_last = table["target_end_date"] == weeks[-1]
    model = ogive.ForecastPool(scale="log").fit(table[~is_last], truth)
    return predictions(model, pooling.Forecasts.from_table(table[is_last]))


def batches() -> dict:
    """A batch of every family, some with shared parameters, and what each of them says."""
    loc, scale = np.array([-1.0, 0.5, 2.0]), np.array([[0.5], [2.0]])
    draws = np.random.default_rng(0).normal(size=(3, 7))
    estimator, X, counts = cases()["DistributionRegressor-additive"]
    unlike = stack([Normal(loc), families.Poisson(2.0), families.Samples(draws)], -1)
    by_name = {
        "Normal": Normal(loc, scale),
        "single": Normal(1.0, 2.0),
        "broadcast": Normal(loc).broadcast_to((4, 3)),
        "Logistic": families.Logistic(loc, scale),
        "Laplace": families.Laplace(loc, scale),
        "StudentT": StudentT([3, 5, 30], loc, scale),
        "Gamma": families.Gamma([0.5, 2, 9], scale),
        "LogNormal": families.LogNormal(loc, scale),
        "Poisson": families.Poisson([0.5, 4]),
        "NegativeBinomial": families.NegativeBinomial([0.5, 4], scale),
        "Bernoulli": families.Bernoulli([0.2, 0.7]),
        "Samples": families.Samples(draws, np.arange(1, 8)),
        "Quantiles": Quantiles([0.1, 0.5, 0.9], np.sort(draws[:, :3])),
        "LocationScale": families.LocationScale(families.Gamma(2.0), loc, scale),
        "Censored": families.Censored(Normal(loc), 0, 2),
        "Rounded": families.Rounded(Normal(loc), [-1, 0, 0.5, 3]),
        "Joined": unlike,
        "Mixture": families.Mixture(unlike, [1, 2, 3]),
        "histogram": pooling.histogram([0, 1, 3], [[0.5, 0.5], [0.1, 0.9]]),
        "rounded": estimator.fit(X, counts).predict_distribution({k: v[:3] for k, v in X.items()}),
    }
    return {
        "batches": by_name,
        "levels": LEVELS,
        "quantiles": {name: batch.quantiles(LEVELS) for name, batch in by_name.items()},
        "means": {name: batch.mean() for name, batch in by_name.items()},
    }


def all_measures() -> dict:
    """Every measure, and the loss under it of a fit to `X` and `y` with this `basis`."""
    _, X, y = cases()["CDFMixture"]
    basis = bases.LocationScaleGrid([-2, 0, 2], [1, 3])
    every = [
        measures.Lebesgue(),
        measures.Uniform(-3, 4.5),
        measures.Gaussian(1, 2.5),
        measures.Discrete([2, -1, 0], [1, 2, 3]),
        measures.UpperTail(1.0, 0.5),
        measures.LowerTail(-1),
    ]
    losses = [ogive.CDFMixture(basis, each, shrinkage=0).fit(X, y).loss_ for each in every]
    return {"measures": every, "basis": basis, "X": X, "y": y, "losses": losses}


def main() -> None:
    known = {name: partial(fitted, *case) for name, case in cases().items()} | {
        "DistributionRegressor-network": network,
        "DistributionRegressor-command": from_command_line,
        "DistributionRegressor-counts": partial(priced, "additive", in_money=False),
        "DistributionRegressor-amounts": partial(priced, "auto", in_money=True),
        "DistributionRegressor-monotone": monotone,
        "DistributionRegressor-censored": partial(censored, ogive.DistributionRegressor(), 2.5),
        "DistributionRegressor-few-censored": partial(censored, ogive.DistributionRegressor(), 50),
        "DistributionRegressor-seasonal": seasonal,
        "CDFMixture-censored": partial(censored, ogive.CDFMixture(), 2.5),
        "CDFMixture-generator": unsaved_splitter,
        "ForecastPool-tables": pool_of_long_tables,
        "ForecastPool-points": pool_of_points,
        "distributions": batches,
        "measures": all_measures,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or list(known)
    if unknown := set(names) - set(known):
        parser.error(f"unknown names: {', '.join(sorted(unknown))}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name in names:
        path = FOLDER / f"{name}.ogive"
        if path.exists():
            print(f"{path.name:44}  exists, and is kept")
        else:
            storage.save(known[name](), path)
            print(f"{path.name:44}{path.stat().st_size / 1000:6.0f} kB")


if __name__ == "__main__":
    main()
