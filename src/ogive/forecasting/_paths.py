"""The dependence between the steps of a forecast, as a Gaussian copula."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from ogive._typing import Floats, Indices
from ogive.forecasting._calibration import normal_scores
from ogive.forecasting._features import Cases, yearly_week
from ogive.forecasting._layout import SeriesLayout
from ogive.forecasting._learning import recent_origins
from ogive.forecasting._model import Model
from ogive.forecasting._panel import Panel
from ogive.storage import schema

_MOST_CASES = 12_000
_LEAST_PATHS, _MOST_PATHS = 30, 1_000
_GROUP_PATHS = 150
_MOST_GROUPS = 4
_PRIOR_PATHS = 3


@schema("forecasting.Copula", scores="float32[:, :]", persistence="float[:]")
@dataclass
class Copula:
    """Normal `scores` (paths, steps) of past errors, sorted by the `persistence` of their series.

    A random walk's errors move together and those of noise do not, so each series takes its
    correlations from the paths whose persistence is like its own.
    """

    scores: np.ndarray
    persistence: Floats

    @classmethod
    def learn(
        cls, model: Model, layout: SeriesLayout, panel: Panel, generator: np.random.Generator
    ) -> Self:
        """From forecasts at recent origins whose horizon has passed, as far as there are any."""
        horizon = model.horizon
        count = int(np.clip(_MOST_CASES // horizon, _LEAST_PATHS, _MOST_PATHS)) * (horizon > 1)
        depth = max(2 * horizon, horizon * count // len(panel))
        week = yearly_week(layout, horizon) * model.curved
        series, origins = recent_origins(panel, week, depth, horizon)
        chosen = generator.permutation(len(series))[:count]
        if not len(chosen):
            return cls(np.empty((0, horizon), np.float32), np.empty(0))
        cases = model.cases(layout, panel, series[chosen], origins[chosen])
        known = ~np.isnan(cases.y) & cases.has_history
        scores = np.full(len(cases), np.nan)
        low, high = ndtr(normal_scores(model, cases[known])).T
        levels = low + generator.random(len(low)) * (high - low)
        scores[known] = ndtri(np.clip(levels, 1e-4, 1 - 1e-4))
        values = persistence(cases, horizon)
        order = np.argsort(values, kind="stable")
        return cls(scores.reshape(-1, horizon)[order].astype(np.float32), values[order])

    def levels(self, values: Floats, size: int, generator: np.random.Generator) -> Floats:
        """(size, series, steps) uniform draws, for series whose persistence has these values."""
        count, horizon = self.scores.shape
        groups = np.array_split(np.arange(count), np.clip(count // _GROUP_PATHS, 1, _MOST_GROUPS))
        places = np.searchsorted([self.persistence[paths[0]] for paths in groups[1:]], values)
        draws = generator.standard_normal((size, len(values), horizon))
        for place in np.unique(places):
            members = places == place
            root = self._root(groups[place], float(values[members].mean()))
            draws[:, members] = draws[:, members] @ root
        return ndtr(draws, out=draws)

    def _root(self, paths: Indices, alpha: float) -> Floats:
        """A square root of these paths' correlations, shrunk to those of smoothing by `alpha`."""
        scores = self.scores[paths].astype(float)
        known, scores = 1.0 * ~np.isnan(scores), np.nan_to_num(scores)
        steps = np.arange(scores.shape[1])
        prior = np.minimum.outer(steps, steps) * alpha**2 + np.where(
            steps[:, None] == steps, 1, alpha
        )
        prior /= np.sqrt(np.outer(np.diag(prior), np.diag(prior)))
        moments = (scores.T @ scores + _PRIOR_PATHS * prior) / (known.T @ known + _PRIOR_PATHS)
        values, vectors = np.linalg.eigh(moments)
        root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        return root / np.linalg.norm(root, axis=0)


def persistence(cases: Cases, horizon: int) -> Floats:
    """For each whole path of cases, the share of a shock that stays in the series' level."""
    return cases.features["(smoothing)"][::horizon]
