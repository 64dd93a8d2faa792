"""Replay the rounds in order, pooling each with only what was known by then."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._messages import counted, listed
from ogive._threads import map_threads, row_slices
from ogive._typing import Floats, Indices
from ogive.metrics import weighted_interval_score
from ogive.pooling._backtest._results import (
    EQUAL_MEDIAN,
    EQUAL_POOL,
    POOL,
    TOP_TEN,
    Backtest,
    scored_levels,
)
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._members import Members
from ogive.pooling._data._subsets import members_only, require_rounds
from ogive.pooling._data._timing import Timeline, timing_notes
from ogive.pooling._data._truth import MatchedTruth, Truth
from ogive.pooling._hub._quantile_table import as_submitted, choose_levels
from ogive.pooling._inputs import as_forecasts, as_truth, row_weights
from ogive.pooling._learning._calibration import RollingCalibration, needs_calibration
from ogive.pooling._learning._consensus import median
from ogive.pooling._learning._constants import CORRECTED, Constants
from ogive.pooling._learning._record import TrackRecord
from ogive.pooling._learning._weights import linear_pool
from ogive.pooling._notes import (
    input_notes,
    lone_member_notes,
    screening_notes,
    thin_round_notes,
    unit_notes,
)
from ogive.pooling._pool import ForecastPool
from ogive.pooling._tables._coded import Patterns, group_rows, matching

_BEST, _RECENT_ROUNDS = 10, 12
_FORECASTS_AT_ONCE = 20_000


def backtest(
    forecasts: Any,
    truth: Any = None,
    *,
    reference: str | None = None,
    pool: ForecastPool | None = None,
    vintages: Any = None,
    lag: float | None = None,
    exclude: Patterns = None,
    include: Patterns = None,
    levels: ArrayLike | None = None,
    sample_weight: Any = None,
    random_state: int | None = 0,
    progress: Callable[[str, float], None] | None = None,
) -> Backtest:
    """Pool every round as it could have been pooled at the time, and score the result.

    A round learns from earlier rounds' forecasts, and from the outcomes known `lag` days before
    its date: by default at the hub's deadline, or else at any time before the date. An outcome is
    known from its `as_of` in `vintages` or in `truth`, or else from the date that it is about.
    Scores use a hub's oracle output, or else the last version in `truth`. `pool` gives the
    settings, and `sample_weight` weighs the training rows. The model named as `reference` is no
    member unless it is in `include`.

    >>> from ogive.distributions import Normal
    >>> y = np.random.default_rng(0).normal(size=300)
    >>> batch = Normal(np.zeros((300, 1)) + [0.0, 2.0, 3.0])
    >>> forecasts = Forecasts.from_batch(batch, "abc", tasks={"round": np.arange(300) // 10})
    >>> backtest(forecasts, y).verdict
    "Training helped: the trained pool's WIS is 0... of the equal pool's (0... to 0...)."
    """
    pool = ForecastPool() if pool is None else pool
    pool._check_options()
    given, own_truth = as_forecasts(forecasts)
    require_rounds(given)
    truth = as_truth(vintages if truth is None and own_truth is None else truth, own_truth)
    reference = None if reference is None else _one_model(reference, given)
    exclude = pool.exclude if exclude is None else exclude
    include = pool.include if include is None else include
    members, rows = members_only(given, exclude, include, reference=reference)
    final = training = MatchedTruth(given, truth)
    if isinstance(truth, Truth) and truth.oracle:
        final = MatchedTruth(given, truth.oracle)
    notes = input_notes(given, truth) + lone_member_notes(members) + thin_round_notes(members)
    units = unit_notes(members)
    if vintages is not None:
        training = MatchedTruth(given, vintages := as_truth(vintages, None))
        if not training.versioned:
            raise ValueError("vintages must have a column 'as_of', the date of each version.")
        notes += [] if vintages is truth else vintages.notes
    if not training.versioned:
        notes.append(
            "The truth has no column 'as_of', so training saw each outcome in its last version. "
            "If outcomes get revised, that flatters the trained and the top-ten pool."
        )
    times, chosen = members.round_times(), choose_levels(members, levels)
    timeline = Timeline(members, training, rows, lag)
    weight = row_weights(given, sample_weight)[rows]
    notes += timing_notes(members, truth if vintages is None else vintages, lag)
    if needs_calibration(members, pool.calibrate):
        replay = RollingCalibration(members, weight, pool.calibrate, pool.half_life, Constants())
        members = replay.run(timeline.known)
        notes += replay.notes()
        units = units or unit_notes(members)  # With widths, a single round can be judged.
    # The simpler ensembles are of the given members alone.
    is_given = np.array(members.models) != CORRECTED
    record = TrackRecord(members, times, weight, pool.scale)
    rounds = members.rounds()
    weights, best = np.full((2, len(rounds), len(members.models)), np.nan)
    n_known, screened = np.zeros(len(rounds), int), np.zeros_like(record.outlier)
    for number, (now, tasks) in enumerate(rounds):
        record.observe(timeline.known(now))
        active = np.flatnonzero(members.members.take(tasks).present.any(axis=0))
        evidence = record.evidence(pool.half_life)
        weights[number, active] = pool._weights(evidence, active)
        screened[tasks] = record.outlier[tasks] & ~evidence.usual_outliers & bool(pool.screen)
        active = active[is_given[active]]
        best[number, active] = _best_recent(record, number, active)
        n_known[number] = np.sum(~np.isnan(record.y))
        if progress:
            progress("learning", 0.7 * (number + 1) / len(rounds))

    wanted = np.union1d(chosen, [0.025, 0.25, 0.5, 0.75, 0.975])
    y, asked = final.latest(rows), scored_levels(wanted, chosen)

    def pooled(rows: Indices) -> list[Floats]:
        """Each method's quantiles of these tasks, and each member's WIS."""
        part, at = members.members.take(rows), record.round[rows]
        pools = (
            linear_pool(part, np.nan_to_num(weights[at]), screened[rows]),
            linear_pool(part, 1.0 * is_given),
            linear_pool(part, np.nan_to_num(best[at])),
        )
        own, scores = part.quantiles(wanted), np.zeros(part.block.shape)
        if len((cells := np.nonzero(part.present & ~np.isnan(y[rows, None])))[0]):
            outcomes = y[rows[cells[0]]]
            scores[cells] = weighted_interval_score(outcomes, own[cells][:, asked], wanted[asked])
        return [*(each.quantiles(wanted) for each in pools), median(own[:, is_given]), scores]

    *results, member_wis = _in_pieces(pooled, members.members, record.round)
    quantiles: dict[str, Floats] = {}
    for name, values in zip((POOL, EQUAL_POOL, TOP_TEN, EQUAL_MEDIAN), results, strict=True):
        values = as_submitted(values, members)
        same = [other for other, each in quantiles.items() if _are_same(each, values)]
        if same and name != EQUAL_POOL:
            notes.append(f"Left out the {name}, which repeats the {same[-1]}.")
        else:
            quantiles[name] = values
    if reference is not None:
        column = np.array([given.models.index(reference)])
        name = f"{reference} (reference)" if reference in quantiles else reference
        quantiles[name] = given.members.take(rows, column).quantiles(wanted)[:, 0]
        reference = name
    return Backtest.from_quantiles(
        members,
        y,
        wanted,
        quantiles,
        reference=reference,
        levels=chosen,
        member_wis=member_wis,
        weights=weights,
        n_known=n_known,
        overlap=_overlap(members, record.round),
        random_state=random_state,
        notes=notes + units + screening_notes(screened, members.models),
    )


def _one_model(reference: str, forecasts: Forecasts) -> str:
    found = matching(reference, forecasts.models, "model")
    if len(found) > 1:
        raise ValueError(f"The reference matches {counted(len(found), 'model')}: {listed(found)}.")
    return found[0]


def _best_recent(record: TrackRecord, number: int, active: Indices) -> Floats:
    """1 for the best of the active members and 0 for the others. Newcomers tie for last."""
    scores = record.relative_scores(record.round >= number - _RECENT_ROUNDS)[active]
    scores[np.isnan(scores)] = np.inf
    return 1.0 * (scores <= np.sort(scores)[:_BEST][-1])


def _in_pieces(
    work: Callable[[Indices], list[Floats]], members: Members, rounds: Indices
) -> list[Floats]:
    """The arrays that `work` makes of every task, made for a few neighbouring rounds at a time."""
    order = np.argsort(rounds, kind="stable")
    at_once = members.rows_at_once(_FORECASTS_AT_ONCE * len(order) // int(members.present.sum()))
    pieces = [order[few] for few in row_slices(len(order), at_once)]
    results = zip(*map_threads(work, pieces), strict=True)
    return [np.concatenate(each)[np.argsort(order)] for each in results]


def _are_same(first: Floats, second: Floats) -> bool:
    return bool(np.all(abs(first - second) <= 1e-9 * abs(first).max(axis=1, keepdims=True)))


def _overlap(forecasts: Forecasts, rounds: Indices) -> int:
    """The usual number of rounds that forecast one date."""
    dates = forecasts.target_dates()
    if dates is None or not any(dates.names):
        return 1
    first = group_rows([dates.codes, rounds], len(rounds))[0]
    counts = np.bincount(dates.codes[first])
    return int(np.median(counts[counts > 0]))
