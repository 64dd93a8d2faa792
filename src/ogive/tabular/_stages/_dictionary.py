"""Learn the dictionary of components from which the mixture is chosen."""

import numpy as np
from scipy.special import ndtri, stdtrit

from ogive._jit import inline, kernel
from ogive._splines import hat_functions
from ogive._typing import Floats, Indices
from ogive.crossfit import Training
from ogive.tabular._model import (
    STACK,
    Analogues,
    Component,
    ForestDraws,
    KnotLayout,
    LocalQuantiles,
    OwnForecast,
    Predictions,
    ScaledErrors,
    Stack,
)

_TAIL = np.array([1e-4, 1e-3, 0.004, 0.01, 0.025, 0.05, 0.075])
LEVELS = np.r_[_TAIL, np.arange(2, 19) / 20, 1 - _TAIL[::-1]]
_WINDOW_ROWS = 120
_MOST_WINDOWS = 12
_SOLO_WEIGHT = 0.2  # experts with this share of the stack also enter the dictionary alone
# Light and heavy shapes, in units of the mean absolute error.
_NORMAL = ndtri(LEVELS) * np.sqrt(np.pi / 2)
_NAMES = {"scale": "empirical errors", "location": "errors at a similar location"}
_SHAPES = {
    "narrow normal": 0.45 * _NORMAL,
    "normal": _NORMAL,
    "wide Student t": 1.4 * stdtrit(4, LEVELS),
}


class Dictionary:
    """The components for a stack, whose out-of-fold `predictions` describe the rows of `training`.

    Rows are put in windows by their `jittered` locations.
    """

    def __init__(
        self, training: Training, stack: Stack, predictions: Predictions, jittered: Predictions
    ) -> None:
        self.training, self.predictions = training, predictions
        self.transformed = stack.target.forward(training.outcomes)
        live, count = training.live, window_count(training.size)

        def windows(source: str, values: Floats, count: int) -> QuantileWindows:
            return QuantileWindows(jittered.locations[source][live], values[live], count)

        self.outcomes = windows(STACK, training.outcomes, max(count, 1))
        # A scale that is too small by chance makes huge standard errors, which are no guide to the
        # rows with a large one.
        sources = [n for n, w in stack.weights.items() if _SOLO_WEIGHT <= w < 1 - _SOLO_WEIGHT / 2]
        logs, few = np.log(predictions.scale[live]), max(count // 3, 1)
        self.errors = {
            (source, "scale"): QuantileWindows(logs, self._errors(source)[live], few)
            for source in (STACK, *sources)
        }
        if count > 1:
            self.errors[STACK, "location"] = windows(STACK, self._errors(STACK), count)

    def fit(self, rows: Indices) -> dict[str, Component]:
        """The components by name, from the outcomes of these rows alone."""
        data, locations = self.training, self.predictions.locations[STACK][self.training.live]
        weights = (data.weights * (np.bincount(rows, minlength=len(data.y)) > 0))[data.live]
        errors, outcomes = self._errors(STACK)[rows], self.transformed[rows]
        top, bottom = ((float(end(errors)), float(end(outcomes))) for end in (np.max, np.min))
        components: dict[str, Component] = {}
        for name, shape in _SHAPES.items():
            fixed = LocalQuantiles(np.zeros(1), shape[None])
            components[f"{STACK}, {name}"] = ScaledErrors(STACK, fixed, top, bottom)
        for name in self.predictions.draws:
            components[f"{name}, outcomes of similar rows"] = ForestDraws(name, LEVELS)
        for name in self.predictions.quantiles:
            components[f"{name}, own forecast"] = OwnForecast(name)
        for (source, along), windows in self.errors.items():
            # A row's CRPS is its scale times that of its standard error.
            shape = windows.fit(weights * self.predictions.scale[data.live])
            name = f"{source}, {_NAMES[along]}"
            components[name] = ScaledErrors(source, shape, top, bottom, along)
        seen = float(locations.min()), float(locations.max())
        analogues = Analogues(STACK, self.outcomes.fit(weights), seen)
        return components | {f"{STACK}, outcomes at a similar location": analogues}

    def _errors(self, source: str) -> Floats:
        return (self.transformed - self.predictions.locations[source]) / self.predictions.scale


class QuantileWindows:
    """Quantiles of `values` in `count` overlapping windows of `locations`."""

    def __init__(self, locations: Floats, values: Floats, count: int) -> None:
        self.order = np.argsort(values)
        self.ordered, locations = values[self.order], locations[self.order]
        # Windows crowd towards the ends, where the shape changes fastest.
        places = np.linspace(-1, 1, 2 * count + 1)[1::2]
        places = (1 + places * (1.3 - 0.3 * places**2)) / 2
        self.anchors = np.unique(np.sort(locations)[(places * len(locations)).astype(int)])
        self.hats = hat_functions(locations, self.anchors).T
        if len(self.anchors) > 1:
            self.anchors = self.hats @ locations / self.hats.sum(axis=1)

    def fit(self, weights: Floats) -> LocalQuantiles:
        """The quantiles under these weights. A window that has none takes every row."""
        table = np.empty((len(self.anchors), len(LEVELS)))
        _fill_quantiles(self.ordered, self.hats, weights[self.order], LEVELS, table)
        return LocalQuantiles(self.anchors, table)


def knot_layout(limits: tuple[float, float] = (-np.inf, np.inf)) -> KnotLayout:
    """Where the knots of a new model's components lie."""
    return KnotLayout(LEVELS, np.array([0, 1e-11, 1e-6]), np.array([100, 8, 1.5]), limits)


def window_count(n_rows: float) -> int:
    """How many local shapes so many rows can tell apart."""
    return min(round(n_rows) // _WINDOW_ROWS, _MOST_WINDOWS, round(n_rows ** (1 / 3)))


@kernel
def _fill_quantiles(
    ordered: Floats, hats: Floats, weights: Floats, levels: Floats, table: Floats
) -> None:
    """Each window's weighted quantiles, with exponential tails where the rows run out."""
    values, positions = np.empty(len(ordered)), np.empty(len(ordered))
    for window in range(len(hats)):
        count, total, squares = 0, 0.0, 0.0
        for whole in (False, True):
            for row in range(len(ordered) if count == 0 else 0):
                mass = weights[row] * (1.0 if whole else hats[window, row])
                if mass > 0:
                    values[count], positions[count] = ordered[row], total + mass / 2
                    count, total, squares = count + 1, total + mass, squares + mass * mass
        # A new value falls outside all n of these about 2 / (n + 1) of the time.
        rarest = squares / (total * total + squares)
        for row in range(count):
            positions[row] = rarest / 2 + (1 - rarest) * positions[row] / total
        edge = min(1.5 * rarest, 0.3)
        inner = min(6 * edge, 0.5)
        for k, level in enumerate(levels):
            value = _between(positions, values, count, min(max(level, edge), 1 - edge))
            nearer = _between(positions, values, count, inner if level < 0.5 else 1 - inner)
            beyond = max(np.log(edge / min(level, 1 - level)), 0.0)
            table[window, k] = value + (value - nearer) * beyond / np.log(inner / edge)


@inline
def _between(positions: Floats, values: Floats, count: int, level: float) -> float:
    """Linear interpolation in the first `count` entries."""
    low, high = 0, count - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if positions[middle] <= level else (low, middle)
    if level <= positions[low] or level >= positions[high]:
        return values[low] if level <= positions[low] else values[high]
    share = (level - positions[low]) / (positions[high] - positions[low])
    return values[low] + share * (values[high] - values[low])
