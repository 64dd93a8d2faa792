"""Rough integrals for any family, from each CDF's mean on a few cells of each row.

The mean of a product of two CDFs on a cell is the product of their means, plus a covariance. Both
rise, so that covariance is at least 0. If F rises by `rise`, and G from `low` to `high` with mean
`mean`, it is at most `rise * (mean - low) * (high - mean) / (high - low)`. So the error falls with
the square of the number of cells, whatever the families.
"""

from typing import NamedTuple, Self

import numpy as np

from ogive._jit import kernel
from ogive._typing import Floats, Mask
from ogive.cdf._integrals import _areas
from ogive.cdf._integrals._leaves import leaves, rough_quantiles
from ogive.cdf._integrals._lobatto import lobatto
from ogive.cdf._integrals._outcomes import GroupedOutcomes, labelled_groups
from ogive.distributions import Distribution
from ogive.measures import Measure

_LEVELS = (1e-3, 0.02, 0.2, 0.5, 0.8, 0.98, 0.999)
_MASSES = np.diff(np.r_[0, np.add(_LEVELS[1:], _LEVELS[:-1]) / 2, 1])
MOST_GUIDES = 16


class Cells(NamedTuple):
    """`knots` (n, cells + 1), and for each cell the measure's mean `density`, and its `unevenness`,
    which is the most by which its distribution there can differ from a uniform one.

    `after` marks the cells past the outcome. A function's variation grows at most `gain` (n,) times
    on being multiplied by the density, if it is 0 at both ends.
    """

    knots: Floats
    density: Floats
    unevenness: Floats
    after: Mask
    gain: Floats

    @classmethod
    def around(
        cls, guides: Distribution, weights: Floats, y: Floats, measure: Measure, count: int
    ) -> Self:
        """Cells that are short where a mixture of the `guides` rises: about `count` of them."""
        low, high = measure.support
        fixed = np.r_[[end for end in (low, high) if np.isfinite(end)], measure.breaks]
        points, masses = _atoms(guides, weights)
        inner = _equal_errors(np.clip(points, low, high), masses, count)
        if guides.has_integer_atoms and guides.is_step and measure.flat_density is not None:
            # Between two neighbouring whole numbers there is no error at all.
            ranks = np.arange(count)
            inner = np.maximum.accumulate(np.round(inner) - ranks, axis=1) + ranks
        # Other components may lie far outside the mixture.
        steps = np.ptp(inner, axis=1)[:, None] * np.geomspace(1 / 8, 32, max(count - 8, 0) // 4)
        parts = [inner[:, :1] - steps, inner, inner[:, -1:] + steps, y[:, None]]
        parts += _censoring_points(guides)
        knots = np.hstack([*parts, np.tile(np.unique(fixed), (len(y), 1))])
        knots = np.sort(np.clip(knots, low, high), axis=1)
        after = knots[:, :-1] >= y[:, None]
        if (flat := measure.flat_density) is not None:
            even = np.zeros(after.shape)
            return cls(knots, even + flat, even, after, np.full(len(y), flat))
        places, shares, _ = lobatto(8)
        values = measure.density(knots[:, :-1, None] + np.diff(knots)[:, :, None] * places)
        least, most = np.sqrt(values.min(axis=2)), np.sqrt(values.max(axis=2))
        unevenness = (most - least) / np.maximum(most + least, 1e-300)
        gain = values.max(axis=(1, 2)) + np.abs(np.diff(values)).sum(axis=(1, 2)) / 2
        return cls(knots, values @ shares, unevenness, after, gain)


def _atoms(guides: Distribution, weights: Floats) -> tuple[Floats, Floats]:
    """A mixture of the guides as points and their masses, each (n, m)."""
    points, masses = [], []
    for leaf in leaves(guides):
        points.append(rough_quantiles(leaf, _LEVELS))
        own = weights[leaf.columns] * (1.0 if leaf.share is None else leaf.share)
        masses.append(np.broadcast_to(own[..., None] * _MASSES, points[-1].shape))
    first, second = (np.concatenate(each, 1).reshape(len(guides), -1) for each in (points, masses))
    return first, second


def _censoring_points(guides: Distribution) -> list[Floats]:
    """Where the first censored guide jumps: a jump inside a cell would make most of its error."""
    bounds = next((leaf.bounds for leaf in leaves(guides) if leaf.bounds), ())
    return [np.broadcast_to(end, (len(guides), 1)) for end in bounds if np.isfinite(end).all()]


def _equal_errors(points: Floats, masses: Floats, count: int) -> Floats:
    """Knots for each row, between which width times the square of the rise is about the same."""
    n_rows, order = len(points), points.argsort(axis=1)
    points, masses = (np.take_along_axis(each, order, 1) for each in (points, masses))
    shares = np.zeros(points.shape)
    np.cumsum(
        np.cbrt(np.diff(points) * (masses[:, 1:] + masses[:, :-1]) ** 2), 1, out=shares[:, 1:]
    )
    shares /= np.maximum(shares[:, -1:], 1e-300)
    shares[:, -1] = 1.0
    apart = 2.0 * np.arange(n_rows)[:, None]  # so that one call serves every row
    wanted = apart + (np.arange(count) + 0.25) / (count - 0.5)
    return np.interp(wanted, (apart + shares).ravel(), points.ravel())


def residual_functional(
    cells: Cells, partners: Distribution, coef: Floats, steps: tuple[float, float], exactly: bool
) -> tuple[_areas.Functional, Floats]:
    """The integral of (F - H) r for any F, with a bound on its error, and each row's two constants.

    The sum is too high by at most the bound, and too low by at most twice the bound.

    The residual r is `sum(coef * (partners - H))`, plus one of `steps` before y and one after. Only
    the cells count: where there is mass outside them, r has the sign of F - H if `coef` >= 0.
    """
    signed = np.stack([np.maximum(coef, 0), np.maximum(-coef, 0)], axis=1)
    levels, areas, area_errors = _areas.combined(partners, cells.knots, signed, exactly)
    widths = np.diff(cells.knots)
    moments = _moments(cells.knots, levels, areas, np.zeros(widths.shape), np.ones(widths.shape))
    means, products = moments[:, 0], 3 * moments[:, 1] ** 2
    rises, masses = np.abs(np.diff(levels, axis=1)), widths * cells.density
    covariances = masses[:, :, None] * products / np.maximum(rises, 1e-200)
    residual = (
        means[:, :, 0] - means[:, :, 1] + np.where(cells.after, steps[1] - coef.sum(), steps[0])
    )
    rise, uneven = rises.sum(axis=2), masses * cells.unevenness
    largest = np.abs(residual) + rise

    def on_knots(on_rises: Floats) -> Floats:
        return -np.diff(on_rises, prepend=0.0, append=0.0)

    # Straight lines have a third of the largest covariance, which leaves two thirds above it.
    terms = np.stack(
        [
            on_knots(cells.density * residual),
            on_knots(covariances @ [1 / 3, -1 / 3]),
            on_knots(covariances @ [1 / 3, 2 / 3] + uneven * largest),
        ]
    )
    # An uneven measure also errs by r's rise times |F - H|, which is greatest nearest to y.
    terms[2, :, 1:] += uneven * rise * ~cells.after
    terms[2, :, :-1] -= uneven * rise * cells.after
    size = np.abs(coef).sum() + max(map(abs, steps))
    # A function strays from its mean, on average, by at most twice its bound on a covariance.
    length = masses * np.abs(residual) + 2 * covariances.sum(axis=2) + uneven * 2 * rise
    gains = np.stack([2 * cells.gain * size, length.sum(axis=1)])
    from_partners = 2 * cells.gain * area_errors.sum(axis=1)
    constants = np.stack(
        [
            -(masses * residual * cells.after).sum(axis=1),
            (uneven * rise * cells.after).sum(axis=1) + from_partners,
        ],
        axis=1,
    )
    return _areas.Functional(cells.knots, terms, gains), constants


def everything(
    components: Distribution, outcomes: GroupedOutcomes, cells: Cells, with_pairs: bool = True
) -> tuple[Floats, Floats]:
    """Estimates of `own` and `cross`. The second is a true Gram matrix, so it is semi-definite."""
    width = components.shape[1]
    singles = np.zeros((3, outcomes.n_groups, width))
    pairs = np.zeros((outcomes.n_groups, width * with_pairs, width * with_pairs))
    roots = np.sqrt(np.diff(cells.knots) * cells.density * outcomes.weight[:, None])
    read, after = _areas.reader(components), cells.after.astype(float)
    sides = np.zeros((2, len(roots), 2, roots.shape[1]))
    sides[:, :, 0] = roots * (1 - after), -roots * after
    for group, members in labelled_groups(outcomes.group):
        for rows in _areas.row_blocks(np.arange(len(roots))[members], width * roots.shape[1] // 2):
            knots = cells.knots[rows]
            levels, areas, _ = read(rows, knots)
            tall = _moments(knots, levels, areas, after[rows], roots[rows]).reshape(-1, width)
            singles[1:, group] += sides[:, rows].reshape(2, -1) @ tall
            if with_pairs:
                pairs[group] += tall.T @ tall
            else:
                singles[0, group] += np.einsum("ji,ji->i", tall, tall)
    if with_pairs:
        singles[0] = np.einsum("gii->gi", pairs)
    return singles, pairs


@kernel
def _moments(
    knots: Floats, levels: Floats, areas: Floats, shifts: Floats, factors: Floats
) -> Floats:
    """Rising functions' means and deviations on each cell: (rows, 2, cells, d).

    The square of a deviation is `(mean - low) * (high - mean) / 3`: a straight line's variance.
    Means are lowered by `shifts`, and both are multiplied by `factors`, each (rows, cells).
    """
    moments = np.empty((len(knots), 2, knots.shape[1] - 1, levels.shape[2]))
    for row in range(len(knots)):
        for k in range(knots.shape[1] - 1):
            rate = 1.0 / max(knots[row, k + 1] - knots[row, k], 1e-200)
            lows, highs = levels[row, k], levels[row, k + 1]
            before, after = areas[row, k], areas[row, k + 1]
            means, deviations = moments[row, 0, k], moments[row, 1, k]
            shift, factor = shifts[row, k], factors[row, k]
            for i in range(len(lows)):
                mean = min(max((after[i] - before[i]) * rate, lows[i]), highs[i])
                means[i] = factor * (mean - shift)
                deviations[i] = factor * np.sqrt(
                    abs((mean - lows[i]) * (highs[i] - mean)) * (1 / 3)
                )
    return moments
