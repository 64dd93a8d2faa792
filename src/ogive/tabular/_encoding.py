"""Columns of any kind to standardised features.

Whatever is learnt from the outcome is cross-fitted: no row's feature depends on its own fold.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ogive._typing import Floats, Indices
from ogive.crossfit import Fold
from ogive.storage import storable
from ogive.tabular._values import Labels, Values

_MOST_INDICATORS = 32
_MOST_WORDS = 5_000
_SHOWN_LEVELS = 20
_SHOWN_QUANTILES = np.linspace(0.01, 0.99, 25)
_ON = 2.0  # an indicator that is on half of the time then has a variance of one
_FARTHEST = 1e9
_DAY = 86_400.0
_YEAR = 365.2425 * _DAY
_WORD = re.compile(r"\w+")


@dataclass
class Supervision:
    """Standardised outcomes, weights, and folds whose test sets cover every row."""

    y: Floats
    weights: Floats
    folds: list[Fold]


@storable("tabular.NumberCode")
@dataclass
class NumberCode:
    """`(value - middle) / unit`, which is 0 if missing, then whether it is missing.

    `unit` is 0 for a constant column, which gives no such feature.
    """

    middle: float
    unit: float
    marks_missing: bool
    typical: Floats

    @classmethod
    def learn(cls, values: Floats) -> "NumberCode":
        known = np.sort(values[~np.isnan(values)])
        if not len(known):
            return cls(0.0, 0.0, False, known)
        typical = known[(_SHOWN_QUANTILES * len(known)).astype(int)]
        middle, span = typical[len(typical) // 2], known[-1] - known[0]
        unit = 0.0
        if span > 1e-15 * abs(middle):
            # Clipped, so that one wild value cannot squeeze the others together.
            unit = span * (np.clip(known, typical[0], typical[-1]) / span).std()
            is_flag = typical[0] == typical[-1] or np.all(
                (known == known[0]) | (known == known[-1])
            )
            unit = span / _ON if is_flag else unit
        return cls(float(middle), float(unit), len(known) < len(values), np.unique(typical))

    def encode(self, values: Floats) -> list[np.ndarray]:
        missing, features = np.isnan(values), []
        if self.unit:
            standard = np.clip((values - self.middle) / self.unit, -_FARTHEST, _FARTHEST)
            features.append(np.where(missing, 0.0, standard))
        return [*features, _ON * missing] if self.marks_missing else features


@storable("tabular.DateCode")
@dataclass
class DateCode:
    """The time itself, and its place in each cycle that the training rows go round."""

    time: NumberCode
    cycles: dict[str, NumberCode]

    @classmethod
    def learn(cls, seconds: Floats) -> "DateCode":
        time, cycles = NumberCode.learn(seconds), {}
        span = np.ptp(time.typical) if time.unit else 0.0
        for name, days in (("day", 1), ("week", 7), ("month", 31), ("year", 365)):
            if span > 1.5 * days * _DAY:
                cycles[name] = NumberCode.learn(_phase(seconds, name))
                cycles[name].marks_missing = False
        return cls(time, cycles)

    @property
    def typical(self) -> Floats:
        return self.time.typical

    def encode(self, seconds: Floats) -> list[np.ndarray]:
        phases = (code.encode(_phase(seconds, name)) for name, code in self.cycles.items())
        return [*self.time.encode(seconds), *(feature for phase in phases for feature in phase)]


def _phase(seconds: Floats, cycle: str) -> Floats:
    days = np.floor(seconds / _DAY)
    if cycle == "month":
        dates = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
        return days - dates.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    if cycle == "week":
        return (days + 3) % 7  # Monday is 0, so the weekend lies together
    return seconds % _DAY if cycle == "day" else (days + 1) * _DAY % _YEAR


@storable("tabular.IndicatorCode")
@dataclass
class IndicatorCode:
    """One feature for each of the `marked` places in `levels`. The place after them is missing."""

    levels: list[str]
    marked: Indices

    @property
    def typical(self) -> Labels:
        return Labels(self.levels, np.arange(len(self.levels)))

    def encode(self, labels: Labels) -> list[np.ndarray]:
        codes = labels.among(self.levels)
        return [_ON * (codes == place) for place in self.marked]


@storable("tabular.LevelCode")
@dataclass
class LevelCode:
    """The shrunken mean outcome of each of `levels`, commonest first, then of missing and new."""

    levels: list[str]
    scores: Floats

    @property
    def typical(self) -> Labels:
        return Labels(self.levels[:_SHOWN_LEVELS], np.arange(len(self.levels[:_SHOWN_LEVELS])))

    def encode(self, labels: Labels) -> list[np.ndarray]:
        return [self.scores[labels.among(self.levels)]]


@storable("tabular.TextCode")
@dataclass
class TextCode:
    """A ridge regression of the outcome on the words that a text holds."""

    words: list[str]
    coef: Floats

    @property
    def typical(self) -> Labels:
        telling = np.argsort(-np.abs(self.coef), kind="stable")[:_SHOWN_LEVELS]
        return Labels([self.words[k] for k in telling], np.arange(len(telling)))

    def encode(self, labels: Labels) -> list[np.ndarray]:
        return [(_word_matrix(labels.names, self.words) @ self.coef)[labels.codes]]


def learn_code(values: Values, kind: str, supervision: Supervision) -> tuple[Any, list[np.ndarray]]:
    """A column's code, and its features for the training rows."""
    code: Any
    if not isinstance(values, Labels):
        code = DateCode.learn(values) if kind == "date" else NumberCode.learn(values)
        return code, code.encode(values)
    if kind == "text":
        return _learn_text(values, supervision)
    counts = np.bincount(values.codes + 1, minlength=len(values.names) + 1)
    repeated = np.flatnonzero(counts[1:] > 1)
    if len(repeated) > _MOST_INDICATORS:
        common = repeated[np.argsort(-counts[1:][repeated], kind="stable")]
        return _learn_levels(values, [values.names[k] for k in common], supervision)
    sizes = np.append(counts[1:][repeated], counts[0])
    marked = np.flatnonzero((sizes > 1) & (sizes < counts.sum()))
    if len(marked) == 2 and sizes[marked].sum() == counts.sum():
        marked = marked[[np.argmin(sizes[marked])]]
    code = IndicatorCode([values.names[k] for k in repeated], marked)
    return code, code.encode(values)


def _learn_levels(
    labels: Labels, levels: list[str], supervision: Supervision
) -> tuple[LevelCode, list[np.ndarray]]:
    codes, size = labels.among(levels), len(levels) + 2

    def scores(rows: Any) -> Floats:
        weights = supervision.weights[rows]
        y = supervision.y[rows] - np.average(supervision.y[rows], weights=weights)
        masses, sums = (np.bincount(codes[rows], part, size) for part in (weights, weights * y))
        # The shrinkage is the ratio of the variances within and between levels.
        count, explained = np.count_nonzero(masses), np.sum(sums**2 / np.maximum(masses, 1e-300))
        within = max(float(weights @ y**2 - explained), 0) / max(len(y) - int(count), 1) + 1e-12
        between = max(float(explained - count * within), 0) / float(masses.sum())
        means = sums / (masses + min(within / (between + 1e-12), 100))
        means[-1] = 0  # a new level
        return means

    feature = np.zeros(len(codes))
    for train, test in supervision.folds:
        feature[test] = scores(train)[codes[test]]
    final = scores(slice(None))
    unit = final[codes].std() or 1.0
    return LevelCode(levels, final / unit), [feature / unit]


def _learn_text(labels: Labels, supervision: Supervision) -> tuple[TextCode, list[np.ndarray]]:
    used = np.unique(labels.codes[labels.codes >= 0])
    counts = Counter(word for k in used for word in sorted(_words(labels.names[k])))
    words = [word for word, count in counts.most_common(_MOST_WORDS) if count > 2]
    matrix = _word_matrix(labels.names, words)[labels.codes]

    def coef(rows: Any) -> Floats:
        weights, y = supervision.weights[rows], supervision.y[rows]
        roots = np.sqrt(weights)
        target = roots * (y - np.average(y, weights=weights))
        return lsqr(sparse.diags_array(roots) @ matrix[rows], target, damp=3.0, iter_lim=50)[0]

    if not words:
        return TextCode(words, np.empty(0)), [np.zeros(len(labels.codes))]
    feature = np.zeros(len(labels.codes))
    for train, test in supervision.folds:
        feature[test] = matrix[test] @ coef(train)
    unit = feature.std() or 1.0
    return TextCode(words, coef(np.arange(len(feature))) / unit), [feature / unit]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _word_matrix(texts: list[str], words: list[str]) -> Any:
    """Which words each text holds, and an empty last row for a missing text."""
    places = {word: place for place, word in enumerate(words)}
    rows = [
        sorted(places[word] for word in _words(text) if word in places) for text in [*texts, ""]
    ]
    columns = np.array([place for row in rows for place in row], dtype=np.intp)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(columns)), columns, starts), (len(rows), len(words)))
