"""Wide fits for each family and estimator, in single-thread CPU seconds and as ratios.

python benchmarks/cdf_families.py --components 5000 [--estimators CDFMixture CDFLasso]
python benchmarks/cdf_families.py --families normal logistic --variants outliers "wide scales"
"""

import argparse
import time
from itertools import product

import numpy as np
from scipy import stats

import ogive
from ogive.cdf._integrals import _leaves, _staircases, _tables
from ogive.distributions import (
    Censored,
    Gamma,
    Laplace,
    LocationScale,
    Logistic,
    LogNormal,
    Mixture,
    NegativeBinomial,
    Normal,
    Poisson,
    Quantiles,
    StudentT,
    concatenate,
    from_scipy,
)
from ogive.measures import Discrete, Gaussian, Uniform, UpperTail

LEVELS = np.linspace(0.05, 0.95, 9)
SKEWED = Quantiles(LEVELS, Gamma(4.0, 0.5).quantiles(LEVELS) - 2)


def mixed(loc, scale):
    kinds = [FAMILIES[name] for name in ("normal", "logistic", "Laplace", "Student")]
    parts = zip(kinds, np.array_split(loc, 4, 1), np.array_split(scale, 4), strict=True)
    return concatenate([kind(*placing) for kind, *placing in parts], axis=1)


FAMILIES = {
    "normal": Normal,
    "logistic": Logistic,
    "Laplace": Laplace,
    "Student": lambda loc, scale: StudentT(4.0, loc, scale),
    "gamma": lambda loc, scale: Gamma(scale**-2, np.exp(loc) * scale**2),
    "lognormal": LogNormal,
    "shifted quantiles": lambda loc, scale: LocationScale(SKEWED, loc, scale),
    "mixed": mixed,
    "Student, many df": lambda loc, scale: StudentT(np.linspace(2.5, 30, scale.size), loc, scale),
    "Cauchy": lambda loc, scale: StudentT(1.0, loc, scale),
    "gamma, shapes by row": lambda loc, scale: Gamma(np.exp(loc / 2) / scale**2, scale**2),
    "censored": lambda loc, scale: Censored(Normal(loc, scale), -1.0),
    "quantiles": lambda loc, scale: Quantiles(LEVELS, Normal(loc, scale).quantiles(LEVELS)),
    "Poisson": lambda loc, _: Poisson(np.exp(1 + loc / 2)),
    "negative binomial": lambda loc, scale: NegativeBinomial(np.exp(2 + loc / 2), 2 / scale**2),
    "mixtures": lambda loc, scale: Mixture(
        Normal(loc[..., None], scale[:, None] * [1, 3]), [0.8, 0.2]
    ),
    "SciPy Gumbel": lambda loc, scale: from_scipy(stats.gumbel_r(loc, scale)),
    "lognormal, long tails": lambda loc, scale: LogNormal(loc, 2 * scale),
    "Student, df 1 to 3": lambda loc, scale: StudentT(np.linspace(1, 3, scale.size), loc, scale),
}
MEASURES = {
    "Uniform": Uniform(-2, 2),
    "Gaussian": Gaussian(0, 1.5),
    "soft tail": UpperTail(0.5, 0.5),
    "Discrete": Discrete(np.linspace(-2, 2, 9)),
}
LOG_SCALES = {"wide scales": (-4, 4), "narrow scales": (-3, -1.5)}
VARIANTS = ["plain", "weights", *LOG_SCALES, "outliers", *MEASURES]


def problem(family, variant, n, d, seed):
    """Locations are linear in 20 normal columns, and five components draw the outcome."""
    rng = np.random.default_rng(seed)
    X, W = rng.normal(size=(n, 20)), rng.normal(size=(20, d)) / np.sqrt(20)
    scales = np.exp(rng.uniform(*LOG_SCALES.get(variant, (-1.2, 0)), d))
    true = rng.choice(d, 5, replace=False)

    def basis(X):
        return FAMILIES[family](X @ W, scales)

    drawn = concatenate([basis(rows)[:, true] for rows in np.array_split(X, 20)])
    y = Mixture(drawn).sample(random_state=rng)
    if variant == "outliers":
        y[:10] *= 1e4
    weights = rng.exponential(size=n) if variant == "weights" else None
    return basis, (X, y, weights), true


def timed_fit(estimator, family, variant, n, d, seed):
    basis, data, true = problem(family, variant, n, d, seed)
    model = getattr(ogive, estimator)(basis, MEASURES.get(variant), n_jobs=1)
    for module in (_leaves, _staircases, _tables):  # each fit pays for its own tables
        for function in vars(module).values():
            getattr(function, "cache_clear", bool)()
    start = time.process_time()
    model.fit(*data)
    return time.process_time() - start, model.support_.size, model.weights_[true].sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--components", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=8000)
    parser.add_argument("--estimators", nargs="+", default=["CDFMixture", "CDFLasso"])
    parser.add_argument("--families", nargs="+", default=list(FAMILIES))
    parser.add_argument("--variants", nargs="+", default=["plain"], choices=VARIANTS)
    options = parser.parse_args()
    for estimator in options.estimators:  # load or compile the kernels
        for family in ("mixed", "Poisson", "quantiles"):
            timed_fit(estimator, family, "plain", 30, 3100, 0)
    timed_fit("CDFMixture", "normal", "plain", 60, 3100, 0)
    size = options.rows, options.components, options.seed
    print(f"n = {options.rows:,}, d = {options.components:,}")
    print(f"{'':51}seconds  over first family  over first estimator  kept  on the true five")
    for variant in options.variants:
        estimators = ["CDFMixture"] if variant == "soft tail" else options.estimators
        cases, best = list(product(options.families, estimators)), {}
        # They take turns, so that a slow spell of the machine favours none.
        for family, estimator in cases * options.repeats:
            result = timed_fit(estimator, family, variant, *size)
            best[family, estimator] = min(result, best.get((family, estimator), result))
        for (family, estimator), (taken, kept, on_true) in best.items():
            print(
                f"{variant:14}{family:22}{estimator:15}{taken:7.2f}"
                f"{taken / best[options.families[0], estimator][0]:19.1f}"
                f"{taken / best[family, estimators[0]][0]:22.1f}"
                f"{kept:6}{on_true:18.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
