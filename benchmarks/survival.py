"""Censored times: accuracy on 15 real tables, speed beside scikit-survival, and simulations.

    python benchmarks/survival.py accuracy speed uncensored bias --data FOLDER

FOLDER has the tables of Burk et al. (arXiv:2406.04098) as Parquet files, each with the columns
`time`, `event` and `fold`, and `peers.csv` with their published scores on those folds. Times are
CPU seconds on one thread. `speed` needs scikit-survival.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import cpu_timed

from ogive import DistributionRegressor, UnfamiliarRowsWarning
from ogive.metrics import Lifetimes, read_events

LARGE = "check_times"


def folds(folder, name):
    table = pd.read_parquet(folder / f"{name}.parquet")
    fold, times = table.pop("fold").to_numpy(), table.pop("time").to_numpy(float)
    rows = Lifetimes.read(times, read_events(table.pop("event"), "event"))
    for test in (fold == k for k in np.unique(fold)):
        yield table[~test], rows[~test], table[test], rows[test]


def published_grid(test):
    """The distinct test times, to the first before which over 80% of the rows have left."""
    times, counts = np.unique(test.time, return_counts=True)
    return times[: np.count_nonzero(np.cumsum(counts) - counts <= 0.8 * len(test)) + 1]


def published_score(train, test, survival):
    """Burk et al.'s integrated Brier score. Their censoring curve is read at an event's time."""
    times, followed = published_grid(test), Lifetimes(train.time, ~train.event, train.weights)
    own, now = (followed.survival.at(each) for each in (test.time, times))
    own, now = (np.where(each > 0, each, 1e-3) for each in (own, now))
    alive = test.time[:, None] > times
    weights = np.where(alive, 1 / now, (test.event / own)[:, None])
    return np.trapezoid((weights * (survival - alive) ** 2).mean(axis=0), times) / np.ptp(times)


def ours(X, train, new, times):
    model = DistributionRegressor(n_jobs=1).fit(X, train.time, event=train.event)
    return model.predict_distribution(new)[:, None].sf(times)


def survival_forest(X, train, new, times):
    from sksurv.ensemble import RandomSurvivalForest

    both = pd.get_dummies(pd.concat([X, new])).to_numpy(float)
    y = np.rec.fromarrays([train.event, train.time], names="event,time")
    model = RandomSurvivalForest(n_jobs=1, random_state=0).fit(both[: len(X)], y)
    curves = model.predict_survival_function(both[len(X) :], return_array=True)
    places = np.searchsorted(model.unique_times_, times, side="right")
    return np.column_stack([np.ones(len(new)), curves])[:, places]


def accuracy(folder):
    peers = pd.read_csv(folder / "peers.csv", index_col="table")
    for name in peers.index:
        peers.loc[name, "ogive"] = np.mean(
            [
                published_score(train, test, ours(X, train, new, published_grid(test)))
                for X, train, new, test in folds(folder, name)
            ]
        )
    ratios = peers[["ogive", "oblique_forest", "best_of_17"]].div(peers["cox"], axis=0)
    ratios.loc["mean of the small tables"] = ratios.drop(LARGE).mean()
    print(ratios.round(4).to_string())


def speed(folder):
    """A fit and the test rows' curves, on each table's first fold: the best of up to three runs."""
    X, train, new, test = next(folds(folder, "veteran"))
    for method in (ours, survival_forest):  # loads the code
        method(X, train, new, published_grid(test))
    X, life = lifetimes(2000, "curved", np.random.default_rng(0))
    DistributionRegressor(n_jobs=1).fit(X, life, event=np.ones(len(life)))
    for name in pd.read_csv(folder / "peers.csv")["table"]:
        X, train, new, test = next(folds(folder, name))
        seconds = {ours: [], survival_forest: []}
        for method, runs in 3 * list(seconds.items()):
            if sum(runs) < 1:
                runs.append(cpu_timed(method, X, train, new, published_grid(test))[1])
        own, peer = map(min, seconds.values())
        print(f"{name:17} {own:6.3f} s {peer:6.3f} s {peer / own:5.1f}x", flush=True)


def lifetimes(n, kind, generator):
    X = generator.normal(size=(n, 6))
    a, b, c = X.T[:3]
    noise = generator.normal(size=n)
    life = {
        "Weibull": lambda: np.exp(0.5 * a - 0.3 * b) * generator.weibull(1.5, n),
        "varying scale": lambda: np.exp(0.4 * a + 0.5 * np.exp(0.3 * b) * noise),
        "sharp": lambda: np.exp(0.5 * a - 0.3 * b + 0.2 * c + 0.2 * noise),
        "curved": lambda: np.exp(0.6 * np.sin(2 * a) + 0.4 * np.tanh(b) * c + 0.3 * noise),
        "interaction": lambda: np.exp(0.5 * np.tanh(b) * c + 0.5 * noise),
        "ages": lambda: 85 * np.exp(0.04 * a + 0.04 * (b > 0)) * generator.weibull(9, n),
    }[kind]()
    return X, life


def uncensored(_):
    print("CRPS over the ordinary fit's, with no row and with one row censored")
    for kind in ("Weibull", "varying scale", "sharp", "curved", "interaction", "ages"):
        ratios = []
        for seed in range(3):
            generator = np.random.default_rng(seed)
            (X, life), (new, future) = (lifetimes(n, kind, generator) for n in (1000, 4000))
            fits = (
                DistributionRegressor(n_jobs=1).fit(X, life, event=event)
                for event in (None, np.ones(1000), np.arange(1000) > 0)
            )
            scores = np.array([fit.predict_distribution(new).crps(future).mean() for fit in fits])
            ratios.append(scores[1:] / scores[0])
        print(f"{kind:14}", np.mean(ratios, axis=0).round(3), flush=True)


def bias(_):
    print("Mean error of survival at times 0.3, 0.6 and 1, and its standard error over 200 tables")
    times = np.array([0.3, 0.6, 1.0])
    for name, slope in (("independent censoring", 0.0), ("censoring by column", 0.8)):
        errors, censored = [], []
        for seed in range(200):
            generator = np.random.default_rng(seed)
            (X, life), (new, _) = (lifetimes(2000, "Weibull", generator) for _ in range(2))
            end = generator.exponential(0.46 * np.exp(slope * X[:, 0]))
            rows = Lifetimes.read(np.minimum(life, end), life <= end)
            true = np.exp(-((times / np.exp(0.5 * new[:, :1] - 0.3 * new[:, 1:2])) ** 1.5))
            found = ours(X, rows, new, times).mean(axis=0), rows.survival.at(times)
            errors.append(found - true.mean(axis=0))
            censored.append(1 - rows.event.mean())
        mean, error = np.mean(errors, axis=0), np.std(errors, axis=0, ddof=1) / np.sqrt(200)
        print(f"{name}, {np.mean(censored):.0%} censored: {mean[0].round(4)}", end=" ")
        print(f"+/- {error[0].round(4)}; Kaplan-Meier {mean[1].round(4)}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accuracy, speed, uncensored, bias)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UnfamiliarRowsWarning)
    for part in options.parts:
        parts[part](options.data)
