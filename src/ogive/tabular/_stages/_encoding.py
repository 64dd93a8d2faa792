"""Learn each column's encoder. Those that see the outcome give out-of-fold features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ogive._typing import Floats, Indices
from ogive.columns import Labels, Times, Values
from ogive.crossfit import Fold
from ogive.tabular._model._encoders import (
    DAY,
    ColumnEncoder,
    DateEncoder,
    HashedLabels,
    IndicatorEncoder,
    NumberEncoder,
    TableEncoder,
    TargetEncoder,
    TextEncoder,
    level_places,
    phases,
    words_in,
)
from ogive.tabular._pooling import CROWD, is_banded, pooled
from ogive.tabular._predictors import Features

_MOST_INDICATORS = 32
_MOST_CELL_INDICATORS = 128  # few cells to a level would make its target encoding noisy
_MOST_WORDS = 5_000
_WORD_PENALTY = 9.0
_SHOWN_QUANTILES = np.linspace(0.01, 0.99, 25)
_MARK = 2.0  # an indicator that is on half of the time then has a variance of one


@dataclass
class Supervision:
    """Standardised outcomes, weights, and the folds in which to encode them.

    Rows that `are_cells` each sum many people's records, so their bands may be stored.
    """

    y: Floats
    weights: Floats
    folds: list[Fold]
    are_cells: bool = False

    def out_of_fold(self, encode: Callable[[Indices, Indices], Floats]) -> Floats:
        """`encode(training rows, test rows)` over the folds, and 0 where no fold tests a row."""
        feature = np.zeros(len(self.y))
        for train, test in self.folds:
            feature[test] = encode(train, test)
        return feature

    def centred(self, rows: Indices) -> tuple[Floats, Floats]:
        """These rows' outcomes about their mean, and their weights."""
        y, weights = self.y[rows], self.weights[rows]
        return y - np.average(y, weights=weights), weights


def learn_encoders(
    columns: list[Values], kinds: list[str], rows: Indices, supervision: Supervision
) -> tuple[TableEncoder, Features]:
    """The encoders learnt from these rows, and the rows' features."""
    encoders, blocks = [], []
    for values, kind in zip(columns, kinds, strict=True):
        encoder, block = _learn_column(values[rows], kind, supervision)
        encoders.append(encoder)
        blocks.append([feature.astype(np.float32) for feature in block])
    starts = np.cumsum([0, *map(len, blocks)])
    features = [each for block in blocks for each in block] or [np.zeros(len(rows), np.float32)]
    return TableEncoder(encoders, starts), np.ascontiguousarray(np.array(features).T)


def _learn_column(
    values: Values, kind: str, supervision: Supervision
) -> tuple[ColumnEncoder, list[np.ndarray]]:
    encoder: Any
    if not isinstance(values, Labels):
        is_bands = supervision.are_cells and isinstance(values, np.ndarray) and is_banded(values)
        least = 1 if is_bands else CROWD
        encoder = _learn_date(values) if isinstance(values, Times) else _learn_number(values, least)
        return encoder, encoder.encode(values)
    if kind == "text":
        return learn_text(values, supervision)
    counts = np.bincount(values.codes + 1, minlength=len(values.names) + 1)[1:]
    most = _MOST_CELL_INDICATORS if supervision.are_cells else _MOST_INDICATORS
    common = np.flatnonzero(counts >= CROWD)
    levels = [values.names[k] for k in common]
    others = values.codes[values.among(levels) > len(levels)]
    rare = HashedLabels.of([values.names[k] for k in np.flatnonzero(np.bincount(others) > 1)])
    if len(levels) + len(rare) > most:
        levels = [levels[k] for k in np.argsort(-counts[common], kind="stable")]
        return learn_target_encoding(values, levels, rare, supervision)
    sizes = np.bincount(level_places(values, levels, rare))[: len(levels) + len(rare) + 1]
    marked = np.flatnonzero((sizes > 1) & (sizes < len(values)))
    if len(marked) == 2 and sizes[marked].sum() == len(values):
        marked = marked[[np.argmin(sizes[marked])]]
    encoder = IndicatorEncoder(levels, rare, marked, _MARK)
    return encoder, encoder.encode(values)


def _learn_number(values: Floats, least: int = CROWD) -> NumberEncoder:
    known = np.sort(values[~np.isnan(values)])
    if not len(known):
        return NumberEncoder(0.0, 0.0, 0.0, known)
    places = (_SHOWN_QUANTILES * len(known)).astype(int)
    typical, (low, high) = pooled(known, least)[places], known[places[[0, -1]]]
    middle, span = typical[len(typical) // 2], known[-1] - known[0]
    unit = 0.0
    if span > 1e-15 * abs(middle):
        # Clipped, so that one wild value cannot squeeze the others together.
        unit = span * (np.clip(known, low, high) / span).std()
        is_flag = low == high or np.all((known == known[0]) | (known == known[-1]))
        unit = span / _MARK if is_flag else unit
    missing_mark = _MARK if len(known) < len(values) else 0.0
    return NumberEncoder(float(middle), float(unit), missing_mark, np.unique(typical))


def _learn_date(times: Times) -> DateEncoder:
    """Only cycles that the rows go round, in steps shorter than the cycle, are encoded."""
    time, cycles = _learn_number(times.seconds), {}
    span = np.ptp(time.typical) if time.unit else 0.0
    step = np.nanmin(np.diff(np.unique(times.clock_seconds)), initial=np.inf)
    for name, days in (("day", 1), ("week", 7), ("month", 31), ("year", 365)):
        if span > 1.5 * days * DAY and step < 0.9 * days * DAY:
            cycles[name] = replace(
                _learn_number(phases(times.clock_seconds, [name])[0]), missing_mark=0.0
            )
    return DateEncoder(time, cycles)


def learn_target_encoding(
    labels: Labels, levels: list[str], rare: HashedLabels, supervision: Supervision
) -> tuple[TargetEncoder, list[np.ndarray]]:
    """Each level's mean outcome, shrunk by the ratio of the variances within and between levels."""
    codes, size = level_places(labels, levels, rare), len(levels) + len(rare) + 2

    def scores(rows: Indices) -> Floats:
        y, weights = supervision.centred(rows)
        masses, sums = (np.bincount(codes[rows], part, size) for part in (weights, weights * y))
        count, explained = np.count_nonzero(masses), np.sum(sums**2 / np.maximum(masses, 1e-300))
        within = max(float(weights @ y**2 - explained), 0) / max(masses.sum() - count, 1) + 1e-12
        between = max(float(explained - count * within), 0) / float(masses.sum())
        means = sums / (masses + min(within / (between + 1e-12), 100))
        # A level seen once is not stored, so in a fold too it must count as new.
        means[np.bincount(codes[rows], minlength=size) < 2] = means[-1] = 0
        return means

    feature = supervision.out_of_fold(lambda train, test: scores(train)[codes[test]])
    final = scores(np.arange(len(codes)))
    unit = final[codes].std() or 1.0
    return TargetEncoder(levels, rare, final / unit), [feature / unit]


def learn_text(labels: Labels, supervision: Supervision) -> tuple[TextEncoder, list[np.ndarray]]:
    """A ridge regression of the outcome on the words that each text holds, but for rare ones."""
    # Slow to import, and most tables have no text.
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.linear_model import ridge_regression

    used, places = np.unique(labels.codes, return_inverse=True)
    counter = CountVectorizer(analyzer=words_in, min_df=3, max_features=_MOST_WORDS, dtype=float)
    try:
        matrix = counter.fit_transform([labels.names[k] if k >= 0 else "" for k in used])[places]
        kept = np.flatnonzero(matrix.getnnz(axis=0) >= CROWD)
    except ValueError:  # no word recurs
        kept = np.empty(0, dtype=np.intp)
    if not len(kept):
        return TextEncoder([], np.empty(0)), [np.zeros(len(places))]
    matrix, words = matrix[:, kept], counter.get_feature_names_out()[kept].tolist()

    def coef(rows: Indices) -> Floats:
        y, weights = supervision.centred(rows)
        return ridge_regression(
            matrix[rows], y, _WORD_PENALTY, sample_weight=weights, solver="lsqr"
        )

    feature = supervision.out_of_fold(lambda train, test: matrix[test] @ coef(train))
    unit = feature.std() or 1.0
    return TextEncoder(words, coef(np.arange(len(feature))) / unit), [feature / unit]
