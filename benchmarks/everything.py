"""Time every estimator, command and distribution method: small and large, cold and warm.

python benchmarks/everything.py [estimators] [commands] [distributions] [--only NAME ...] [--cpu]

The output is Markdown. Each estimator runs in a process of its own, and "cold" is the first call
there. Whatever has to compile a kernel is run again; `--compile` times the compiling instead.
"""

import argparse
import json
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import command_line
import numpy as np
from measuring import cpu_timed, run_process, timed
from printing import print_heading, print_row

import ogive

CDF = ["CDFMixture", "CDFLasso", "CDFElasticNet", "CDFDantzig", "CDFRidge"]
LINEAR = ["HeteroscedasticLasso", "HeteroscedasticDantzig", "DiffusionLasso", "WeightedLasso"]
LINEAR += ["DantzigSelector", "ScaledLasso", "SqrtLasso", "ScaledDantzig"]
TABLES = ["DistributionRegressor", "rates", "monotone", "censored", "ConformalRegressor"]
ESTIMATORS = [*CDF, *LINEAR, "ForecastPool", *TABLES, "Forecaster"]
LEVELS = [0.05, 0.5, 0.95]


def seconds(job, options):
    return (cpu_timed if options.cpu else timed)(job)[1]


def sizes(name):
    """The small and the large (rows, columns)."""
    return (500, 20), (20_000, 100) if name in (*CDF, *LINEAR) else (10_000, 20)


def jobs(name, n, width):
    """Functions that fit, that predict three quantiles for each row, and any others by name."""
    if name in TABLES:
        return table_jobs(name, n, width)
    model, datasets = getattr(ogive, name)(), ogive.datasets
    if name == "Forecaster":
        history = command_line.series(n)
        model.set_params(horizon=14)
        others = {"1,000 sample paths": partial(model.sample_paths, 1000)}
        return partial(model.fit, history), partial(model.predict, levels=LEVELS), others
    if name == "DiffusionLasso":
        paths = datasets.make_diffusion(n, width, random_state=1)
        fit = partial(model.fit, paths.X, paths.y, times=paths.times)
        return fit, lambda: model.predict_distribution(paths.X, dt=0.1).quantiles(LEVELS), {}
    make = datasets.make_heteroscedastic if name in LINEAR else datasets.make_normal_mixture
    data = make(n, width, random_state=1)
    if name == "ForecastPool":
        levels = np.linspace(0.02, 0.98, 23)
        members = ogive.distributions.Quantiles(levels, data.basis(data.X).quantiles(levels))
        return partial(model.fit, members, data.y), partial(model.predict, members, LEVELS), {}
    if name in CDF:
        model.set_params(basis=data.basis)
    return partial(model.fit, data.X, data.y), partial(model.predict_quantiles, data.X, LEVELS), {}


def table_jobs(name, n, width):
    random = np.random.default_rng(n)
    X = random.uniform(size=(n, width))
    mean = np.exp(np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2] + (X[:, 3] > 0.7) - 1)
    y, options, arguments = mean * random.weibull(2, n), {}, {}
    if name == "rates":
        y, options = random.poisson(mean * X[:, -1]), {"exposure": width - 1}
    elif name == "monotone":
        options = {"monotone": {1: 1, 3: 1}}
    elif name == "censored":
        end = random.uniform(0, 4, n)
        y, arguments = np.minimum(y, end), {"event": y <= end}
    elif name == "ConformalRegressor":
        from sklearn.linear_model import Ridge

        options = {"estimator": Ridge()}
    model, others = getattr(ogive, name, ogive.DistributionRegressor)(**options), {}
    if hasattr(model, "explain"):
        others["explain, 20 rows"] = partial(model.explain, X[:20])
        others[f"total of {n:,} rows"] = lambda: model.predict_distribution(X).total().ppf(0.99)
    predict = partial(model.predict_quantiles, X, LEVELS)
    return partial(model.fit, X, y, **arguments), predict, others


def time_one(options):
    small, large = sizes(options.one)
    fit, predict, _ = jobs(options.one, *small)
    times = [seconds(job, options) for job in (fit, predict, fit, predict)]
    fit, predict, others = jobs(options.one, *large)
    times += [seconds(job, options) for job in (fit, predict)]
    print(json.dumps([times, {label: seconds(job, options) for label, job in others.items()}]))


def estimators(options):
    small = ["Cold fit", "Cold predict", "Fit", "Predict"]
    print_heading("Seconds", *small, "Large size", "Large fit", "Large predict", "Peak MB")
    further = {}
    for name in options.only or ESTIMATORS:
        if name not in ESTIMATORS:
            continue
        command = [sys.executable, __file__, "--one", name, *["--cpu"] * options.cpu]
        with tempfile.TemporaryDirectory() as cache:
            run = run_process(command, cache if options.compile else None)
        times, others = json.loads(run.output)
        size = ("{:,}" if name == "Forecaster" else "{:,} x {}").format(*sizes(name)[1])
        print_row(name, *times[:4], size, *times[4:], round(run.megabytes), digits=2)
        further |= {f"{name}: {label}": each for label, each in others.items()}
    print_heading("After the large fit", "Seconds")
    for label, each in further.items():
        print_row(label, each, digits=2)


def families(n):
    d = ogive.distributions
    rng, levels = np.random.default_rng(0), np.linspace(0.02, 0.98, 23)
    loc, scale = rng.normal(size=n), rng.uniform(0.5, 2, n)
    knots = d.Normal(loc, scale).quantiles(levels)
    return {
        **{kind.__name__: kind(loc, scale) for kind in (d.Normal, d.Laplace, d.Logistic)},
        "StudentT": d.StudentT(5, loc, scale),
        "LogNormal": d.LogNormal(loc, scale / 2),
        "Gamma": d.Gamma(2 * scale, np.exp(loc)),
        "Poisson": d.Poisson(5 * scale),
        "NegativeBinomial": d.NegativeBinomial(5 * scale, 3),
        "Bernoulli": d.Bernoulli(scale / 2),
        "Quantiles": d.Quantiles(levels, knots),
        "Samples": d.Samples(knots),
        "Censored": d.Censored(d.Normal(loc, scale), 0),
        "Mixture": d.Mixture(d.Normal(rng.normal(size=(n, 5)), scale[:, None])),
    }


def distributions(options):
    calls = dict.fromkeys(["cdf", "sf", "logpdf", "crps"], (1.0,))
    calls |= {"ppf": (0.9,), "cvar": (0.9,), "mean": (), "std": (), "sample": ()}
    for n, repeats in (100, 5), (100_000, 2):
        print_heading(f"ms, {n:,} rows", *calls, "Peak MB")
        for name, batch in families(n).items():
            if options.only and name not in options.only:
                continue
            work = [partial(getattr(batch, method), *each) for method, each in calls.items()]
            times = np.min([[seconds(job, options) for job in work] for _ in range(repeats)], 0)
            tracemalloc.start()
            for job in work:
                job()
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            print_row(name, *1e3 * times, peak, digits=2)


def commands(options):
    with tempfile.TemporaryDirectory() as folder:
        cases = ["cold"] * options.compile + ["small", "million", "pricing", "series", "others"]
        command_line.time_commands(Path(folder), cases)


def main():
    # Commands come before anything large, since a child inherits its parent's peak memory.
    parts = {part.__name__: part for part in (estimators, commands, distributions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--only", nargs="+", help="names of estimators or families")
    parser.add_argument("--compile", action="store_true", help="start from an empty cache")
    parser.add_argument("--cpu", action="store_true", help="processor time, over all threads")
    parser.add_argument("--one", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(sorted(unknown))}")
    if options.one:
        time_one(options)
        return
    for name, part in parts.items():
        if name in options.parts or not options.parts:
            part(options)


if __name__ == "__main__":
    main()
