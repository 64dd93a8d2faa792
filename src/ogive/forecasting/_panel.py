"""Many series on one calendar, stored end to end with a place for every step."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.storage import schema

MOST_CELLS = 1_000_000_000


@schema(
    "forecasting.Panel",
    keys="list[str]",
    labels="list[any]",
    phases="int[:]",
    offsets="int[:]",
    first="int[:]",
    bounds="int[:]",
    values="float[:, :]",
)
@dataclass(frozen=True)
class Panel:
    """Series i has the places `bounds[i]:bounds[i + 1]` of `values`, from the tick `first[i]` on.

    `values` has a row for the outcome and then one for each covariate, with NaN in gaps. `labels`
    name the series as the user did, and `keys` as text. `phases` and `offsets` date their ticks.
    """

    keys: list[str]
    labels: list[Any]
    phases: Indices
    offsets: Indices
    first: Indices
    bounds: Indices
    values: Floats

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def y(self) -> Floats:
        return self.values[0]

    @property
    def lengths(self) -> Indices:
        return np.diff(self.bounds)

    @property
    def last(self) -> Indices:
        """The last tick of each series."""
        return self.first + self.lengths - 1

    def places(self, series: Indices, ticks: Indices) -> Indices:
        """Where these ticks of these series are in `values`, if the series reach them."""
        return self.bounds[series] + ticks - self.first[series]

    def cells(self) -> tuple[Indices, Indices]:
        """The series and the tick of every place."""
        return runs(self.first, self.lengths)

    def at(self, row: int, series: Indices, ticks: Indices) -> Floats:
        """The outcome (row 0) or a covariate at these ticks. It is NaN outside a series."""
        places = self.places(series, ticks)
        inside = (places >= self.bounds[series]) & (places < self.bounds[series + 1])
        return np.where(inside, self.values[row].take(places, mode="clip"), np.nan)

    def spanning(self, first: Any, last: Any) -> Self:
        """Each series cut or padded to run from the tick `first` to `last`."""
        first = np.broadcast_to(first, len(self)).copy()
        lengths = np.maximum(last - first + 1, 0)
        if (cells := lengths.sum(dtype=float) * len(self.values)) > MOST_CELLS:
            raise ValueError(
                f"With their gaps filled, the series would hold {cells:,.0f} values, and the limit "
                f"is {MOST_CELLS:,}. Look for a mistyped time, or leave out the oldest rows."
            )
        bounds = np.append(0, np.cumsum(lengths))
        new = replace(
            self, first=first, bounds=bounds, values=np.full((len(self.values), bounds[-1]), np.nan)
        )
        start = np.maximum(first, self.first)
        series, ticks = runs(start, np.maximum(np.minimum(last, self.last) - start + 1, 0))
        new.values[:, new.places(series, ticks)] = self.values[:, self.places(series, ticks)]
        return new

    def recent(self, count: int) -> Self:
        """The last `count` steps of each series."""
        if self.lengths.max() <= count:
            return self
        return self.spanning(np.maximum(self.first, self.last - count + 1), self.last)

    def select(self, series: Indices) -> Self:
        """These series, in this order."""
        lengths = self.lengths[series]
        return type(self)(
            [self.keys[i] for i in series],
            [self.labels[i] for i in series],
            self.phases[series],
            self.offsets[series],
            self.first[series],
            np.append(0, np.cumsum(lengths)),
            self.values.take(runs(self.bounds[series], lengths)[1], axis=1),
        )

    def varies(self, row: int) -> bool:
        """Whether a covariate changes within any series, as a holiday's name does among blanks."""
        values, starts = self.values[row], self.bounds[:-1]
        least, most = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        has_blank = np.logical_or.reduceat(np.isnan(values) & ~np.isnan(self.y), starts)
        return bool(np.any((least < most) | (has_blank & ~np.isnan(least))))

    def carry_forward(self, row: int) -> None:
        """Fill the gaps in a covariate with the last value that its series had."""
        values = self.values[row]
        latest = np.where(np.isnan(values), 0, np.arange(len(values)))
        starts = self.bounds[:-1][self.lengths > 0]
        latest[starts] = starts
        values[:] = values[np.maximum.accumulate(latest)]

    def observed(self) -> Mask:
        """Which series have an outcome."""
        return np.diff(np.append(0, np.cumsum(~np.isnan(self.y)))[self.bounds]) > 0

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The series of all the parts, sorted by their labels."""
        whole = cls(
            [key for part in parts for key in part.keys],
            [label for part in parts for label in part.labels],
            np.concatenate([part.phases for part in parts]),
            np.concatenate([part.offsets for part in parts]),
            np.concatenate([part.first for part in parts]),
            np.append(0, np.cumsum(np.concatenate([part.lengths for part in parts]))),
            np.concatenate([part.values for part in parts], axis=1),
        )
        return whole.select(label_order(whole.keys, whole.labels))


def label_order(keys: list[str], labels: list[Any]) -> Indices:
    """The order of series: by number if all are numbered, and else by text."""
    ranks = labels if all(isinstance(label, int | float) for label in labels) else keys
    return np.array(sorted(range(len(keys)), key=ranks.__getitem__), dtype=np.intp)


def runs(starts: Indices, lengths: Indices) -> tuple[Indices, Indices]:
    """Runs of consecutive numbers, end to end: which run each is in, and the numbers."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(lengths) + lengths)[owners]
