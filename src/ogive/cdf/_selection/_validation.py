"""Cross-validation from sums: a fold is a sum of groups of rows, so one pass serves every fold."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ogive._estimator import CVCurve
from ogive._typing import Floats, Indices
from ogive.cdf._sums._statistics import GroupMasses, Sums
from ogive.crossfit import Fold
from ogive.solvers import Quadratic

_MOST_GROUPS = 32


class Split(NamedTuple):
    """How often each group of `sums` counts in the training rows, and in the test rows."""

    sums: GroupMasses
    train: Floats
    test: Floats

    def losses(self, form: str = "centred") -> tuple[Quadratic, Quadratic]:
        """The mean loss on the training rows, and on the test rows."""
        assert isinstance(self.sums, Sums)
        return self.sums.quadratic(form, self.train), self.sums.quadratic(form, self.test)

    @property
    def test_weight(self) -> float:
        return float(self.test @ self.sums.weight)


class Grouping(NamedTuple):
    """Each row's `group`, and for each fold `counts` (2, groups): in training, and in testing."""

    group: Indices
    counts: list[Floats]

    @property
    def n_groups(self) -> int:
        return int(self.group.max()) + 1


def group_rows(folds: list[Fold], n_rows: int) -> list[Grouping]:
    """Group the rows that every fold treats alike.

    Folds that overlap freely would need too many groups, so they are spread over several groupings.
    """
    groupings = [Grouping(np.zeros(n_rows, np.intp), [])]
    for fold in folds:
        counts = np.array([np.bincount(rows, minlength=n_rows) for rows in fold])
        finer = _refine(groupings[-1], counts)
        if finer.n_groups > _MOST_GROUPS and groupings[-1].counts:
            groupings.append(_refine(Grouping(np.zeros(n_rows, np.intp), []), counts))
        else:
            groupings[-1] = finer
    return groupings


def _refine(grouping: Grouping, counts: Indices) -> Grouping:
    base = counts.max() + 1
    codes = (grouping.group * base + counts[0]) * base + counts[1]
    group = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    examples = np.empty(group.max() + 1, np.intp)
    examples[group] = np.arange(group.size)
    earlier = [fold[:, grouping.group[examples]] for fold in grouping.counts]
    return Grouping(group, [*earlier, counts[:, examples].astype(float)])


def usable_splits(sums: GroupMasses, counts: list[Floats]) -> list[Split]:
    """The folds that have weight on both sides."""
    return [Split(sums, *fold) for fold in counts if (fold @ sums.weight > 0).all()]


def leave_each_group_out(sums: Sums) -> list[Split]:
    """One fold for each group."""
    return usable_splits(sums, [np.array([1 - held, held]) for held in np.eye(sums.weight.size)])


class Candidate(NamedTuple):
    """An option's value, each fold's held-out loss there, and whether a search `may_end` there."""

    value: float
    losses: list[float]
    may_end: bool = True


def validate(
    option: str, steps: Iterable[Candidate], splits: list[Split], patience: int
) -> CVCurve:
    """Choose the first value of least held-out loss, looking `patience` steps past the best."""
    fold_weights = np.array([split.test_weight for split in splits])
    values, losses, best, least = [], [], 0, np.inf
    for place, (value, fold_losses, may_end) in enumerate(steps):
        values.append(value)
        losses.append(fold_losses)
        mean = np.average(fold_losses, weights=fold_weights)
        if mean < least - 1e-12 * abs(mean):  # rounding must not decide a tie
            best, least = place, mean
        if may_end and place - best >= patience:
            break
    return CVCurve.of(option, np.array(values), np.array(losses).T, fold_weights, values[best])


def falling_grid(start: float, decades: int, per_decade: int) -> Floats:
    """Penalties from `start` down, evenly spaced in their logarithms."""
    return start * np.logspace(0, -decades, decades * per_decade + 1)
