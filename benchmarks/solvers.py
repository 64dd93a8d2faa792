"""Time the solvers against their peers on one Gram matrix, and judge every answer the same way.

python benchmarks/solvers.py [lasso] [simplex] [dantzig] [--size 1000] [--problem normals]
"""

import argparse
from pathlib import Path

import highspy
import numpy as np
from by_hand import cholesky_nnls, node_quadratic
from measuring import timed
from sklearn.linear_model import lars_path_gram

from ogive.datasets import make_normal_mixture
from ogive.solvers import DenseQuadratic, lasso_path, solve_dantzig, solve_simplex

ROWS = 2000
PATH_LENGTH = 100


def normals(size, seed):
    return node_quadratic(make_normal_mixture(ROWS, size, random_state=seed))


def near_copies(size, seed):
    return node_quadratic(make_normal_mixture(ROWS, size, random_state=seed, context_columns=5))


def bernoulli(size, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(5 * size, size))
    y = rng.uniform(size=len(X)) < X[:, :5].mean(axis=1)
    return X.T @ X / len(X), X.T @ y / len(X), y.mean()


def independent(size, seed):
    """Components whose errors are independent, so that the best mixture uses most of them."""
    errors = np.random.default_rng(seed).standard_normal((2 * size, size))
    return errors.T @ errors / len(errors), np.zeros(size), 0.0


PROBLEMS = {make.__name__: make for make in (normals, near_copies, bernoulli, independent)}


def compare(label, ours, peer, error, *arguments):
    mine, our_time = timed(ours, *arguments, runs=7, budget=1)
    theirs, peer_time = timed(peer, *arguments, runs=7, budget=1)
    print(
        f"{label:18}{np.count_nonzero(mine):9}{1e3 * our_time:10.2f}{1e3 * peer_time:10.1f}"
        f"{peer_time / our_time:8.1f}x{error(mine, *arguments):11.0e}"
        f"{error(theirs, *arguments):11.0e}",
        flush=True,
    )


def our_lasso(quadratic, last):
    penalties = np.geomspace(2 * np.abs(quadratic.linear).max(), last, PATH_LENGTH)
    return [step.certified("The lasso").coef for step in lasso_path(quadratic, penalties)][-1]


def lars(quadratic, last):
    # LARS stops within a fixed distance of alpha_min. Larger units keep that negligible.
    units = 1e6
    path = lars_path_gram(
        units * quadratic.linear,
        quadratic.matrix,
        n_samples=1,
        alpha_min=units * last / 2,
        method="lasso",
        max_iter=10 * quadratic.size,
    )
    return path[2][:, -1] / units


def lasso_violation(coef, quadratic, penalty):
    gradient = quadratic.linear - quadratic.matrix @ coef
    on_support = np.abs(gradient - penalty / 2 * np.sign(coef))
    return np.where(coef == 0, np.abs(gradient) - penalty / 2, on_support).max()


def our_simplex(quadratic):
    return solve_simplex(quadratic).certified("The simplex").coef


def simplex_gap(weights, quadratic):
    gradient = quadratic.linear - quadratic.matrix @ weights
    return 2 * (gradient.max() - gradient @ weights)


def our_dantzig(quadratic, penalty):
    return solve_dantzig(quadratic, penalty).certified("The Dantzig selector").coef


def full_program(quadratic, penalty):
    size, width = quadratic.size, 2 * quadratic.size
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("presolve", "off")  # it finds nothing to remove, and takes time
    columns = np.arange(width, dtype=np.int32)
    highs.addVars(width, np.zeros(width), np.full(width, np.inf))
    highs.changeColsCost(width, columns, np.ones(width))
    entries = np.hstack([quadratic.matrix, -quadratic.matrix]).ravel()
    bounds = quadratic.linear - penalty, quadratic.linear + penalty
    starts = columns[:size] * width
    highs.addRows(size, *bounds, entries.size, starts, np.tile(columns, size), entries)
    highs.run()
    parts = np.array(highs.getSolution().col_value)
    return parts[:size] - parts[size:]


def dantzig_error(coef, quadratic, penalty):
    """The worst broken constraint, or the distance from the certified optimal norm if larger."""
    broken = np.abs(quadratic.linear - quadratic.matrix @ coef).max() - penalty
    optimum = solve_dantzig(quadratic, penalty)
    return max(broken, abs(np.abs(coef).sum() - optimum.objective + optimum.gap))


def load_quadratic(options):
    make = PROBLEMS[options.problem]
    if options.cache is None:
        return DenseQuadratic(*make(options.size, options.seed))
    path = options.cache / f"{options.problem}-{options.size}-{options.seed}.npz"
    if not path.exists():
        options.cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, *make(options.size, options.seed))
    with np.load(path) as arrays:
        return DenseQuadratic(*arrays.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solvers", nargs="*", default=["lasso", "simplex", "dantzig"])
    parser.add_argument("--problem", choices=PROBLEMS, default="normals")
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--penalties",
        type=float,
        nargs="+",
        default=[1e-1, 1e-2, 1e-3, 3e-4],
        help="shares of the least penalty that selects nothing",
    )
    parser.add_argument("--cache", type=Path, help="a folder that keeps the Gram matrices")
    options = parser.parse_args()
    if unknown := set(options.solvers) - {"lasso", "simplex", "dantzig"}:
        parser.error(f"unknown solvers: {', '.join(sorted(unknown))}")

    quadratic = load_quadratic(options)
    top = np.abs(quadratic.linear).max()
    our_simplex(DenseQuadratic(np.eye(2)))  # load the kernels
    print(f"{options.problem}, d = {options.size}")
    print(f"{'':18} nonzeros   ours ms   peer ms  speed-up  our error peer error")
    if "simplex" in options.solvers:
        compare("simplex", our_simplex, cholesky_nnls, simplex_gap, quadratic)
    for share in options.penalties if top > 0 else []:
        if "lasso" in options.solvers:
            label = f"lasso to {share:g}"
            compare(label, our_lasso, lars, lasso_violation, quadratic, 2 * share * top)
        if "dantzig" in options.solvers:
            label = f"Dantzig at {share:g}"
            compare(label, our_dantzig, full_program, dantzig_error, quadratic, share * top)


if __name__ == "__main__":
    main()
