"""Learn a rate: Poisson experts, their stack, one balancing factor, and the family round it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtri

from ogive._threads import map_threads, single_threaded_blas
from ogive._typing import Floats, Indices
from ogive.columns import Labels, Values
from ogive.crossfit import CrossFit, PoissonLoss, Training
from ogive.tabular._model import Scores, TableEncoder
from ogive.tabular._pooling import CROWD
from ogive.tabular._predictors import Features
from ogive.tabular._pricing._experts import RateBoosting, RateSplines
from ogive.tabular._pricing._families import AmountFamily, ChanceFamily, CountFamily
from ogive.tabular._pricing._model import RateModel, read_exposure
from ogive.tabular._stages._race import Progress

_MOST_FEATURES = 1_000
_MOST_SCORED = 20_000
_LARGEST_COUNT = 50  # whole numbers whose positive median is larger are amounts
_LEAST_WEIGHT = 0.04


@dataclass
class RateOptions:
    """The place and name of the `exposure`, and the sign of each `monotone` column of `names`."""

    names: list[str]
    exposure: tuple[int, str] | None
    monotone: dict[str, int]

    @classmethod
    def read(cls, exposure: Any, monotone: Any, names: list[str], columns: list[Values]) -> Self:
        """Check the options of those names, which give columns by name or by position."""

        def find(key: Any, option: str) -> str:
            if (
                isinstance(key, Integral)
                and not isinstance(key, bool)
                and 0 <= int(key) < len(names)
            ):
                key = names[int(key)]
            if not isinstance(key, str) or key not in names:
                got = repr(key) if np.isscalar(key) else f"a {type(key).__name__}"
                known = ", ".join(map(repr, names[:20]))
                raise ValueError(f"{option} must name a column of X, got {got}. X has {known}.")
            if not isinstance(columns[names.index(key)], np.ndarray):
                raise ValueError(f"{option} names column {key!r}, which must hold numbers.")
            return key

        monotone = {} if monotone is None else monotone
        if not isinstance(monotone, Mapping) or any(s not in (1, 0, -1) for s in monotone.values()):
            raise ValueError(
                f"monotone must map columns to 1 (rising) or -1 (falling), got {monotone!r}."
            )
        signs = {find(key, "monotone"): int(sign) for key, sign in monotone.items() if sign}
        if exposure is None:
            return cls(names, None, signs)
        if (name := find(exposure, "exposure")) in signs:
            raise ValueError(f"Column {name!r} is the exposure, so it cannot be in monotone too.")
        return cls(names, (names.index(name), name), signs)

    def exposures(self, columns: list[Values], y: Floats, weights: Floats) -> Floats:
        """Each row's exposure, once it is clear that it could give the row's outcome."""
        exposure, live = read_exposure(columns, self.exposure), weights > 0
        if (y[live] < 0).any():
            raise ValueError(
                f"With exposure or monotone, y must never be negative, got {y[live].min():g}."
            )
        if self.exposure and (count := np.sum(live & (exposure == 0) & (y > 0))):
            raise ValueError(
                f"The exposure, column {self.exposure[1]!r}, is zero in {count:,} rows whose "
                "outcome is not. Correct them or leave them out."
            )
        _require_positive(y[live])
        return exposure

    def rating_columns(self, columns: list[Values]) -> list[Values]:
        """The columns with the exposure blanked, so that it gives no feature."""
        place = self.exposure[0] if self.exposure else None
        return [np.full(len(v), np.nan) if k == place else v for k, v in enumerate(columns)]

    def directions(self, encoder: TableEncoder, width: int) -> Indices:
        """The sign for each feature. A number's first feature is its value, if that varies."""
        signs = np.zeros(width, dtype=np.intp)
        for name, sign in self.monotone.items():
            if getattr(encoder.encoders[place := self.names.index(name)], "unit", 0):
                signs[encoder.starts[place]] = sign
        return signs


def without_rare_labels(values: Values, kind: str, rows: Indices) -> Values:
    """Each label that few of these `rows` have becomes a row's own, which no encoder stores.

    A rating table could not name it without pointing to those few.
    """
    if not isinstance(values, Labels) or kind == "text":
        return values
    counts = np.bincount(values.codes[rows] + 1, minlength=len(values.names) + 1)
    rare = np.flatnonzero((counts[values.codes + 1] < CROWD) & (values.codes >= 0))
    codes = values.codes.astype(np.intp)
    codes[rare] = len(values.names) + np.arange(len(rare))
    return Labels([*values.names, *(f"\0rare{row}" for row in rare)], codes)


def fit_rates(
    table: Training,
    exposure: Floats,
    terms: RateOptions,
    encoder: TableEncoder,
    as_predicted: Features,
    flexible: bool,
    n_jobs: int | None,
    progress: Progress,
) -> tuple[RateModel, Scores]:
    """The model and its out-of-fold scores. It balances on the features `as_predicted`."""
    y, weights, tested = table.y, table.weights, table.folds.tested
    if (width := table.features.shape[1]) > _MOST_FEATURES:
        raise ValueError(
            f"With exposure or monotone, X may give {_MOST_FEATURES:,} features, got {width:,}."
        )
    _require_positive(y[tested])
    directions = terms.directions(encoder, width)
    rate = float(weights @ y / (weights @ exposure))
    with single_threaded_blas():
        progress("Fitting additive", 0.1)
        splines = _splines(table, rate * exposure, directions)
        training, fits = splines.training, {"additive": CrossFit(splines)}
        if flexible:
            fits["boosted trees"] = CrossFit(RateBoosting(training, directions))
        jobs = [(name, fold) for name, fit in fits.items() for fold in fit.pending]
        done = map_threads(lambda job: fits[job[0]].fit_fold(job[1]), jobs, n_jobs)
        for count, ((name, _), _) in enumerate(zip(jobs, done, strict=True)):
            progress(f"Fitting {name}", 0.3 + 0.6 * count / len(jobs))
        scores = np.array([fit.settle().out_of_fold() for fit in fits.values()])
        blend = _blend(scores, training)
        experts = {name: fits[name].final() for name, w in zip(fits, blend, strict=True) if w}

    held_out = y[tested], rate * np.exp(blend @ scores), exposure[tested], weights[tested]
    family = _family(*held_out, has_exposure=terms.exposure is not None)
    model = RateModel(terms.exposure, terms.monotone, experts, blend[blend > 0], 1.0, family)
    means = exposure * model.rates(as_predicted)
    model.factor = float(weights @ y / (weights @ means))
    for _ in range(100 if isinstance(family, ChanceFamily) else 0):  # whose means stop at 1
        model.factor *= float(weights @ y / (weights @ np.minimum(model.factor * means, 1)))
    sample = table.generator().permutation(len(tested))[:_MOST_SCORED]
    return model, _scores(family, rate, *(each[sample] for each in held_out))


def _require_positive(y: Floats) -> None:
    if (count := np.count_nonzero(y)) < CROWD:
        raise ValueError(
            f"With exposure or monotone, y must be positive in at least {CROWD} rows that can be "
            f"tested, got {count}."
        )


def _splines(table: Training, expected: Floats, directions: Indices) -> RateSplines:
    """The additive expert, on rates relative to the mean, with weights that count events.

    Dividing by the dispersion makes amounts in any unit as noisy as Poisson counts. It is first
    that about the `expected` outcomes, and falls as the columns explain held-out rows.
    """
    ends = np.sort(table.features, axis=0)[[CROWD - 1, -CROWD]]
    features = np.clip(table.features, ends.min(axis=0), ends.max(axis=0))
    relative, weights = table.y / expected, table.weights * expected

    def dispersion(rows: Indices, means: Floats | float) -> float:
        # Pearson's, as a ratio of sums, which one claim on a tiny exposure cannot swamp.
        squares = table.weights[rows] @ (table.y[rows] - expected[rows] * means) ** 2
        least = 1e-8 * np.average(table.y, weights=table.weights)
        return max(float(squares / np.sum(weights[rows] * means)), least)

    test, whole, left = table.folds.pairs[0][1], dispersion(table.live, 1.0), 1.0
    for _ in range(4):
        training = replace(table, features=features, y=relative, loss=PoissonLoss())
        splines = RateSplines(replace(training, weights=weights / (whole * left)), directions)
        means = np.exp(splines.fit_fold(0).predict(features[test]))
        before, left = left, dispersion(test, means) / dispersion(test, 1.0)
        if left > 0.7 * before:
            break
    return splines


def _blend(scores: Floats, training: Training) -> Floats:
    """The weights, of one expert or two, with the least out-of-fold deviance."""
    if len(scores) == 1:
        return np.ones(1)
    y, weights = training.y[training.folds.tested], training.weights[training.folds.tested]
    share = minimize_scalar(
        lambda s: weights @ training.loss.deviance(y, np.array([1 - s, s]) @ scores),
        bounds=(0, 1),
        options={"xatol": 0.01},
    ).x
    share = round(share) if min(share, 1 - share) < _LEAST_WEIGHT else share
    return np.array([1.0 - share, share])


def _family(
    y: Floats, rates: Floats, exposure: Floats, weights: Floats, has_exposure: bool
) -> CountFamily | AmountFamily | ChanceFamily:
    if not has_exposure and np.isin(y, (0, 1)).all():
        return ChanceFamily()
    is_count = (y == np.round(y)).all() and np.median(y[y > 0]) <= _LARGEST_COUNT
    is_count = is_count and not _is_underdispersed(y, rates * exposure, weights)
    return (CountFamily if is_count else AmountFamily).fit(y, rates, exposure, weights)


def _is_underdispersed(y: Floats, means: Floats, weights: Floats) -> bool:
    """Whether y clearly has under half of Poisson's variance, the least that counts are given."""
    squares = (y - means) ** 2
    # A few large rows can lower the first estimate by chance, and many tiny ones the second.
    estimates = weights @ squares / (weights @ means), np.average(squares / means, weights=weights)
    return bool(np.max(estimates) < min(0.5, chdtri(len(y), 0.999) / len(y)))


def _scores(
    family: Any, rate: float, y: Floats, rates: Floats, exposure: Floats, weights: Floats
) -> Scores:
    """The baseline knows the exposure, and gives every row the same `rate`."""
    dist, same = family(rates, exposure), np.full(len(y), rate)
    if y.any() and not isinstance(family, ChanceFamily):
        family = family.fit(y, same, exposure, weights)
    low, high = dist.quantiles([0.05, 0.95]).T
    each = dist.crps(y), family(same, exposure).crps(y), (low <= y) & (y <= high)
    return Scores(len(y), *(float(np.average(values, weights=weights)) for values in each))
