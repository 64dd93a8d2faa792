"""Estimates and standard errors that do not depend on the selection having been right.

With rows to spare, all the terms are fitted together. Otherwise each is fitted beside the selected
terms and those that predict it, which is the double selection of Belloni, Chernozhukov and Hansen:
a term that is left out of both is too weak, in y or in that term, to bias its coefficient.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._fitting._refit import LinearMean, WeightedLeastSquares, resolution
from ogive.solvers.grouped import RANK_TOLERANCE, Groups

INTERCEPT = -1
_MOST_TOGETHER = 5_000
# Of rows times terms times the terms asked for, under double selection.
_MOST_PRODUCTS = 100_000_000_000


@dataclass(frozen=True)
class Dependence:
    """Which rows' errors may be correlated: those of one cluster, or those up to `lags` apart.

    `places` numbers each row's cluster from 0 or, with `lags`, gives its place in time.
    """

    places: Indices
    lags: int | None = None

    def variances(self, scores: Floats, power: int = 1) -> Floats:
        """For each row of `scores`, the variance of its sum, with no correction for the fit.

        Each lag counts by Bartlett's weight to this `power`.
        """
        sums = self._sums(scores)
        parts = [weight * _lagged(sums, lag).sum(axis=1) for lag, weight in self._weights(power)]
        return np.sum(parts, axis=0)

    def absorbed(self, influences: Floats, basis: Floats) -> Floats:
        """What fitting the orthonormal rows of `basis` takes, on average, from `variances`.

        The scores are a row of `influences` times the residuals of independent unit noise.
        """
        if self.lags is not None:
            ours, theirs = self._sums(influences), self._sums(basis)
            parts = [w * _lagged(ours, k) @ _lagged(theirs, k).sum(0) for k, w in self._weights()]
            return np.sum(parts, axis=0)
        columns, rows = np.ascontiguousarray(basis.T), np.arange(self.places.size + 1)
        by_cluster = (sparse.csc_array((each, self.places, rows)) @ columns for each in influences)
        return np.array([np.vdot(sums, sums) for sums in by_cluster])

    def _weights(self, power: int = 1) -> list[tuple[int, float]]:
        """Each lag with its weight, doubled to count it both forwards and backwards."""
        width = (self.lags or 0) + 1
        lags = range(1, min(width, int(self.places.max()) + 1))
        return [(0, 1.0)] + [(lag, 2 * (1 - lag / width) ** power) for lag in lags]

    def _sums(self, scores: Floats) -> Floats:
        count = self.places.size
        return scores @ sparse.csr_array((np.ones(count), (np.arange(count), self.places)))


def _lagged(series: Floats, lag: int) -> Floats:
    """The products of each row's entries that are `lag` apart."""
    return series[:, lag:] * series[:, : series.shape[1] - lag]


def fits_together(data: Data, selected: Indices) -> bool:
    """Whether one regression on all the terms serves, which alone gives the intercept."""
    count = data.terms.shape[1]
    return selected.size == count or count <= min(data.total / 2, data.y.size / 2, _MOST_TOGETHER)


def infer(
    data: Data, scales: Floats, selected: Indices, wanted: Indices, dependence: Dependence | None
) -> Floats:
    """The estimate, standard error and degrees of freedom of each wanted term, as three rows.

    Rows are multiplied by `scales`. A term that the others determine gets NaN.
    """
    count = data.terms.shape[1]
    data = replace(data, groups=Groups.singletons(count), known=True)
    if fits_together(data, selected):
        return _regress(data, scales, np.arange(count), wanted, dependence)
    if (most := _MOST_PRODUCTS // (count * data.y.size)) < wanted.size:
        raise ValueError(
            f"Each of the {wanted.size:,} terms needs a search of its own, and at this size the "
            f"limit is {most:,}. Name those that you need in `terms`."
        )
    search = _ControlSearch(data, scales)
    found = [
        _regress(data, scales, search.beside(term, selected), np.array([term]), dependence)
        for term in wanted
    ]
    return np.hstack(found)


class _ControlSearch:
    """Forward selection of the terms that predict another."""

    def __init__(self, data: Data, scales: Floats):
        self._data, self._columns = data, data.columns_for(scales)
        self._columns.transpose()
        self._roots = roots = np.sqrt(data.weights) * scales
        first, second = self._columns.sums(np.array([roots**2, roots**2]), 1).T
        squares = second - data.intercept * first**2 / (roots @ roots)
        self._squares = np.where(squares > RANK_TOLERANCE * second, squares, np.inf)

    def beside(self, term: int, selected: Indices) -> Indices:
        """The sorted terms of this one's regression, itself among them."""
        columns, roots, rows = self._columns, self._roots, min(self._data.total, self._roots.size)
        target = roots * columns.take(np.array([term]))[0]
        controls, constant = selected[selected != term], roots[None][: int(self._data.intercept)]
        while controls.size < rows / 2:
            residual = WeightedLeastSquares(columns, controls, roots, constant).fit(target)[2]
            if (left := residual @ residual) <= RANK_TOLERANCE * self._squares[term]:
                break
            gains = columns.sums((roots * residual)[None], 1)[:, 0] ** 2 / self._squares
            gains[term] = 0.0
            if gains.max() * rows <= 2 * np.log(gains.size) * left:
                break
            controls = np.append(controls, gains.argmax())
        return np.union1d(controls, [term])


def _regress(
    data: Data, scales: Floats, index: Indices, wanted: Indices, dependence: Dependence | None
) -> Floats:
    """Weighted least squares on the terms in `index`, with a sandwich estimate of the variance.

    For independent rows that is HC2. Terms that were selected fit too well, and get the wider HC3.
    For dependent rows it is divided by the share of it that the fit leaves in the residuals. The
    degrees of freedom are that share of the effective number of rows or clusters behind the term,
    which approximates Satterthwaite's.
    """
    mean = LinearMean(data, index, scales)
    system, freedom = mean.system, data.total - mean.size
    if freedom < 1:
        raise ValueError(
            f"Standard errors need more rows than terms, and {data.total:.4g} rows have "
            f"{mean.size:.0f} terms fitted to them."
        )
    contrasts = np.zeros((wanted.size, system.whitener.shape[1]))
    is_term = wanted != INTERCEPT
    contrasts[is_term, np.searchsorted(index, wanted[is_term])] = 1.0
    if not is_term.all():
        contrasts[~is_term] = np.r_[-system.columns.offsets[index], 1.0]
    estimates = np.where(is_term, mean.coef[wanted], mean.intercept[0])

    errors = system.factor * mean.residuals
    if dependence is None:
        power = 0.5 if index.size == data.terms.shape[1] else 1.0
        # A row that alone decides a coefficient shows nothing of its noise, and gets the average.
        typical = np.sqrt(data.weights * (errors @ errors) / freedom)
        errors = np.where(mean.kept > 1e-5, errors / mean.kept**power, typical)
        errors /= np.sqrt(data.copies)
    step = max(1, 2**24 // data.y.size)
    variances, freedoms = np.empty((2, wanted.size))
    with np.errstate(divide="ignore", invalid="ignore"):  # a constant term has no influences
        for some in row_slices(wanted.size, step):
            influences = system.influences(contrasts[some])
            squares = influences**2
            # What each row adds to the variance, if the noise is as the fit takes it to be.
            parts = squares * (data.weights / data.copies)
            if dependence is None:
                left = squares @ mean.kept / squares.sum(axis=1)
                variances[some] = squares @ errors**2
                overlap = (parts**2 / data.copies).sum(axis=1)
            else:
                bases = map(system.basis, row_slices(system.rank, step))
                absorbed = sum(dependence.absorbed(influences, basis) for basis in bases)
                left = 1 - absorbed / squares.sum(axis=1)
                left[left < 1e-6] = np.nan  # as for a cluster's own level, with no other terms
                variances[some] = dependence.variances(influences * errors) / left
                overlap = dependence.variances(parts, power=2)
            freedoms[some] = np.maximum(left * parts.sum(axis=1) ** 2 / overlap, 1.0)
            # The residuals of an exact fit are rounding, and so are the estimates of its zeros.
            variances[some] += squares @ (resolution(data.y) * system.factor) ** 2
    found = np.array([estimates, np.sqrt(variances), freedoms])
    return np.where(system.determines(contrasts), found, np.nan)
