"""From a track record to weights, and from weights to a linear pool."""

import numpy as np

from ogive._typing import Floats, Indices, Mask
from ogive.cdf import mixture_weights
from ogive.distributions import Distribution, Mixture
from ogive.pooling._data._members import Members
from ogive.pooling._learning._record import ScoreSums
from ogive.solvers import DenseQuadratic


def learn_weights(
    evidence: ScoreSums, columns: Indices, shrinkage: float | str, max_members: int | None
) -> Floats:
    """The stacking weights of the members at `columns` of the record, where -1 is a newcomer."""
    waiting = evidence.learnt[columns] & (columns >= 0) & (not evidence.is_proven)
    if waiting.any() and not waiting.all():
        weights = np.zeros(len(columns))
        weights[~waiting] = learn_weights(evidence, columns[~waiting], shrinkage, max_members)
        return weights
    # Rows with a single member, or with identical ones, compare nobody.
    if not (evidence.equal > 0 and evidence.spread.any()):
        return np.full(len(columns), 1 / len(columns))
    seen = columns >= 0
    spread = evidence.spread[np.ix_(columns, columns)] * np.outer(seen, seen) / evidence.equal
    excess = evidence.excess[columns] * seen / evidence.equal
    trust, pull = 1.0, np.eye(len(columns))
    if isinstance(shrinkage, str):
        # Who is good persists from round to round. Who offsets the others' errors depends on which
        # way the pool happened to miss, and takes many more rounds to tell from chance.
        trust = evidence.n_rounds / (evidence.n_rounds + evidence.constants.rounds_to_trust)
        shrinkage = evidence.constants.first_shrinkage / np.sqrt(evidence.n_rounds)
        if (learnt := evidence.learnt[columns] & seen).any() and not learnt.all():
            # As trust grows, the pull only evens out the given members among themselves, or a crowd
            # of them would keep its share of the error that the learnt member mends.
            pull -= trust * (np.diag(learnt) + np.outer(~learnt, ~learnt) / np.sum(~learnt))
    # On the simplex, the pull towards equal weights is a ridge penalty.
    matrix = trust * spread + float(shrinkage) * pull
    linear = (trust * spread.diagonal() - excess) / 2
    return mixture_weights(DenseQuadratic(matrix, linear, 1.0), max_members and int(max_members))


def linear_pool(members: Members, weights: Floats, screened: Mask | None = None) -> Distribution:
    """Each row's mixture of the members that are present and not `screened` out.

    If none of those has any weight, they count equally.
    """
    present = members.present if screened is None else members.present & ~screened
    shares = present * weights
    shares = np.where(shares.any(axis=1, keepdims=True), shares, present)
    used = np.flatnonzero(shares.any(axis=0))
    return Mixture(members.take(slice(None), used).batch(), shares[:, used])
