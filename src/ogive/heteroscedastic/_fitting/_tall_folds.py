"""Cross-validation of a linear mean on a tall table, with one Gram matrix for all the folds."""

import numpy as np
from scipy.linalg.lapack import dposv

from ogive._typing import Floats, Indices
from ogive.crossfit import Fold
from ogive.distributions import Normal
from ogive.heteroscedastic._data import Data
from ogive.heteroscedastic._fitting._refit import whitener
from ogive.solvers.grouped import GroupedProblem, run_norms, schel_on_gram, spans

# On the diagonal of the refits, whose terms have unit length and may be collinear.
_RIDGE = 1e-10


class TallFolds:
    """A fold's Gram matrix is that of all the rows, less that of the rows which it leaves out.

    `problem` is on all the rows, with the one column `scales` as its R. The folds share that noise
    and the groups' scaling.
    """

    def __init__(self, data: Data, problem: GroupedProblem, scales: Floats):
        design = problem.design
        self._data, self._scales, self._starts = data, data.exposed(scales), design.starts
        self._free = free = len(design.free)
        # The unpenalised columns, the groups' orthonormal bases, and the response.
        self._rows = np.empty((data.y.size, free + design.starts[-1] + 1))
        self._rows[:, :free], self._rows[:, -1] = design.free.T, problem.response[0]
        for rows, block in design.blocks(np.arange(len(data.groups))):
            self._rows[rows, free:-1] = block.T
        self._gram = self._rows.T @ self._rows

    def scores(self, fold: Fold, penalties: Floats) -> Floats | None:
        """The refit's mean CRPS on the test rows, for each row of the groups' `penalties`.

        None if least squares on the fold leaves so little of y that rounding would hide it.
        """
        (train, test), data, free = fold, self._data, self._free
        absent = 1 - np.bincount(train, minlength=data.y.size)  # below 0 if a row is repeated
        out, total = np.flatnonzero(absent), float(data.weights[train].sum())
        block = self._rows[out]
        gram = self._gram - (block.T if absent.min() >= 0 else block.T * absent[out]) @ block
        root = whitener(gram[:free, :free])
        overlap = root @ gram[:free, free:]
        gram = gram[free:, free:] - overlap.T @ overlap
        residual = _refit(gram, np.arange(len(gram) - 1))
        if not residual @ gram @ residual > 1e-8 * self._gram[-1, -1]:
            return None
        block = block if np.array_equal(out, test) else self._rows[test]
        held = block[:, free:] - block[:, :free] @ root.T @ overlap

        # A penalty is for a group of unit length on the fold's own rows.
        shrunk = penalties * np.sqrt(total / data.total)
        fits, active = np.zeros((len(penalties), len(gram))), np.array([-1])
        path = schel_on_gram(gram, self._starts, shrunk, None if data.known else total)
        for place, w in enumerate(path):
            before, active = active, np.flatnonzero(run_norms(w, self._starts))
            same = np.array_equal(active, before)
            fits[place] = fits[place - 1] if same else _refit(gram, spans(self._starts, active))
        squares = np.maximum(np.einsum("li,li->l", fits @ gram, fits), 0.0)
        sds = np.ones_like(squares) if data.known else np.sqrt(squares / total)
        weights = data.weights[test]
        losses = Normal(0.0, sds[:, None]).crps(fits @ held.T / np.sqrt(weights))
        return losses @ (weights / self._scales[test]) / weights.sum()


def _refit(gram: Floats, index: Indices) -> Floats:
    """The combination of the columns that is the residual of least squares on those in `index`."""
    combination = np.zeros(len(gram))
    combination[-1] = 1.0
    if index.size:
        inner = gram[index].take(index, axis=1)
        inner.flat[:: index.size + 1] += _RIDGE
        combination[index] = -dposv(inner.T, gram[-1, index], lower=1, overwrite_a=1)[1]
    return combination
