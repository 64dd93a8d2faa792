"""Time Figure 1's fits against a scikit-learn loop, on the same draws at a subset of its points.

python benchmarks/reproduce.py [--trials 30]

Both fit the lasso, ridge and the elastic net. scikit-learn gets the design as a matrix, built off
the clock, and is timed twice: in a plain loop, and with one Gram matrix shared by a point's trials.
"""

import argparse

import numpy as np
from measuring import timed
from sklearn.linear_model import ElasticNet, Lasso, Ridge

from ogive._estimator import format_table
from ogive._threads import single_threaded_blas
from ogive.datasets import make_bernoulli
from ogive.experiments._bernoulli_draws import FixedDesign, Setting
from ogive.experiments._bernoulli_fits import DELTA, L2_PENALTY, Fits
from ogive.experiments._figure_1 import estimators
from ogive.theory import CDFProblem

# Evenly spread along each of the figure's three sweeps.
POINTS = [
    *(Setting(n, 10, 5) for n in (10_000, 100_000, 1_000_000)),
    Setting(100_000, 100, 15),
    *(Setting(100_000, d, 10) for d in (25, 55, 85)),
]
SHARED = ("lasso", "ridge", "elastic net")


def ours(point, draws, names):
    with single_threaded_blas():
        design = FixedDesign(point.n, point.d)
        fits = (Fits(design.reduced(*draw)) for draw in draws)
        return [[fit[name] for name in names] for fit in fits]


def scikit_learn(point, draws, X, share_gram):
    penalty = CDFProblem(*point, delta=DELTA).penalties.lasso
    options = {"fit_intercept": False, "copy_X": False, "max_iter": 100_000}
    options["precompute"] = X.T @ X if share_gram else True
    alpha = penalty / 2 + L2_PENALTY
    models = (
        Lasso(penalty / 2, **options),
        Ridge(point.n * penalty, fit_intercept=False, copy_X=False),
        ElasticNet(alpha, l1_ratio=penalty / 2 / alpha, **options),
    )
    return [[model.fit(X, y.astype(float)).coef_.copy() for model in models] for _, y in draws]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    trials, rows = parser.parse_args().trials, []
    ours(POINTS[0], [FixedDesign(10_000, 10).draw(5, 0)], estimators("d"))  # loads compiled code
    for point in POINTS:
        design = FixedDesign(point.n, point.d)
        draws = [design.draw(point.s, trial) for trial in range(trials)]
        X = np.asfortranarray(make_bernoulli(*point).X)
        coefs, own = timed(ours, point, draws, SHARED)
        _, every = timed(ours, point, draws, estimators("d"))
        theirs, plain = timed(scikit_learn, point, draws, X, False)
        _, shared = timed(scikit_learn, point, draws, X, True)
        rows.append([*point, own, every, plain, shared, np.abs(np.subtract(coefs, theirs)).max()])
    header = ["n", "d", "s", "ours", "ours, all six", "plain loop", "shared Gram", "difference"]
    print(format_table(header, rows))
    own, every, *peers = np.sum(rows, axis=0)[3:7]
    print(f"{min(peers) / own:.1f} times the faster loop; {min(peers) / every:.1f} with all six.")


if __name__ == "__main__":
    main()
