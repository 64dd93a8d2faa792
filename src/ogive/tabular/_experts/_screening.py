"""Which features carry any signal: score tests one at a time, and ScHeL for all together."""

import numpy as np
from scipy.special import chdtrc, chdtri

from ogive._typing import Floats, Indices
from ogive._weighting import as_counts
from ogive.solvers.grouped import Columns, GroupedProblem, Groups, UnboundedError, solve_schel
from ogive.tabular._predictors import Features, squashed

_CELLS = 1_000_000
_LEAST_ROWS = 2_000
_FALSE_ALARM = 0.2  # the chance that any group of pure noise is selected
_ROUNDS = 4
_SOLVED = 1e-9  # the residual of the optimality conditions
_PAIRED_FEATURES = 300


def thinned(n_rows: int, width: int) -> slice:
    """Evenly spaced rows, enough for a test."""
    return slice(None, None, -(-n_rows // max(_CELLS // width, _LEAST_ROWS)))


def marginal_evidence(features: Features, y: Floats, weights: Floats) -> Floats:
    """For each feature, minus the log p-value of a linear or cubic link with y."""
    rows = thinned(*features.shape)
    terms, target = _polynomials(features[rows]), _scores(y[rows], weights[rows])
    squares = (target @ terms) ** 2
    chances = np.minimum(chdtrc(1, squares[0]), chdtrc(3, squares.sum(axis=0)))
    return -np.log(np.clip(1.5 * chances, 1e-300, 1))


def select_features(features: Features, y: Floats, weights: Floats) -> Indices:
    """The features that ScHeL keeps as lines or cubics, and those that matter only in pairs."""
    rows = thinned(*features.shape)
    terms, y, weights = _polynomials(features[rows]), y[rows], weights[rows]
    chosen = select_groups(terms[0], 1, y, weights)
    cubics = terms.transpose(1, 2, 0).reshape(len(y), -1)
    chosen = np.union1d(
        chosen, select_groups(cubics, 3, _residuals(terms[0][:, chosen], y), weights, chosen)
    )
    left = _scores(
        _residuals(terms[:, :, chosen].transpose(1, 0, 2).reshape(len(y), -1), y), weights
    )
    lines = terms[0]
    partners = np.arange(lines.shape[1]) if lines.shape[1] <= _PAIRED_FEATURES else chosen
    sums = (lines[:, partners].T * left) @ lines
    variances = (lines[:, partners].T * left) ** 2 @ lines**2
    first, second = np.nonzero(
        sums**2 > chdtri(1, _FALSE_ALARM / max(sums.size, 1)) * variances + 1e-20
    )
    return np.union1d(chosen, np.r_[partners[first], second])


def select_groups(
    design: Floats, size: int, y: Floats, weights: Floats, known: Indices | None = None
) -> Indices:
    """The groups, of `size` adjacent columns each, that ScHeL keeps at its chi-square penalty.

    Those kept are freed of their penalty and it is solved again, which uncovers weaker ones.
    """
    count = design.shape[1] // size
    groups = Groups.of(np.repeat(np.arange(count), size))
    penalty = np.sqrt(chdtri(size, _FALSE_ALARM / count))
    chosen = np.empty(0, dtype=np.intp) if known is None else known
    columns, weights = Columns(np.asfortranarray(design)), as_counts(weights, "relative")
    for _ in range(_ROUNDS):
        if size * len(chosen) > len(y) // 2:
            break
        try:
            problem = GroupedProblem(
                columns,
                y,
                groups=groups,
                weights=weights,
                intercept=True,
                unpenalised=chosen,
            )
        except UnboundedError:  # those chosen already fit exactly
            break
        solution = solve_schel(problem, penalty)
        # Only the support is wanted. Near an exact fit, rounding can leave a gap at the optimum.
        if not solution.residual < _SOLVED:
            solution.certified("The selection of features")
        found = solution.groups
        if len(found) == len(chosen):
            break
        chosen = found
    return chosen


def _polynomials(features: Features) -> Floats:
    """(3, rows, features): each feature's orthonormal line, square and cube, or zeros."""
    base = squashed(features.astype(float), 3.0)
    terms = np.empty((3, *base.shape))
    for degree, term in enumerate(terms):
        term[:] = base if degree == 0 else base * terms[degree - 1]
        before = np.einsum("ij,ij->j", term, term)
        term -= term.mean(axis=0)
        for lower in terms[:degree]:
            term -= lower * np.einsum("ij,ij->j", lower, term)
        after = np.einsum("ij,ij->j", term, term)
        term /= np.sqrt(np.where(after > 1e-10 * before, after, np.inf))
    return terms


def _scores(y: Floats, weights: Floats) -> Floats:
    """Weighted deviations of variance one, with outliers drawn in."""
    scores = weights * (y - np.average(y, weights=weights))
    scores = np.clip(scores, -3 * scores.std(), 3 * scores.std())
    return (scores - scores.mean()) / (scores.std() or 1.0)


def _residuals(design: Floats, y: Floats) -> Floats:
    y = y - y.mean()
    gram = design.T @ design + 1e-8 * np.eye(design.shape[1])
    return y - design @ np.linalg.solve(gram, y @ design)
