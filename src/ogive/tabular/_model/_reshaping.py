"""Move and widen a table model's forecasts, within the outcome's bounds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ogive._typing import Floats
from ogive.distributions import Mixture
from ogive.tabular._model._table_model import TableModel

_FARTHEST = 7.0  # standard deviations, at the levels 0 and 1


@dataclass
class Forecast:
    """(rows, components, knots) `knots` and (rows, spikes) `chances`."""

    knots: Floats
    chances: Floats

    def __getitem__(self, rows: np.ndarray) -> "Forecast":
        return Forecast(self.knots[rows], self.chances[rows])

    def __setitem__(self, rows: np.ndarray, other: "Forecast") -> None:
        self.knots[rows], self.chances[rows] = other.knots, other.chances


@dataclass
class Reshaper:
    """Measures and changes the knots of one model's forecasts. Amounts are one for each row."""

    model: TableModel

    @property
    def levels(self) -> Floats:
        return self.model.layout.knot_levels

    def centre(self, knots: Floats) -> Floats:
        """The components' mean median."""
        return knots[:, :, knots.shape[2] // 2] @ self.model.weights

    def spread(self, forecast: Forecast) -> Floats:
        """The standard deviation, less the far tails."""
        kept = (self.levels > 0.005) & (self.levels < 0.995)
        shares = np.outer(self.model.weights, np.gradient(self.levels[kept])).ravel()
        rest = np.maximum(1 - forecast.chances.sum(axis=1, keepdims=True), 0)
        shares = np.hstack([rest * shares / shares.sum(), forecast.chances])
        spikes = np.broadcast_to([each.value for each in self.model.spikes], forecast.chances.shape)
        values = np.hstack([forecast.knots[:, :, kept].reshape(len(rest), -1), spikes])
        values = values - np.sum(shares * values, axis=1, keepdims=True)
        return np.hypot.reduce(np.sqrt(shares) * values, axis=1)

    def mixed(self, each: Forecast, count: int) -> Forecast:
        """The even mixture of each run of `count` rows, which stand for a continuum."""
        # Each is spread as far as its neighbours, so that the mixture has no gaps.
        centres = self.centre(each.knots).reshape(-1, count)
        order, gaps = np.argsort(centres, axis=1), np.empty_like(centres)
        np.put_along_axis(gaps, order, np.gradient(np.sort(centres, axis=1), axis=1), axis=1)
        knots = self.blurred(each.knots, gaps.ravel())
        knots = knots.reshape(*centres.shape, *knots.shape[1:]).swapaxes(1, 2)
        chances = each.chances.reshape(*centres.shape, each.chances.shape[1])
        rest = np.maximum(1 - chances.sum(axis=2), 1e-12)[:, None]
        weights = rest / rest.sum(axis=2, keepdims=True)
        knots = Mixture(self.model.layout.distributions(knots), weights).quantiles(self.levels)
        return Forecast(np.maximum.accumulate(knots, axis=2), chances.mean(axis=1))

    def shifted(self, knots: Floats, steps: Floats) -> Floats:
        """The knots moved by `steps`."""
        return self._nudged(knots, steps[:, None, None])

    def blurred(self, knots: Floats, sd: Floats) -> Floats:
        """The knots with about what normal noise of this `sd` would add."""
        return self._nudged(knots, self._blur(knots, sd))

    def drifted(self, knots: Floats, steps: Floats, sd: Floats) -> Floats:
        """The knots moved by `steps` and blurred by `sd`, which are on the stack's scale.

        They move as outcomes, since the outcome map draws in what passes the training extremes.
        """
        points = values = np.zeros(1)
        if outcome_map := self.model.outcome_map:  # each flat part is read at its middle
            values, parts = np.unique(outcome_map.values, return_inverse=True)
            points = np.bincount(parts, outcome_map.points) / np.bincount(parts)
        outcomes = knots + np.interp(knots, points, values - points)
        before = self.model.stack.target.forward(outcomes)
        after = before + steps[:, None, None] + self._blur(before, sd)
        outcomes = self._nudged(outcomes, self._backward(after) - self._backward(before))
        return np.sort(outcomes + np.interp(outcomes, values, points - values), axis=2)

    def _backward(self, transformed: Floats) -> Floats:
        """In the outcome's units. Past the stack's limits it goes on straight, not to explode."""
        backward = self.model.stack.target.backward
        inside = np.clip(transformed, *self.model.stack.limits)
        slope = (backward(inside + 1e-3) - backward(inside - 1e-3)) / 2e-3
        return backward(inside) + slope * (transformed - inside)

    def _blur(self, knots: Floats, sd: Floats) -> Floats:
        offsets = knots - knots[:, :, [knots.shape[2] // 2]]
        noise = sd[:, None, None] * np.clip(ndtri(self.levels), -_FARTHEST, _FARTHEST)
        return np.sign(noise) * (np.hypot(offsets, noise) - np.abs(offsets))

    def _nudged(self, knots: Floats, steps: Floats) -> Floats:
        """Steps towards a bound shrink as they near it, so that no mass piles up there."""
        low, high = self.model.bounds
        room = np.where(steps < 0, knots - low, high - knots)
        with np.errstate(all="ignore"):
            eased = np.sign(steps) * room * np.tanh((np.abs(steps) / room) ** 3) ** (1 / 3)
        is_free = np.isinf(room) | (knots < low) | (knots > high)
        return np.sort(knots + np.where(is_free, steps, np.nan_to_num(eased)), axis=2)
