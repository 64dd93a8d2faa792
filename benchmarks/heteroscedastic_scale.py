"""Time and peak memory of one fit and its predictions, each case in a process of its own.

python benchmarks/heteroscedastic_scale.py [ESTIMATOR ...] [--shapes 1000x100000 1000000x100]

The peak is that of the whole process, with X and the interpreter in it.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from heteroscedastic_problems import Scenario
from measuring import peak_bytes, timed
from printing import print_heading, print_row

import ogive

MODELS = {
    "HeteroscedasticLasso": lambda: ogive.HeteroscedasticLasso(),
    "HeteroscedasticDantzig": lambda: ogive.HeteroscedasticDantzig(),
    "volatility=[5]": lambda: ogive.HeteroscedasticLasso(volatility=[5]),
    "mean=ratio": lambda: ogive.HeteroscedasticLasso(mean="ratio"),
    "penalty=cv": lambda: ogive.HeteroscedasticLasso("cv"),
    "WeightedLasso": lambda: ogive.WeightedLasso(),
    "DantzigSelector": lambda: ogive.DantzigSelector(),
    "ScaledLasso": lambda: ogive.ScaledLasso(),
    "SqrtLasso": lambda: ogive.SqrtLasso(),
    "ScaledDantzig": lambda: ogive.ScaledDantzig(),
}


def measure(name, rows, columns):
    rng = np.random.default_rng(0)
    small = Scenario().draw(200, 100, rng)[:2]
    model, first = timed(MODELS[name]().fit, *small)
    X, y, _ = Scenario().draw(rows, columns, rng)
    fit, predict = timed(model.fit, X, y)[1], timed(model.predict_interval, X)[1]
    return first, fit, predict, peak_bytes() / X.nbytes, model.support_.size


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--shapes", nargs="*", default=["1000x100000", "1000000x100"])
    options = parser.parse_args()
    print_heading(
        "Model", "T x p", "First small fit, s", "Fit, s", "Predict, s", "Peak / X", "Columns"
    )
    for name in options.models:
        for shape in options.shapes:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                cells = pool.submit(measure, name, *map(int, shape.split("x"))).result()
            print_row(name, shape, *cells, digits=3)
