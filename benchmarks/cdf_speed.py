"""A whole fit, from arrays to weights, against the best route by hand.

python benchmarks/cdf_speed.py --rows 5000 --components 1000 [--no-baseline]
"""

import argparse

import numpy as np
from by_hand import cholesky_nnls, node_quadratic
from measuring import timed
from sklearn.linear_model import lars_path_gram

from ogive import CDFMixture
from ogive.datasets import make_normal_mixture
from ogive.distributions import Mixture, Normal
from ogive.solvers import DenseQuadratic


def lars_weights(gram, linear):
    """The positive lasso path, stopped at a typical support's size, rescaled to sum to one."""
    coef = lars_path_gram(
        linear, gram, n_samples=1, method="lasso", positive=True, max_iter=100, copy_Gram=False
    )[2][:, -1]
    return coef / coef.sum()


def by_hand(data):
    """The weights and the time of the faster of the two solvers, with the Gram matrix."""
    (gram, linear, constant), building = timed(lambda: node_quadratic(data))
    routes = [
        timed(lambda: cholesky_nnls(DenseQuadratic(gram, linear, constant))),
        timed(lambda: lars_weights(gram, linear)),
    ]
    # Ours must match the better loss and beat the better time, whichever route gave each.
    weights = min((weights for weights, _ in routes), key=lambda w: exact_crps(data, w))
    return weights, building + min(seconds for _, seconds in routes)


def exact_crps(data, weights):
    support = np.flatnonzero(weights)
    return Mixture(data.basis(data.X, support), weights[support]).crps(data.y).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5000)
    parser.add_argument("--components", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=7000)
    parser.add_argument("--no-baseline", action="store_true")
    options = parser.parse_args()
    data = make_normal_mixture(options.rows, options.components, random_state=options.seed)
    given = data.basis

    def fit(**settings):
        # A plain function, as a user would write it: it cannot be asked for chosen columns.
        model = CDFMixture(lambda X: Normal(X @ given.slopes + given.offsets, given.scales))
        return model.set_params(**settings).fit(data.X, data.y).weights_

    results = {
        "no pruning": timed(lambda: fit(max_components=None), runs=4),
        "cross-validated": timed(fit, runs=3),
    }
    if not options.no_baseline:
        results["by hand"] = by_hand(data)
    print(f"n = {options.rows:,}, d = {options.components:,}")
    print(f"{'':16}seconds  over no pruning  exact CRPS  nonzeros")
    for name, (weights, seconds) in results.items():
        ratio, loss = seconds / results["no pruning"][1], exact_crps(data, weights)
        print(f"{name:16}{seconds:7.3f}{ratio:17.2f}{loss:12.6f}{np.count_nonzero(weights):10}")


if __name__ == "__main__":
    main()
