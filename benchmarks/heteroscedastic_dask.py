"""Time a fit on Dask arrays with one worker and with two, and compare it with the fit in memory.

python benchmarks/heteroscedastic_dask.py [--rows 1000000] [--columns 400] [--volatility hats]
"""

import argparse

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait
from measuring import timed

from ogive import HeteroscedasticLasso
from ogive.heteroscedastic import HatVolatility

VOLATILITIES = {"auto": "auto", "hats": HatVolatility(5, [-3, 0, 3]), "constant": "constant"}


def draw(rows, columns):
    rng, chunk = da.random.default_rng(0), rows // 16
    X = rng.standard_normal((rows, columns), chunks=(chunk, columns))
    noise = da.exp(0.7 * X[:, 5]) * rng.standard_normal(rows, chunks=chunk)
    return X, 2 * X[:, 0] - 1.5 * X[:, 1] + 0.01 * X[:, 2] + noise


def on_cluster(model, workers, X, y):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        X, y = client.persist([X, y])
        wait([X, y])
        model.fit(X[:, :8], y)  # the workers import what they need
        return timed(model.fit, X, y)[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=400)
    parser.add_argument("--volatility", default="auto", choices=VOLATILITIES)
    options = parser.parse_args()
    X, y = draw(options.rows, options.columns)
    model = HeteroscedasticLasso(volatility=VOLATILITIES[options.volatility])
    one, two = (on_cluster(model, workers, X, y) for workers in (1, 2))
    print(f"One worker {one:.2f} s, two {two:.2f} s: {one / two:.2f}x", flush=True)
    coef, (X, y) = model.coef_, da.compute(X, y)
    _, seconds = timed(model.fit, X, y)
    difference = np.abs(model.coef_ - coef).max()
    print(f"In memory {seconds:.2f} s, with coefficients at most {difference:.0e} away")


if __name__ == "__main__":
    main()
