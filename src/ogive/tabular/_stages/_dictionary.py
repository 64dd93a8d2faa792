"""Learn the dictionary of components from which the mixture is chosen."""

import numpy as np
from scipy.special import ndtri, stdtrit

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
        weights = weights[self.order]
        windows = (masses if masses.any() else weights for masses in self.hats * weights)
        return LocalQuantiles(self.anchors, np.array([self._quantiles(each) for each in windows]))

    def _quantiles(self, masses: Floats) -> Floats:
        """With exponential tails where the rows run out."""
        rows = np.flatnonzero(masses > 0)
        values, masses = self.ordered[rows], masses[rows]
        ends, squares = masses.cumsum(), masses @ masses
        # A new value falls outside all n of these about 2 / (n + 1) of the time.
        rarest = squares / (ends[-1] ** 2 + squares)
        positions = rarest / 2 + (1 - rarest) / ends[-1] * (ends - masses / 2)
        edge = min(1.5 * rarest, 0.3)
        inner = min(6 * edge, 0.5)
        within = np.interp(LEVELS.clip(edge, 1 - edge), positions, values)
        nearer = np.interp(np.where(LEVELS < 0.5, inner, 1 - inner), positions, values)
        beyond = np.maximum(np.log(edge / np.minimum(LEVELS, 1 - LEVELS)), 0)
        return within + (within - nearer) * beyond / np.log(inner / edge)


def knot_layout(limits: tuple[float, float] = (-np.inf, np.inf)) -> KnotLayout:
    """Where the knots of a new model's components lie."""
    return KnotLayout(LEVELS, np.array([0, 1e-11, 1e-6]), np.array([100, 8, 1.5]), limits)


def window_count(n_rows: float) -> int:
    """How many local shapes so many rows can tell apart."""
    return min(round(n_rows) // _WINDOW_ROWS, _MOST_WINDOWS, round(n_rows ** (1 / 3)))
