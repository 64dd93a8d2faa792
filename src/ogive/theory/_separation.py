"""Which of a mixture's components the data cannot tell from the others."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ogive._checks import chance
from ogive._estimator import format_table
from ogive._threads import within_n_jobs
from ogive._typing import Floats, Indices, Rows
from ogive.cdf import TrainingRows, mixture_weights
from ogive.solvers import DenseQuadratic, Quadratic
from ogive.theory._training import group_numbers, require_in_memory

_MOST_EXAMINED = 50
_MOST_CANDIDATES = 500
_BATCHES = 256
_LEAST_SHARE = 0.1


@dataclass(frozen=True, repr=False)
class Separation:
    """For each of `components`, heaviest first: how far the fit is from any mixture without it.

    `standard_errors` is that distance, and below `threshold` the data cannot tell the two apart.
    `stand_ins` maps the components that take over its weight to their shares of it.
    """

    components: Indices
    weights: Floats
    standard_errors: Floats
    stand_ins: list[dict[int, float]]
    threshold: float
    names: dict[int, str]

    @property
    def confused(self) -> Indices:
        """The sorted components that others could replace."""
        return np.sort(self.components[self.standard_errors < self.threshold])

    def __repr__(self) -> str:
        rows = []
        for place, component in enumerate(self.components):
            distance, shares = self.standard_errors[place], self.stand_ins[place].items()
            others = ", ".join(f"{self.names[k]} ({share:.0%})" for k, share in shares)
            verdict = (others or "many others") if distance < self.threshold else ""
            rows.append([self.names[component], self.weights[place], round(distance, 1), verdict])
        table = format_table(["component", "weight", "standard errors", "could be"], rows)
        return f"{table}\nA component is distinct from {self.threshold:.1f} standard errors on."


@within_n_jobs
def separation(
    model: Any,
    X: Rows,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    groups: Any = None,
    delta: float = 0.05,
) -> Separation:
    """For each chosen component, find the nearest mixture without it, and test the difference.

    This finds near copies, and also a component that is close to a mixture of others. The threshold
    is the normal's upper `delta / d` quantile, since the fit chose among d. The 50 heaviest
    components are examined, each against the other chosen ones and its 500 nearest.
    Rows that share a label in `groups` may depend on each other.

    >>> from ogive import CDFMixture
    >>> from ogive.distributions import Normal
    >>> rng = np.random.default_rng(0)
    >>> X, y = np.zeros((1000, 1)), rng.normal(rng.choice([0.0, 5.0], 1000))
    >>> model = CDFMixture(lambda X: Normal(X + [0.0, 5.0, 5.0])).fit(X, y)
    >>> model.support_, separation(model, X, y).confused
    (array([0, 1]), array([1]))
    """
    require_in_memory(X)
    rows = TrainingRows.of(model, X, y, sample_weight, groups)
    batches = _in_batches(rows.weight, groups)
    weights = model.weights_
    threshold = -ndtri(chance(delta, "delta") / max(model.weights_.size, 2))
    examined = model.support_[np.argsort(-weights[model.support_], kind="stable")][:_MOST_EXAMINED]
    quadratic = rows.sums(model.measure_, _MOST_CANDIDATES).quadratic()
    if model.weights_.size == 1:
        return Separation(examined, weights, np.array([np.inf]), [{}], threshold, {0: rows.name(0)})

    pulls = quadratic.product(weights)
    imitations = [_nearest_without(component, quadratic, pulls, model) for component in examined]
    involved = np.unique(np.concatenate([model.support_, *(kept for kept, _ in imitations)]))
    moves = np.tile(-weights[involved], (examined.size, 1))
    for move, (kept, values) in zip(moves, imitations, strict=True):
        move[np.searchsorted(involved, kept)] += values

    gram = quadratic.restricted(involved).matrix
    distances = np.einsum("ki,ki->k", moves @ gram, moves)
    # A distance at the level of rounding has a standard error of the same kind.
    is_copy = distances <= 1e-12 * np.abs(moves) @ gram.diagonal()
    sizes, products = rows.batch_products(model.measure_, involved, weights[involved], *batches)
    errors = _standard_deviation_of_total(products @ moves.T, sizes) / rows.weight.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        standard_errors = np.where(is_copy, 0.0, distances / errors)

    stand_ins = []
    for move in moves:
        shares = move / move[move > 0].sum()
        order = np.argsort(-shares)[: np.count_nonzero(shares >= _LEAST_SHARE)]
        stand_ins.append(dict(zip(involved[order].tolist(), shares[order].tolist(), strict=True)))
    names = {k: rows.name(k) for k in involved.tolist()}
    return Separation(examined, weights[examined], standard_errors, stand_ins, threshold, names)


def _nearest_without(
    component: int, quadratic: Quadratic, pulls: Floats, model: Any
) -> tuple[Indices, Floats]:
    """The support and weights of the mixture that is closest to the fit, in the model's measure."""
    column = quadratic.product(1.0 * (np.arange(quadratic.size) == component))
    nearest = np.argsort(quadratic.diagonal - 2 * column, kind="stable")[: _MOST_CANDIDATES + 1]
    others = np.setdiff1d(np.union1d(nearest, model.support_), component)
    weights = mixture_weights(DenseQuadratic(quadratic.block(others, others), pulls[others]))
    return others[weights > 0], weights[weights > 0]


def _in_batches(weight: Floats, groups: Any) -> tuple[Floats, Indices]:
    """Each row's new weight and its batch: batches are independent, and vary as the total does."""
    if groups is None:
        # Repeats of a row stand for independent rows, so their variances add.
        units, weight = np.arange(weight.size), np.sqrt(weight)
    else:
        units = group_numbers(groups, weight)
    # Rows sorted by y and dealt out in turn would make batches that hardly differ.
    batch = np.random.default_rng(0).permutation(units.max() + 1) % _BATCHES
    return weight, batch[units]


def _standard_deviation_of_total(sums: Floats, sizes: Floats) -> Floats:
    """How much each column's total varies, from its `sums` in independent batches of `sizes`."""
    if (used := np.count_nonzero(sizes)) < 2:
        return np.full(sums.shape[1], np.inf)
    deviations = sums - np.outer(sizes / sizes.sum(), sums.sum(axis=0))
    return np.sqrt((deviations**2).sum(axis=0) * used / (used - 1))
