"""What every solver returns."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from ogive._typing import Floats, Indices

Status = Literal["optimal", "stalled", "iteration limit"]


class ConvergenceError(RuntimeError):
    """A solver could not certify its answer."""


@dataclass(frozen=True)
class Solution:
    """Coefficients with their certificate.

    `gap` bounds `objective` minus the optimum. `residual` is the largest violation of the
    optimality conditions. `status` is "optimal" only if they meet the solver's tolerance.
    `dual` holds the multipliers of the Dantzig selector's constraints.
    """

    coef: Floats
    status: Status
    iterations: int
    objective: float
    gap: float
    residual: float
    dual: Floats | None = field(default=None, kw_only=True)

    @property
    def support(self) -> Indices:
        """Sorted indices of the nonzero coefficients."""
        return np.flatnonzero(self.coef)

    def certified(self, problem: str) -> Self:
        """Return this solution if it is optimal, and raise `ConvergenceError` if not."""
        if self.status != "optimal":
            raise ConvergenceError(
                f"{problem} was not solved ({self.status} after {self.iterations} iterations): "
                f"gap {self.gap:.3g}, optimality residual {self.residual:.3g}."
            )
        return self
