"""Whatever a caller passes as forecasts, truth or weights, in the one form that pooling uses."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ogive._checks import check_sample_weight, count, nonnegative_number, one_of
from ogive._typing import Floats, Indices
from ogive.columns import NO_ZONE, is_table, label_text
from ogive.distributions import Distribution, stack
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._data._timing import missing_date_notes
from ogive.pooling._data._truth import MatchedTruth, Truth
from ogive.pooling._hub._folder import Hub, read_hub
from ogive.pooling._messages import counted, listed
from ogive.pooling._tables._coded import CodedColumn, Patterns, matching
from ogive.pooling._tables._files import read_long_table
from ogive.pooling._tables._long import DATE, in_memory


def is_batch(source: Any) -> bool:
    """Whether these are distributions: (n, d) of them, or a list or dict of d members' (n,)."""
    members = list(source.values()) if isinstance(source, Mapping) else source
    if isinstance(members, list | tuple):
        return bool(members) and all(isinstance(each, Distribution) for each in members)
    return isinstance(source, Distribution)


def as_forecasts(
    source: Any,
    names: Iterable[Any] | None = None,
    present: Any = None,
    usual_names: Sequence[str] | None = None,
) -> Hub:
    """The forecasts, and the truth that came with them. An unnamed batch takes `usual_names`."""
    if is_batch(source) and not isinstance(source, Distribution):
        named = isinstance(source, Mapping)
        names = list(source) if named and names is None else names
        source = stack(list(source.values() if named else source), axis=1)
    if isinstance(source, np.ndarray):
        raise TypeError(
            "An array does not say what its numbers are. Give Quantiles(levels, array) or "
            "Samples(array), from ogive.distributions, of an array (rows, members, k)."
        )
    if isinstance(source, Distribution):
        if names is None and usual_names is not None and source.ndim == 2:
            if source.shape[1] != len(usual_names):
                raise ValueError(
                    f"The batch has {counted(source.shape[1], 'member')}, but the pool knows "
                    f"{len(usual_names)}. Say which they are with names=."
                )
            names = usual_names
        return Hub(Forecasts.from_batch(source, names, present=present), None)
    if names is not None or present is not None:
        raise ValueError("names and present are for a batch. A table says both in its rows.")
    if isinstance(source, Hub):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).is_dir():
        return read_hub(source)
    return Hub(source if isinstance(source, Forecasts) else Forecasts.from_table(source), None)


def as_truth(truth: Any, own: Truth | None) -> Any:
    """A table or a file as `Truth`. Anything else is taken for one outcome for each row."""
    if truth is None:
        if own is None:
            raise ValueError("truth is needed: the forecasts came with no observations.")
        return own
    truth = in_memory(truth)
    return Truth.from_table(truth) if _is_tabular(truth) else truth


def check_options(shrinkage: Any, max_members: Any, scale: Any, half_life: Any) -> None:
    """Raise unless these are settings of a pool."""
    if shrinkage != "auto":
        nonnegative_number(shrinkage, 'shrinkage, if not "auto",')
    if max_members is not None:
        count(max_members, "max_members")
    one_of(scale, ("relative", "plain", "log"), "scale")
    if half_life not in (None, "auto") and not (
        isinstance(half_life, Real) and float(half_life) > 0
    ):
        raise ValueError(f'half_life must be "auto", None or a positive number, got {half_life!r}.')


def round_time(date: Any, forecasts: Forecasts) -> float:
    """A round's date or number, on the scale of `Forecasts.round_times`."""
    require_rounds(forecasts)
    [time] = CodedColumn.from_column([date]).in_zone(forecasts.zone).times()
    if np.isnan(time):
        raise ValueError(
            f"date must be a date such as 2025-01-18, or a round's number, got {date!r}."
        )
    return float(time)


def one_round(forecasts: Forecasts, date: Any = None) -> tuple[Forecasts, str]:
    """The forecasts of the round of this date, by default the last, and the round's name."""
    require_rounds(forecasts)
    times, column = forecasts.round_times(), forecasts.tasks[str(forecasts.round_column)]
    time = times.max() if date is None else round_time(date, forecasts)
    if not np.any(times == time):
        nearest = column[abs(times - time) == abs(times - time).min()].in_zone(NO_ZONE).used()[0]
        raise ValueError(f"There is no round of {label_text(date)}. The nearest is {nearest}.")
    return forecasts.take(times == time), column[times == time].used()[0]


def main_target(forecasts: Forecasts) -> Forecasts:
    """Only the target with the most forecasts, with a note if there were others."""
    column = forecasts.tasks.get("target")
    if column is None or len(column.used()) == 1:
        return forecasts
    kept = column.codes == np.bincount(column.codes, forecasts.present.sum(axis=1)).argmax()
    note = (
        f"Left out {counted(forecasts.present[~kept].sum(), 'forecast')} of targets other than "
        f"{column[kept].used()[0]!r}: {listed(column[~kept].used())}."
    )
    return replace(forecasts.take(kept), notes=[*forecasts.notes, note])


def require_rounds(forecasts: Forecasts) -> None:
    """Raise unless the forecasts say when they were made."""
    if forecasts.round_column is None:
        raise ValueError(
            "The forecasts do not say when they were made. They need a column 'reference_date', "
            f"'origin_date' or 'round'. Their task columns are {list(forecasts.tasks)}."
        )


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
            or name in (forecasts.round_column, "horizon", *DATE)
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


def members_only(
    forecasts: Forecasts,
    exclude: Patterns,
    include: Patterns,
    must_match: bool = True,
    reference: str | None = None,
) -> tuple[Forecasts, Indices]:
    """The forecasts of the pool's members alone, and the positions of the tasks that they cover."""
    noun = "model" if must_match else None
    left_out = {*matching(exclude, forecasts.models, noun), *forecasts.outsiders, reference}
    left_out -= set(matching(include, forecasts.models, noun))
    is_member = np.array([name not in left_out for name in forecasts.models])
    rows = np.flatnonzero(forecasts.present[:, is_member].any(axis=1))
    if not len(rows):
        raise ValueError(f"No member is left to pool, out of {listed(forecasts.models)}.")
    members = forecasts.take(rows, [name for name in forecasts.models if name not in left_out])
    return replace(members, outsiders=()), rows


def row_weights(forecasts: Forecasts, sample_weight: Any) -> Floats:
    """One weight for each task, from as many numbers or from a table with a column `weight`."""
    if _is_tabular(sample_weight := in_memory(sample_weight)):
        long, _ = read_long_table(sample_weight, ("weight",), "sample_weight", None, None)
        if not long.labels or (unknown := long.labels.keys() - forecasts.tasks.keys()):
            raise ValueError(
                "Beside 'weight', sample_weight must have some of the task columns, "
                f"{listed(list(forecasts.tasks))}, and no others"
                + (f", but it has {listed(sorted(unknown))}." if long.labels else ".")
            )
        tasks = {name: forecasts.tasks[name] for name in long.labels}
        sample_weight = MatchedTruth(
            Forecasts(tasks, [], forecasts.members), Truth(long.labels, long.values)
        ).latest()
        if missing := np.isnan(sample_weight).sum():
            raise ValueError(f"sample_weight has no weight for {counted(missing, 'task')}.")
    return check_sample_weight(sample_weight, len(forecasts))


def _is_tabular(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Truth) or is_table(value)
