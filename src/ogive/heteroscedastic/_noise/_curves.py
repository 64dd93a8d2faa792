"""Learn the noise from the residuals: its drivers, and a curve of log(sd) for each.

Effects multiply, so the scale is positive everywhere. The curves are fitted to the absolute
residuals, which heavy tails upset far less than they do squares.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ogive._jit import kernel
from ogive._splines import hat_functions, quantile_knots
from ogive._threads import row_slices
from ogive._typing import Floats
from ogive.heteroscedastic._data import Data, column_of
from ogive.heteroscedastic._noise._drivers import DriverTest
from ogive.solvers.grouped import strongest
from ogive.storage import schema

FITTED_MEAN = -1
MOST_DRIVERS = 20
_SHORTLIST = 12
_BINS = 48
# Of the mean absolute residual. It keeps the scale finite on rows that are fitted exactly.
_FLOOR = 1e-4
# A weak prior on the step in log(sd) between knots, for those with few rows.
_PRIOR_PRECISION = 0.25
# A driver is let go if, beside the others, its curve is this close to flat (a chi-square).
_LEAST_EFFECT = 6.0
# The gain in log-likelihood that a bound must bring. One outlier can argue for a floor.
_LEAST_GAIN = {1: 2.0, -1: 8.0}


@schema(
    "heteroscedastic.LearntNoise",
    drivers="tuple[int, ...]",
    knots="tuple[float[:], ...]",
    curves="tuple[float[:], ...] | None",
    limits="tuple[float, float] | None",
)
@dataclass(frozen=True)
class LearntNoise:
    """R as `volatility="auto"` builds it, from the input columns in `drivers`.

    Driver -1 is the fitted mean. With `curves`, the values of log(sd) at each driver's `knots`, R
    is the single column `exp(-sum of curves)`, with that sum kept within `limits`. Without, it is
    ones and each driver's hats.
    """

    drivers: tuple[int, ...] = ()
    knots: tuple[Floats, ...] = ()
    curves: tuple[Floats, ...] | None = ()
    limits: tuple[float, float] | None = None

    def basis(self, inputs: Any, mean: Floats | None) -> Floats:
        """R on these rows."""
        values = [_driver_values(inputs, mean, j) for j in self.drivers]
        if self.curves is None:
            hats = map(hat_functions, values, self.knots)
            return np.hstack(list(hats) or [np.ones((inputs.shape[0], 1))])
        logs = sum(map(np.interp, values, self.knots, self.curves), np.zeros(inputs.shape[0]))
        return np.exp(-(logs if self.limits is None else np.clip(logs, *self.limits)))[:, None]


def _driver_values(inputs: Any, mean: Any, driver: int) -> Floats:
    return mean if driver == FITTED_MEAN else column_of(inputs, driver)


class NoiseLearner:
    """Finds the drivers of the noise, and backfits their curves to each new set of residuals."""

    def __init__(self, data: Data):
        self._data = data
        self._curves: dict[int, _Curve] = {}
        self._rejected: set[int] = set()

    @property
    def noise(self) -> LearntNoise:
        """The curves as they stand."""
        curves = self._curves.values()
        knots, heights = tuple(c.knots for c in curves), tuple(c.heights for c in curves)
        return LearntNoise(tuple(self._curves), knots, heights)

    def update(self, sizes: Floats, mean: Floats, slack: float = 0.0) -> bool:
        """Fit the curves to absolute residuals and look for new drivers. Say if these changed.

        The first new driver may fall short of the test's critical value by `slack`.
        """
        data, before = self._data, set(self._curves)
        sizes = sizes * (data.total / (data.weights @ sizes)) + _FLOOR
        if FITTED_MEAN in self._curves and not np.ptp(mean):
            del self._curves[FITTED_MEAN]
        if FITTED_MEAN in self._curves:
            self._curves[FITTED_MEAN] = _Curve(mean, data.weights)
        for curve in self._curves.values():
            sizes = sizes * np.exp(-curve.fitted)
        sizes = self._backfit(sizes)

        shortlist = np.arange(FITTED_MEAN, data.inputs.shape[1])
        while len(self._curves) < MOST_DRIVERS:
            shortlist = shortlist[~np.isin(shortlist, [*self._curves, *self._rejected])]
            shortlist = flagged_drivers(data, sizes, shortlist, mean, slack)[:_SHORTLIST]
            slack = 0.0
            if shortlist.size == 0:
                break
            driver = int(shortlist[0])
            self._curves[driver] = _Curve(_driver_values(data.inputs, mean, driver), data.weights)
            sizes = self._curves[driver].refit(sizes)
        if set(self._curves) != before and len(self._curves) > 1:
            self._backfit(self._backfit(sizes))
        return set(self._curves) != before

    def _backfit(self, sizes: Floats) -> Floats:
        for driver, curve in list(self._curves.items()):
            sizes = curve.refit(sizes)
            if curve.effect < _LEAST_EFFECT:
                sizes = sizes * np.exp(self._curves.pop(driver).fitted)
                self._rejected.add(driver)
        return sizes


def held_out_shift(data: Data, noise: LearntNoise, sizes: Floats, mean: Floats) -> Floats:
    """By how much each row's log(sd) would move, were the curves fitted without that row.

    A curve is a local average of `sizes`, the absolute residuals, in which a row has its leverage.
    """
    values = [_driver_values(data.inputs, mean, j) for j in noise.drivers]
    pieces = list(row_slices(sizes.size, 2**14))

    def hats(rows: slice) -> Floats:
        pairs = zip(values, noise.knots, strict=True)
        return np.hstack([hat_functions(column[rows], knots) for column, knots in pairs])

    gram = np.sum([(block := hats(rows)).T * data.weights[rows] @ block for rows in pieces], axis=0)
    inverse = np.linalg.inv(gram + _PRIOR_PRECISION * np.eye(len(gram)))
    own = [np.einsum("ij,ij->i", (block := hats(rows)) @ inverse, block) for rows in pieces]
    shares = np.concatenate(own) * data.weights / data.copies
    scaled = sizes * noise.basis(data.inputs, mean)[:, 0]
    scaled *= data.total / (data.weights @ scaled)
    return np.log(np.maximum(1 - shares * scaled, 0.1) / np.maximum(1 - shares, 0.1))


def earned_share(data: Data, noise: LearntNoise, sizes: Floats, mean: Floats) -> float:
    """How much of the curves' gain over constant noise is more than the choice of drivers explains.

    The gain is in the log-likelihood of rows left out, under a t(4) that one outlier cannot sway.
    """
    if not noise.drivers:
        return 0.0
    logs = held_out_shift(data, noise, sizes, mean) - np.log(noise.basis(data.inputs, mean)[:, 0])
    logs -= data.weights @ logs / data.total
    squares = np.square(sizes * data.total / (data.weights @ sizes)) / 4
    gain = 2.5 * data.weights @ (np.log1p(squares) - np.log1p(squares * np.exp(-2 * logs)))
    # Each driver was the best of every candidate in each of three shapes.
    chance = len(noise.drivers) * np.log(3 * (data.inputs.shape[1] + 1))
    return float(1 - chance / gain) if gain > chance else 0.0


def flagged_drivers(
    data: Data, sizes: Floats, candidates: Any, mean: Floats | None = None, slack: float = 0.0
) -> Any:
    """Those of the candidate drivers that the test flags, the clearest first."""
    test = DriverTest(sizes, data.weights, data.inputs.shape[1] + 1)
    excess, is_column = np.zeros(candidates.size), candidates != FITTED_MEAN
    excess[is_column] = test.excess(data.input_columns, candidates[is_column])
    if mean is not None and not is_column.all():
        # A column that explains the noise as well as the mean does is easier to read.
        excess[~is_column] = 0.99 * test.excess_of_rows(mean[None], np.zeros(1, np.intp))
    excess = np.where(is_column | (mean is not None), excess + slack, 0.0)
    flagged = np.flatnonzero(excess > 0)
    flagged = flagged[strongest(excess[flagged], _SHORTLIST)]
    return candidates[flagged[np.argsort(-excess[flagged].astype(np.float32), kind="stable")]]


class _Curve:
    """One driver's effect on log(sd). Rows are binned, so that a fit visits them only once."""

    def __init__(self, values: Floats, weights: Floats):
        self._values, self._weights = values, weights
        quantiles = quantile_knots(values, weights, _BINS + 1)
        low, high = quantiles[0], quantiles[-1]
        # The even edges, which cover thin tails, are offset so that no round number lies on one.
        even = low + (high - low) * (np.arange(_BINS // 2) + 0.618034) / (_BINS // 2)
        middles = (quantiles[1:] + quantiles[:-1]) / 2
        bins = np.searchsorted(np.union1d(middles - 1e-6 * np.diff(quantiles), even), values)
        counts = np.bincount(bins, weights).astype(np.float64)
        self._bins, self._counts = (np.cumsum(counts > 0) - 1)[bins], counts[counts > 0]
        self._centres = low + np.bincount(self._bins, weights * (values - low)) / self._counts
        levels = [np.linspace(0, quantiles.size - 1, n).round().astype(int) for n in (2, 3, 5, 9)]
        self._choices = [quantiles[np.unique(places)] for places in levels]
        self.knots, self.heights = self._choices[0], np.zeros(self._choices[0].size)
        self.fitted, self.effect = np.zeros(values.size), 0.0

    def refit(self, sizes: Floats) -> Floats:
        """Refit to absolute residuals divided by the old curve. Return them divided by the new."""
        weights, counts = self._weights, self._counts
        total, current = counts.sum(), np.interp(self._centres, self.knots, self.heights)
        sums = np.bincount(self._bins, weights * sizes).astype(np.float64)
        within = np.square(sizes * (counts / sums)[self._bins] - 1) @ weights
        dispersion = max(within / max(total - counts.size, 1.0), 0.5)
        sums *= np.exp(current) * total / sums.sum()
        best, misses = np.inf, 0
        for knots in self._choices:
            # One spare height lets a single knot be treated like the rest.
            heights, work = np.zeros(knots.size + 1), np.zeros((3, knots.size + 1))
            places = np.interp(self._centres, knots, np.arange(knots.size))
            loss = _fit_heights(places, counts, sums, heights, work)
            criterion = 2 * loss / dispersion + np.log(max(total, 3.0)) * knots.size
            if criterion < best - 1e-6:
                best, self.knots, self.heights = criterion, knots, heights[:-1]
            elif (misses := misses + 1) == 2:
                break
        fitted = np.interp(self._values, self.knots, self.heights)
        level = weights @ fitted / total
        self.heights, fitted = self.heights - level, fitted - level
        sizes, self.fitted = sizes * np.exp(self.fitted - fitted), fitted
        self.effect = float(weights @ fitted**2 / dispersion)
        return sizes


@kernel
def _fit_heights(
    places: Floats, counts: Floats, sums: Floats, heights: Floats, work: Floats
) -> float:
    """Minimise `counts'f + sums'exp(-f)` by damped Newton steps, and return the least value.

    f is the polyline through the `heights`, read at fractional `places` among them. A point touches
    two neighbouring heights, so the Hessian is tridiagonal. `work` starts as zeros.
    """
    size, slope, diagonal, beside = heights.size - 1, work[0], work[1], work[2]
    for i in range(places.size):
        j = int(places[i])
        share = places[i] - j
        slope[j] += (1 - share) * sums[i]
        slope[j + 1] += share * sums[i]
        diagonal[j] += (1 - share) * counts[i]
        diagonal[j + 1] += share * counts[i]
    for j in range(size):
        heights[j] = np.log((slope[j] + 1e-9) / (diagonal[j] + 1e-9))
    loss, longest = 0.0, np.inf
    for turn in range(51):
        loss = 0.0
        for j in range(size + 1):
            slope[j] = diagonal[j] = beside[j] = 0.0
        for i in range(places.size):
            j = int(places[i])
            share = places[i] - j
            f = heights[j] + share * (heights[j + 1] - heights[j])
            scaled = sums[i] * np.exp(-f)
            loss += counts[i] * f + scaled
            slope[j] += (1 - share) * (scaled - counts[i])
            slope[j + 1] += share * (scaled - counts[i])
            diagonal[j] += (1 - share) ** 2 * scaled
            diagonal[j + 1] += share**2 * scaled
            beside[j] += share * (1 - share) * scaled
        for j in range(size - 1):
            rise = heights[j + 1] - heights[j]
            loss += _PRIOR_PRECISION * rise**2 / 2
            slope[j] += _PRIOR_PRECISION * rise
            slope[j + 1] -= _PRIOR_PRECISION * rise
            diagonal[j] += _PRIOR_PRECISION
            diagonal[j + 1] += _PRIOR_PRECISION
            beside[j] -= _PRIOR_PRECISION
        if longest < 0.02 or turn == 50:
            break
        for j in range(1, size):
            diagonal[j] -= beside[j - 1] ** 2 / diagonal[j - 1]
            slope[j] -= beside[j - 1] * slope[j - 1] / diagonal[j - 1]
        longest = 0.0
        for j in range(size - 1, -1, -1):
            slope[j] = (slope[j] - beside[j] * slope[j + 1]) / diagonal[j]
            longest = max(longest, abs(slope[j]))
        for j in range(size):
            heights[j] += slope[j] / max(1.0, longest)
    return loss


def log_limits(logs: Floats, residuals: Floats, weights: Floats) -> tuple[float, float]:
    """The most likely floor and cap for `logs`, which is log(sd) up to a constant.

    Curves add up, so where several drivers are extreme their sum overshoots.
    """
    order = np.argsort(logs)
    logs, squares, weights = logs[order], residuals[order] ** 2, weights[order]
    low, high = -1e3, 1e3
    for _ in range(2):
        scaled = squares / np.average(squares * np.exp(-2 * np.clip(logs, low, high)), 0, weights)
        low = _bound(logs, scaled, weights, -1)
        scaled = squares / np.average(squares * np.exp(-2 * np.clip(logs, low, high)), 0, weights)
        high = _bound(logs[::-1], scaled[::-1], weights[::-1], 1)
        # No row's sd is likelier above the largest residual of all.
        high = min(high, float(np.log(scaled.max())) / 2)
        if low <= logs[0] and high >= logs[-1]:
            break
    return min(low, high), high


def _bound(logs: Floats, squares: Floats, weights: Floats, side: int) -> float:
    """The likeliest floor (`side` -1) or cap (1) on log(sd), for rows with the most extreme first.

    Each leading run of rows is tried with one common sd.
    """
    counts, sums = np.cumsum(weights)[:-1], np.cumsum(weights * squares)[:-1]
    if counts.size == 0:
        return side * 1e3
    ends = np.minimum(logs[:-1], logs[1:]), np.maximum(logs[:-1], logs[1:])
    bounds = np.clip(np.log(sums / counts + 1e-300) / 2, *ends)
    own = np.cumsum(weights * (logs + squares * np.exp(-2 * logs) / 2))[:-1]
    gains = own - counts * bounds - sums * np.exp(-2 * bounds) / 2
    best = int(gains.argmax())
    return float(bounds[best]) if gains[best] > _LEAST_GAIN[side] else side * 1e3
