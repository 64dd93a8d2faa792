"""The members' track record, as sums for each round that new outcomes only add to.

On one row let E be the equal pool of the members present, and <a, b> the integral of a b. Then the
CRPS of `E + sum(w_i (F_i - E))` is `equal + w'(excess - diag(spread)) + w'spread w`, where

    equal = CRPS(E)      excess_i = CRPS(F_i) - equal      spread_ik = <F_i - E, F_k - E>

An absent member has zeros. `spread` is the costly part and does not involve the outcome, so it is
found once for each row, and a revised outcome only has the members scored again.
"""

from dataclasses import dataclass, replace

import numpy as np

from ogive._checks import require
from ogive._groups import rows_by_group
from ogive._threads import row_slices
from ogive._typing import Floats, Indices, Mask
from ogive.columns import label_key
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._members import Members, member_distances
from ogive.pooling._learning._consensus import Consensus, consensus
from ogive.pooling._learning._constants import CORRECTED, Constants
from ogive.pooling._tables._coded import group_rows
from ogive.storage import Field, schema

_PAIRS_AT_ONCE = 1 << 21
_MOST_SUMS = 1 << 28


@dataclass(frozen=True)
class ScoreSums:
    """All that the weights are solved from: the sums above, over the rows with an outcome.

    `usual_outliers` marks the members whose forecasts were outliers more often than not. `learnt`
    marks the member that the table model learns from the others, which has no weight until it
    `is_proven` better than the equal pool.
    """

    equal: float
    excess: Floats
    spread: Floats
    n_rounds: float
    usual_outliers: Mask
    learnt: Mask
    is_proven: bool
    constants: Constants


@schema(
    "pooling.TrackRecord",
    forecasts="pooling.Forecasts",
    scale="'relative' | 'plain' | 'log'",
    constants="pooling.Constants",
    # By row.
    round="int[:]",
    weight="float[:]",
    y="float[:]",
    scores="float[:, :]",
    outlier="bool[:, :]",
    log_scores=Field("float[:, :] | None", "_log_scores"),
    size=Field("float[:]", "_size"),
    loss_weight=Field("float[:]", "_loss_weight"),
    variance=Field("float[:]", "_variance"),
    # By round.
    times="float[:]",
    equal=Field("float[:]", "_equal"),
    excess=Field("float[:, :]", "_excess"),
    spread=Field("float[:, :, :]", "_spread"),
    outlying=Field("float[:, :]", "_outlying"),
    count=Field("float[:]", "_count"),
)
class TrackRecord:
    """Past forecasts with their outcomes `y`, NaN while unknown, and the members' `scores`."""

    def __init__(
        self,
        forecasts: Forecasts,
        rounds: Floats,
        weight: Floats,
        scale: str,
        constants: Constants | None = None,
        agreed: Consensus | None = None,
    ) -> None:
        self.forecasts, self.weight, self.scale = forecasts, weight, scale
        self.constants = constants or Constants()
        self.times, self.round = np.unique(rounds, return_inverse=True)
        n_rounds, (n_rows, width) = len(self.times), forecasts.present.shape
        if n_rounds * width**2 > _MOST_SUMS:
            raise ValueError(
                f"There are {n_rounds:,} rounds and {width:,} members, and the limit on rounds "
                f"times members squared is {_MOST_SUMS:,}."
            )
        self._size, self.outlier = agreed or consensus(forecasts.members, self.constants)
        self._loss_weight = weight * self._per_size() if scale == "relative" else weight
        self.y = np.full(n_rows, np.nan)
        self.scores = np.zeros((n_rows, width))
        # By row: the members' mean squared distance from their equal pool.
        self._variance = np.zeros(n_rows)
        # By round. `_outlying` counts the rows on which a member was an outlier, less the others.
        self._spread = np.zeros((n_rounds, width, width))
        self._excess, self._outlying = np.zeros((2, n_rounds, width))
        self._equal, self._count = np.zeros((2, n_rounds))
        self._log_scores = np.zeros((n_rows, width)) if scale == "log" else None

    @property
    def _losses(self) -> Floats:
        return self.scores if self._log_scores is None else self._log_scores

    def extended(self, forecasts: Forecasts, rounds: Floats, weight: Floats) -> "TrackRecord":
        """A record with these rounds too. They replace earlier ones of the same time."""
        kept = ~np.isin(self.times, rounds)
        rows, old = kept[self.round], self.forecasts
        members = old.members if rows.all() else old.members.take(rows).trimmed()
        tasks = {name: column[rows] for name, column in old.tasks.items()}
        whole = Forecasts(tasks, old.models, members).followed_by(forecasts)
        times = np.r_[self.times[self.round[rows]], rounds]
        n_rows, width = rows.sum(), len(old.models)
        size, outlier = consensus(whole.members.take(slice(n_rows, None)), self.constants)
        earlier = np.pad(self.outlier[rows], ((0, 0), (0, len(whole.models) - width)))
        agreed = Consensus(np.r_[self._size[rows], size], np.r_[earlier, outlier])
        new = TrackRecord(
            whole, times, np.r_[self.weight[rows], weight], self.scale, self.constants, agreed
        )
        new.y[:n_rows], new._variance[:n_rows] = self.y[rows], self._variance[rows]
        new.scores[:n_rows, :width] = self.scores[rows]
        new._losses[:n_rows, :width] = self._losses[rows]
        at = np.searchsorted(new.times, self.times[kept])
        new._spread[at, :width, :width], new._equal[at] = self._spread[kept], self._equal[kept]
        new._excess[at, :width] = self._excess[kept]
        new._outlying[at, :width], new._count[at] = self._outlying[kept], self._count[kept]
        return new

    def observe(self, y: Floats) -> None:
        """Take `y` as all that is now known, and do the work only for the rows that changed."""
        known, was_known = ~np.isnan(y), ~np.isnan(self.y)
        if self.scale == "log":
            require(y[known] >= 0, y[known], 'With scale="log" the truth', "non-negative")
        changed = np.flatnonzero((known | was_known) & (y != self.y))
        # A withdrawn outcome starts its round again, as subtracting would leave rounding behind.
        restarted = np.unique(self.round[was_known & ~known])
        self._spread[restarted] = 0.0
        fresh = np.flatnonzero(known & (~was_known | np.isin(self.round, restarted)))
        self._add_spread(fresh)
        self.y = y.copy()
        self._score(changed[known[changed]])
        self._sum_rounds(np.unique(self.round[changed]))

    def evidence(self, half_life: float | str | None) -> ScoreSums:
        """The sums over all rounds, with a round's weight halved every `half_life` rounds."""
        learnt = np.flatnonzero(self._equal > 0)
        decay = np.zeros(len(self.times))
        dated = self.forecasts.has_dated_rounds
        decay[learnt] = fading(self.times[learnt], half_life, dated, self.constants)
        equal, excess, spread, count, outlying = (
            np.tensordot(decay, sums, 1)
            for sums in (self._equal, self._excess, self._spread, self._count, self._outlying)
        )
        is_learnt = np.array(self.forecasts.models) == CORRECTED
        is_proven = bool(is_learnt.any()) and self._beats_equal(int(is_learnt.argmax()), decay)
        return ScoreSums(
            float(equal),
            excess,
            spread,
            float(count),
            outlying > 0,
            is_learnt,
            is_proven,
            self.constants,
        )

    def columns(self, names: list[str]) -> Indices:
        """Where each of these members is in the record, or -1 for a newcomer."""
        places = {label_key(name): place for place, name in enumerate(self.forecasts.models)}
        return np.array([places.get(label_key(name), -1) for name in names], np.intp)

    def relative_scores(self, rows: Mask) -> Floats:
        """Each member's mean CRPS over the others', pair by pair on shared rows. NaN if none."""
        rows = rows & ~np.isnan(self.y)
        weights = self.forecasts.present[rows] * self.weight[rows, None]
        return relative_skill(self.scores[rows], weights)

    def _beats_equal(self, column: int, decay: Floats) -> bool:
        """Whether a member's lead over the equal pool is two standard errors or more."""
        excess = self._excess[:, column] * decay
        if not self.forecasts.round_column:  # Each row is a case of its own.
            rows = self.forecasts.present[:, column] & ~np.isnan(self.y)
            losses, count = self._losses[rows], self.forecasts.present[rows].sum(axis=1)
            equal = losses.sum(axis=1) / count - self._variance[rows]
            excess = (losses[:, column] - equal) * self._loss_weight[rows] * decay[self.round[rows]]
        return bool(excess.sum() < -2 * np.linalg.norm(excess))

    def _per_size(self) -> Floats:
        totals, mass = (
            np.bincount(self.round, each) for each in (self.weight * self._size, self.weight)
        )
        floors = self.constants.size_floor * (totals / np.where(mass > 0, mass, 1.0))
        size = self._size + floors[self.round]
        # Members that are all the same point tell nothing about their weights.
        return np.divide(1.0, size, out=np.zeros_like(size), where=size > 0)

    def _on_scale(self, members: Members) -> Members:
        return members.logged() if self.scale == "log" else members

    def _add_spread(self, rows: Indices) -> None:
        members = self.forecasts.members
        at_once = members.rows_at_once(_PAIRS_AT_ONCE // members.block.shape[1] ** 2)
        for few in row_slices(len(rows), at_once):
            here = rows[few]
            columns = np.flatnonzero(members.take(here).present.any(axis=0))
            part = self._on_scale(members.take(here, columns))
            distances, present = member_distances(part), part.present
            count = present.sum(axis=1)
            means = distances.sum(axis=2) / count[:, None]
            self._variance[here] = means.sum(axis=1) / count / 2
            # With these distances from the equal pool, 2 spread_ik = own_i + own_k - distance_ik.
            own = (means - self._variance[here, None]) * present
            for group in rows_by_group(self.round[here]):
                weight = self._loss_weight[here[group]]
                sums = (own[group].T * weight) @ present[group]
                apart = distances if len(group) == len(here) else distances[group]
                total = (sums + sums.T - np.tensordot(weight, apart, 1)) / 2
                self._spread[self.round[here[group[0]]]][np.ix_(columns, columns)] += total

    def _score(self, rows: Indices) -> None:
        members = self.forecasts.members.take(rows)
        self.scores[rows] = members.crps(self.y[rows])
        if self.scale == "log":
            self._losses[rows] = members.logged().crps(np.log1p(self.y[rows]))

    def _sum_rounds(self, rounds: Indices) -> None:
        for sums in (self._equal, self._excess, self._outlying, self._count):
            sums[rounds] = 0.0
        rows = np.flatnonzero(np.isin(self.round, rounds) & ~np.isnan(self.y))
        for group in rows_by_group(self.round[rows]):
            here = rows[group]
            present, weight = self.forecasts.members.take(here).present, self._loss_weight[here]
            losses, at = self._losses[here], self.round[here[0]]
            equal = np.maximum(losses.sum(axis=1) / present.sum(axis=1) - self._variance[here], 0.0)
            self._equal[at] = weight @ equal
            self._excess[at] = weight @ losses - (weight * equal) @ present
            self._outlying[at] = self.weight[here] @ (2.0 * self.outlier[here] - present)
            # The rows of a round share their errors. With no rounds, each row is a case of its own.
            self._count[at] = 1.0 if self.forecasts.round_column else self.weight[here].sum()


def relative_skill(scores: Floats, weights: Floats) -> Floats:
    """The geometric mean of each member's score over each one's, on the rows that the two share.

    Both arrays are (n, d), and 0 where a member is absent. A member with no rows gets NaN.
    """
    shared = scores.T @ weights
    # A perfect member has a score of 0, and must still come first.
    floor = 1e-12 * shared.max(initial=0.0)
    compared = shared + shared.T > 0
    logs = np.log(np.where(compared, shared + floor, 1.0))
    counts = compared.sum(axis=1)
    return np.where(counts, np.exp((logs - logs.T).sum(axis=1) / np.maximum(counts, 1)), np.nan)


def fading(
    times: Floats, half_life: float | str | None, dated: bool, constants: Constants
) -> Floats:
    """The weights of rounds at these rising times, of which the last has 1."""
    if len(times) < 2:
        return np.ones(len(times))
    # Age is counted in usual steps, so that a break between seasons counts in full.
    step = float(np.median(np.diff(times)))
    if isinstance(half_life, str):
        half_life = constants.half_life * max(1.0, 7 / step) if dated else None
    return 0.5 ** ((times[-1] - times) / step / (half_life or np.inf))


def with_forecasts(
    record: TrackRecord, new: Forecasts, weight: Floats
) -> tuple[TrackRecord, Floats, Indices]:
    """The record with these forecasts too, the outcomes that it knew, and the new tasks' rows."""
    zones = {
        name: column.zone for name, column in record.forecasts.tasks.items() if column.is_dates
    }
    tasks = {name: each.in_zone(zones.get(name, each.zone)) for name, each in new.tasks.items()}
    new = replace(new, tasks=tasks)
    rounds = np.nan_to_num(new.round_times(), nan=record.times[-1] + 1)
    again = np.flatnonzero(np.isin(record.times[record.round], rounds))
    y, rows = np.full(len(new), np.nan), np.arange(len(new))
    if len(again) and (overlaid := _overlay(record.forecasts.take(again), new)):
        new, earlier, rows = overlaid
        y, weights = np.full((2, len(new)), np.nan)
        y[earlier], weights[earlier] = record.y[again], record.weight[again]
        weights[rows] = weight
        rounds, weight = new.round_times(), weights
    record = record.extended(new.trimmed(), rounds, weight)
    start = len(record.y) - len(new)
    return record, np.r_[record.y[:start], y], start + rows


def _overlay(old: Forecasts, new: Forecasts) -> tuple[Forecasts, Indices, Indices] | None:
    """Both as one, and where each one's tasks went. None if the columns do not tell tasks apart."""
    both = old.followed_by(new)
    first, task = group_rows((column.codes for column in both.tasks.values()), len(both))
    earlier, later = task[: len(old)], task[len(old) :]
    if len(np.unique(earlier)) < len(old) or len(np.unique(later)) < len(new):
        return None
    members = both.members.take(first)
    rows, columns = np.nonzero(both.present[len(old) :])
    members.block[later[rows], columns] = both.members.block[len(old) + rows, columns]
    members.place[later[rows], columns] = both.members.place[len(old) + rows, columns]
    tasks = {name: column[first] for name, column in both.tasks.items()}
    return replace(both, tasks=tasks, members=members), earlier, later
