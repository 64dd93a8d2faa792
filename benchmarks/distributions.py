"""Time ogive's distributions beside SciPy and scoringrules, and check that the answers agree.

python benchmarks/distributions.py [small | composites | families | mixtures | risk | memory]

Times are the processor's. Set OMP_NUM_THREADS=1 to hold ogive to one thread, as its peers are.
"""

import argparse
import time
import tracemalloc
from functools import partial
from operator import methodcaller

import numpy as np
import scoringrules
from scipy import stats

from ogive import metrics
from ogive.distributions import (
    Bernoulli,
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
    Samples,
    StudentT,
    stack,
)

LEVELS = np.arange(1, 20) / 20
rng = np.random.default_rng(0)


def best_seconds(jobs, rounds, calls=1):
    """Each job's best processor time for a call. They take turns, so that noise falls on all."""
    best = [np.inf] * len(jobs)
    for _ in range(rounds):
        for place, job in enumerate(jobs):
            start = time.process_time()
            for _ in range(calls):
                job()
            best[place] = min(best[place], (time.process_time() - start) / calls)
    return best


def race(name, ours, **peers):
    seconds, *others = best_seconds([ours, *peers.values()], rounds=4)
    theirs, label = min(zip(others, peers, strict=True))
    expected = ours()
    error = np.max(abs(peers[label]() - expected) / (1 + abs(expected)))
    print(
        f"{name:48}{seconds * 1e3:9.2f} ms  {label:19}{theirs * 1e3:9.2f} ms "
        f"{theirs / seconds:6.1f}x  differ by {error:.0e}"
    )


def alone(name, job):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{name:60}{best_seconds([job], rounds=1)[0]:7.2f} s  peak {peak / 1e6:4.0f} MB")


def scoring(name, *arguments):
    score = getattr(scoringrules, f"crps_{name}")
    return {
        f"scoringrules_{backend}": lambda backend=backend: score(*arguments, backend=backend)
        for backend in ("numpy", "numba")
    }


def ratios(build, call, peers):
    """The quickest peer's time over that of `call`: for a built batch, and with building it."""
    built, whole, *others = best_seconds(
        [partial(call, build()), lambda: call(build()), *peers], 25, 8
    )
    return f"{min(others) / built:7.1f}{min(others) / whole:6.2f}"


def small_cases(n):
    """Each family with its arguments, and the same for SciPy and for scoringrules."""
    loc, scale, shape = rng.normal(size=n), rng.lognormal(0, 0.3, n), rng.uniform(3, 9, n)
    mean, p = 5 * scale, shape / (shape + 5 * scale)
    both = loc, scale
    return [
        (Normal, both, stats.norm, both, "normal", both),
        (Logistic, both, stats.logistic, both, "logistic", both),
        (Laplace, both, stats.laplace, both, "laplace", both),
        (StudentT, (shape, *both), stats.t, (shape, *both), "t", (shape, *both)),
        (LogNormal, both, stats.lognorm, (scale, 0, np.exp(loc)), "lognormal", both),
        (Gamma, (shape, scale), stats.gamma, (shape, 0, scale), "gamma", (shape, 1 / scale)),
        (Poisson, (mean,), stats.poisson, (mean,), "poisson", (mean,)),
        (NegativeBinomial, (mean, shape), stats.nbinom, (shape, p), "negbinom", (shape, p)),
        (Bernoulli, (p,), stats.bernoulli, (p,), "binomial", (1, p)),
    ]


def small(n=100):
    """The peer's time over ours: for a batch that is built already, and with building it."""
    methods = "cdf", "sf", "ppf", "logpdf", "mean", "crps", "sample"
    print(f"{'':17}{'build':>6}" + "".join(f"{name:>13}" for name in (*methods, "log score")))
    for family, ours, source, theirs, name, scored in small_cases(n):
        dist, frozen = family(*ours), source(*theirs)
        y, level = dist.sample(random_state=rng), rng.random(n)
        builders = [partial(source, *theirs)]
        log_name = "logpmf" if dist.is_step else "logpdf"
        arguments = {"ppf": (level,), "mean": (), "sample": (None, rng)}
        peers = {
            "cdf": [partial(source.cdf, y, *theirs)],
            "sf": [partial(source.sf, y, *theirs)],
            "ppf": [partial(source.ppf, level, *theirs)],
            "logpdf": [partial(getattr(source, log_name), y, *theirs)],
            "mean": [frozen.mean],
            "crps": list(scoring(name, y, *scored).values()),
            "sample": [partial(source.rvs, *theirs, size=n, random_state=rng)],
        }
        if family is Normal:  # SciPy's newer interface
            builders.append(partial(stats.Normal, mu=ours[0], sigma=ours[1]))
            new = builders[-1]()
            peers["cdf"].append(partial(new.cdf, y))
            peers["sf"].append(partial(new.ccdf, y))
            peers["ppf"].append(partial(new.icdf, level))
            peers["logpdf"].append(partial(new.logpdf, y))
            peers["sample"].append(partial(new.sample, rng=rng))
        if family is Bernoulli:  # scoringrules needs a count for each row
            peers["crps"] = list(scoring(name, y, np.ones(n), *ours).values())
        build, *others = best_seconds([partial(family, *ours), *builders], 25, 8)
        line = f"{family.__name__:17}{min(others) / build:6.0f}"
        for method in methods:
            call = methodcaller(method, *arguments.get(method, (y,)))
            if method != "sample":
                np.testing.assert_allclose(call(dist), peers[method][0](), rtol=1e-7, atol=1e-9)
            line += ratios(partial(family, *ours), call, peers[method])
        log_score = partial(getattr(scoringrules, f"logs_{name}"), y, *scored)
        line += ratios(partial(family, *ours), lambda dist, y=y: -dist.logpdf(y), [log_score])
        print(line, flush=True)


def composites(n=100):
    """The same ratios for scores of distributions that are made of parts."""
    loc, scale, y = rng.normal(size=n), rng.lognormal(0, 0.3, n), abs(rng.normal(size=n))
    draws, quantiles = rng.normal(size=(n, 50)), np.sort(rng.normal(size=(n, len(LEVELS))))
    parts = rng.normal(size=(n, 3)), rng.lognormal(0, 0.3, (n, 3)), rng.dirichlet([1] * 3, n)

    def mixture():
        return Mixture(Normal(*parts[:2]), parts[2])

    def show(label, build, call, peers):
        peers = list(peers)
        np.testing.assert_allclose(call(build()), peers[0](), rtol=1e-7)
        print(f"{label:44}{ratios(build, call, peers)}")

    crps = methodcaller("crps", y)
    show(
        "CRPS of 50 samples", partial(Samples, draws), crps, scoring("ensemble", y, draws).values()
    )
    show("CRPS of a mixture of 3 normals", mixture, crps, scoring("mixnorm", y, *parts).values())
    log_score = partial(scoringrules.logs_mixnorm, y, *parts)
    show("Its log score", mixture, lambda dist: -dist.logpdf(y), [log_score])
    # scoringrules gives NaN for a logistic that has only one bound.
    for name, family, form, bounds in (
        ("cnormal", Normal, (), (0.0,)),
        ("cnormal", Normal, (), (0.0, 5.0)),
        ("clogistic", Logistic, (), (0.0, 5.0)),
        ("ct", StudentT, (4.0,), (0.0, 5.0)),
    ):
        show(
            f"CRPS of a {family.__name__} censored at {bounds}",
            lambda f=family, form=form, bounds=bounds: Censored(f(*form, loc, scale), *bounds),
            crps,
            scoring(name, y, *form, loc, scale, *bounds).values(),
        )
    show(
        "Weighted interval score of 19 quantiles",
        lambda: quantiles,
        lambda values: metrics.weighted_interval_score(y, values, LEVELS),
        scoring("quantile", y, quantiles, LEVELS).values(),
    )


def families():
    n = 1_000_000
    loc, y, scale = *rng.normal(size=(2, n)), rng.lognormal(0, 0.3, n)
    race(
        "Normal cdf, 1,000,000",
        lambda: Normal(loc, scale).cdf(y),
        scipy_norm=lambda: stats.norm.cdf(y, loc, scale),
        scipy_Normal=lambda: stats.Normal(mu=loc, sigma=scale).cdf(y),
    )
    race(
        "Normal CRPS, 1,000,000",
        lambda: Normal(loc, scale).crps(y),
        **scoring("normal", y, loc, scale),
    )
    n = 200_000
    loc, y, scale = loc[:n], abs(y[:n]), scale[:n]
    race(
        "Student t CRPS, 200,000",
        lambda: StudentT(4, loc, scale).crps(y),
        **scoring("t", y, 4, loc, scale),
    )
    race(
        "Censored normal CRPS, 200,000",
        lambda: Censored(Normal(loc, scale), 0).crps(y),
        **scoring("cnormal", y, loc, scale, 0.0),
    )
    race(
        "Negative binomial CRPS, 200,000",
        lambda: NegativeBinomial(9 * scale, 2.5).crps(y.round()),
        **scoring("negbinom", y.round(), 2.5, 2.5 / (2.5 + 9 * scale)),
    )
    race(
        "Poisson quantile, 200,000",
        lambda: Poisson(9 * scale).ppf(0.9),
        scipy=lambda: stats.poisson.ppf(0.9, 9 * scale),
    )
    race(
        "Student t, 19 quantiles, 20,000",
        lambda: StudentT(4, loc[:20_000], scale[:20_000]).quantiles(LEVELS),
        scipy=lambda: stats.t.ppf(LEVELS, 4, loc[:20_000, None], scale[:20_000, None]),
    )
    draws = rng.normal(size=(100_000, 100))
    race(
        "CRPS of 100 samples, 100,000",
        lambda: Samples(draws).crps(y[:100_000]),
        **scoring("ensemble", y[:100_000], draws),
    )
    loc, scale, weights = draws[:, :8], np.exp(draws[:, 8:16] / 3), rng.dirichlet([1] * 8, 100_000)
    race(
        "CRPS of a mixture of 8 normals, 100,000",
        lambda: Mixture(Normal(loc, scale), weights).crps(y[:100_000]),
        **scoring("mixnorm", y[:100_000], loc, scale, weights),
    )
    # SciPy's Mixture takes only components whose parameters are numbers, so it needs a loop.
    theirs = [
        stats.Mixture([stats.Normal(mu=m, sigma=s) for m, s in zip(*row, strict=True)], weights=w)
        for *row, w in zip(loc[:20], scale[:20], weights[:20], strict=True)
    ]
    race(
        "Mixture of 8 normals, 19 quantiles, 20",
        lambda: Mixture(Normal(loc[:20], scale[:20]), weights[:20]).quantiles(LEVELS),
        scipy_Mixture=lambda: np.array([one.icdf(LEVELS) for one in theirs]),
    )
    many = rng.random(20_000)
    race(
        "One mixture of 8 normals, 20,000 quantiles",
        lambda: Mixture(Normal(loc[0], scale[0]), weights[0]).ppf(many),
        scipy_Mixture=lambda: theirs[0].icdf(many),
    )


def experts(n):
    """Six families, one of them 100 samples a row, censored below."""
    loc, scale = rng.normal(size=n), rng.lognormal(0, 0.3, n)
    residuals = Quantiles(np.arange(1, 100) / 100, np.sort(rng.normal(size=99)))
    components = [
        Normal(loc, scale),
        StudentT(4, loc + 0.2, scale),
        Logistic(loc, scale / 2),
        LogNormal(loc / 3, 0.5),
        LocationScale(residuals, loc, scale),
        Samples(loc[:, None] + rng.normal(size=(n, 100))),
    ]
    return Censored(Mixture(stack(components, -1), [3, 1, 2, 1, 2, 2]), low=-2)


def mixtures():
    rows = experts(100_000)
    alone("Six families, 19 quantiles, 100,000 rows", lambda: rows.quantiles(LEVELS))
    alone("Six families, mean, 100,000 rows", rows.mean)
    alone("Six families, CVaR, 100,000 rows", lambda: rows.cvar(0.95))
    alone("Six families, CRPS, 100,000 rows", lambda: rows.crps(0.3))
    levels = np.arange(1, 24) / 24
    values = np.sort(rng.gamma(2, 30, (20_000, 40, 23)).round())
    weights = rng.random((20_000, 40)) * (rng.random((20_000, 40)) < 0.8)
    pool = Mixture(Quantiles(levels, values), weights)
    alone("40 quantile forecasts, 23 quantiles, 20,000 rows", lambda: pool.quantiles(levels))
    mean = rng.lognormal(1.5, 0.5, 100_000)
    counts = Mixture(stack([Poisson(mean), NegativeBinomial(mean, 2)], -1))
    alone("Two count families, 19 quantiles, 100,000 rows", lambda: counts.quantiles(LEVELS))
    amounts = Mixture(stack([Gamma(2, mean / 2), Normal(mean, 2)], -1))[:20_000]
    alone("Gamma and normal, 19 quantiles, 20,000 rows", lambda: amounts.quantiles(LEVELS))


def risk():
    rows = experts(100_000)
    alone("Six families, distortion, 1,000 rows", lambda: rows[:1000].distortion_risk(np.sqrt))
    normals = Mixture(Normal(rng.normal(size=(100_000, 5)), rng.lognormal(0, 0.3, (100_000, 5))))
    for name, batch in ("five normals", normals), ("six families", rows[:10_000]):
        marginal = batch.marginal(rng.random(len(batch)))
        label = f"Marginal of {len(batch):,} rows of {name}"
        alone(f"{label}, CVaR", lambda d=marginal: d.cvar(0.95))
        alone(f"{label}, distortion", lambda d=marginal: d.distortion_risk(np.sqrt))


def memory():
    """The peak of `sample`, over the size of its result."""
    knots = np.sort(rng.normal(size=(2000, 4, 101)))
    batches = {family.__name__: family(*ours) for family, ours, *_ in small_cases(2000)}
    batches["Six families"] = experts(2000)
    batches["Four polylines, as from a table"] = Mixture(Quantiles(np.linspace(0, 1, 101), knots))
    for name in list(batches)[-2:]:
        batches[f"{name}: marginal"] = batches[name].marginal()
    for name, dist in batches.items():
        dist.sample(9)
        tracemalloc.start()
        size = dist.sample(1000 if dist.shape else 2_000_000, random_state=0).nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"{name:44}2,000,000 draws: {peak / size:.2f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (small, composites, families, mixtures, risk, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    chosen = parser.parse_args().part
    for part in [parts[chosen]] if chosen else parts.values():
        part()
