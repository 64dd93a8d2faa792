"""The loss `theta'U theta - 2 b'theta + c`, as the solvers see it."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import finite_floats
from ogive._typing import Floats, Indices


class Quadratic(ABC):
    """A positive semi-definite U, given piece by piece, with `linear` (b) and `constant` (c).

    A lazy U computes a whole column the first time that `product` needs it, at a cost far above a
    solver's, while `block` costs only its own entries. Solvers therefore try candidates through
    `block` first: at most `batch` new ones at a time, or as many as they like if it is None.
    """

    linear: Floats
    constant: float
    diagonal: Floats
    batch: int | None = None

    @abstractmethod
    def block(self, rows: Indices, columns: Indices) -> Floats:
        """A new array that holds `U[rows][:, columns]`."""

    @abstractmethod
    def product(self, coef: Floats) -> Floats:
        """`U @ coef`, from the columns where `coef` is nonzero."""

    @property
    def size(self) -> int:
        """The number of coefficients, d."""
        return self.linear.size

    def gradient(self, coef: Floats) -> Floats:
        """`b - U coef`, which is minus half the loss's derivative."""
        return self.linear - self.product(coef)

    def loss(self, coef: Floats) -> float:
        """The value of the quadratic."""
        support = np.flatnonzero(coef)
        values = coef[support]
        curvature = values @ self.block(support, support) @ values
        return float(curvature - 2 * self.linear[support] @ values + self.constant)

    def lifted(self, rows: Indices, columns: Indices, level: float) -> Floats:
        """A block of K, where `w'Kw` is the loss plus `level` on the simplex."""
        shift = self.constant + level - self.linear[rows, None]
        return self.block(rows, columns) + shift - self.linear[columns]

    def restricted(self, indices: Indices) -> "DenseQuadratic":
        """The same loss over the coefficients at `indices` alone."""
        return DenseQuadratic(self.block(indices, indices), self.linear[indices], self.constant)


class DenseQuadratic(Quadratic):
    """A quadratic whose symmetric matrix is in memory. `linear` defaults to zero."""

    def __init__(self, matrix: ArrayLike, linear: ArrayLike | None = None, constant: float = 0.0):
        self.matrix = np.ascontiguousarray(matrix, dtype=np.float64)
        if self.matrix.ndim != 2 or self.matrix.shape[0] != self.matrix.shape[1]:
            raise ValueError(f"matrix must be square, got shape {self.matrix.shape}.")
        self.diagonal = finite_floats(self.matrix.diagonal().copy(), "The diagonal of matrix")
        size = self.diagonal.size
        self.linear = np.zeros(size) if linear is None else finite_floats(linear, "linear")
        if self.linear.shape != (size,):
            raise ValueError(f"linear must have shape ({size},), got {self.linear.shape}.")
        self.constant = float(constant)

    def block(self, rows: Indices, columns: Indices) -> Floats:
        return self.matrix[np.ix_(rows, columns)]

    def product(self, coef: Floats) -> Floats:
        support = coef.nonzero()[0]
        if 4 * support.size > coef.size:  # copying the rows would cost more than it saves
            return coef.dot(self.matrix)
        return coef[support].dot(self.matrix.take(support, axis=0))
