"""Hold the theory to simulation: Lemma 1, each bound over the real error, and bootstrap coverage.

python benchmarks/theory.py [PART ...]
"""

import argparse
from collections import defaultdict

import numpy as np
from measuring import timed

import ogive
from ogive import datasets, theory
from ogive._estimator import format_table
from ogive._threads import single_threaded_blas
from ogive.experiments._bernoulli_draws import Setting, fixed_trials, random_trial
from ogive.measures import Uniform
from ogive.solvers import solve_dantzig, solve_lasso, solve_ridge, solve_simplex


def lemma():
    rows = []
    for point in Setting(1000, 10, 5), Setting(100_000, 10, 5), Setting(100_000, 100, 10):
        slopes = [
            np.abs(trial.statistics.quadratic("cdf").gradient(trial.weights)).max()
            for trial in fixed_trials(point, 2000)
        ]
        ratios = np.array(slopes) / theory.CDFProblem(*point).tau
        rows.append(
            [*point, np.mean(ratios <= 1), np.mean(ratios <= 0.5), np.quantile(ratios, 0.95)]
        )
    print(format_table(["n", "d", "s", "tau holds", "tau / 2 holds", "95% quantile / tau"], rows))


def cdf_bounds(trial, is_random):
    """Each bound with the error that it bounds."""
    problem = theory.CDFProblem(*trial.point, fixed_measure=True)
    sharp = theory.CDFProblem(*trial.point, sharp=True, fixed_measure=True)
    loss, penalties, d = trial.statistics.quadratic("cdf"), problem.penalties, trial.point.d
    kappa = theory.restricted_eigenvalue(loss.matrix)

    def error(solution, l2=None):
        metric = np.eye(d) if l2 is None else loss.matrix + l2 * np.eye(d)
        difference = solution.certified("A fit").coef - trial.weights
        return np.sqrt(difference @ metric @ difference)

    lasso, simplex = solve_lasso(loss, penalties.lasso), solve_simplex(loss)
    net = solve_lasso(loss, penalties.lasso, l2_penalty=penalties.l2)
    yield "Theorem 1", problem.lasso_bound(kappa), error(lasso)
    yield "Theorem 1, Gram norm", problem.lasso_bound(kappa, norm="gram"), error(lasso, 0)
    yield (
        "Theorem 1, sharp",
        sharp.lasso_bound(kappa),
        error(solve_lasso(loss, penalties.lasso / 2)),
    )
    if is_random:
        expected = theory.restricted_eigenvalue(np.eye(d) / 12 + 1 / 4)
        yield "Theorem 2", problem.random_design_bound(expected), error(lasso)
    yield "Theorem 3", problem.elastic_net_bound(kappa), error(net)
    yield "Theorem 3, no kappa", problem.elastic_net_bound(norm="gram"), error(net, penalties.l2)
    dantzig, s = error(solve_dantzig(loss, penalties.dantzig)), trial.point.s
    constants = (
        theory.isometry_constant(loss.matrix, 2 * s),
        theory.orthogonality_constant(loss.matrix, s, 2 * s),
    )
    yield "Theorem 4", problem.dantzig_isometry_bound(*constants), dantzig
    yield "Dantzig, by kappa", problem.dantzig_bound(kappa), dantzig
    yield "ridge at 1e-5", problem.ridge_bound(1e-5, kappa), error(solve_ridge(loss, 1e-5))
    yield "simplex, sharp", sharp.simplex_bound(kappa), error(simplex)
    yield "simplex, sharp, Gram norm", sharp.simplex_bound(kappa, norm="gram"), error(simplex, 0)


def regression_bounds(seed):
    data = datasets.make_periodic_noise(2000, random_state=seed)
    signal = data.X @ data.coef
    options = {"groups": data.groups, "volatility": lambda X: data.volatility, "mean": "ratio"}
    options |= {"fit_intercept": False, "refit": False}
    schel = ogive.HeteroscedasticLasso("slides", **options).fit(data.X, data.y)
    rate = theory.schel_rate(2000, 20, 2, 6, 3, largest_signal=np.abs(signal).max())
    yield "ScHeL's rate", rate, np.linalg.norm(data.X @ schel.phi_ - signal)
    scheds = ogive.HeteroscedasticDantzig("theory", **options).fit(data.X, data.y)
    # kappa = 1 is the best case.
    yield "ScHeDs", theory.scheds_bound(data, 1.0)[0], np.linalg.norm(data.X @ scheds.phi_ - signal)
    plain = datasets.make_sparse_regression(200, 1000, 5, random_state=seed)
    for kind in ogive.WeightedLasso, ogive.DantzigSelector:
        coef = kind(sigma=1.0, fit_intercept=False, refit=False).fit(plain.X, plain.y).coef_
        error = np.mean((plain.X @ (coef - plain.coef)) ** 2)
        yield f"{kind.__name__}'s rate", theory.lasso_rate(200, 1000, 5), error


def bounds():
    point, results = Setting(3_000_000, 10, 5), defaultdict(list)  # Theorem 2 needs 2.4 million
    for seed, fixed in enumerate(fixed_trials(point, 30)):
        for design, found in {
            "fixed": cdf_bounds(fixed, False),
            "random": cdf_bounds(next(random_trial([point], seed)), True),
            "regression": regression_bounds(seed),
        }.items():
            for name, bound, error in found:
                results[design, name].append((bound.value, error, bound.is_guarantee))
    rows = []
    for key, trials in results.items():
        value, error, is_guarantee = np.transpose(trials)
        means = value.mean(), error.mean(), value.mean() / error.mean()
        rows.append([*key, *means, np.mean(error <= value), is_guarantee.mean()])
    print(format_table(["design", "bound", "value", "error", "ratio", "held", "guaranteed"], rows))


def coverage_trial(fit, seed):
    """The share of nonzero terms covered, and the mean frequency of those and of the others."""
    model, data, truth = fit(seed)
    result = theory.bootstrap(model, data.X, data.y, n_resamples=100, random_state=[1, seed])
    covered, is_true = (result.lower <= truth) & (truth <= result.upper), truth != 0
    return covered[is_true].mean(), *(result.frequency[kind].mean() for kind in (is_true, ~is_true))


def coverage(name, fit, repeats):
    covered, true, false = np.transpose([coverage_trial(fit, seed) for seed in range(repeats)])
    print(
        f"{name}: 90% intervals cover {np.mean(covered):.1%} "
        f"+/- {np.std(covered) / np.sqrt(repeats):.1%} over {repeats} data sets; "
        f"true terms selected {np.mean(true):.1%}, others {np.mean(false):.1%}"
    )


def mixture(n=1000, d=10, repeats=120):
    def fit(seed):
        data = datasets.make_normal_mixture(n, d, random_state=seed)
        return ogive.CDFMixture(data.basis, n_jobs=1).fit(data.X, data.y), data, data.weights

    coverage(f"CDFMixture, n={n}, d={d}", fit, repeats)


def heteroscedastic():
    def fit(seed):
        data = datasets.make_heteroscedastic(500, 20, random_state=seed)
        return ogive.HeteroscedasticLasso().fit(data.X, data.y), data, data.coef

    coverage("HeteroscedasticLasso, n=500, p=20", fit, 80)


def separation():
    """How often a chosen component is called confused, if it is true and if it is not."""
    rows = []
    for columns in 50, 5, 2:
        flags = {True: [], False: []}
        for seed in range(40):
            data = datasets.make_normal_mixture(1000, context_columns=columns, random_state=seed)
            model = ogive.CDFMixture(data.basis).fit(data.X, data.y)
            confused = theory.separation(model, data.X, data.y).confused
            for component in model.support_:
                flags[component in data.support].append(component in confused)
        rows.append([columns, *(f"{sum(each)} of {len(each)}" for each in flags.values())])
    print(format_table(["context columns", "true, flagged", "wrong, flagged"], rows))


def timings():
    data, rows = datasets.make_normal_mixture(2000, 100, random_state=0), []
    model = ogive.CDFMixture(data.basis)
    for name, call in {
        "fit": model.fit,
        "error_bound": lambda X, y: theory.error_bound(model, X, y, measure=Uniform(-8, 8)),
        "separation": lambda X, y: theory.separation(model, X, y),
        "bootstrap": lambda X, y: theory.bootstrap(model, X, y),
    }.items():
        if name != "bootstrap":
            call(data.X, data.y)  # loads the compiled code
        rows.append([name, timed(call, data.X, data.y)[1]])
    print(format_table(["n=2,000, d=100", "seconds"], rows))


PARTS = {
    "lemma": lemma,
    "bounds": bounds,
    "mixture": mixture,
    "wider-mixture": lambda: mixture(1000, 40),
    "heteroscedastic": heteroscedastic,
    "separation": separation,
    "timings": timings,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    with single_threaded_blas():
        for part in parser.parse_args().parts or PARTS:
            PARTS[part]()
