"""Outcomes drawn from a mixture of a known basis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import count, one_of
from ogive._typing import Floats, Indices
from ogive.datasets._fixed_design import fixed_design_levels
from ogive.distributions import Bernoulli, Distribution, Normal, from_scipy, random_generator

_POWERS = np.array([1, 2, 3, 1 / 2, 1 / 3])


@dataclass(frozen=True)
class MixtureData:
    """Contexts `X` and outcomes `y`, drawn from `basis(X)` mixed by the true `weights`, (d,)."""

    X: Floats
    y: Floats
    basis: Callable[..., Distribution]
    weights: Floats

    @property
    def support(self) -> Indices:
        """Sorted indices of the true components."""
        return np.flatnonzero(self.weights)


@dataclass(frozen=True, eq=False, repr=False)
class NormalBasis:
    """d normals with means `X @ slopes + offsets`. `components` picks some of them."""

    slopes: Floats
    offsets: Floats
    scales: Floats

    def __call__(self, X: ArrayLike, components: Any = None) -> Normal:
        chosen = _or_all(components)
        means = np.asarray(X, dtype=float) @ self.slopes[:, chosen]
        means += self.offsets[chosen]
        return Normal(means, self.scales[chosen])

    def __deepcopy__(self, memo: Any) -> "NormalBasis":
        return self  # cloning an estimator must not copy a million columns

    def __repr__(self) -> str:
        return f"NormalBasis({self.scales.size:,} components)"


def bernoulli_basis(X: ArrayLike, components: Any = None) -> Bernoulli:
    """One Bernoulli distribution for each entry of X.

    >>> bernoulli_basis([[0.25, 0.5]]).cdf(0.0)
    array([[0.75, 0.5 ]])
    """
    return Bernoulli(np.asarray(X)[:, _or_all(components)])


def power_basis(X: ArrayLike, components: Any = None) -> Distribution:
    """The CDFs `min(x t, 1)^r` for r = 1, 2, 3, 1/2 and 1/3, from one positive column x.

    >>> power_basis([[0.5]]).cdf(1.0).round(3)
    array([[0.5  , 0.25 , 0.125, 0.707, 0.794]])
    """
    from scipy.stats import powerlaw

    return from_scipy(powerlaw(_POWERS[_or_all(components)], scale=1 / np.asarray(X)[:, :1]))


def sparse_weights(d: int, sparsity: int, random_state: Any = None) -> Floats:
    """Weights that are uniform on a face of the simplex, which is itself chosen at random.

    >>> int(np.count_nonzero(sparse_weights(10, 3)))
    3
    """
    rng, weights = random_generator(random_state), np.zeros(count(d, "d"))
    support = rng.choice(weights.size, count(sparsity, "sparsity", 1, weights.size), replace=False)
    weights[support] = rng.dirichlet(np.ones(support.size))
    return weights


def make_bernoulli(
    n: int = 10_000,
    d: int = 10,
    sparsity: int = 5,
    *,
    design: str = "fixed",
    random_state: Any = None,
) -> MixtureData:
    """Outcomes that are 1 with probability `X @ weights`. The paper's measure is `Uniform(0, 1)`.

    The "fixed" design is that of `fixed_design_levels`. The "random" one is uniform on the cube.

    >>> make_bernoulli(12, 3, 2).X[:2]
    array([[0. , 0.5, 0.5],
           [0.5, 0. , 0.5]])
    """
    n, d, rng = count(n, "n"), count(d, "d"), random_generator(random_state)
    weights = sparse_weights(d, sparsity, rng)
    if one_of(design, ("fixed", "random"), "design") == "random":
        X = rng.random((n, d))
    else:
        levels, rows = fixed_design_levels(n, d), np.arange(n)
        X = np.repeat(1 - levels[:, None], d, axis=1)
        X[rows, rows % d] = 1 - 2 * levels
    return MixtureData(X, (rng.random(n) < X @ weights).astype(float), bernoulli_basis, weights)


def make_power_mixture(n: int = 10_000, *, random_state: Any = None) -> MixtureData:
    """A dense mixture of `power_basis`, with x uniform on [0.5, 2]. Its measure is `Uniform(0, 2)`.

    The five components are nearly mixtures of each other, so their weights are hard to find.

    >>> data = make_power_mixture(100)
    >>> data.basis(data.X).shape
    (100, 5)
    """
    n, rng = count(n, "n"), random_generator(random_state)
    weights, x = rng.dirichlet(np.full(_POWERS.size, 10.0)), rng.uniform(0.5, 2, n)
    y = rng.random(n) ** (1 / rng.choice(_POWERS, n, p=weights)) / x
    return MixtureData(x[:, None], y, power_basis, weights)


def make_normal_mixture(
    n: int = 1000,
    d: int = 400,
    sparsity: int = 5,
    *,
    context_columns: int = 50,
    random_state: Any = None,
) -> MixtureData:
    """d normals whose means are linear in the context, of which a few, equally weighted, draw y.

    Fewer `context_columns` make the components more alike. The basis holds that many numbers for
    each component: 400 MB at d = 1,000,000.

    >>> data = make_normal_mixture(100, 10_000, random_state=0)
    >>> data.basis(data.X, components=data.support).shape
    (100, 5)
    """
    n, d, columns = count(n, "n"), count(d, "d"), count(context_columns, "context_columns")
    sparsity, rng = count(sparsity, "sparsity", 1, d), random_generator(random_state)
    X, slopes = rng.standard_normal((n, columns)), rng.standard_normal((columns, d))
    slopes /= np.sqrt(columns)
    offsets, scales = 0.3 * rng.standard_normal(d), np.exp(rng.uniform(-1.2, 0, d))
    support, weights = rng.choice(d, sparsity, replace=False), np.zeros(d)
    weights[support] = 1 / sparsity
    drawn = rng.choice(support, n)
    y = rng.normal(np.einsum("ij,ji->i", X, slopes[:, drawn]) + offsets[drawn], scales[drawn])
    return MixtureData(X, y, NormalBasis(slopes, offsets, scales), weights)


def _or_all(components: Any) -> Any:
    return slice(None) if components is None else components
