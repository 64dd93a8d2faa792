"""Sparse means under constant, driven and periodic noise, and a diffusion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._checks import count, nonnegative_number, positive_number
from ogive._typing import Floats, Indices
from ogive.distributions import Normal, random_generator

_COEFFICIENTS = (2.0, -1.5, 1.0, 1.0, 0.5)


@dataclass(frozen=True)
class RegressionData:
    """`y` is drawn from `truth`, a normal distribution for each row of `X`.

    `coef` gives the mean as `X @ coef`. Where `volatility`, R, is given, it gives the mean over
    the standard deviation instead, and `1 / sd = R @ inverse_scale_coef`.
    """

    X: Floats
    y: Floats
    coef: Floats
    truth: Normal
    groups: Indices | None = None
    volatility: Floats | None = None
    inverse_scale_coef: Floats | None = None

    @property
    def support(self) -> Indices:
        """Sorted indices of the columns with a nonzero coefficient."""
        return np.flatnonzero(self.coef)


@dataclass(frozen=True)
class DiffusionData:
    """Paths `X` and `y` at `times`, with `dy = X @ coef dt + volatility dW`."""

    X: Floats
    y: Floats
    times: Floats
    coef: Floats
    volatility: float


def make_sparse_regression(
    n: int = 200, p: int = 100, sparsity: int = 5, *, sigma: float = 1.0, random_state: Any = None
) -> RegressionData:
    """Standard normal columns, coefficients of 1 at random places, and constant noise.

    >>> print(make_sparse_regression(50, 20, 3).coef.sum())
    3.0
    """
    rng = random_generator(random_state)
    X, coef = _columns(rng, n, count(p, "p"))
    coef[rng.choice(coef.size, count(sparsity, "sparsity", 0, coef.size), replace=False)] = 1.0
    truth = Normal(X @ coef, nonnegative_number(sigma, "sigma"))
    return RegressionData(X, truth.sample(random_state=rng), coef, truth)


def make_heteroscedastic(
    n: int = 500, p: int = 100, *, strength: float = 0.7, random_state: Any = None
) -> RegressionData:
    """Columns 0 to 4 drive the mean, and the standard deviation is `exp(strength * X[:, 5])`.

    >>> make_heteroscedastic().coef[:6]
    array([ 2. , -1.5,  1. ,  1. ,  0.5,  0. ])
    """
    rng, driver = random_generator(random_state), len(_COEFFICIENTS)
    X, coef = _columns(rng, n, count(p, "p", driver + 1))
    coef[:driver] = _COEFFICIENTS
    truth = Normal(X @ coef, np.exp(nonnegative_number(strength, "strength") * X[:, driver]))
    return RegressionData(X, truth.sample(random_state=rng), coef, truth)


def make_periodic_noise(
    n: int = 500,
    n_groups: int = 20,
    group_size: int = 3,
    sparsity: int = 2,
    *,
    period: float = 50.0,
    random_state: Any = None,
) -> RegressionData:
    """The model of ScHeL and ScHeDs: `mean / sd` is group-sparse, and `1 / sd` is periodic.

    R has a column of ones, and `1 + cos` and `1 + sin` of the row's phase. Every coefficient in
    `sparsity` of the groups is 1.

    >>> data = make_periodic_noise()
    >>> data.X.shape, data.volatility.shape, data.support.size
    ((500, 60), (500, 3), 6)
    """
    rng, n_groups = random_generator(random_state), count(n_groups, "n_groups")
    period = positive_number(period, "period")
    groups = np.repeat(np.arange(n_groups), count(group_size, "group_size"))
    X, coef = _columns(rng, n, groups.size)
    active = rng.choice(n_groups, count(sparsity, "sparsity", 0, n_groups), replace=False)
    coef[np.isin(groups, active)] = 1.0
    phase = 2 * np.pi * np.arange(len(X)) / period
    volatility = np.column_stack([np.ones(len(X)), 1 + np.cos(phase), 1 + np.sin(phase)])
    alpha = np.array([0.25, 1.0, 0.5])
    scale = 1 / (volatility @ alpha)
    truth = Normal(X @ coef * scale, scale)
    return RegressionData(X, truth.sample(random_state=rng), coef, truth, groups, volatility, alpha)


def make_diffusion(
    n: int = 5000,
    p: int = 20,
    *,
    step: float = 0.05,
    uneven: bool = False,
    volatility: float = 0.5,
    random_state: Any = None,
) -> DiffusionData:
    """A path y with drift `-y + x_1 - x_2 / 2`, among independent Ornstein-Uhlenbeck paths.

    Column 0 of X is y itself. The others revert at rate 1 and have unit variance. y takes Euler
    steps, so its increments follow the model exactly. `uneven` steps range over `step` +/- 90%.

    >>> data = make_diffusion(100, 5)
    >>> data.X.shape, data.coef
    ((100, 5), array([-1. ,  1. , -0.5,  0. ,  0. ]))
    """
    rng = random_generator(random_state)
    if not 0 < nonnegative_number(step, "step") <= 1:
        raise ValueError(f"step must be above 0 and at most 1, or y is unstable; got {step!r}.")
    volatility = nonnegative_number(volatility, "volatility")
    X, coef = _columns(rng, n, count(p, "p", 3))
    coef[:3] = -1.0, 1.0, -0.5
    steps = step * (rng.uniform(0.1, 1.9, len(X) - 1) if uneven else np.ones(len(X) - 1))
    # X holds the shocks, and each row in turn becomes the state.
    X[1:, 0] *= volatility * np.sqrt(steps)
    X[1:, 1:] *= np.sqrt(-np.expm1(-2 * steps))[:, None]
    for before, after, dt, decay in zip(X[:-1], X[1:], steps, np.exp(-steps), strict=True):
        after[0] += before[0] + dt * (before @ coef)
        after[1:] += decay * before[1:]
    return DiffusionData(X, X[:, 0].copy(), np.append(0.0, steps.cumsum()), coef, volatility)


def _columns(rng: np.random.Generator, n: int, p: int) -> tuple[Floats, Floats]:
    """Standard normal columns, and a coefficient of zero for each."""
    return rng.standard_normal((count(n, "n"), p)), np.zeros(p)
