"""Make distributions of point forecasts and raw ensembles, each round from earlier ones alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive._groups import rows_by_group
from ogive._messages import counted
from ogive._typing import Floats, Indices, Mask
from ogive.distributions import Quantiles
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._members import Members, PiecewiseLinear
from ogive.pooling._learning._constants import CORRECTED, Constants
from ogive.pooling._learning._correction import (
    FEWEST_OUTCOMES,
    corrected_quantiles,
    features,
    learn_correction,
)
from ogive.pooling._learning._past_errors import (
    FEWEST_ERRORS,
    LEVELS,
    PastErrors,
    PointTasks,
    learn_errors,
)
from ogive.pooling._learning._record import fading
from ogive.pooling._learning._series_and_leads import (
    days_of,
    first_and_step,
    leads_of,
    require_series_and_leads,
    series_of,
)
from ogive.storage import schema

# A replay learns anew once the record has grown by these factors, which keeps its time linear.
_ERRORS_GROWTH, _CORRECTION_GROWTH = 1.03, 1.5


@schema(
    "pooling.Postprocessor",
    first_lead="float",
    lead_step="float",
    errors="pooling.PastErrors | None",
    correction="record | None",
    corrects_all="bool",
)
@dataclass(frozen=True)
class Postprocessor:
    """What has been learnt: the point forecasts' `errors`, and the table model of the `correction`.

    A task looks `(lead - first_lead) / lead_step` steps ahead.
    """

    first_lead: float = 0.0
    lead_step: float = 1.0
    errors: PastErrors | None = None
    correction: Any = None
    corrects_all: bool = False

    def apply(self, forecasts: Forecasts, past: Forecasts) -> Forecasts:
        """The forecasts with distributions for their points, and with the learnt member.

        `past` are the forecasts that this was learnt from. They define the series and the steps.
        """
        if self.errors and forecasts.members.is_point().any():
            require_series_and_leads(forecasts, past)
        tasks = _Tasks(forecasts, self.corrects_all, past)
        tasks.dress(rows := np.arange(len(forecasts)), self)
        tasks.correct([rows], self)
        return tasks.result()


def needs_calibration(forecasts: Forecasts, mode: bool | str) -> bool:
    """Whether a pool with this setting of `calibrate` would change these forecasts."""
    if mode != "auto":
        return bool(mode)
    members = forecasts.members
    return bool(members.is_point().any() or members.is_raw().any())


class RollingCalibration:
    """The forecasts calibrated round by round, each with the outcomes that `known(time)` gives.

    With no rounds, the rows follow their dates, or else their order.
    """

    def __init__(
        self,
        forecasts: Forecasts,
        weight: Floats,
        mode: bool | str,
        half_life: float | str | None,
        constants: Constants,
    ) -> None:
        self._tasks, self._weight = _Tasks(forecasts, mode != "auto", forecasts), weight
        self._half_life, self._constants = half_life, constants
        self._has_rounds, self._dated = bool(forecasts.round_column), forecasts.has_dated_rounds
        times = forecasts.round_times() if self._has_rounds else self._tasks.days
        self.order = np.arange(len(times), dtype=float) if np.isnan(times).any() else times

    def run(self, known: Callable[[float], Floats]) -> Forecasts:
        """The calibrated forecasts. `known(time)` has NaN for an outcome that is not yet out."""
        rounds = rows_by_group(np.unique(self.order, return_inverse=True)[1])
        calibration, start, n_learnt = Postprocessor(), 0, 0
        waiting: list[Indices] = []
        while start < len(rounds):
            stop = max(start + 1, int(start * _ERRORS_GROWTH))
            y, rows = known(self.order[rounds[start][0]]), np.concatenate(rounds[start:stop])
            n_known = self._usable(y, self._tasks.correctable).sum()
            if n_known >= max(FEWEST_OUTCOMES, _CORRECTION_GROWTH * n_learnt):
                self._tasks.correct(waiting, calibration)
                calibration, n_learnt, waiting = self._with_correction(y), n_known, []
            waiting.append(rows)
            self._tasks.dress(rows, self._with_errors(y, calibration))
            start = stop
        self._tasks.correct(waiting, calibration)
        return self._tasks.result()

    def final(self, y: Floats, with_correction: bool) -> Postprocessor:
        """What all these outcomes teach, for rounds to come."""
        if with_correction and self._usable(y, self._tasks.correctable).sum() >= FEWEST_OUTCOMES:
            return self._with_errors(y, self._with_correction(y))
        return self._with_errors(y, Postprocessor())

    def notes(self) -> list[str]:
        """What the replay did with point forecasts."""
        n_points, n_left = (each.sum() for each in (self._tasks.is_point, self._tasks.undressed))
        made = counted(n_points - n_left, "point forecast")
        text = f"Made distributions of {made} from past errors."
        left = f" {n_left:,} came before enough errors were known, and stayed points."
        return [text + left * bool(n_left)] if n_points else []

    def _usable(self, y: Floats, rows: Mask) -> Mask:
        return rows & ~np.isnan(y) & (self._weight > 0)

    def _with_correction(self, y: Floats) -> Postprocessor:
        tasks = self._tasks
        rows = np.flatnonzero(self._usable(y, tasks.correctable))
        model = learn_correction(
            tasks.features(rows), tasks.days[rows], y[rows], self._weight[rows]
        )
        return Postprocessor(correction=model, corrects_all=tasks.corrects_all)

    def _with_errors(self, y: Floats, calibration: Postprocessor) -> Postprocessor:
        rows = self._usable(y, np.any(self._tasks.is_point, axis=1))
        if rows.sum() < FEWEST_ERRORS:
            return calibration
        steps = Postprocessor(*first_and_step(self._tasks.leads[rows]))
        times, rounds = np.unique(self.order[rows], return_inverse=True)
        decay = np.ones(len(times))
        if self._has_rounds:
            decay = fading(times, self._half_life, self._dated, self._constants)
        weight = self._weight[rows] / self._weight[rows].mean() * np.maximum(decay[rounds], 1e-12)
        errors = learn_errors(self._tasks.points(rows, steps), y[rows], weight, decay.sum())
        return replace(
            calibration, first_lead=steps.first_lead, lead_step=steps.lead_step, errors=errors
        )


class _Tasks:
    """What calibration needs to know of forecasts, and the distributions that it has made."""

    def __init__(self, forecasts: Forecasts, corrects_all: bool, past: Forecasts) -> None:
        self.forecasts, members = forecasts, forecasts.members
        self.corrects_all = corrects_all
        self.correctable = members.is_raw() | corrects_all
        self.is_point = members.is_point()
        self.undressed = self.is_point.copy()
        self._points = np.full(self.is_point.shape, np.nan)
        if self.is_point.any():
            medians = members.quantiles(np.array([0.5]))[..., 0]
            self._points[self.is_point] = medians[self.is_point]
        self._series, self._series_names = series_of(forecasts, past)
        self.days, self.leads = days_of(forecasts), leads_of(forecasts, past, self._series)
        # Rows, columns, levels and the quantiles at those.
        self._made: list[tuple[np.ndarray, ...]] = []

    def points(self, rows: Indices | Mask, calibration: Postprocessor) -> PointTasks:
        """The point forecasts of these tasks."""
        steps = np.round((self.leads[rows] - calibration.first_lead) / calibration.lead_step)
        return PointTasks(
            self.forecasts.models,
            self._points[rows],
            steps.clip(0).astype(np.intp),
            self._series[rows],
            self._series_names,
        )

    def features(self, rows: Indices) -> dict[str, Any]:
        """The table model's columns for these tasks."""
        series = np.array([f"series {name}" for name in self._series_names], dtype=object)
        members = self.forecasts.members.take(rows)
        return features(members, self.leads[rows], series[self._series[rows]], self.days[rows])

    def dress(self, rows: Indices, calibration: Postprocessor) -> None:
        """Make distributions of these tasks' point forecasts."""
        rows = rows[self.is_point[rows].any(axis=1)]
        if (errors := calibration.errors) and len(rows):
            at, columns = np.nonzero(self.is_point[rows])
            values = errors.quantiles(self.points(rows, calibration))[at, columns]
            self._made.append((rows[at], columns, errors.levels, values))
            self.undressed[rows] = False

    def correct(self, groups: list[Indices], calibration: Postprocessor) -> None:
        """Make the learnt member's forecasts of these tasks."""
        if calibration.correction is None:
            return
        rows = np.concatenate(groups)
        if len(rows := rows[self.correctable[rows]]):
            values = corrected_quantiles(calibration.correction, self.features(rows))
            self._made.append(
                (rows, np.full(len(rows), len(self.forecasts.models)), LEVELS, values)
            )

    def result(self) -> Forecasts:
        """The forecasts, with all that has been made."""
        if not self._made:
            return self.forecasts
        old, models = self.forecasts.members, self.forecasts.models
        rows, columns, values = (
            np.concatenate([each[i] for each in self._made]) for i in (0, 1, 3)
        )
        extra = ((0, 0), (0, int(columns.max() == len(models))))
        block, place = np.pad(old.block, extra, constant_values=-1), np.pad(old.place, extra)
        block[rows, columns], place[rows, columns] = len(old.blocks), np.arange(len(rows))
        x, p = Quantiles(self._made[0][2], np.sort(values))._knots()
        x = np.where(values[:, :1] < 0, x, np.maximum(x, 0.0))
        members = Members([*old.blocks, PiecewiseLinear(x, p)], [*old.levels, None], block, place)
        return replace(
            self.forecasts, models=[*models, CORRECTED][: block.shape[1]], members=members
        )
