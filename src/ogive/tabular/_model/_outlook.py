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


@schema(
    "tabular.Season",
    year="float",
    n_years="int",
    times="float[:]",
    levels="float[:]",
    share="float",
)
@dataclass
class Season:
    """A `share` of a forecast is the model's for the same day in `n_years` earlier years.

    That is less the series' level then, which `levels` gives at `times` since the first row's.
    """

    year: float
    n_years: int
    times: Floats
    levels: Floats
    share: float

    def same_days(self, times: Floats) -> Floats:
        """(years, rows): the latest such times in training, or failing any, the row's own."""
        fewest = np.maximum(np.ceil((times - self.times[-1]) / self.year), 1)
        most = np.maximum(np.floor((times - self.times[0]) / self.year), 0)
        return times - self.year * np.minimum(fewest + np.arange(self.n_years)[:, None], most)

    def level(self, same_days: Floats) -> Floats:
        """Each row's mean level on those days."""
        return np.interp(same_days, self.times, self.levels).mean(axis=0)


@schema(
    "tabular.Outlook",
    column="int",
    held="int[:]",
    recent="float32[:, :]",
    season="tabular.Season | None",
    edge="float",
    ramp="float",
    horizons="float[:]",
    lines="float[:, :]",
    drift="float[:]",
    span="float",
    stretch="float",
)
@dataclass
class Outlook:
    """A later row is predicted as if at some `recent` times, and then moved and widened.

    Those are values of the `held` features of the date `column`, of which the first is the instant.
    At a distance past the `edge`, the location gains the (height, slope) `lines` for the nearest
    `horizons`, and noise whose standard deviation there is `drift`. That was measured over a `span`
    of time, and is trusted less as the distance nears it. The result is made `stretch` times as
    wide, and takes over from the model's own answer across the first `ramp` of distance.
    """

    column: int
    held: Indices
    recent: Features
    season: Season | None
    edge: float
    ramp: float
    horizons: Floats
    lines: Floats
    drift: Floats
    span: float
    stretch: float = 1.0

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
        heights, slopes = (np.interp(ahead, self.horizons, each) for each in self.lines.T)
        change = heights + slopes * ahead
        answers = at_times(model, features, table, self.held, self.recent)
        shares = np.full(len(answers), 1 / len(answers))
        if season := self.season:
            days = season.same_days(ahead + self.edge)
            answers += at_times(model, features, table, self.held[:1], days[:, :, None])
            shares = np.r_[shares * (1 - season.share), [season.share / len(days)] * len(days)]
            change -= season.share * season.level(days)

        knots = np.tensordot(shares, [model.knots(each) for _, each in answers], 1)
        chances = np.tensordot(shares, [model.chances(*answer) for answer in answers], 1)
        knots = self._moved(model, knots, *location_and_scale(answers, shares), change, ahead)
        share = np.minimum(ahead / self.ramp, 1)[:, None]
        own.knots[rows] = (1 - share[:, None]) * own.knots[rows] + share[:, None] * knots
        own.chances[rows] = (1 - share) * own.chances[rows] + share * chances

    def _moved(
        self,
        model: TableModel,
        knots: Floats,
        location: Floats,
        scale: Floats,
        change: Floats,
        ahead: Floats,
    ) -> Floats:
        """The knots, in the outcome's units, once the location has changed and grown less sure."""
        backward, shape = model.stack.target.backward, Reshaper(model)
        moved = np.clip(location + change, *model.stack.limits)
        before, after = (backward(at + scale) - backward(at - scale) for at in (location, moved))
        knots = shape.shifted(knots, backward(moved) - backward(location))
        knots = shape.stretched(knots, np.divide(after, before, 1 + 0 * after, where=before > 0))
        sd = np.sqrt(np.interp(ahead, self.horizons, self.drift**2)) * (1 + ahead / self.span)
        knots = shape.blurred(knots, sd * after / (2 * scale))
        return shape.stretched(knots, np.full(len(knots), self.stretch))


def at_times(
    model: TableModel, features: Features, table: Rows, held: Indices, times: np.ndarray
) -> list[tuple[Features, Predictions]]:
    """The rows with their `held` features at each of `times`, and the predictions for those."""
    answers = []
    for time in times:
        moved = features.copy()
        moved[:, held] = time
        answers.append((moved, model.predict(moved, table)))
    return answers


def location_and_scale(
    answers: list[tuple[Features, Predictions]], shares: Floats | None = None
) -> tuple[Floats, Floats]:
    """Their means over the answers of `at_times`."""
    pairs = [(each.locations[STACK], each.scale) for _, each in answers]
    location, scale = np.average(pairs, axis=0, weights=shares)
    return location, np.maximum(scale, 1e-9)
