"""Symmetric matrices, of which one triangle is computed and the other copied."""

from ogive._jit import kernel
from ogive._typing import Floats

_ROWS_IN_CACHE = 32


@kernel
def mirror(matrices: Floats, start: int) -> None:
    """In each of a stack of matrices, copy the lower triangle's rows from `start` to the upper."""
    for matrix in matrices:
        for first in range(start, len(matrix), _ROWS_IN_CACHE):
            last = min(first + _ROWS_IN_CACHE, len(matrix))
            for j in range(last):
                for i in range(max(first, j + 1), last):
                    matrix[j, i] = matrix[i, j]
