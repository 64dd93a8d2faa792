"""The data of ScHeL and ScHeDs, prepared once for any number of penalties."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ogive._typing import Floats, Indices
from ogive.solvers._solution import Solution
from ogive.solvers.grouped._columns import Columns, Groups, independent_rows, run_norms
from ogive.solvers.grouped._descent import fit_inverse_scale
from ogive.solvers.grouped._design import Design, orthonormal_rows, projected_out
from ogive.solvers.grouped._likelihood import LogTerm, UnboundedError
from ogive.solvers.grouped._newton import Restricted
from ogive.solvers.grouped._working_groups import WorkingSet


@dataclass(frozen=True)
class GroupedSolution(Solution):
    """`coef` is phi, of shape (p,), or (p, q) for products. `inverse_scale` is alpha, (q,).

    `intercept`, (q,), multiplies the columns of R. `groups` are the sorted numbers of the nonzero
    or unpenalised groups. `score_norms` holds each group's `|Q_k'z|`, and `coordinates` is w on
    the problem's working set, for a warm start.
    """

    inverse_scale: Floats
    intercept: Floats
    groups: Indices
    score_norms: Floats
    coordinates: Floats

    @property
    def support(self) -> Indices:
        """Sorted indices of the columns with a nonzero coefficient."""
        return np.flatnonzero(self.coef.reshape(len(self.coef), -1).any(axis=1))


class GroupedProblem:
    """The model `1 / sd = R alpha` and `mean / sd = X phi + R intercept`, with z its residual.

    `volatility` is R, of shape (T, q), and defaults to ones. A column of it that repeats earlier
    ones gets alpha = 0. `weights` are positive and count as repeats. `exposure`, (T,), is a known
    factor of each row's 1 / sd. With `known`, alpha is fixed at 1 and R has one column.

    With `products`, column j stands for all of `X_j * R_l`, which lets the mean be linear in X,
    and each group's norm is taken after the intercept is projected out. The groups numbered in
    `unpenalised` have a penalty of zero. Raises `UnboundedError` if there is no minimum.
    """

    def __init__(
        self,
        columns: Columns,
        y: Floats,
        *,
        groups: Groups | None = None,
        volatility: Floats | None = None,
        weights: Floats | None = None,
        exposure: Floats | None = None,
        intercept: bool = False,
        products: bool = False,
        known: bool = False,
        unpenalised: Indices | None = None,
    ):
        weights = np.ones(y.size) if weights is None else weights
        basis = np.ones((1, y.size)) if volatility is None else np.ascontiguousarray(volatility.T)
        self.independent = independent_rows(basis @ basis.T)
        if not self.independent.any():
            raise ValueError("Every volatility column is zero on every row, so no scale is valid.")
        basis = basis if self.independent.all() else basis[self.independent]
        roots = np.sqrt(weights) if exposure is None else np.sqrt(weights) * exposure
        weighted = basis * roots
        self.total, self._products = float(weights.sum()), products
        self._shift = weighted_mean(y, weights) if intercept else 0.0
        self._build(
            columns,
            Groups.singletons(columns.count) if groups is None else groups,
            weighted if products else roots[None],
            weighted * (y - self._shift),
            weighted if intercept else weighted[:0],
            None if known else LogTerm(basis, weights),
            products,
            np.empty(0, np.intp) if unpenalised is None else unpenalised,
        )

    @classmethod
    def from_rows(
        cls,
        columns: Columns,
        groups: Groups,
        response: Floats,
        intercept: Floats,
        log_term: LogTerm,
        *,
        standardise: bool,
        unpenalised: Indices,
    ) -> Self:
        """The problem with `z = alpha @ response - X phi - c @ intercept`, for any free c.

        These rows need only have the data's Gram matrix, since `log_term` holds rows of its own.
        """
        self = cls.__new__(cls)
        self.independent, self.total = np.ones(len(response), bool), log_term.total
        self._products, self._shift, ones = False, 0.0, np.ones((1, columns.n_rows))
        self._build(columns, groups, ones, response, intercept, log_term, standardise, unpenalised)
        return self

    def _build(
        self,
        columns: Columns,
        groups: Groups,
        factors: Floats,
        response: Floats,
        intercept: Floats,
        log_term: LogTerm | None,
        standardise: bool,
        unpenalised: Indices,
    ) -> None:
        self._unprojected, self._intercept = response, intercept
        self.log_term, self.unpenalised = log_term, unpenalised
        free = orthonormal_rows(intercept)
        self.response = projected_out(free, response)
        probe = self.response[0] if len(response) == 1 and not unpenalised.size else None
        self.design = Design(columns, groups, factors, free, standardise=standardise, probe=probe)
        if unpenalised.size:
            self.design.release(unpenalised)
            # Twice: where they explain nearly all, the rounding that is left lies in their span.
            self.response = self.design.project(self.design.project(response))
        self.curvature = self.response @ self.response.T
        if log_term:
            self._require_bounded(log_term, np.einsum("qt,qt->q", response, response))
        self.working = WorkingSet(self.design, self.response)

    @cached_property
    def null_inverse_scale(self) -> Floats:
        """Alpha, over the independent columns of R, when every penalised group is zero."""
        if self.log_term is None:
            return np.ones(1)
        return fit_inverse_scale(self.curvature, self.log_term, self.log_term.interior_point())

    @cached_property
    def null_scores(self) -> Floats:
        """For each group, the penalty from which it stays out of the model with no groups."""
        design, alpha = self.design, self.null_inverse_scale
        if design.probe_scores is None:
            return self.score_norms(alpha @ self.response)
        return abs(alpha[0]) * run_norms(design.probe_scores, design.starts)

    def score_norms(self, residual: Floats) -> Floats:
        """`|Q_k' residual|` for every group."""
        return run_norms(self.design.scores(residual), self.design.starts)

    def residual(self, w: Floats, alpha: Floats) -> Floats:
        """z, from coordinates on the working set."""
        fitted = self.design.fitted(self.working.groups, w)
        return alpha @ self.response - self.design.project(fitted)

    def checked_penalties(self, penalties: Floats | float) -> Floats:
        """One penalty for each group. Unpenalised groups are projected out, so theirs is moot."""
        values = np.full(len(self.design.groups), penalties, dtype=np.float64)
        values[self.unpenalised] = 1.0
        if not ((values > 0) & (values < np.inf)).all():
            raise ValueError("Penalties must be finite, and positive except in `unpenalised`.")
        return values

    def restricted(self, penalties: Floats) -> Restricted:
        """The problem on the working set as it stands."""
        working = self.working
        return Restricted(
            working.gram,
            working.cross,
            self.curvature,
            working.starts,
            penalties[working.groups],
            self.log_term,
        )

    def solution(self, w: Floats, alpha: Floats, **certificate: object) -> GroupedSolution:
        """Map a point of the working set back to the caller's columns."""
        design, members = self.design, self.working.groups
        coef = np.zeros((design.columns.count, len(design.factors)))
        coef[design.groups.columns(members)] = design.coefficients(members, w)
        intercept = np.zeros(alpha.size)
        if len(design.free):
            left = alpha @ self._unprojected - design.fitted(members, w)
            intercept = self._fit_free_columns(left, coef) + self._shift * alpha
        if self._products:
            intercept = intercept - design.columns.offsets @ coef
        active = members[run_norms(w, self.working.starts) > 0]
        coef = self.expanded(coef) if self._products else coef[:, 0]
        return GroupedSolution(
            coef=coef + 0.0,  # no negative zeros
            inverse_scale=self.expanded(alpha),
            intercept=self.expanded(intercept),
            groups=np.sort(np.concatenate([active, self.unpenalised])),
            coordinates=w,
            **certificate,  # type: ignore[arg-type]
        )

    def expanded(self, values: Floats) -> Floats:
        """Give the dependent columns of R zeros, along the last axis."""
        full = np.zeros((*values.shape[:-1], self.independent.size))
        full[..., self.independent] = values
        return full

    def _fit_free_columns(self, left: Floats, coef: Floats) -> Floats:
        """Write the unpenalised groups' coefficients into `coef`, and return the intercept."""
        design, rows, count = self.design, self._intercept, len(self._intercept)
        index = design.groups.columns(self.unpenalised)
        if index.size:
            products = design.columns.take(index)[:, None] * design.factors
            rows = np.vstack([rows, products.reshape(-1, left.size)])
        inside = design.free @ rows.T
        norms = np.linalg.norm(inside, axis=0)
        norms[norms == 0] = np.inf
        found = np.linalg.lstsq(inside / norms, design.free @ left, rcond=1e-9)[0] / norms
        coef[index] = found[count:].reshape(index.size, coef.shape[1])
        return found[:count] if count else np.zeros(len(self.response))

    def _require_bounded(self, log_term: LogTerm, reference: Floats) -> None:
        if not np.isfinite(reference).all():
            raise ValueError("y holds values too large to square. Rescale it.")
        try:
            log_term.require_bounded(self.curvature, reference)
        except UnboundedError as error:
            error.direction = self.expanded(error.direction)
            raise


def weighted_mean(values: Floats, weights: Floats) -> float:
    """The mean, which is exact if the values are all the same."""
    return float(values[0] + weights @ (values - values[0]) / weights.sum())
