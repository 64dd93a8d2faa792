"""Wall time of DistributionRegressor and its peers, side by side on each set's first split.

python benchmarks/tables_speed.py fit --data FOLDER       fit, then 19 quantiles for the test rows
python benchmarks/tables_speed.py predict --data FOLDER   19 quantiles for 100,000 rows
"""

import argparse
from pathlib import Path

import numpy as np
from measuring import timed
from printing import print_heading, print_row
from scipy.stats import gmean
from tables_data import HEADLINE, load_table
from tables_models import MODELS

LEVELS = np.arange(1, 20) / 20
NEW_ROWS = 100_000
OURS = ["ogive", "additive"]


def seconds(job):
    """The median of up to five runs, or one run if it is slow."""
    return timed(job, runs=5, budget=1.5, summary=np.median)[1]


def fit_time(model, table):
    train, test = table.splits[0]
    X, y, new = table.X.iloc[train], table.y[train], table.X.iloc[test]
    # Imports and compiled code are loaded before the clock starts.
    warm = slice(None if model in OURS else 40)
    MODELS[model](X[warm], y[warm])(new).quantiles(LEVELS)
    return seconds(lambda: MODELS[model](X, y)(new).quantiles(LEVELS))


def predict_time(model, table):
    train, test = table.splits[0]
    forecast = MODELS[model](table.X.iloc[train], table.y[train])
    new = table.X.iloc[np.random.default_rng(0).choice(test, NEW_ROWS)]
    forecast(new[:100]).quantiles(LEVELS)
    return seconds(lambda: forecast(new).quantiles(LEVELS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["fit", "predict"])
    parser.add_argument("--data", type=Path, required=True, help="the standard sets and splits")
    parser.add_argument("--tables", nargs="+", default=HEADLINE)
    parser.add_argument("--peers", nargs="*", choices=MODELS, help="the first sets the ratios")
    options = parser.parse_args()
    measure, peers = {
        "fit": (fit_time, ["ngboost", "quantile-forest", "catboost"]),
        "predict": (predict_time, ["quantile-forest"]),
    }[options.task]
    peers = options.peers or peers
    print_heading("Table", *OURS, *peers, *(f"{peers[0]} / {model}" for model in OURS))
    ratios = []
    for name in options.tables:
        table = load_table(name, options.data)
        times = [measure(model, table) for model in (*OURS, *peers)]
        ratios.append(times[len(OURS)] / np.array(times[: len(OURS)]))
        print_row(name, *times, *ratios[-1])
    print_row("Geometric mean", *[""] * len(times), *gmean(ratios))


if __name__ == "__main__":
    main()
