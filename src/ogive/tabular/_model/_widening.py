"""Forecasts for unfamiliar rows, from the model's answers for familiar rows that are like them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit, ndtri

from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Rows
from ogive.columns import Times, Values, take_rows
from ogive.distributions import Mixture, Quantiles
from ogive.tabular._model._encoders import TableEncoder
from ogive.tabular._model._familiar import (
    ABOVE,
    BELOW,
    BLANK,
    EARLIER,
    LATER,
    NEW,
    Departures,
    Familiar,
    as_numbers,
    column_features,
)
from ogive.tabular._model._table_model import TableModel
from ogive.tabular._predictors import Features

_LEAST_BASELINE = 0.25  # of a range, over which a slope is measured
_MOST_BASELINES = 1e9
_IMPUTATIONS = 16
_MOST_CELLS = 4_000_000
_SUREST = 1e-9
_FARTHEST = 7.0  # standard deviations, at the levels 0 and 1


@dataclass
class Forecast:
    """(rows, components, knots) `knots` and (rows, spikes) `chances`."""

    knots: Floats
    chances: Floats


@dataclass
class Widening:
    """A table model, with what it needs to answer for unfamiliar rows."""

    model: TableModel
    encoder: TableEncoder
    familiar: Familiar
    background: Features

    def forecast(self, features: Features, table: Rows) -> Forecast:
        """The model's own answer."""
        predictions = self.model.predict(features, table)
        return Forecast(self.model.knots(predictions), self.model.chances(features, predictions))

    def widen(
        self,
        knots: Floats,
        chances: Floats,
        columns: list[Values],
        features: Features,
        table: Rows,
        departures: Departures,
    ) -> Floats:
        """Change `knots` and `chances` in place, and say how many times wider each row is."""
        ratios, departing = np.ones(len(features)), departures.rows
        cells = _IMPUTATIONS * max(features.shape[1], 1_000)
        for part in row_slices(len(departing), _MOST_CELLS // cells):
            rows = departing[part]
            some = Forecast(knots[rows], chances[rows])
            before = self.spread(some)
            values, found = [each[rows] for each in columns], departures.of_rows(rows)
            wide = self._widened(some, values, features[rows], _take(table, rows), found)
            knots[rows], chances[rows] = wide.knots, wide.chances
            # A change that is tiny beside the outcomes' own spread is none, however sharp the row.
            least = 0.01 * np.ptp(self.model.stack.target.backward(np.array([-0.5, 0.5])))
            ratios[rows] = (self.spread(wide) + least) / np.maximum(before + least, 1e-300)
        return ratios

    def _widened(
        self,
        own: Forecast,
        columns: list[Values],
        features: Features,
        table: Rows,
        found: Departures,
    ) -> Forecast:
        unknown = np.zeros(features.shape, dtype=bool)
        for column, mask in found.columns(BLANK, NEW).items():
            unknown[mask, self.encoder.starts[column] : self.encoder.starts[column + 1]] = True
        result = Forecast(own.knots.copy(), own.chances.copy())
        if len(rows := np.flatnonzero(unknown.any(axis=1))):
            mixed = self._imputed(features[rows], unknown[rows], _take(table, rows))
            result.knots[rows], result.chances[rows] = mixed.knots, mixed.chances
        if beyond := found.columns(BELOW, ABOVE, EARLIER, LATER):
            result = self._extrapolated(result, own, columns, features, table, list(beyond))
        return result

    def _imputed(self, features: Features, unknown: np.ndarray, table: Rows) -> Forecast:
        """The mixture over values that the `unknown` features could have."""
        n_rows, count = len(features), _IMPUTATIONS
        filled = self.familiar.impute(features, unknown, self.background, count)
        each = self.forecast(
            filled.reshape(n_rows * count, -1), _take(table, np.repeat(np.arange(n_rows), count))
        )
        # Each stands for the values up to its neighbours, so that the mixture has no gaps.
        centres = self.centre(each.knots).reshape(n_rows, count)
        order, gaps = np.argsort(centres, axis=1), np.empty_like(centres)
        np.put_along_axis(gaps, order, np.gradient(np.sort(centres, axis=1), axis=1), axis=1)
        knots = self.blurred(each.knots, gaps.ravel())
        knots = knots.reshape(n_rows, count, *knots.shape[1:]).swapaxes(1, 2)
        chances = each.chances.reshape(n_rows, count, each.chances.shape[1])
        rest = np.maximum(1 - chances.sum(axis=2), _SUREST)[:, None]
        mixture = Mixture(
            self.model.layout.distributions(knots), rest / rest.sum(axis=2, keepdims=True)
        )
        return Forecast(np.maximum.accumulate(mixture.quantiles(self.levels), 2), chances.mean(1))

    def _extrapolated(
        self,
        result: Forecast,
        own: Forecast,
        columns: list[Values],
        features: Features,
        table: Rows,
        beyond: list[int],
    ) -> Forecast:
        """Past its range, an effect is as likely to keep its slope as to do what the model says."""
        moved, baselines = self._steps_back(columns, features, beyond)
        inside = [self.forecast(rows, table) for rows in moved]
        here, last, before, first = (self.centre(each.knots) for each in (own, *inside))
        onward = baselines * (last - before)
        gap = last + onward - here
        # The slope may bend too: as it did inside, or by as much as the noise could hide.
        curve = (last - 2 * before + first) * baselines * (baselines + 1) / 2
        noise = self.spread(Forecast(inside[0].knots, np.zeros_like(own.chances)))
        bend = np.minimum(np.abs(onward), np.hypot(curve, noise * np.sqrt(baselines)))
        knots = self.shifted(result.knots, gap / 2)
        knots = self.blurred(knots, np.hypot(gap / 2, bend))

        here, last, before = (_log_odds(each.chances) for each in (own, *inside[:2]))
        gap = last + baselines[:, None] * (last - before) - here
        steps = expit(_log_odds(result.chances) + gap) - expit(_log_odds(result.chances))
        chances = np.clip(result.chances + steps / 2, 0, 1)
        chances /= np.maximum(chances.sum(axis=1, keepdims=True) + _SUREST, 1)
        return Forecast(knots, np.where(baselines[:, None] > 0, chances, result.chances))

    def _steps_back(
        self, columns: list[Values], features: Features, beyond: list[int]
    ) -> tuple[list[Features], Floats]:
        """The rows moved back to the edge of the ranges, then one and two baselines inside.

        A baseline is about as far as they were outside. Also how many baselines outside they were.
        """
        beyond = [column for column in beyond if np.ptp(self.familiar.ranges[column])]
        low, high = self.familiar.ranges[beyond].T[:, :, None]
        numbers = np.reshape([as_numbers(columns[k]) for k in beyond], (-1, len(features)))
        ends = np.clip(numbers, low, high)
        with np.errstate(over="ignore"):
            steps = np.nan_to_num((numbers - ends) / (high - low))
        steps = np.clip(steps, -_MOST_BASELINES, _MOST_BASELINES)
        reach = np.abs(steps).max(axis=0, initial=0)
        baselines = reach / np.clip(reach, _LEAST_BASELINE, 0.5)
        strides = (high - low) * steps / np.where(reach, baselines, 1)
        moved = [features.copy() for _ in range(3)]
        for k, column in enumerate(beyond):
            rows = np.flatnonzero(steps[k])
            for count, changed in enumerate(moved):
                places = ends[k, rows] - count * strides[k, rows]
                self.set_column(changed, rows, column, _placed(columns[column][rows], places))
        return moved, baselines

    def set_column(self, features: Features, rows: Indices, column: int, values: Values) -> None:
        """Give these rows other values in one column."""
        first, stop = self.encoder.starts[column : column + 2]
        features[rows, first:stop] = column_features(self.encoder, column, values)

    @cached_property
    def levels(self) -> Floats:
        """The level of each knot."""
        layout = self.model.layout
        component = layout.distributions(np.zeros(layout.n_knots))
        assert isinstance(component, Quantiles)
        return component.levels

    def centre(self, knots: Floats) -> Floats:
        """The components' mean median."""
        return knots[:, :, knots.shape[2] // 2] @ self.model.weights

    def spread(self, forecast: Forecast) -> Floats:
        """The standard deviation, less the far tails."""
        kept = (self.levels > 0.005) & (self.levels < 0.995)
        shares = np.outer(self.model.weights, np.gradient(self.levels[kept])).ravel()
        rest = 1 - forecast.chances.sum(axis=1, keepdims=True)
        shares = np.hstack([rest * shares / shares.sum(), forecast.chances])
        spikes = np.broadcast_to([each.value for each in self.model.spikes], forecast.chances.shape)
        values = np.hstack([forecast.knots[:, :, kept].reshape(len(rest), -1), spikes])
        values = values - np.sum(shares * values, axis=1, keepdims=True)
        return np.hypot.reduce(np.sqrt(np.maximum(shares, 0)) * values, axis=1)

    def shifted(self, knots: Floats, steps: Floats) -> Floats:
        """Each row's knots moved by its step, or less near a bound."""
        return self._nudged(knots, steps[:, None, None])

    def blurred(self, knots: Floats, sd: Floats) -> Floats:
        """The knots with about what normal noise of each row's `sd` would add."""
        offsets = knots - knots[:, :, [knots.shape[2] // 2]]
        noise = sd[:, None, None] * np.clip(ndtri(self.levels), -_FARTHEST, _FARTHEST)
        return self._nudged(knots, np.sign(noise) * (np.hypot(offsets, noise) - np.abs(offsets)))

    def _nudged(self, knots: Floats, steps: Floats) -> Floats:
        """Steps towards a bound shrink as they near it, so that no mass piles up there."""
        low, high = self.model.bounds
        room = np.where(steps < 0, knots - low, high - knots)
        with np.errstate(all="ignore"):
            eased = np.sign(steps) * room * np.tanh(np.abs(steps) / room)
        moved = knots + np.where(
            np.isinf(room) | (knots < low) | (knots > high), steps, np.nan_to_num(eased)
        )
        return np.sort(moved, axis=2)


def _take(table: Rows, rows: Indices) -> Rows:
    return None if table is None else take_rows(table, rows)


def _placed(values: Values, numbers: Floats) -> Values:
    """`numbers` in place of the values. Times keep their place in the day, week and year."""
    if isinstance(values, Times):
        return replace(values, instant=(numbers * 1e6).astype(np.int64).astype("datetime64[us]"))
    return numbers


def _log_odds(chances: Floats) -> Floats:
    return logit(np.clip(chances, _SUREST, 1 - _SUREST))
