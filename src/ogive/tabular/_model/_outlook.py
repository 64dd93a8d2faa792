"""How a forecast goes on past the last date of the training rows.

Times are in the units of the feature that holds the date's instant, and locations are on the
stack's scale.
"""

from dataclasses import dataclass

import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive.columns import take_rows
from ogive.storage import schema
from ogive.tabular._model._reshaping import Forecast, Reshaper
from ogive.tabular._model._stack import STACK, Predictions
from ogive.tabular._model._table_model import TableModel
from ogive.tabular._predictors import Features

Answer = tuple[Features, Predictions]
N_RECENT = 3


@schema(
    "tabular.Season",
    year="float",
    n_years="int",
    times="float[:]",
    levels="float[:]",
    share="float",
    chance_share="float",
)
@dataclass
class Season:
    """A `share` of a forecast is the model's for the same day in `n_years` earlier years.

    That is less the series' level then, which `levels` gives at `times` since the first row's.
    The spikes' chances have their own `chance_share`, as rain can be seasonal and its amount not.
    """

    year: float
    n_years: int
    times: Floats
    levels: Floats
    share: float = 0.0
    chance_share: float = 0.0

    def same_days(self, times: Floats) -> Floats:
        """(years, rows): the latest such times in training, or failing any, the row's own."""
        fewest = np.maximum(np.ceil((times - self.times[-1]) / self.year), 1)
        most = np.maximum(np.floor((times - self.times[0]) / self.year), 0)
        return times - self.year * np.minimum(fewest + np.arange(self.n_years)[:, None], most)

    def level(self, same_days: Floats) -> Floats:
        """Each row's mean level on those days."""
        return np.interp(same_days, self.times, self.levels).mean(axis=0)


@schema(
    "tabular.Drift",
    horizons="float[:]",
    levels="float[:]",
    variances="float[:]",
    lags="float[:]",
    common="float[:]",
    variogram="float[:]",
)
@dataclass
class Drift:
    """How a row's location moves on: with the level that all rows share, and by itself.

    The level has gained `levels`, with these `variances`, at `horizons` past the edge. A row's own
    course is read from the model, at times that are `lags` before the edge. Then, rows were
    `common` above their recent locations, and they differed from that by a mean square of
    `variogram`.
    """

    horizons: Floats
    levels: Floats
    variances: Floats
    lags: Floats
    common: Floats
    variogram: Floats

    def __call__(self, answers: list[Answer], ahead: Floats) -> tuple[Floats, Floats]:
        """Each row's change and its standard deviation, from the model's answers at the `lags`."""
        location, _ = location_and_scale(answers[:N_RECENT])
        own = past_changes(answers, location) - self.common[:, None]
        recent = self.lags[:N_RECENT].mean()
        lags, far = np.maximum(self.lags[N_RECENT:] - recent, self.horizons[0]), ahead + recent
        damped = -lags[-1] * np.expm1(-far / lags[-1])
        change = np.interp(ahead, self.horizons, self.levels) - own[1] / lags[1] * damped

        # A row may stray as far ahead as it has over as long a time past, and beyond like a walk.
        size = np.mean(own**2 / self.variogram[:, None], axis=0)
        growth = np.interp(far, np.r_[0, lags], np.r_[0, self.variogram])
        variance = size * growth * np.maximum(far / lags[-1], 1)
        return change, np.sqrt(variance + np.interp(ahead, self.horizons, self.variances))


@schema(
    "tabular.Outlook",
    column="int",
    held="int[:]",
    anchors="float32[:, :]",
    season="tabular.Season | None",
    drift="tabular.Drift",
    edge="float",
    ramp="float",
)
@dataclass
class Outlook:
    """A row past the `edge` is predicted as if at recent times, and then moved and widened.

    `anchors` are values of the `held` features of the date `column`, of which the first is the
    instant. They go back in time, and the first few are the recent ones. The result takes over from
    the model's own answer across the first `ramp` of distance.
    """

    column: int
    held: Indices
    anchors: Features
    season: Season | None
    drift: Drift
    edge: float
    ramp: float

    def ahead(self, features: Features) -> Floats:
        """How far past the edge each row is."""
        return features[:, self.held[0]].astype(float) - self.edge

    def carry_on(self, own: Forecast, model: TableModel, features: Features, table: Rows) -> None:
        """Replace the model's `own` forecast for the rows that are later than the edge."""
        ahead = self.ahead(features)
        if not len(rows := np.flatnonzero(ahead > 0)):
            return
        ahead, features = ahead[rows], features[rows]
        table = None if table is None else take_rows(table, rows)
        answers = at_times(model, features, table, self.held, self.anchors)
        change, sd = self.drift(answers, ahead)
        knots, chances = (
            mean_knots(model, answers[:N_RECENT]),
            mean_chances(model, answers[:N_RECENT]),
        )
        if season := self.season:
            days = season.same_days(ahead + self.edge)
            then = at_times(model, features, table, self.held[:1], days[:, :, None])
            knots = (1 - season.share) * knots + season.share * mean_knots(model, then)
            chances += season.chance_share * (mean_chances(model, then) - chances)
            change -= season.share * season.level(days)

        knots = Reshaper(model).drifted(knots, change, sd)
        share = np.minimum(ahead / self.ramp, 1)[:, None]
        own.knots[rows] = (1 - share[:, None]) * own.knots[rows] + share[:, None] * knots
        own.chances[rows] = (1 - share) * own.chances[rows] + share * chances


def at_times(
    model: TableModel, features: Features, table: Rows, held: Indices, times: np.ndarray
) -> list[Answer]:
    """The rows with their `held` features at each of `times`, and the predictions for those."""
    answers = []
    for time in times:
        moved = features.copy()
        moved[:, held] = time
        answers.append((moved, model.predict(moved, table)))
    return answers


def mean_knots(model: TableModel, answers: list[Answer]) -> Floats:
    """(rows, components, knots), averaged over the answers."""
    return np.mean([model.knots(each) for _, each in answers], axis=0)


def mean_chances(model: TableModel, answers: list[Answer]) -> Floats:
    """(rows, spikes), averaged over the answers."""
    return np.mean([model.chances(*answer) for answer in answers], axis=0)


def location_and_scale(answers: list[Answer]) -> tuple[Floats, Floats]:
    """Their means over the answers."""
    location, scale = np.mean([(each.locations[STACK], each.scale) for _, each in answers], axis=0)
    return location, np.maximum(scale, 1e-9)


def past_changes(answers: list[Answer], location: Floats) -> Floats:
    """(times, rows): how far above its recent `location` each row was, at the earlier anchors."""
    return np.array([each.locations[STACK] for _, each in answers[N_RECENT:]]) - location
