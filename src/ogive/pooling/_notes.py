"""Notes for the user on what looks wrong in the forecasts or the truth, or was left out."""

from typing import Any

import numpy as np

from ogive._messages import counted, listed
from ogive._typing import Mask
from ogive.columns import NO_ZONE
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._timing import missing_date_notes
from ogive.pooling._data._truth import Truth
from ogive.pooling._learning._constants import CORRECTED
from ogive.pooling._tables._long import DATE

# Two members may be in different units if they differ by this factor and this many 95% intervals.
_FACTOR, _WIDTHS = 10.0, 5.0
# Point forecasts have no interval, so they need this many tasks to show it.
_FEWEST_POINTS = 10


class UnitsWarning(UserWarning):
    """Two members that are pooled alone may be in different units."""


def input_notes(forecasts: Forecasts, truth: Any) -> list[str]:
    """Notes on rows that were left out, and on labels and dates that the truth lacks.

    If the truth has none of a task column's labels, that is an error.
    """
    notes = list(forecasts.notes)
    if "target" in forecasts.tasks and len(targets := forecasts.tasks["target"].used()) > 1:
        notes.append(
            f"The targets {listed(targets)} share one set of weights and one score, whatever "
            "their units. Forecasts.from_table(table, target=...) keeps one."
        )
    if not isinstance(truth, Truth):
        return notes
    notes += [*truth.notes, *missing_date_notes(forecasts, truth)]
    for name, ours in forecasts.tasks.items():
        if (
            name not in truth.labels
            or ours.is_dates
            or name in (forecasts.round_column, forecasts.date_column, "horizon", *DATE)
        ):
            continue
        theirs = truth.labels[name].used()
        unknown = ours.places_in(theirs) < 0
        if unknown.all():
            raise ValueError(
                f"The forecasts and the truth share no {name}: the forecasts have "
                f"{listed(ours.used(), 3)}, and the truth has {listed(theirs, 3)}."
            )
        if unknown.any():
            notes.append(f"The truth has nothing for {name} {listed(ours[unknown].used())}.")
    return notes


def lone_member_notes(forecasts: Forecasts) -> list[str]:
    """A note on the members that share no task with any other."""
    present = forecasts.present
    meets = present[present.sum(axis=1) > 1].any(axis=0)
    lone = [name for name, met in zip(forecasts.models, meets, strict=True) if not met]
    if not lone or len(meets) == 1:
        return []
    return [
        f"No other member forecast any task of {listed(lone)}, so nothing is pooled there. "
        f"Check how each spells or dates {listed(list(forecasts.tasks))}."
    ]


def thin_round_notes(forecasts: Forecasts, only: float | None = None) -> list[str]:
    """A note on the rounds, or the one at the time `only`, that most members have missed.

    One team's early or late file makes such a round.
    """
    if forecasts.round_column is None:
        return []
    rounds, present = forecasts.rounds(), forecasts.present
    sizes = [present[rows].any(axis=0).sum() for _, rows in rounds]
    thin = [
        (rows, size, before)
        for (time, rows), size, before in zip(rounds[1:], sizes[1:], sizes, strict=False)
        if 2 * size <= before and only in (None, time)
    ]
    if not thin:
        return []
    rows, size, before = thin[-1]
    name = forecasts.round_labels[rows].in_zone(NO_ZONE).used()[0]
    others = f", and {counted(len(thin) - 1, 'other round')} lost half or more" * (len(thin) > 1)
    return [
        f"The round of {name} has only {counted(size, 'member')}, after {before} in the round "
        f"before{others}. Are files missing, or dated differently?"
    ]


def unit_notes(forecasts: Forecasts) -> list[str]:
    """A note on each pair of members that, alone on most of a round's tasks, differ tenfold.

    With two there is no majority to screen one out by.
    """
    if CORRECTED in forecasts.models:  # It follows the others, so it is no third opinion.
        forecasts = forecasts.take(slice(None), [n for n in forecasts.models if n != CORRECTED])
    rows = np.flatnonzero(forecasts.present.sum(axis=1) == 2)
    if not len(rows):
        return []
    pairs = np.nonzero(forecasts.present[rows])[1].reshape(-1, 2)
    values = forecasts.members.take(rows).quantiles(np.array([0.025, 0.5, 0.975]))
    low, middle, high = np.take_along_axis(values, pairs[..., None], axis=1).transpose(2, 0, 1)
    small, large = np.sort(abs(middle)).T
    gap = low.max(axis=1) - high.min(axis=1)
    apart = (small > 0) & (large >= _FACTOR * small) & (gap > 0)
    width = (high - low).min(axis=1)
    apart &= large - small > _WIDTHS * width
    # Two points near zero differ tenfold by chance, so they are judged over all their rounds.
    rounds = np.where(width > 0, np.nan_to_num(forecasts.round_times()[rows]), np.inf)
    group = np.unique(np.c_[rounds, pairs], axis=0, return_inverse=True)[1]
    n_apart, n_tasks = np.bincount(group, apart)[group], np.bincount(group)[group]
    apart &= (2 * n_apart > n_tasks) & ((width > 0) | (n_tasks >= _FEWEST_POINTS))
    notes = []
    for pair in np.unique(pairs[apart], axis=0):
        own = apart & (pairs == pair).all(axis=1)
        first, second = (forecasts.models[column] for column in pair)
        notes.append(
            f"On {counted(own.sum(), 'task')} with no third member, {first!r} and {second!r} "
            f"differ by a factor of {np.median(large[own] / small[own]):,.0f}. Both were pooled. "
            "Is one in the wrong unit?"
        )
    return notes


def screening_notes(screened: Mask, models: list[str]) -> list[str]:
    """A note that names the members whose forecasts were screened out, if any were."""
    counts = screened.sum(axis=0)
    names = [models[column] for column in np.argsort(-counts, kind="stable") if counts[column]]
    text = (
        f"Screened out {counted(counts.sum(), 'forecast')} far from all others, by {listed(names)}."
    )
    return [text] if names else []
