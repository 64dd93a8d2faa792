"""Calibration: learn from out-of-fold forecasts how wide, how high and where to predict."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import ndtri, softmax, stdtr

from ogive._splines import hat_functions, quantile_knots
from ogive._typing import Floats
from ogive._weighting import as_counts
from ogive.tabular._model import KnotAdjustment, TableModel
from ogive.tabular._stages._matching import JITTER, JITTER_ERRORS, Matching, Support

# The bins of the probability integral transform, by the share of both tails that lies beyond them.
_BIN_EDGES = np.array([0.5, 0.2, 0.1, 0.05, 0.02, 0.01, 0.002, 0.0002])
_LOG_WIDTHS = np.linspace(-1.2, 1.5, 136)
_FREEDOM = np.array([3, 4, 6, 10, 20, 50, 1e4])
_SCORES = np.r_[0, np.geomspace(0.02, 200, 160)]
_PRIOR_SD = 0.25  # of the logarithm of the width
_SETTINGS = 3  # the degrees of freedom that choosing them takes, in simulation
_FEW_VALUES = 0.7  # distinct outcomes for each row, below which atoms shape most forecasts
_RANGES = 100  # of the outcomes, within which no value is impossible
_ROWS_PER_SHIFT = 200
_MOST_SHIFTS = 6
_SHIFT_SD = 0.15


class Recalibration:
    """Recalibrates `model` from some rows' out-of-fold `knots`, mixed in the proportions `shares`.

    `weights` is (fits, rows). Its first row weighs every outcome, and each other leaves some out.
    """

    def __init__(
        self,
        model: TableModel,
        knots: Floats,
        shares: Floats,
        y: Floats,
        weights: Floats,
        support: Support,
    ) -> None:
        self.model, self.weights = model, weights
        levels, (low, high) = model.layout.knot_levels, support.span
        middles = np.sum(knots[:, :, len(levels) // 2] * shares, axis=1)
        misses = np.abs(y - middles) + 1e-9 * (high - low)
        error, worst = float(misses.mean()), float(misses.max())
        self.plain = KnotAdjustment(
            places=np.arange(len(model.layout.levels), dtype=float),
            stretches=np.zeros(len(model.layout.levels)),
            anchors=np.zeros(1),
            shifts=np.zeros(1),
            jitter=JITTER,
            unit=JITTER_ERRORS * error,
            floor=float(support.bounds[0]),
            support=(np.inf, -np.inf),
        )
        self._reach = low - _RANGES * (high - low), high + _RANGES * (high - low)

        def matching(adjustment: KnotAdjustment, weights: Floats) -> Matching:
            moved, _, deviations = adjustment(knots, shares, levels)
            return Matching(moved, shares, levels, y, weights, support, error, worst, deviations)

        first = replace(model, adjustment=self.plain)
        if len(support.lattice) or len(np.unique(y)) < _FEW_VALUES * len(y):
            # The atoms come first, so that the width and the mean are not bent to make up for them.
            first.outcome_map = matching(self.plain, weights[:1]).fit(0)
        forecast = first.mixture(knots, weights=shares)
        self._bins = _bin_shares(forecast.cdf(y), forecast.mass(y))
        _, self._means, self._deviations = self.plain(knots, shares, levels)
        self._errors = y - forecast.mean()
        self._matching = matching(self._adjustment(0), weights)

    def fit(self, which: int) -> TableModel:
        """The model as calibrated under one row of the weights."""
        outcome_map = self._matching.fit(which)
        ends, slopes = outcome_map.points[[0, -1]], outcome_map.slopes
        # A bound far past the reach would give the outermost knots a large part in the variance.
        is_past = np.array([-1, 1]) * (outcome_map.values[[0, -1]] - self._reach) > 0
        ends = np.where(
            is_past, np.interp(self._reach, outcome_map.values, outcome_map.points), ends
        )
        further = (np.array(self._reach) - outcome_map.values[[0, -1]]) / np.where(
            slopes, slopes, np.inf
        )
        support = float(ends[0] + min(further[0], 0)), float(ends[1] + max(further[1], 0))
        adjustment = replace(self._adjustment(which), support=support)
        return replace(self.model, adjustment=adjustment, outcome_map=outcome_map)

    def _adjustment(self, which: int) -> KnotAdjustment:
        counts = as_counts(self.weights[which], "relative")
        anchors, shifts = _mean_shifts(self._means, self._deviations, self._errors, counts)
        levels = self.model.layout.levels
        wanted, scores = _normal_scores(counts @ self._bins, levels), ndtri(levels)
        past = (wanted - np.clip(wanted, scores[0], scores[-1])) / (scores[1] - scores[0])
        places = np.interp(wanted, scores, np.arange(len(levels))) + past
        # A tail that ends in ties has nothing further out to read, so it is stretched.
        stretches = np.divide(wanted, scores, out=np.zeros(len(levels)), where=np.abs(scores) > 2)
        stretches[stretches < 1] = 0
        return replace(
            self.plain, places=places, stretches=stretches, anchors=anchors, shifts=shifts
        )


def _bin_shares(top: Floats, mass: Floats) -> Floats:
    """(rows, bins): where each outcome fell in its forecast. An atom is shared among bins."""
    top, mass, tails = top[:, None], mass[:, None] + 1e-12, _BIN_EDGES / 2
    beyond = np.clip((tails - top + mass) / mass, 0, 1) + np.clip((top - 1 + tails) / mass, 0, 1)
    return -np.diff(beyond, prepend=1, append=0)


def _normal_scores(counts: Floats, levels: Floats) -> Floats:
    """The normal score at which to read each level, so that it holds for new outcomes.

    The outcomes' normal scores are taken to follow a Student t of unknown width and weight of tail.
    The posterior predictive is used, which is wider than the best guess when rows are few.
    """
    log_bins, tails, log_prior = _student_tables()
    beyond = softmax(log_bins @ counts + log_prior) @ tails
    wanted = np.interp(np.abs(ndtri(levels)), -ndtri(np.maximum(beyond, 1e-300)), _SCORES)
    # Akaike's final prediction error: new rows had no part in choosing the experts' settings.
    n_rows = counts.sum()
    wanted *= np.sqrt((n_rows + _SETTINGS) / max(n_rows - _SETTINGS, 2))
    return np.sign(levels - 0.5) * wanted


@cache
def _student_tables() -> tuple[Floats, Floats, Floats]:
    """For each width and freedom: the bins' log chances, the tail at `_SCORES`, the log prior."""
    log_widths, freedom = (part.reshape(-1, 1) for part in np.meshgrid(_LOG_WIDTHS, _FREEDOM))
    scales = np.exp(log_widths)
    beyond = 2 * stdtr(freedom, ndtri(_BIN_EDGES / 2) / scales)
    bins = np.maximum(-np.diff(beyond, prepend=1, append=0), 1e-300)
    return (
        np.log(bins),
        stdtr(freedom, -_SCORES / scales),
        -((log_widths[:, 0] / _PRIOR_SD) ** 2) / 2,
    )


def _mean_shifts(
    means: Floats, deviations: Floats, errors: Floats, counts: Floats
) -> tuple[Floats, Floats]:
    """Anchors along the predicted mean, and at each the shift that balances the rows near it.

    Each is a posterior mean under a normal prior, less the part that chance explains.
    """
    live = counts > 0
    size = int(np.clip(counts.sum() // _ROWS_PER_SHIFT, 1, _MOST_SHIFTS))
    anchors = quantile_knots(means[live], counts[live], 2 * size + 1)
    anchors = anchors[1::2] if len(anchors) > 1 else anchors
    parts = hat_functions(means, anchors).T * counts
    gaps, variances = parts @ errors, parts**2 @ errors**2
    slopes = parts @ deviations
    shifts = gaps * slopes / (slopes**2 + variances / _SHIFT_SD**2 + 1e-300)
    return anchors, shifts * np.maximum(1 - variances / (gaps**2 + 1e-300), 0)
