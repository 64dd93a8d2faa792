"""Values that a row's unknown columns could have, given its others, by a Gaussian copula."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import ndtri, softmax

from ogive._typing import Floats, Indices, Mask
from ogive.tabular._model._encoders import IndicatorEncoder, TableEncoder
from ogive.tabular._model._familiar import BLANK, NEW, Departures, Familiar
from ogive.tabular._predictors import Features

IMPUTATIONS = 16


@dataclass
class Imputer:
    """Linked features follow the copula. The others are those of the `background` rows.

    Draws are stratified and fixed, so that a row's answer depends on that row alone.
    """

    encoder: TableEncoder
    familiar: Familiar
    background: Features

    def unknown(self, found: Departures) -> Mask:
        """(rows, features): those of a column in which the row is blank or has a new label."""
        unknown = np.zeros((found.n_rows, self.encoder.starts[-1]), dtype=bool)
        for column, mask in found.columns(BLANK, NEW).items():
            unknown[mask, self._features_of(column)] = True
        return unknown

    def impute(self, rows: Features, unknown: Mask) -> Features:
        """Each row `IMPUTATIONS` times running, with values for its `unknown` features."""
        filled = np.where(unknown[:, None], self.background[:IMPUTATIONS], rows[:, None])
        linked = self.familiar.linked
        scores = normal_scores(rows[:, linked], self._quantiles)
        patterns, owners = np.unique(unknown[:, linked], axis=0, return_inverse=True)
        for number, absent in enumerate(patterns):
            if absent.any():
                places = np.flatnonzero(owners == number)
                filled[places] = self._drawn(filled[places], scores[places], absent)
        return filled.reshape(-1, rows.shape[1])

    def _drawn(self, filled: Features, scores: Floats, absent: Mask) -> Features:
        """`filled`, with each `absent` column drawn given the known ones and those before it."""
        places = np.flatnonzero(absent)
        places = places[np.argsort(self.familiar.linked[places])]
        precision = self.familiar.precision[places].astype(float)
        covariance = np.linalg.inv(precision[:, places])
        means = -scores[:, ~absent] @ precision[:, ~absent].T @ covariance
        root, noise = np.linalg.cholesky(covariance), np.zeros((*filled.shape[:2], len(places)))
        linked = self.familiar.linked[places]
        for column in self.encoder.columns_of(linked).tolist():
            features = self._features_of(column)
            own = np.arange(*np.searchsorted(linked, [features.start, features.stop]))
            centres, own_root = means[:, None, own] + noise @ root[own].T, root[np.ix_(own, own)]
            if isinstance(self.encoder.encoders[column], IndicatorEncoder):
                # Drawn apart, a label's indicators would mark none of the labels, or several.
                labels = self.background[:, features]
                picks, noise[:, :, own] = self._picked(labels, places[own], centres, own_root)
                filled[:, :, features] = labels[picks]
                continue
            noise[:, :, own] = self._noise[:, places[own]]
            draws = centres + noise[:, :, own] @ own_root.T
            for k, place in enumerate(places[own]):
                values = np.interp(draws[:, :, k], self._steps, self._quantiles[:, place])
                filled[:, :, self.familiar.linked[place]] = values
        return filled

    def _picked(
        self, labels: Features, places: Indices, centres: Floats, root: Floats
    ) -> tuple[Indices, Floats]:
        """Which of the `labels` each draw takes, by Bayes' rule, and the noise that leads there."""
        order = np.lexsort(labels.T)
        scores = normal_scores(self._linked[np.ix_(order, places)], self._quantiles[:, places])
        whiten = solve_triangular(root, np.eye(len(root)), lower=True).T
        options, centres = scores @ whiten, centres @ whiten
        prior = scores * np.linalg.solve(self._covariance[np.ix_(places, places)], scores.T).T
        chances = softmax(centres @ options.T + (prior - options**2).sum(axis=1) / 2, axis=2)
        levels = (_ranks(np.argsort(order)) + 0.5) / IMPUTATIONS
        picks = (chances.cumsum(axis=2) < levels[:, None]).sum(axis=2)
        return order[picks], options[picks] - centres

    def _features_of(self, column: int) -> slice:
        return slice(*self.encoder.starts[column : column + 2])

    @cached_property
    def _linked(self) -> Features:
        return self.background[:, self.familiar.linked]

    @cached_property
    def _quantiles(self) -> Features:
        return np.sort(self._linked, axis=0)

    @cached_property
    def _steps(self) -> Floats:
        return score_steps(len(self.background))

    @cached_property
    def _noise(self) -> Floats:
        return score_steps(IMPUTATIONS)[_ranks(self._linked)]

    @cached_property
    def _covariance(self) -> Floats:
        return np.linalg.inv(self.familiar.precision.astype(float))


def _ranks(background: np.ndarray) -> Indices:
    """The stratum of each draw: the order of the first background rows, which is random."""
    return np.argsort(np.argsort(background[:IMPUTATIONS], axis=0, kind="stable"), axis=0)


def score_steps(count: int) -> Floats:
    """The normal quantiles at the middles of `count` equal shares."""
    return ndtri((np.arange(count) + 0.5) / count)


def normal_scores(features: Features, quantiles: Features) -> Floats:
    """Each feature's place among its column of `quantiles`, as a normal quantile."""
    steps, scores = score_steps(len(quantiles)), np.empty(features.shape)
    for k, (values, knots) in enumerate(zip(features.T, quantiles.T, strict=True)):
        # Read from both ends, so that a tie gets its middle.
        rising, falling = np.interp(values, knots, steps), np.interp(-values, -knots[::-1], steps)
        scores[:, k] = (rising - falling) / 2
    return scores
