"""The arrays that a fit takes, and the coefficients that it returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ogive._threads import row_slices
from ogive._typing import Floats, Indices
from ogive.solvers.grouped import Columns, GroupedProblem, Groups

# From this ratio of the largest 1 / sd to the least, the terms are centred anew.
_UNEVEN_SCALES = 1000


@dataclass(frozen=True)
class Data:
    """A regression problem as arrays. Its `weights` are positive, and count as repeats of rows.

    The mean is built from the columns of `terms`, which are selected in `groups`. 1 / sd is a
    combination of the columns of `volatility` or, if that is None, is learnt from whichever columns
    of `inputs` drive it. `exposure` is a known factor of 1 / sd, and with `known` it is all of it.
    `linear` says whether it is the mean, or mean / sd, that is linear in the terms. `terms` and
    `inputs` are dense or in CSR form. If not `repeats`, a row is one draw whatever its weight, and
    is held out whole.
    """

    terms: Any
    y: Floats
    weights: Floats
    groups: Groups
    inputs: Any
    volatility: Floats | None = None
    exposure: Floats | None = None
    intercept: bool = True
    linear: bool = True
    known: bool = False
    unpenalised: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    repeats: bool = True

    @cached_property
    def columns(self) -> Columns:
        """The terms, centred if that only reparametrises the model."""
        return Columns(self.terms, centre=self.intercept and self.linear)

    @cached_property
    def input_columns(self) -> Columns:
        """The candidates to drive the noise, ready for passes over them."""
        same = self.inputs is self.terms
        return self.columns if same else Columns(self.inputs)

    @property
    def total(self) -> float:
        """The number of rows, counting repeats."""
        return float(self.weights.sum())

    @property
    def copies(self) -> Floats | float:
        """How many draws each row stands for. To hold a row out is to hold out one of them."""
        return np.maximum(self.weights, 1.0) if self.repeats else 1.0

    def exposed(self, inverse_scale: Floats) -> Floats:
        """1 / sd times each row's `exposure`, if there is one."""
        return inverse_scale if self.exposure is None else inverse_scale * self.exposure

    def columns_for(self, inverse_scale: Floats) -> Columns:
        """The terms, centred to suit rows that are scaled by `inverse_scale`.

        Where a few rows carry the weight, the usual centre is far from them and digits are lost.
        """
        sizes = np.abs(self.exposed(inverse_scale))
        if not (self.intercept and self.linear) or sizes.max() < _UNEVEN_SCALES * sizes.min():
            return self.columns
        return self.columns.centred_by(self.weights * sizes**2)

    def take(self, rows: Indices) -> Self:
        """The same problem on some of the rows."""
        terms = _rows_of(self.terms, rows)
        return replace(
            self,
            terms=terms,
            inputs=terms if self.inputs is self.terms else _rows_of(self.inputs, rows),
            y=self.y[rows],
            weights=self.weights[rows],
            volatility=None if self.volatility is None else self.volatility[rows],
            exposure=None if self.exposure is None else self.exposure[rows],
        )

    def problem(self, basis: Floats, unpenalised: Indices | None = None) -> GroupedProblem:
        """The convex program whose R is `basis`."""
        return GroupedProblem(
            self.columns_for(basis[:, 0]) if basis.shape[1] == 1 else self.columns,
            self.y,
            groups=self.groups,
            volatility=basis,
            weights=self.weights,
            exposure=self.exposure,
            intercept=self.intercept,
            products=self.linear,
            known=self.known,
            unpenalised=self.unpenalised if unpenalised is None else unpenalised,
        )


@dataclass(frozen=True)
class Estimate:
    """`1 / sd = R alpha`, and a mean on the selected `groups`.

    If the mean is linear it is `terms @ coef + intercept[0]`. If not, it is
    `(terms @ coef + R @ intercept) * sd`.
    """

    coef: Floats
    intercept: Floats
    alpha: Floats
    groups: Indices

    def linear_mean(self, terms: Any) -> Floats:
        """The mean, if it is linear."""
        return sparse_product(terms, self.coef) + self.intercept[0]

    def ratio_mean(self, terms: Any, basis: Floats, inverse_scale: Floats) -> Floats:
        """The mean, if it is a ratio. `inverse_scale` is `R alpha`, kept away from zero."""
        # The part of the intercept along alpha is a plain shift, which no floor on r may bend.
        shift = self.intercept @ self.alpha / (self.alpha @ self.alpha)
        rest = basis @ (self.intercept - shift * self.alpha)
        return shift + (sparse_product(terms, self.coef) + rest) / inverse_scale


def _rows_of(matrix: Any, rows: Indices) -> Any:
    """A dense copy is laid out by columns, so that the fit needs no second one."""
    if sparse.issparse(matrix):
        return matrix[rows]
    taken = np.empty((rows.size, matrix.shape[1]), order="F")
    for piece in row_slices(rows.size, max(16, 2**16 // matrix.shape[1])):
        taken[piece] = matrix[rows[piece]]
    return taken


def sparse_product(matrix: Any, coef: Floats) -> Floats:
    """`matrix @ coef`, from the nonzero coefficients' columns alone if they are few."""
    support = np.flatnonzero(coef)
    if sparse.issparse(matrix) or support.size > coef.size / 16:
        return matrix @ coef
    return matrix[:, support] @ coef[support]


def column_of(matrix: Any, index: int) -> Floats:
    """One column of a dense or sparse matrix, as a contiguous vector."""
    if sparse.issparse(matrix):
        return matrix[:, [index]].toarray().ravel()
    return np.ascontiguousarray(matrix[:, index])
