"""The rows that a stage learns from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from ogive._typing import Floats, Indices, Rows
from ogive._weighting import as_counts
from ogive.columns import take_rows
from ogive.crossfit._folds import Folds
from ogive.crossfit._losses import Loss, SquaredError

Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Training:
    """Features, the `y` to learn under `loss`, row weights, and folds.

    A row of weight zero is in no fold's training rows, but is tested like any other. That is how
    a stage that learns from some outcomes only still predicts every row in the same way.
    `outcomes` are the rows' outcomes in the user's units, where `y` is a transform of them.
    `directions`, if the fit is monotone, has 1 (rising), -1 (falling) or 0 for each feature.
    Rows that `are_cells` each sum many people's records, so their bands may be stored.
    """

    features: Rows
    y: Floats
    weights: Floats
    folds: Folds
    outcomes: Floats
    seed: int = 0
    loss: Loss = field(default_factory=SquaredError)
    directions: Indices | None = None
    are_cells: bool = False
    _shared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def live(self) -> Indices:
        """The rows of positive weight."""
        return np.flatnonzero(self.weights)

    @cached_property
    def size(self) -> float:
        """How many rows the weights count for."""
        return float(self.weights.sum())

    def generator(self, *stream: int) -> np.random.Generator:
        """Random numbers that do not depend on the order in which threads run."""
        return np.random.default_rng([self.seed, *stream])

    def shared(self, make: Callable[[Self], Shared], by_target: bool = False) -> Shared:
        """`make(self)`, worked out once for all the experts. Only `by_target` may it read `y`."""
        key = (make, self.y.tobytes(), self.loss) if by_target else make
        if key not in self._shared:
            self._shared[key] = make(self)
        return self._shared[key]

    def with_target(self, y: Floats, loss: Loss | None = None) -> Self:
        """The same rows, with another `y` to learn."""
        other = replace(self, y=y, loss=loss or self.loss)
        object.__setattr__(other, "_shared", self._shared)
        return other

    def of_rows(self, rows: Indices, folds: Folds | None = None) -> Self:
        """Some of the rows, whose weights add up to their own effective number."""
        return replace(
            self,
            features=take_rows(self.features, rows),
            y=self.y[rows],
            weights=as_counts(self.weights[rows], "relative"),
            folds=folds or self.folds.of_rows(rows),
            outcomes=self.outcomes[rows],
        )

    def only_live(self) -> Self:
        """Without the rows of weight zero, for choosing settings."""
        return self if len(self.live) == len(self.y) else self.of_rows(self.live)

    def capped(self, n_rows: int) -> Self:
        """The tested rows and at most `n_rows` others, unless a fold would have none left."""
        others = np.setdiff1d(self.live, self.folds.tested, assume_unique=True)
        if len(others) <= n_rows:
            return self
        chosen = self.generator().choice(others, n_rows, replace=False)
        fewer = self.of_rows(np.union1d(self.folds.tested, chosen))
        return fewer if len(fewer.folds.pairs) == len(self.folds.pairs) else self

    def next_stage(self) -> Self:
        """The tested rows, in folds for a stage that learns from their out-of-fold predictions."""
        folds = self.folds.next_stage(self.generator())
        return self.of_rows(
            self.folds.tested, folds.training_on(self.weights[self.folds.tested] > 0)
        )
