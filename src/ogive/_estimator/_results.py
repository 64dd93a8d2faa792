"""Records of how a fit varies with its main option."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ogive._typing import Floats
from ogive.storage import schema


@dataclass(frozen=True)
class Path:
    """Coefficients along a falling penalty. `coefs` has the shape (penalties, names)."""

    penalties: Floats
    coefs: Floats
    names: list[str]


@schema(
    "estimator.CVCurve",
    option="str",
    values="float[:]",
    loss="float[:]",
    error="float[:]",
    chosen="float",
)
@dataclass(frozen=True)
class CVCurve:
    """The held-out `loss` and its standard `error` at each of the `values` tried for `option`."""

    option: str
    values: Floats
    loss: Floats
    error: Floats
    chosen: float

    @classmethod
    def of(
        cls, option: str, values: Floats, losses: Floats, fold_weights: Floats, chosen: float
    ) -> Self:
        """Summarise `losses`, which has a row for each fold, by each fold's total test weight."""
        loss = np.average(losses, axis=0, weights=fold_weights)
        variance = np.average((losses - loss) ** 2, axis=0, weights=fold_weights)
        error = np.sqrt(variance / max(len(losses) - 1, 1))
        return cls(option, np.asarray(values, dtype=float), loss, error, float(chosen))
