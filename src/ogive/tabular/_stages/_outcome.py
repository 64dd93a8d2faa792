"""What the outcomes say of themselves: their bounds, spikes and grid, and transforms to try."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ogive._checks import require
from ogive._typing import Floats
from ogive.tabular._model import TargetTransform

_MOST_STEPS = 1_000
_SKEWED = 0.3
_HEAVY = 2.0  # the standard deviation over its robust estimate
_MOST_SPIKES = 2
_SPIKE_ROWS = 15
_SPIKE_SHARE = 0.04
_SPIKE_HEIGHT = 4  # times as many rows as any value nearby
_NEARBY = 3


def candidate_transforms(y: Floats) -> list[TargetTransform]:
    """No transform, then those that would draw in a long right tail or two heavy ones."""
    low, median, high = np.quantile(y, [0.25, 0.5, 0.75])
    spread, least = np.abs(y - median).mean() or 1.0, y.min()
    transforms = [TargetTransform("identity", median, spread)]
    ratio = (y - y.mean()) / spread
    if np.all((y == least) | (y == y.max())):
        return [_standardised(transforms[0], y)]
    if np.mean(ratio**3) > _SKEWED * ratio.std() ** 3:
        transforms.append(TargetTransform("sqrt", min(least, 0.0), spread))
        origin = 0.0 if least > 0 else 2 * least - np.quantile(y[y > least], 0.1)
        transforms.append(TargetTransform("log", origin, spread))
    if 0 < _HEAVY * (high - low) / 1.349 < spread * ratio.std():
        transforms.append(TargetTransform("asinh", median, high - low))
    return [_standardised(each, y) for each in transforms]


def _standardised(transform: TargetTransform, y: Floats) -> TargetTransform:
    values = transform.forward(y)
    return replace(transform, centre=values.mean(), width=values.std() or 1.0)


def find_spikes(y: Floats) -> Floats:
    """The commonest values that stand far above their neighbours, or one of only two values."""
    values, counts = np.unique(y, return_counts=True)
    common = np.flatnonzero(counts >= max(_SPIKE_ROWS, _SPIKE_SHARE * len(y)))
    spikes, left = [], len(y)
    for place in common[np.argsort(-counts[common], kind="stable")][:_MOST_SPIKES]:
        nearby = np.r_[counts[max(place - _NEARBY, 0) : place], counts[place + 1 :][:_NEARBY]]
        stands_out = len(values) == 2 or counts[place] > _SPIKE_HEIGHT * nearby.max(initial=0)
        if stands_out and left > counts[place]:
            spikes.append(values[place])
            left -= counts[place]
    return np.array(spikes)


def resolve_bounds(bounds: Any, y: Floats) -> tuple[float, float]:
    """The least and greatest outcomes that may be predicted."""
    if isinstance(bounds, str) and bounds == "auto":
        values, counts = np.unique(y, return_counts=True)
        return _natural_floor(values, counts), 0.0 - _natural_floor(-values[::-1], counts[::-1])
    pair = (None, None) if bounds is None else bounds
    if not (
        isinstance(pair, tuple | list)
        and len(pair) == 2
        and all(end is None or isinstance(end, Real) for end in pair)
    ):
        raise ValueError(f"bounds must be 'auto', None or a pair (low, high), got {bounds!r}.")
    low = -np.inf if pair[0] is None else float(pair[0])
    high = np.inf if pair[1] is None else float(pair[1])
    if not low < high:
        raise ValueError(f"bounds must have low < high, got {bounds!r}.")
    require((low <= y) & (y <= high), y, "y", f"within the bounds [{low:g}, {high:g}]")
    return low, high


def _natural_floor(values: Floats, counts: Any) -> float:
    """The least value if the rows pile up against it, else zero if none is negative."""
    piled = counts[0] >= max(10, 0.01 * counts.sum())
    if len(values) > 1 and piled and (len(values) == 2 or counts[0] > 4 * counts[1:6].max()):
        return float(values[0])
    return 0.0 if values[0] >= 0 and values[-1] > 0 else -np.inf


def outcome_grid(y: Floats, bounds: tuple[float, float]) -> Floats | None:
    """The values that counts, ratings and other coarse outcomes can take. None if y is fine."""
    values, counts = np.unique(y, return_counts=True)
    if not 2 <= len(values) <= min(0.8 * len(y), _MOST_STEPS):
        return None
    span = values[-1] - values[0]
    steps = (values - values[0]) / span * np.round(span / np.diff(values).min())
    last = round(steps[-1])
    if last > 1e6 or np.abs(steps - steps.round()).max() > 1e-4:
        # With no even step, only values that have all been seen again and again make a grid.
        return values if counts.min() >= 5 else None
    if last > _MOST_STEPS and np.sum((counts / len(y)) ** 2) < 0.02:
        return None
    # Every step near the data, and ever sparser ones far from it.
    margin = min(last, _MOST_STEPS) // 2 + 16
    growth = 1.02 if last > _MOST_STEPS else 1.1
    far = np.round(margin * growth ** np.arange(np.log(1e3 * last / margin) / np.log(growth)))
    top = min(last, _MOST_STEPS)
    added = np.setdiff1d(np.r_[-far, -margin : top + margin, top + far], steps.round())
    grid = np.union1d(values, _written_like(values, values[0] + added * (span / last)))
    return grid[(bounds[0] <= grid) & (grid <= bounds[1])]


def _written_like(values: Floats, others: Floats) -> Floats:
    """`others`, to as many decimals as `values` have, so that a new outcome equals one of them."""
    for decimals in range(13):
        if np.array_equal(values.round(decimals), values):
            return others.round(decimals)
    return others
