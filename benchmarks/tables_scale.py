"""Time, peak memory and accuracy of DistributionRegressor as a simulated table grows.

python benchmarks/tables_scale.py --rows 10000 100000 1000000
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from measuring import peak_bytes, timed
from printing import print_heading, print_row

from ogive.distributions import Normal
from ogive.tabular import DistributionRegressor

COLUMNS = 20


def simulate(n_rows, seed):
    """Friedman's function, a step and five weak lines, with noise that one column sets."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, COLUMNS))
    mean = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    mean += X[:, 3:10] @ [10, 5, 1, 1, 1, 1, 1] + 3 * (X[:, 10] > 0.7) * (X[:, 11] < 0.4)
    truth = Normal(mean, 0.5 + X[:, 12])
    return X, truth.sample(random_state=rng), truth


def measure(experts, n_rows):
    DistributionRegressor(experts).fit(*simulate(2_000, 2)[:2])  # loads the compiled code
    X, y, _ = simulate(n_rows, 0)
    model, seconds = timed(DistributionRegressor(experts).fit, X, y)
    gigabytes = peak_bytes() / 1e9
    new, outcomes, truth = simulate(20_000, 1)
    excess = model.predict_distribution(new).crps(outcomes).mean() / truth.crps(outcomes).mean()
    return seconds, gigabytes, excess


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--experts", default="auto")
    options = parser.parse_args()
    print_heading("Rows", "Seconds", "Peak memory, GB", "CRPS / the true model's")
    for n_rows in options.rows:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            print_row(f"{n_rows:,}", *fresh.submit(measure, options.experts, n_rows).result())


if __name__ == "__main__":
    main()
