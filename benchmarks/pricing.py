"""Claim counts and amounts on two motor portfolios, beside LightGBM with five-fold validation.

    python benchmarks/pricing.py --data FOLDER

FOLDER holds beMTPL97.parquet and dataCar.parquet, each with the rating columns, `exposure`,
`claims`, `amount` and `test`, and peers.csv with the peers' test deviances. The peers do not use
`postcode`, so it is left out. Times are CPU seconds on one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import mean_poisson_deviance

from ogive import DistributionRegressor

MONOTONE = {"beMTPL97": {"bm": 1}, "dataCar": {}}
NOT_RATED = ["claims", "amount", "test", "postcode"]


def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def fit_lightgbm(X, y, monotone):
    """The number of trees by five-fold early stopping, and then a fit on every row."""
    import lightgbm

    rated = X.drop("exposure").with_columns(pl.col(pl.String).rank("dense"))
    start = np.log(X["exposure"].to_numpy() * y.sum() / X["exposure"].sum())
    labels = [k for k, name in enumerate(rated.columns) if X[name].dtype == pl.String]
    data = lightgbm.Dataset(rated.to_numpy(), y, init_score=start, categorical_feature=labels)
    options = {"objective": "poisson", "learning_rate": 0.05, "num_leaves": 15, "verbose": -1}
    signs = [monotone.get(name, 0) for name in rated.columns]
    options |= {"num_threads": 1, "monotone_constraints": signs}
    stop = [lightgbm.early_stopping(50, verbose=False)]
    curve = lightgbm.cv(options, data, 2000, nfold=5, stratified=False, callbacks=stop)
    return lightgbm.train(options, data, len(curve["valid poisson-mean"]))


def report(name, table, peers):
    train, test = table.filter(~pl.col("test")), table.filter("test")
    X, new = (part.drop(NOT_RATED, strict=False) for part in (train, test))
    for target, experts in [("claims", "auto"), ("claims", "additive"), ("amount", "auto")]:
        model = DistributionRegressor(
            experts, exposure="exposure", monotone=MONOTONE[name], n_jobs=1
        )
        y, outcomes = train[target].to_numpy(), test[target].to_numpy()
        model.fit(X[:2000], y[:2000])  # so that compiling is not timed
        _, seconds = timed(model.fit, X, y)
        dist = model.predict_distribution(new)
        line = f"{name} {target} {experts}: {seconds:.1f} s"
        line += f", balance {model.predict(X).sum() / y.sum():.4f} in training"
        line += f" and {dist.mean().sum() / outcomes.sum():.4f} in test"
        line += f", zeros {dist.cdf(0).mean():.4f} for {np.mean(outcomes == 0):.4f}"
        line += f", above the 99% quantile {np.mean(outcomes > dist.ppf(0.99)):.4f}"
        if target == "claims":
            line += f", deviance {mean_poisson_deviance(outcomes, dist.mean()):.6f}"
        if experts == "auto":
            portfolio = model.predict_distribution(pl.concat([X, new, X])[:100_000])
            portfolio[:2000].total()
            line += f", total of 100,000 in {timed(portfolio.total)[1]:.1f} s"
            small = portfolio[:1000]
            draws = small.sample(20_000, random_state=0).sum(axis=1)
            line += f", VaR of 1,000 exceeded {np.mean(draws > small.total().ppf(0.99)):.4f}"
        print(line, flush=True)
    _, seconds = timed(fit_lightgbm, X, train["claims"].to_numpy(), MONOTONE[name])
    print(f"{name} LightGBM: {seconds:.1f} s. Peers: {peers.filter(table=name).to_dicts()[0]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    for name in MONOTONE:
        report(name, pl.read_parquet(folder / f"{name}.parquet"), pl.read_csv(folder / "peers.csv"))


if __name__ == "__main__":
    main()
