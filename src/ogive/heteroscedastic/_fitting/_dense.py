"""The dense part of a linear mean: a small effect for every term, as ridge regression gives.

Key: Z is the terms, centred, with rows scaled by their weights and columns to unit length. Its
singular value decomposition is `U diag(s) V'`. A ridge of strength k leaves the share
`k / (s^2 + k)` of y's coordinate on each column of U. Terms with no penalty are called fixed.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh
from scipy.special import betaln, ndtri

from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._fitting._fit import Settings
from ogive.heteroscedastic._fitting._refit import FittedMean, whitener
from ogive.heteroscedastic._noise._predictive import MeanError
from ogive.solvers.grouped import RANK_TOLERANCE, weighted_mean

# Of the lesser of the numbers of rows and terms, and of the products in their Gram matrix.
_MOST_SIDE, _MOST_PRODUCTS = 2_000, 400_000_000_000
# Of y's sum of squares: what is left below this share is the Gram matrix's rounding.
_UNRESOLVED = 1e-9
_STRENGTHS = np.geomspace(1e3, 1e-9, 37)
# The error in the mean is stored exactly along this many principal components.
_MOST_COMPONENTS = 32


class Spectrum:
    """Z's decomposition, from the smaller of its two Gram matrices.

    `values` is s^2, falling. `target` is y's coordinates on U, and `rest` its square outside U.
    """

    def __init__(self, data: Data, inverse_scale: Floats):
        self.data, self.columns = data, data.columns_for(inverse_scale)
        self.roots = np.sqrt(data.weights) * data.exposed(inverse_scale)
        squares, self._terms = self.roots**2, np.arange(self.columns.count)
        first, second = self.columns.sums(np.array([squares, squares]), 1).T
        self.means = first / squares.sum() * data.intercept
        spreads = second - first * self.means
        self.scales = np.where(spreads > RANK_TOLERANCE * second, spreads, np.inf) ** -0.5
        self.shift = weighted_mean(data.y, squares) if data.intercept else 0.0
        self.is_tall = self._terms.size <= data.y.size
        gram = sum(block @ block.T for block in self._blocks())
        values, vectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
        kept = np.flatnonzero(values > RANK_TOLERANCE * max(values[-1], 1.0))[::-1]
        self.values, self._vectors = values[kept], vectors[:, kept]
        y = self.roots * (data.y - self.shift)
        if self.is_tall:
            self.target = self._products(y[None])[0] @ self._vectors / np.sqrt(self.values)
        else:
            self.target = y @ self._vectors
        self.rest = float(y @ y - self.target @ self.target)
        # If U spans y, any further rows are copies, whose agreement says nothing about the noise.
        self.is_saturated = bool(self.rest < _UNRESOLVED * (y @ y))
        self.rest = max(self.rest, 1e-14 * float(y @ y))
        self.total = (
            min(data.total, kept.size + data.intercept) if self.is_saturated else data.total
        )

    def coordinates(self, index: Indices) -> Floats:
        """Some columns of Z on U, one a row."""
        if self.is_tall:
            return self._vectors[index] * np.sqrt(self.values)
        return self._standardised(self.columns.take(index), index, slice(None)) @ self._vectors

    def slopes(self, coordinates: Floats) -> Floats:
        """For each row of coordinates on U, the shortest coefficients of Z that give it."""
        if self.is_tall:
            return coordinates / np.sqrt(self.values) @ self._vectors.T
        return self._products(coordinates / self.values @ self._vectors.T)

    def row_blocks(self) -> Iterator[Floats]:
        """U, some rows at a time."""
        if not self.is_tall:
            return iter([self._vectors])
        factor = self._vectors / np.sqrt(self.values)
        return (block.T @ factor for block in self._blocks())

    def _blocks(self) -> Iterator[Floats]:
        """Z in pieces, each of which has the whole of its shorter side along the first axis."""
        if self.is_tall:
            for rows, block in self.columns.blocks(self._terms):
                yield self._standardised(block, self._terms, rows)
            return
        for piece in row_slices(self._terms.size, 1024):
            index = self._terms[piece]
            yield self._standardised(self.columns.take(index), index, slice(None)).T

    def _standardised(self, block: Floats, index: Indices, rows: slice) -> Floats:
        block -= self.means[index, None]
        block *= self.scales[index, None]
        block *= self.roots[rows]
        return block

    def _products(self, vectors: Floats) -> Floats:
        """`vectors @ Z`."""
        vectors = vectors * self.roots
        sums = self.columns.sums(vectors, len(vectors)).T
        return (sums - np.outer(vectors.sum(axis=1), self.means)) * self.scales


class Ridge:
    """Ridge regression with no penalty on the `fixed` groups.

    The other coefficients are taken as normal draws, and their variance, which sets the `strength`,
    is the one of greatest restricted likelihood (REML). `evidence` is twice the log of that
    likelihood's ratio to the one with no such coefficients.
    """

    def __init__(self, spectrum: Spectrum, fixed: Indices, strength: float | None = None):
        data = spectrum.data
        self.spectrum, self._index = spectrum, data.groups.columns(fixed)
        own = spectrum.coordinates(self._index)
        self._whitener = whitener(own @ own.T)
        self._basis = self._whitener @ own
        self.rank = len(self._basis)
        self.freedom = spectrum.total - data.intercept - self.rank
        self._outside = spectrum.target - (self._basis @ spectrum.target) @ self._basis
        self.squares = float(self._outside @ self._outside) + spectrum.rest
        self.strength, self.evidence = (strength, 0.0) if strength else self._likeliest()
        self.left = self.strength / (spectrum.values + self.strength)
        # The fixed terms' part of the hat matrix on U is `pull.T @ pull`.
        root = np.linalg.inv(np.linalg.cholesky((self._basis * self.left) @ self._basis.T))
        self._pull = root @ (self._basis * self.left)
        self._effects = self._pull @ spectrum.target @ root
        self._remainder = spectrum.target - self._effects @ self._basis
        self.residual = self.left * self._remainder
        self.size = data.intercept + float(np.sum(1 - self.left) + np.sum(self._pull**2))

    @property
    def variance(self) -> float:
        """That of the noise on Z's rows."""
        return (self.residual @ self._remainder + self.spectrum.rest) / max(self.freedom, 1.0)

    def slopes(self) -> Floats:
        """The coefficients of Z."""
        slopes = self.spectrum.slopes((self._remainder - self.residual)[None])[0]
        slopes[self._index] += self._effects @ self._whitener
        return slopes

    def leverages(self, rows: Floats) -> Floats:
        """The diagonal of the hat matrix, but for the intercept, on these rows of U."""
        return rows**2 @ (1 - self.left) + np.square(rows @ self._pull.T).sum(axis=1)

    def inflation(self, variances: Floats) -> float:
        """By what factor noise of these variances raises `evidence`, beside even noise.

        It is their average by the rows' leverages on the penalised terms, over their plain one.
        """
        spectrum = self.spectrum
        shares = np.concatenate(
            [
                self.leverages(rows) - np.square(rows @ self._basis.T).sum(axis=1)
                for rows in spectrum.row_blocks()
            ]
        )
        return float(weighted_mean(variances, shares) / weighted_mean(variances, spectrum.roots**2))

    def _likeliest(self) -> tuple[float, float]:
        spectrum, rank = self.spectrum, self.rank
        both = np.vstack([self._basis, self._outside])
        strengths = _STRENGTHS[1e-4 * spectrum.values[-1] < _STRENGTHS]
        lefts = 1 / (1 + spectrum.values / np.r_[np.inf, strengths][:, None])
        deviances = -np.log(lefts).sum(axis=1)
        for some in row_slices(len(lefts), max(1, 2**22 // max(both.size, 1))):
            grams = (both * lefts[some, None]) @ both.T
            grams[:, rank, rank] += spectrum.rest
            logs = 2 * np.log(np.einsum("kii->ki", np.linalg.cholesky(grams)))
            deviances[some] += logs[:, :rank].sum(axis=1) + self.freedom * logs[:, rank]
        # The margin gives a tie, as when every term is fixed, to the strongest ridge.
        best = int(np.argmax(deviances[1:] <= deviances[1:].min() + 1e-3))
        return float(strengths[best]), float(deviances[0] - deviances[1 + best])


class DenseMean(FittedMean):
    """An average of two ridges: one that spares the selected `groups`, and a plain one.

    The first has the greater `share`. `search` is the degrees of freedom spent on picking them.
    """

    def __init__(self, groups: Indices, sparing: Ridge, plain: Ridge, share: float, search: float):
        self._spectrum = spectrum = sparing.spectrum
        self._data = data = spectrum.data
        self.groups, self.exact, self._roots = groups, False, spectrum.roots
        self._parts, self._search = [(share, sparing), (1 - share, plain)], search
        self.optimism = 2 * share * search / spectrum.total
        columns, everything = spectrum.columns, np.arange(spectrum.columns.count)
        coefs = np.array([ridge.slopes() * spectrum.scales for _, ridge in self._parts])
        levels = spectrum.shift - coefs @ spectrum.means
        self._fits = levels[:, None] + columns.combine(everything, coefs.T)
        self._shares = shares = np.array([share, 1 - share])
        self.coef, self.fitted = shares @ coefs, shares @ self._fits
        self.intercept = np.array([shares @ levels - columns.offsets @ self.coef])
        self.residuals = data.y - self.fitted
        self.size = float(shares @ [sparing.size, plain.size])

    def reweighted(self, inverse_scale: Floats) -> "DenseMean":
        """The same groups, with the rows scaled anew."""
        dense = dense_mean(self._data, self.groups, inverse_scale, Settings(dense=True))
        return dense or self

    @property
    def centre(self) -> Floats:
        return self._data.y - self.held_out

    @cached_property
    def _own_shares(self) -> Floats:
        parts = [
            [np.square(rows).sum(axis=1), *(ridge.leverages(rows) for _, ridge in self._parts)]
            for rows in self._spectrum.row_blocks()
        ]
        constant = self._data.intercept * self._roots**2 / (self._roots @ self._roots)
        most, *leverages = np.hstack(parts) + constant
        if self._spectrum.is_saturated:  # a row is held out together with its copies
            return np.maximum(1 - np.array(leverages) / np.maximum(most, 1e-300), 1e-9)
        return self._kept(np.array(leverages))

    @cached_property
    def kept(self) -> Floats:
        return self._shares @ self._own_shares

    @cached_property
    def held_out(self) -> Floats:
        return self._shares @ ((self._data.y - self._fits) / self._own_shares)

    def noise_residuals(self) -> Floats:
        return self.held_out * np.sqrt(self.kept)

    def error(self) -> MeanError:
        """The ridges' posterior, with one variance for all of the lesser principal components."""
        spectrum, data = self._spectrum, self._data
        values, index = spectrum.values, np.flatnonzero(spectrum.scales)
        count = int(min(values.size, _MOST_COMPONENTS, spectrum.total / 8))
        posteriors = [ridge.variance / (values + ridge.strength) for _, ridge in self._parts]
        variances = np.exp(self._shares @ np.log(posteriors))
        lesser = values[count:].sum() * max(1 - self.size / spectrum.total, 1e-9)
        rest = values[count:] @ variances[count:] / lesser if lesser else variances[-1]
        axes = spectrum.slopes(np.eye(count, values.size) * np.sqrt(values))
        noise = sum(share * ridge.variance for share, ridge in self._parts)
        return MeanError(
            index,
            (spectrum.columns.offsets + spectrum.means)[index],
            spectrum.scales[index],
            axes.take(index, axis=1),
            variances[:count],
            float(rest),
            data.intercept * noise / float(self._roots @ self._roots),
        )


def dense_if_affordable(settings: Settings, n_rows: float, n_terms: int) -> Settings:
    """The settings with `dense` turned off, if it is "auto" and the table is too large for it."""
    side = min(n_rows, n_terms)
    if settings.dense is True and side > 5 * _MOST_SIDE:
        raise ValueError(
            f"dense=True needs at most {5 * _MOST_SIDE:,} rows or as many terms, got {side:,.0f}."
        )
    is_small = side <= _MOST_SIDE and n_rows * n_terms * side <= _MOST_PRODUCTS
    return settings if is_small or settings.dense is True else replace(settings, dense=False)


def dense_mean(
    data: Data,
    groups: Indices,
    inverse_scale: Floats,
    settings: Settings,
    learnt: Floats | None = None,
) -> DenseMean | None:
    """The mean with a dense part beside these groups, or None if it is to have none.

    `learnt` is the rows' scales under which the groups were selected, if not `inverse_scale`.
    """
    if not settings.dense or groups.size == len(data.groups):
        return None
    if data.total < data.groups.columns(groups).size + 3:
        return None
    # A heavy row is no more precise than a light one, and the likelihood would take it to be.
    is_survey = not data.repeats and np.ptp(data.weights) > 0
    judged = replace(data, weights=np.ones(data.y.size)) if is_survey else data
    spectrum = Spectrum(judged, inverse_scale)
    if not spectrum.values.size:
        return None
    sparing, plain = Ridge(spectrum, groups), Ridge(spectrum, data.unpenalised)
    if sparing.rank == spectrum.values.size:
        return None
    count, picked = len(data.groups) - data.unpenalised.size, groups.size - data.unpenalised.size
    bar = ndtri(settings.delta) ** 2
    if settings.dense == "auto" and (
        sparing.evidence < bar
        or (learnt is not None and sparing.evidence < bar * sparing.inflation(learnt**-2))
    ):
        if _rival_evidence(sparing, plain, count, picked) < bar:
            return None
        if learnt is not None:  # the selection must also be in doubt where it was made
            weighted = Spectrum(judged, learnt)
            ridges = Ridge(weighted, groups), Ridge(weighted, data.unpenalised)
            if _rival_evidence(*ridges, count, picked) < bar:
                return None
    # The best k of p terms fit noise about as well as k (1 + 2 log(p / k)) chosen in advance.
    search = 2 * picked * float(np.log(count / max(picked, 1)))
    share = _share(sparing, plain, search)
    if is_survey:
        spectrum = Spectrum(data, inverse_scale)
        sparing = Ridge(spectrum, groups, sparing.strength)
        plain = Ridge(spectrum, data.unpenalised, plain.strength)
    return DenseMean(groups, sparing, plain, share, search)


def _rival_evidence(sparing: Ridge, plain: Ridge, count: int, picked: int) -> float:
    """Twice the log Bayes factor of the plain ridge against the `picked` groups, among `count`.

    Their coefficients have Zellner's prior, and every number of groups is equally likely.
    """
    if sparing.rank == plain.rank:
        return plain.evidence
    left = sparing.squares / plain.squares
    g = max((1 / left - 1) * sparing.freedom / (sparing.rank - plain.rank) - 1, 0.0)
    gain = sparing.freedom * np.log1p(g) - plain.freedom * np.log1p(g * left)
    return float(plain.evidence - gain - 2 * betaln(picked + 1, count - picked + 1))


def _share(sparing: Ridge, plain: Ridge, search: float) -> float:
    """The first ridge's share, from a half up, of least generalised cross-validation error."""
    spectrum = sparing.spectrum
    ours, theirs = (
        np.r_[each.residual, np.sqrt(spectrum.rest)] / max(1 - each.size / spectrum.total, 1e-9)
        for each in (sparing, plain)
    )
    apart, optimism = theirs - ours, search * (ours @ ours) / spectrum.total
    return float(np.clip((theirs @ apart - optimism) / max(apart @ apart, 1e-300), 0.5, 1.0))
