"""From a mean and its noise to a prediction: the error in the mean, and the weight of the tails."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import betaln

from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.distributions import Normal, StudentT
from ogive.storage import schema

# Standardised residuals are tallied on this grid, so that partitions' tallies add up.
_SIZES = np.sinh(np.linspace(0, 12, 1201))
# From 3 on, the variance is not left to the furthest tail.
_FREEDOMS = np.array([3, 3.5, 4, 5, 6, 8, 11, 16, 25])
# Twice the log-likelihood that Student's t must gain: a one-sided test at 5%.
_EVIDENCE = 2.71


@schema(
    "heteroscedastic.MeanError",
    index="int[:]",
    centre="float[:]",
    scales="float[:]",
    axes="float[:, :]",
    variances="float[:]",
    rest="float",
    constant="float",
)
@dataclass(frozen=True)
class MeanError:
    """The variance of the estimated mean, which is `constant` at the data's `centre`.

    The terms in `index` are centred and multiplied by `scales`. A row's squared distance along each
    of the `axes` then counts by its entry of `variances`, and any that is left counts by `rest`.
    """

    index: Indices
    centre: Floats
    scales: Floats
    axes: Floats
    variances: Floats
    rest: float
    constant: float

    def variance(self, terms: Any) -> Floats:
        """On each of these rows."""
        found = np.full(terms.shape[0], self.constant)
        for rows in row_slices(found.size, max(1, 2**18 // max(self.index.size, 1))):
            block = terms[rows][:, self.index]
            block = block.toarray() if sparse.issparse(block) else block
            block = (block - self.centre) * self.scales
            along = np.square(block @ self.axes.T)
            found[rows] += along @ self.variances
            if self.rest:
                left = np.einsum("ij,ij->i", block, block) - along.sum(axis=1)
                found[rows] += self.rest * np.maximum(left, 0.0)
        return found


@schema("heteroscedastic.NoiseShape", df="float", scale="float")
@dataclass(frozen=True)
class NoiseShape:
    """The standardised error is `scale` times Student's t, or a normal if `df` is infinite."""

    df: float = np.inf
    scale: float = 1.0

    @classmethod
    def fit(cls, counts: Floats, optimism: float) -> Self:
        """By maximum likelihood, from a `tally`. The normal stays unless a test rejects it.

        The variance is then raised by the share `optimism`.
        """
        total, seen = counts.sum(), np.flatnonzero(counts)
        shares, squares = counts[seen] / total, _SIZES[seen] ** 2
        variance, df = float(shares @ squares), _FREEDOMS[:, None]
        if variance < 1e-4:
            return cls()
        variances = np.full(df.shape, variance)
        for _ in range(12):
            pulls = 1 / (df + squares / variances)
            variances = np.maximum((pulls * squares) @ shares / (pulls @ shares), 1e-4)[:, None]
        deviances = (df + 1) * np.log1p(squares / (df * variances)) @ shares
        deviances += (np.log(df * variances) + 2 * betaln(df / 2, 0.5))[:, 0]
        best = int(deviances.argmin())
        if total * (np.log(2 * np.pi * variance) + 1 - deviances[best]) < _EVIDENCE:
            return cls(np.inf, float(np.sqrt(variance * (1 + optimism))))
        return cls(float(_FREEDOMS[best]), float(np.sqrt(variances[best, 0] * (1 + optimism))))

    def estimated_on(self, freedom: float) -> Self:
        """Allow for a scale that rests on few degrees of freedom, as Student's t does."""
        if freedom > _FREEDOMS[-1]:
            return self
        return replace(self, df=float(np.clip(freedom, _FREEDOMS[0], self.df)))

    def around(self, mean: Floats, sd: Floats) -> Normal | StudentT:
        """The distribution of each outcome, from the sd by which its error is standardised."""
        if np.isinf(self.df):
            return Normal(mean, self.scale * sd)
        return StudentT(self.df, mean, self.scale * sd)


def tally(errors: Floats, weights: Floats) -> Floats:
    """The weight at each size of standardised error. A row is shared between the two nearest."""
    places = np.minimum(np.arcsinh(np.abs(errors)) / np.arcsinh(_SIZES[1]), _SIZES.size - 1.001)
    below = places.astype(np.intp)
    upper = weights * (places - below)
    ends, shares = np.r_[below, below + 1], np.r_[weights - upper, upper]
    return np.bincount(ends, shares, _SIZES.size).astype(np.float64)
