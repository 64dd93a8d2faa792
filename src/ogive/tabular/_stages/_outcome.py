"""What the outcomes say of themselves: their bounds, spikes and lattice, and transforms to try."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from ogive._checks import require
from ogive._typing import Floats
from ogive.tabular._model import TargetTransform

COARSE = 0.05  # the chance of a tie, from which an outcome is mostly atoms
_MOST_STEPS = 1_000
_STRAYS = 0.01  # the share of outcomes that may lie off a lattice
_LEAST_FRACTIONS = 10
_SKEWED = 0.3
_HEAVY = 2.0  # the standard deviation over its robust estimate
_MOST_SPIKES = 2
# From the first number to the second, a value goes from being no spike to being wholly one.
_SPIKE_ROWS = (6, 15)
_SPIKE_SHARE = (0.02, 0.04)
_SPIKE_HEIGHT = (2, 4)  # times as many rows as any value nearby
_TWO_VALUES = (0.85, 0.97)  # the share of the rows that it and the next commonest value have
_PAIR_ROWS = (3, 6)  # the number of those rows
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


def tie_chance(y: Floats) -> float:
    """The chance that two outcomes drawn from these are equal."""
    return float(np.sum((np.unique(y, return_counts=True)[1] / len(y)) ** 2))


def spike_strengths(y: Floats) -> dict[float, float]:
    """The commonest values that stand far above their neighbours, or are one of only two.

    Each has the share of its rows, up to 1, that a model of its own is to predict. The other
    outcomes' model keeps the remainder, so a value becomes a spike gradually.
    """
    values, counts = np.unique(y, return_counts=True)
    strengths, left = {}, counts.astype(float)
    for place in np.argsort(-counts, kind="stable")[:_MOST_SPIKES]:
        count, others = counts[place], np.delete(left, place)
        if not others.any():
            break
        nearby = others[max(place - _NEARBY, 0) : place + _NEARBY].max()
        pair = count + others.max()
        is_tall = _degree((count, _SPIKE_ROWS), (count / max(nearby, 1), _SPIKE_HEIGHT))
        is_paired = _degree((pair, _PAIR_ROWS), (pair / len(y), _TWO_VALUES))
        if strength := min(_degree((count / len(y), _SPIKE_SHARE)), max(is_tall, is_paired)):
            strengths[float(values[place])] = strength
            left[place] *= 1 - strength
    return strengths


def _degree(*conditions: tuple[float, tuple[float, float]]) -> float:
    """From 0 to 1: the least share of its way that any value has come between its two numbers."""
    return float(min(np.interp(value, ends, (0, 1)) for value, ends in conditions))


def find_spikes(y: Floats) -> Floats:
    """The values that are spikes in any degree."""
    return np.array(list(spike_strengths(y)))


def resolve_bounds(bounds: Any, y: Floats) -> tuple[float, float]:
    """The least and greatest outcomes that may be predicted."""
    if isinstance(bounds, str) and bounds == "auto":
        values, counts = np.unique(y, return_counts=True)
        low, high = (
            _natural_floor(values, counts),
            0.0 - _natural_floor(-values[::-1], counts[::-1]),
        )
        are_fractions = len(values) >= _LEAST_FRACTIONS and low >= 0 and 0.5 < values[-1] <= 1
        return low, min(high, 1.0) if are_fractions else high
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


def find_lattice(y: Floats, bounds: tuple[float, float]) -> Floats:
    """The evenly spaced values of counts, ratings and the like, near the data. Else empty."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 2 or (len(values) == 2 and counts.min() < 2):
        return np.empty(0)
    gaps, anchor = np.diff(values), values[counts.argmax()]
    strays = min(max(_STRAYS * len(y), 1), len(y) // 10)
    evidence = np.minimum(counts[1:], counts[:-1])
    for step in np.quantile(gaps, [0.5, 0.1, 0], weights=evidence, method="inverted_cdf"):
        if values[-1] - values[0] > _MOST_STEPS * step and tie_chance(y) < COARSE:
            break  # so fine that nothing is lost by taking it as continuous
        places = np.round((values - anchor) / step)
        near = (np.abs(values - anchor - places * step) < 0.1 * step) & (places != 0)
        step = np.median((values - anchor)[near] / places[near]) if near.any() else step
        on = np.abs(values - anchor - places * step) < 1e-3 * step
        if counts[~on].sum() <= strays:
            first, last = np.clip(places[on][[0, -1]], -_MOST_STEPS, _MOST_STEPS)
            margin = 16 + min(last - first, _MOST_STEPS / 5)
            wanted = np.arange(first - margin, last + margin + 1)
            added = _written_like(values[on], anchor + step * np.setdiff1d(wanted, places[on]))
            lattice = np.union1d(values[on & np.isin(places, wanted)], added)
            return lattice[(bounds[0] <= lattice) & (lattice <= bounds[1])]
    return np.empty(0)


def _written_like(values: Floats, others: Floats) -> Floats:
    """`others`, to as many decimals as `values` have, so that a new outcome equals one of them."""
    for decimals in range(13):
        if np.array_equal(values.round(decimals), values):
            return others.round(decimals)
    return others
