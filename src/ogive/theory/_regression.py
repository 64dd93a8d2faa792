"""Penalties and rates for sparse regression with constant or varying noise."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import (
    chance,
    count,
    finite_floats,
    nonnegative_number,
    one_of,
    positive_number,
    require,
)
from ogive._typing import Floats
from ogive.datasets import RegressionData
from ogive.heteroscedastic import RULES
from ogive.heteroscedastic import group_penalties as rule_penalties
from ogive.theory._bound import Bound

_NO_CONSTANT = "it is a rate, whose constant is not known"


def group_penalties(ranks: ArrayLike, rule: str = "chi2", *, delta: float = 0.05) -> Floats:
    """What `HeteroscedasticLasso(penalty=rule)` gives to groups of these full ranks.

    The rules are "chi2", "practice", "theory" and "slides".

    >>> group_penalties([3] * 20, "slides")[:2].round(1)
    array([16.7, 16.7])
    """
    values = finite_floats(ranks, "ranks")
    if values.ndim != 1 or not values.size:
        raise ValueError(f"ranks must have one entry for each group, got shape {values.shape}.")
    require((values >= 1) & (values % 1 == 0), values, "ranks", "whole numbers from 1 up")
    sizes, rule = values.astype(np.intp), one_of(rule, RULES, "rule")
    return rule_penalties(rule, chance(delta, "delta"), sizes, sizes)


def lasso_rate(n: int, p: int, sparsity: int, sigma: float = 1.0) -> Bound:
    """`sigma^2 s log(p) / n`, for the lasso and the Dantzig selector with known constant noise.

    >>> round(lasso_rate(200, 1000, 5).value, 3)
    0.173
    """
    size = count(sparsity, "sparsity", 1, count(p, "p", 2)) * math.log(p) / count(n, "n")
    value = nonnegative_number(sigma, "sigma") ** 2 * size
    return Bound("The expected mean squared error of X beta", value, None, doubts=(_NO_CONSTANT,))


def schel_rate(
    n: int,
    n_groups: int,
    active_groups: int,
    active_columns: int,
    volatility_columns: int,
    *,
    largest_signal: float,
    delta: float = 0.05,
) -> Bound:
    """`D^1.5 sqrt(q log(2 q / delta)) + D sqrt(p* + K* log(K / delta))`, for ScHeL.

    It is for `penalty="slides"`, and for the errors of both `X phi` and `R alpha`. D is known only
    to be proportional to `largest_signal + log(2 n / delta)`, where the signal is `|mean| / sd`.

    >>> round(schel_rate(2000, 20, 2, 6, 3, largest_signal=8.0).value)
    403
    """
    q = count(volatility_columns, "volatility_columns")
    active = count(active_groups, "active_groups")
    if chance(delta, "delta") >= 1 / 2:
        raise ValueError(f"delta must be below 1/2, got {delta!r}.")
    D = nonnegative_number(largest_signal, "largest_signal") + math.log(2 * count(n, "n") / delta)
    level = math.log(count(n_groups, "n_groups", active) / delta)
    size = count(active_columns, "active_columns", active) + active * level
    value = D**1.5 * math.sqrt(q * math.log(2 * q / delta)) + D * math.sqrt(size)
    return Bound("The Euclidean error of X phi", value, 1 - 2 * delta, doubts=(_NO_CONSTANT,))


def scheds_bound(
    data: RegressionData, kappa: float, *, overshoot: float = 1.0, delta: float = 0.05
) -> tuple[Bound, Bound]:
    """Bounds on the errors of `X phi` and of `R alpha`, for ScHeDs with `penalty="theory"`.

    This is Theorem 5.2 of Dalalyan, Hebiri, Meziani and Salmon (2013). It needs the truth, so
    `data` is simulated, with no intercept. `kappa` is the group restricted eigenvalue, and
    `overshoot`, at least 1, bounds the estimated `1 / sd` over the true one.

    >>> from ogive.datasets import make_periodic_noise
    >>> scheds_bound(make_periodic_noise(2000, random_state=0), kappa=0.8)[0].is_vacuous
    True
    """
    if chance(delta, "delta") >= 1 / 5:
        raise ValueError(f"delta must be below 1/5, got {delta!r}.")
    positive_number(kappa, "kappa")
    require(nonnegative_number(overshoot, "overshoot") >= 1, overshoot, "overshoot", "at least 1")
    (n, p), inverse = data.X.shape, 1 / data.truth.std()
    if data.volatility is None and np.ptp(inverse) > 0:
        raise ValueError("data must have constant noise, or volatility columns.")
    signal = data.truth.mean() * inverse
    shares = (np.ones((n, 1)) if data.volatility is None else data.volatility) / inverse[:, None]
    groups = np.arange(p) if data.groups is None else data.groups
    active = np.unique(groups[data.support])
    rank = sum(int(np.linalg.matrix_rank(data.X[:, groups == k])) for k in active)

    weighted, plain = np.mean((shares.T * signal) ** 2, axis=1), np.mean(shares**2, axis=0)
    C = float((np.sqrt(plain.max()) + np.sqrt(2 * weighted.max())) / shares.mean(axis=0).min())
    D = overshoot * float(2 * np.abs(signal).max() ** 2 + 5 * math.log(2 * n / delta))
    q, level = shares.shape[1], math.log(2 * shares.shape[1] / delta)
    noise = 4 * D**1.5 * math.sqrt(2 * q * level)
    size = 2 * rank + 3 * active.size * math.log(np.unique(groups).size / delta)
    selection = 8 * D / kappa * math.sqrt(size)

    doubts = ("kappa and overshoot are assumed",)
    short = () if n >= 8 * C * level else (f"it needs n >= {8 * C * level:.3g}",)

    def bound(name: str, value: float, truth: Floats) -> Bound:
        trivial = float(np.linalg.norm(truth))  # the error of estimating zero
        return Bound(
            f"The Euclidean error of {name}", value, 1 - 5 * delta, trivial, doubts + short
        )

    unit = math.sqrt(overshoot) * float(inverse.max())
    return (
        bound("X phi", (C + 1) * noise + selection, signal),
        bound("R alpha", unit * ((C + 2) * noise + selection), inverse),
    )
