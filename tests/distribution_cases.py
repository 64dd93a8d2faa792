"""A batch of three of every family and composite, and an integrator to check them against."""

import numpy as np
from scipy import integrate, stats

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
    Rounded,
    Samples,
    StudentT,
    Warped,
    concatenate,
    from_scipy,
    stack,
)

LOC, SCALE = np.array([-1.0, 0.3, 40.0]), np.array([0.7, 2.0, 0.04])
WEIGHTS = np.array([[0.2, 0.5, 0.3], [0.0, 1.0, 0.0], [0.1, 0.2, 0.7]])
LEVELS = [0.1, 0.3, 0.5, 0.9]
QUANTILES = Quantiles(LEVELS, [[-1, 0, 0.5, 3], [0, 0, 1, 1], [2, 2, 2, 2]])
SAMPLES = Samples([[3, 1, 2, 2], [0.1, 0.2, 0.3, 0.7], [5, 5, 5, 5]])
RESIDUALS = Quantiles(LEVELS, [-1.3, 0.1, 0.1, 1.7])
SMOOTH = [Normal(LOC, SCALE), StudentT(4.5, LOC + 1, SCALE), Logistic(0, SCALE), Laplace(LOC, 1)]
EXPERTS = stack([*SMOOTH, LogNormal(0, 0.5), LocationScale(RESIDUALS, LOC, SCALE), SAMPLES], -1)

CASES = {
    "normal": Normal(LOC, SCALE),
    "logistic": Logistic(LOC, SCALE),
    "laplace": Laplace(LOC, SCALE),
    "student": StudentT([3.5, 8, 1e6], LOC, SCALE),
    "lognormal": LogNormal([0, -2, 3], [1, 0.3, 1e-3]),
    "gamma": Gamma([0.4, 3, 5000], SCALE),
    "poisson": Poisson([0, 2.5, 1500]),
    "negative binomial": NegativeBinomial([0.2, 6, 30], [0.5, 2, 1e7]),
    "bernoulli": Bernoulli([0, 0.3, 1]),
    "quantiles": QUANTILES,
    "samples": SAMPLES,
    "weighted samples": Samples([4, 0, 1, 9], [[1, 2, 3, 4], [1, 0, 1, 0], [0, 0, 7, 0]]),
    "points": concatenate([Normal([0.1], 0), LogNormal([0.3], 0), Gamma([2], 0)]),
    "some points": StudentT(5, LOC, [0, 1, 0]),
    "scaled quantiles": LocationScale(RESIDUALS, LOC, [0.7, 0, 0.3]),
    "scaled samples": SAMPLES.affine(LOC, SCALE),
    "scaled counts": Poisson(3).affine(LOC, SCALE),
    "shifted counts": Poisson(3).affine([0, -4, 2], 2),
    "scaled censored": Censored(Normal(), -0.3, 1.1).affine(LOC, SCALE),
    "censored normal": Censored(Normal(LOC, SCALE), 0),
    "censored logistic": Censored(Logistic(LOC, SCALE), [-1, 0, 2], [1, np.inf, 2]),
    "censored laplace": Censored(Laplace(LOC, SCALE), high=0.5),
    "censored student": Censored(StudentT([1, 1.5, 4], LOC, SCALE), -2, 41),
    "censored counts": Censored(Poisson([1, 3, 9]), 0.5, 6),
    "censored quantiles": Censored(QUANTILES, 0, [0.7, 1, 1]),
    "censored samples": Censored(SAMPLES, 0.2, 2),
    "censored twice": Censored(Censored(Normal(LOC, 3), -1, 2), 0, 3),
    "rounded normal": Rounded(Normal(LOC, [2, 3, 9]), [-2, -0.3, 0, 0.1, 1, 2.5, 38, 45]),
    "rounded quantiles": Rounded(QUANTILES, [-3, -1, 0, 2, 2.7, 9]),
    "warped quantiles": Warped(QUANTILES, [-1, 0.5, 1, 1.2, 2.5], [-2, 0, 0, 1, 1], [0, 2]),
    "normal mixture": Mixture(Normal([0, 1, 1000], [[1, 0, 1], [1, 2, 3], [1e-3, 1, 0]]), WEIGHTS),
    "polyline mixture": Mixture(stack([QUANTILES, SAMPLES, Bernoulli(0.4)], -1), WEIGHTS),
    "smooth mixture": Mixture(stack(SMOOTH, -1)),
    "expert mixture": Censored(Mixture(EXPERTS, np.arange(1, 8)), -1.5),
    "count mixture": Mixture(stack([Poisson([1, 4, 50]), NegativeBinomial(3, 2), SAMPLES], -1)),
    "hurdle mixture": Mixture(stack([Normal(0, 0), Gamma(2, SCALE), Poisson(2)], -1), WEIGHTS),
    "mixture of censored": Mixture(Censored(Normal(LOC[:, None], [1, 2]), [0, -1], 41)),
    "mixture of mixtures": Mixture(stack([Mixture(EXPERTS), Normal(3, 1)], -1), [3, 1]),
    "joined": concatenate([Normal([1.0]), SAMPLES[:1], Poisson([2.0])]),
    "scipy": from_scipy(stats.weibull_min([0.8, 2, 5], scale=SCALE)),
    "scipy counts": from_scipy(stats.binom([1, 6, 40], 0.3)),
}


def area(dist, integrand, low=-np.inf, high=np.inf, extra=()):
    """SciPy's adaptive quadrature of `integrand(x)`, split wherever one distribution may bend."""
    tails = np.array([1e-12, 1e-8, 1e-4, 0.01, 0.1, 0.3, 0.5])
    marks = np.r_[dist.ppf(tails), dist.isf(tails), dist.ppf(np.arange(1, 40) / 40)]
    edges = np.r_[marks, dist.breakpoints(), extra, low, high]
    if dist.has_integer_atoms:
        edges = np.r_[edges, np.arange(np.floor(marks.min()), marks.max() + 30)]
    edges = np.unique(edges[(edges >= low) & (edges <= high)])
    wide = np.diff(edges) > 1e-14 * np.minimum(abs(edges[1:]), abs(edges[:-1]))
    if not wide.any():
        return 0.0
    parts = integrate.tanhsinh(
        integrand, edges[:-1][wide], edges[1:][wide], atol=1e-14, minlevel=3, maxlevel=7
    )
    return parts.integral.sum()
