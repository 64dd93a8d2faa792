"""The estimator that learns how much to trust each of many forecasters."""

import os
import warnings
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ogive import storage
from ogive._checks import count, nonnegative_number, one_of
from ogive._estimator import Summary, format_table
from ogive._messages import counted
from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Mask
from ogive.distributions import Distribution
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._subsets import members_only, round_time
from ogive.pooling._data._timing import Timeline, timing_notes
from ogive.pooling._data._truth import MatchedTruth, Truth
from ogive.pooling._hub._quantile_table import as_submitted, choose_levels, frame_like, long_table
from ogive.pooling._inputs import as_forecasts, as_truth, is_batch, row_weights
from ogive.pooling._learning._calibration import RollingCalibration, needs_calibration
from ogive.pooling._learning._consensus import consensus
from ogive.pooling._learning._record import ScoreSums, TrackRecord, with_forecasts
from ogive.pooling._learning._weights import learn_weights, linear_pool
from ogive.pooling._notes import (
    UnitsWarning,
    input_notes,
    lone_member_notes,
    screening_notes,
    unit_notes,
)
from ogive.pooling._tables._coded import Patterns
from ogive.pooling._tables._long import in_memory
from ogive.storage import fitted, options

_CELLS_AT_ONCE = 1 << 17


@storage.schema(
    "pooling.ForecastPool",
    **options(
        "shrinkage",
        "max_members",
        "scale",
        "half_life",
        "screen",
        "exclude",
        "include",
        "calibrate",
    ),
    record=fitted("pooling.TrackRecord", "_record"),
    given=fitted("pooling.TrackRecord | None", "_given"),
    calibration=fitted("pooling.Postprocessor | None", "_calibration"),
    truth=fitted("pooling.Truth | None", "_truth"),
    names=fitted("list[str]", "_names"),
    notes_=fitted("list[str]"),
    n_outcomes_=fitted("int"),
    weights_=fitted("dict[str, float]"),
)
class ForecastPool(BaseEstimator):
    """A linear pool: a mixture of forecasters' distributions, weighted by their track record.

    This is stacking under the CRPS. The weights minimise, on the simplex,

        (trust * CRPS(pool) + (1 - trust) * sum(w_i CRPS_i)) / CRPS(equal pool)
            + shrinkage * sum((w - equal)^2)

    in which a member that was absent from a row counts as that row's equal pool. After N rounds
    with outcomes, `shrinkage="auto"` is 0.8 / sqrt(N) with trust = N / (N + 20). A number is used
    as it is, with trust = 1. Without rounds, N is the number of rows.

    `scale` is "relative" (each row's loss over the members' uncertainty there), "plain" or "log"
    (of 1 + y). A round's weight, in N too, halves every `half_life` rounds: "auto" is 10 rounds or
    10 weeks, whichever is longer, and never if rounds have no dates. `screen` leaves a forecast
    out of a row if it lies over five interval widths from the members' median, unless its member
    usually does. `exclude` and `include` take names or patterns.

    `calibrate="auto"` makes distributions of point forecasts, from past errors. Where there are
    only points and draws, it adds the member "ogive-corrected", which a table model learns from the
    others, and which has weight only if its own forward record earns it. True adds that member
    everywhere, and False takes all forecasts as they come.

    `weights_` maps each member to its weight in a round in which all take part. `predict` solves
    for those who do, as `weights_for` shows, and rescales over the ones present on each row.

    >>> from ogive.distributions import Normal
    >>> y = np.random.default_rng(0).normal(size=500)
    >>> batch = Normal(np.zeros((500, 1)) + [-0.5, 0.5, 4.0], 0.8)
    >>> pool = ForecastPool().fit(batch, y, names=["low", "high", "far"])
    >>> {name: round(weight, 1) for name, weight in pool.weights_.items()}
    {'low': 0.5, 'high': 0.5, 'far': 0.0}
    >>> pool.predict(batch[:2], levels=[0.1, 0.9]).shape
    (2, 2)
    """

    def __init__(
        self,
        *,
        shrinkage: float | str = "auto",
        max_members: int | None = None,
        scale: str = "relative",
        half_life: float | str | None = "auto",
        screen: bool = True,
        exclude: Patterns = None,
        include: Patterns = None,
        calibrate: bool | str = "auto",
    ) -> None:
        self.shrinkage = shrinkage
        self.max_members = max_members
        self.scale = scale
        self.half_life = half_life
        self.screen = screen
        self.exclude = exclude
        self.include = include
        self.calibrate = calibrate

    def fit(
        self,
        forecasts: Any,
        truth: Any = None,
        sample_weight: Any = None,
        *,
        names: Iterable[Any] | None = None,
        present: ArrayLike | None = None,
        date: Any = None,
        lag: float | None = None,
    ) -> Self:
        """Learn from past forecasts and whichever of their outcomes are known.

        `forecasts` is a long or wide table, a file, a hub, `Forecasts`, or an (n, d) batch or array
        of points with its `names` and who is `present`. `truth` is a table or a file, or n outcomes
        with NaN for the unknown; a hub or a table with outcomes brings its own. `sample_weight` is
        n numbers, or a table of task columns and `weight`.
        With `date`, only what was known for the round of that date is used: see `backtest`.
        """
        self._check_options()
        given, own_truth = as_forecasts(forecasts, names, present)
        truth = as_truth(truth, own_truth)
        past, rows = members_only(given, self.exclude, self.include)
        outcomes, weight = MatchedTruth(given, truth), row_weights(given, sample_weight)[rows]
        notes, timeline = input_notes(given, truth), None
        if date is None:
            y = outcomes.latest(rows)
        else:
            now, timeline = round_time(date, past), Timeline(past, outcomes, rows, lag)
            notes += timing_notes(past, truth, lag)
            y = timeline.known(now)
        record = TrackRecord(past.trimmed(), np.nan_to_num(past.round_times()), weight, self.scale)
        self._learn(record, y, notes, timeline)
        self._truth = truth if isinstance(truth, Truth) and date is None else None
        self._names = given.models
        return self

    def update(
        self,
        forecasts: Any = None,
        truth: Any = None,
        sample_weight: Any = None,
        *,
        names: Iterable[Any] | None = None,
        present: ArrayLike | None = None,
    ) -> Self:
        """Add rounds, or new and revised outcomes, or both. Only what changed is computed.

        A pool that calibrates its members replays its whole record.
        A member's forecast of a task replaces its earlier one, and the rest of that round stays.
        Forecasts with no round column are one new round.
        """
        if not hasattr(self, "_record"):
            return self.fit(forecasts, truth, sample_weight, names=names, present=present)
        self._check_options()
        if self.scale != self._record.scale:
            raise ValueError("scale has changed since the pool was fitted. Fit it again.")
        record = self._given or self._record
        y, notes = record.y.copy(), []
        if forecasts is not None:
            given, own_truth = as_forecasts(forecasts, names, present, self._names)
            truth, notes = own_truth if truth is None else truth, given.notes
            new, rows = members_only(given, self.exclude, self.include, must_match=False)
            record, y, added = with_forecasts(record, new, row_weights(given, sample_weight)[rows])
        truth = None if truth is None else as_truth(truth, None)
        if forecasts is not None:
            if truth is not None and not isinstance(truth, Truth):
                y[added] = MatchedTruth(given, truth).latest(rows)
            elif self._truth is not None:
                y[added] = np.where(
                    np.isnan(y[added]), MatchedTruth(new, self._truth).latest(), y[added]
                )
        if isinstance(truth, Truth) or (truth is not None and forecasts is None):
            latest = MatchedTruth(record.forecasts, truth).latest()
            y = np.where(np.isnan(latest), y, latest)
            if np.isnan(latest).all():
                notes = [*notes, "None of the observations is about a task of the pool."]
        if self._given and not needs_calibration(record.forecasts, self.calibrate):
            record = _restarted(record, record.forecasts)
        self._learn(record, y, [*notes, *getattr(truth, "notes", ())])
        self._truth = truth if isinstance(truth, Truth) else self._truth
        if forecasts is not None:
            self._names = list(dict.fromkeys([*self._names, *given.models]))
        return self

    def weights_for(self, names: Iterable[str]) -> dict[str, float]:
        """The weights of a round in which these members, old or new, take part."""
        check_is_fitted(self)
        names = [names] if isinstance(names, str) else list(names)
        weights = self._weights(self._record.evidence(self.half_life), self._record.columns(names))
        return dict(zip(names, weights.tolist(), strict=True))

    def predict_distribution(
        self,
        forecasts: Any,
        *,
        names: Iterable[Any] | None = None,
        present: ArrayLike | None = None,
    ) -> Distribution:
        """The pool of each row of a batch, or of each task of `Forecasts`, of shape (n,)."""
        given, new = self._read_new(forecasts, names, present)
        if len(new) < len(given):
            raise ValueError(
                f"No member forecast {counted(len(given) - len(new), 'row')} of the {len(given):,}."
            )
        _warn_of_units(new := self._calibrated(new))
        return next(self._pools(new, len(new)))[1]

    def predict(
        self,
        forecasts: Any,
        levels: ArrayLike | None = None,
        *,
        names: Iterable[Any] | None = None,
        present: ArrayLike | None = None,
    ) -> Any:
        """A long table of pooled quantiles: a frame for a frame, and otherwise a dict of columns.

        `levels` defaults to the hub's, or else the members' usual ones. A batch gives its pooled
        distributions instead or, with `levels`, their (n, k) quantiles.
        """
        if is_batch(forecasts):
            pooled = self.predict_distribution(forecasts, names=names, present=present)
            return pooled if levels is None else pooled.quantiles(levels)
        forecasts = in_memory(forecasts)
        new = self._read_new(forecasts, names, present)[1]
        chosen = choose_levels(new, levels)
        _warn_of_units(new := self._calibrated(new))
        values = np.empty((len(new), len(chosen)))
        at_once = new.members.rows_at_once(_CELLS_AT_ONCE // len(new.models))
        for rows, pool in self._pools(new, at_once):
            values[rows] = pool.quantiles(chosen)
        values = as_submitted(values, new)
        return frame_like(forecasts, long_table(new, chosen, values), new)

    def summary(self, forecasts: Any = None) -> Summary:
        """Each member's weight and record: of all members, or of those in these forecasts."""
        check_is_fitted(self)
        weights, notes = self.weights_, _member_notes((self._given or self._record).forecasts)
        if forecasts is not None:
            new = self._calibrated(self._read_new(forecasts, None, None)[1])
            weights = self.weights_for(new.models)
            notes = _member_notes(new) + screening_notes(
                self._screened(new, self._record.evidence(self.half_life)), new.models
            )
        return _describe(self._record, weights, notes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the pool and its track record, as data alone, to a file that `ogive.load` opens."""
        storage.save(self, path)

    def _check_options(self) -> None:
        if self.shrinkage != "auto":
            nonnegative_number(self.shrinkage, 'shrinkage, if not "auto",')
        if self.max_members is not None:
            count(self.max_members, "max_members")
        one_of(self.scale, ("relative", "plain", "log"), "scale")
        if self.calibrate not in ("auto", True, False):
            raise ValueError(f'calibrate must be "auto", True or False, got {self.calibrate!r}.')
        life = self.half_life
        if life not in (None, "auto") and not (isinstance(life, Real) and float(life) > 0):
            raise ValueError(f'half_life must be "auto", None or a positive number, got {life!r}.')

    def _learn(
        self, record: TrackRecord, y: Floats, notes: list[str], timeline: Timeline | None = None
    ) -> None:
        """Take this record of the forecasts as given, with these outcomes."""
        given, calibration, forecasts = None, None, record.forecasts
        if needs_calibration(forecasts, self.calibrate):
            given = record
            replay = RollingCalibration(
                forecasts, given.weight, self.calibrate, self.half_life, given.constants
            )
            if forecasts.round_column:
                timeline = timeline or Timeline(
                    forecasts, MatchedTruth(forecasts, y), np.arange(len(y))
                )

            def known(now: float) -> Floats:
                if timeline is None:
                    return np.where(replay.order < now, y, np.nan)
                return np.where(np.isnan(y), np.nan, timeline.known(now))

            record = _restarted(given, replay.run(known).trimmed())
            record.observe(y)
            calibration = replay.final(y, record.evidence(self.half_life).is_proven)
            given.y, notes = y, notes + replay.notes()
        else:
            record.observe(y)
        self._record, self._given, self._calibration = record, given, calibration
        self.notes_, self.n_outcomes_ = notes + _member_notes(forecasts), int(np.sum(~np.isnan(y)))
        self.weights_ = self.weights_for(record.forecasts.models)

    def _calibrated(self, forecasts: Forecasts) -> Forecasts:
        past = (self._given or self._record).forecasts
        return self._calibration.apply(forecasts, past) if self._calibration else forecasts

    def _weights(self, evidence: ScoreSums, columns: Indices) -> Floats:
        return learn_weights(evidence, columns, self.shrinkage, self.max_members)

    def _read_new(self, forecasts: Any, names: Any, present: Any) -> tuple[Forecasts, Forecasts]:
        """New forecasts as they were given, and those of the pool's members alone."""
        check_is_fitted(self)
        given = as_forecasts(forecasts, names, present, self._names)[0]
        return given, members_only(given, self.exclude, self.include, must_match=False)[0]

    def _screened(self, forecasts: Forecasts, evidence: ScoreSums) -> Mask:
        if not self.screen:
            return np.zeros_like(forecasts.present)
        # The weight of a member that is usually an outlier already allows for it.
        columns = self._record.columns(forecasts.models)
        outlier = consensus(forecasts.members, self._record.constants).outlier
        return outlier & ~(evidence.usual_outliers[columns] & (columns >= 0))

    def _pools(self, forecasts: Forecasts, at_once: int) -> Iterator[tuple[slice, Distribution]]:
        """Groups of rows with their pools. Each round has the weights of its own members."""
        evidence = self._record.evidence(self.half_life)
        columns = self._record.columns(forecasts.models)
        screened = self._screened(forecasts, evidence)
        rounds, present = forecasts.rounds(), forecasts.present
        weights, solved = np.zeros(present.shape), {}
        for _, rows in rounds:
            active = present[rows].any(axis=0)
            if (roster := active.tobytes()) not in solved:
                solved[roster] = self._weights(evidence, columns[active])
            weights[np.ix_(rows, active)] = solved[roster]
        for few in row_slices(len(forecasts), at_once):
            yield few, linear_pool(forecasts.members.take(few), weights[few], screened[few])


def _restarted(record: TrackRecord, forecasts: Forecasts) -> TrackRecord:
    """A record of the same tasks with these forecasts, and no outcomes yet."""
    rounds = record.times[record.round]
    return TrackRecord(forecasts, rounds, record.weight, record.scale, record.constants)


def _member_notes(forecasts: Forecasts) -> list[str]:
    return lone_member_notes(forecasts) + unit_notes(forecasts)


def _warn_of_units(forecasts: Forecasts) -> None:
    for note in unit_notes(forecasts):
        warnings.warn(note, UnitsWarning, stacklevel=3)


def _describe(record: TrackRecord, weights: dict[str, float], notes: list[str]) -> Summary:
    """The members from the heaviest down, each with its score relative to the others'."""
    known = ~np.isnan(record.y)
    counts, scores = record.forecasts.present[known].sum(axis=0), record.relative_scores(known)
    names, rows = sorted(weights, key=lambda name: -round(weights[name], 12)), []
    for name, column in zip(names, record.columns(names), strict=True):
        score = "" if column < 0 or np.isnan(scores[column]) else f"{scores[column]:.3f}"
        rows.append([name, f"{weights[name]:.4f}", 0 if column < 0 else counts[column], score])
    title = f"A pool of {counted(len(weights), 'member')}, "
    if not known.any():
        title += "with equal weights, as no outcome was known yet."
    elif record.forecasts.round_column:
        rounds = counted(len(np.unique(record.round[known])), "round")
        title += f"learnt from {counted(known.sum(), 'outcome')} in {rounds}."
    else:
        title += f"learnt from {counted(known.sum(), 'outcome')}."
    table = format_table(["member", "weight", "outcomes", "relative CRPS"], rows)
    return Summary("\n\n".join([title, table, *notes]))
