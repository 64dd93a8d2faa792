"""Forecasts for unfamiliar rows, from the model's answers for familiar rows that are like them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Mask, Rows
from ogive.columns import Times, Values, take_rows
from ogive.tabular._model._encoders import TableEncoder
from ogive.tabular._model._familiar import (
    ABOVE,
    BELOW,
    EARLIER,
    LATER,
    Departures,
    Familiar,
    as_numbers,
    column_features,
)
from ogive.tabular._model._imputation import IMPUTATIONS, Imputer
from ogive.tabular._model._interface import Parameters
from ogive.tabular._model._reshaping import Forecast, Reshaper
from ogive.tabular._model._table_model import TableModel
from ogive.tabular._predictors import Features

_LEAST_BASELINE = 0.25  # of a range, over which a slope is measured
_MOST_BASELINES = 1e9
MOST_CELLS = 4_000_000
_SUREST = 1e-9


@dataclass
class Widening:
    """A table model, with what it needs to answer for unfamiliar rows."""

    model: TableModel
    encoder: TableEncoder
    familiar: Familiar
    background: Features

    def widen(
        self,
        parameters: Parameters,
        columns: list[Values],
        features: Features,
        table: Rows,
        departures: Departures,
    ) -> Floats:
        """Change the model's `parameters` in place, and say how many times wider each row is."""
        own = Forecast(*parameters[:2])
        ratios, departing, reshaper = np.ones(len(features)), departures.rows, Reshaper(self.model)
        # A change that is tiny beside the outcomes' own spread is none, however sharp the row.
        least = 0.01 * np.ptp(self.model.stack.target.backward(np.array([-0.5, 0.5]))) + 1e-300
        cells = IMPUTATIONS * max(features.shape[1], 1_000)
        for part in row_slices(len(departing), MOST_CELLS // cells):
            rows = departing[part]
            values, found = [each[rows] for each in columns], departures.of_rows(rows)
            wide = self._widened(own[rows], values, features[rows], _take(table, rows), found)
            ratios[rows] = (reshaper.spread(wide) + least) / (reshaper.spread(own[rows]) + least)
            own[rows] = wide
        return ratios

    def _widened(
        self,
        own: Forecast,
        columns: list[Values],
        features: Features,
        table: Rows,
        found: Departures,
    ) -> Forecast:
        if outlook := self.familiar.outlook:
            outlook.carry_on(own, self.model, features, table)
            for reason in (LATER, ABOVE):
                found.masks.pop((outlook.column, reason), None)
        imputer = Imputer(self.encoder, self.familiar, self.background)
        unknown = imputer.unknown(found)
        result = own[np.arange(len(features))]
        if len(rows := np.flatnonzero(unknown.any(axis=1))):
            result[rows] = self._mixed(imputer.impute(features[rows], unknown[rows]), table, rows)
        if beyond := found.columns(BELOW, ABOVE, EARLIER, LATER):
            result = self._extrapolated(result, own, columns, features, table, beyond)
        return result

    def _forecast(self, features: Features, table: Rows) -> Forecast:
        forecast = Forecast(*self.model.parameters(features, None, table))
        if self.familiar.outlook:
            self.familiar.outlook.carry_on(forecast, self.model, features, table)
        return forecast

    def _mixed(self, filled: Features, table: Rows, rows: Indices) -> Forecast:
        """For each of the table's `rows`, the mixture over the ways that it was `filled`."""
        each = self._forecast(filled, _take(table, np.repeat(rows, IMPUTATIONS)))
        return Reshaper(self.model).mixed(each, IMPUTATIONS)

    def _extrapolated(
        self,
        result: Forecast,
        own: Forecast,
        columns: list[Values],
        features: Features,
        table: Rows,
        beyond: dict[int, Mask],
    ) -> Forecast:
        """Past its range, an effect is as likely to keep its slope as to do what the model says."""
        moved, baselines = steps_back(self.familiar, self.encoder, columns, features, beyond)
        inside, reshaper = [self._forecast(rows, table) for rows in moved], Reshaper(self.model)
        here, last, before, first = (reshaper.centre(each.knots) for each in (own, *inside))
        onward = baselines * (last - before)
        gap = np.where(baselines, last + onward - here, 0)
        # The slope may bend too: as it did inside, or by as much as the noise could hide.
        curve = (last - 2 * before + first) * baselines * (baselines + 1) / 2
        noise = reshaper.spread(Forecast(inside[0].knots, np.zeros_like(own.chances)))
        bend = np.minimum(np.abs(onward), np.hypot(curve, noise * np.sqrt(baselines)))
        knots = reshaper.blurred(reshaper.shifted(result.knots, gap / 2), np.hypot(gap / 2, bend))

        here, last, before = (_log_odds(each.chances) for each in (own, *inside[:2]))
        gap = last + baselines[:, None] * (last - before) - here
        onward = expit(_log_odds(result.chances) + gap)
        onward /= np.maximum(onward.sum(axis=1, keepdims=True) + _SUREST, 1)
        share = np.where(baselines, 0.5, 0)[:, None]
        return Forecast(knots, (1 - share) * result.chances + share * onward)


def steps_back(
    familiar: Familiar,
    encoder: TableEncoder,
    columns: list[Values],
    features: Features,
    outside: dict[int, Mask],
) -> tuple[list[Features], Floats]:
    """The rows moved back to the edge of the ranges, then one and two baselines inside.

    A baseline is about as far as they were outside. Also how many baselines outside they were.
    """
    beyond = [column for column in outside if np.ptp(familiar.ranges[column])]
    low, high = familiar.ranges[beyond].T[:, :, None]
    numbers = np.reshape([as_numbers(columns[k]) for k in beyond], (-1, len(features)))
    ends = np.clip(numbers, low, high)
    with np.errstate(over="ignore"):
        steps = np.nan_to_num((numbers - ends) / (high - low))
    steps = np.clip(steps, -_MOST_BASELINES, _MOST_BASELINES)
    steps *= np.reshape([outside[column] for column in beyond], steps.shape)
    reach = np.abs(steps).max(axis=0, initial=0)
    baselines = reach / np.clip(reach, _LEAST_BASELINE, 0.5)
    strides = (high - low) * steps / np.where(reach, baselines, 1)
    moved = [features.copy() for _ in range(3)]
    for k, column in enumerate(beyond):
        rows = np.flatnonzero(steps[k])
        for count, changed in enumerate(moved):
            places = ends[k, rows] - count * strides[k, rows]
            values = _placed(columns[column][rows], places)
            first, stop = encoder.starts[column : column + 2]
            changed[rows, first:stop] = column_features(encoder, column, values)
    return moved, baselines


def _take(table: Rows, rows: Indices) -> Rows:
    return None if table is None else take_rows(table, rows)


def _placed(values: Values, numbers: Floats) -> Values:
    """`numbers` in place of the values. Times keep their place in the day, week and year."""
    if isinstance(values, Times):
        return replace(values, instant=(numbers * 1e6).astype(np.int64).astype("datetime64[us]"))
    return numbers


def _log_odds(chances: Floats) -> Floats:
    return logit(np.clip(chances, _SUREST, 1 - _SUREST))
