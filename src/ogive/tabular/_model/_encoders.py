"""Fitted encoders, which turn a column of any kind into standardised features."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ogive._jit import kernel
from ogive._typing import Floats, Indices
from ogive.columns import (
    MANY_ZONES,
    NO_ZONE,
    ZONE_IGNORED,
    Labels,
    Times,
    Values,
    label_key,
    read_times,
)
from ogive.storage import base_schema, schema
from ogive.tabular._predictors import Features

DAY = 86_400.0
_YEAR = 365.2425 * DAY
_DAYS, _MONTHS = np.dtype("datetime64[D]"), np.dtype("datetime64[M]")
_SHOWN_LEVELS = 20
_ROWS_IN_CACHE = 128
_WORD = re.compile(r"\w+")


class Recipe(NamedTuple):
    """How a feature is made from one of a column's inputs, by default its first.

    It is `(input - value) / size`, within `farthest`, or 0 if the input is NaN. One that `marks` is
    `size` where the input is `value`, which may be NaN, and 0 elsewhere.
    """

    value: float = 0.0
    size: float = 1.0
    farthest: float = np.inf
    marks: bool = False
    source: int = 0


@base_schema("tabular.Encoder")
class ColumnEncoder(ABC):
    """The features of one column, as recipes, so that one pass can make those of a whole table."""

    @property
    def n_inputs(self) -> int:
        return 1

    @property
    def blank(self) -> float:
        return np.nan

    @abstractmethod
    def inputs(self, values: Any) -> list[np.ndarray]:
        """The column as `n_inputs` arrays of numbers. The first is `blank` where the column is."""

    def recipes(self) -> list[Recipe]:
        """One for each feature."""
        return [Recipe()]

    def encode(self, values: Values) -> list[np.ndarray]:
        """One array for each feature."""
        return list(_features(np.array(self.inputs(values), dtype=float), _recipe_table([self])).T)

    @abstractmethod
    def examples(self, zone: str) -> Values:
        """Typical values of the column, at which to show its effect. Times are in `zone`."""


@schema(
    "tabular.NumberEncoder",
    middle="float",
    unit="float",
    missing_mark="float",
    typical="float[:]",
    farthest="float",
)
@dataclass
class NumberEncoder(ColumnEncoder):
    """`(value - middle) / unit` up to `farthest`, or 0 if missing; then `missing_mark` if missing.

    The first feature is left out if `unit` is 0, and the second if `missing_mark` is.
    """

    middle: float
    unit: float
    missing_mark: float
    typical: Floats
    farthest: float = 1e9

    def inputs(self, values: Floats) -> list[np.ndarray]:
        return [values]

    def recipes(self) -> list[Recipe]:
        scaled = Recipe(self.middle, self.unit, self.farthest)
        missing = Recipe(np.nan, self.missing_mark, marks=True)
        return [recipe for recipe in (scaled, missing) if recipe.size]

    def examples(self, zone: str) -> Floats:
        return self.typical


@schema(
    "tabular.DateEncoder",
    time="tabular.NumberEncoder",
    cycles="dict['day' | 'week' | 'month' | 'year', tabular.NumberEncoder]",
)
@dataclass
class DateEncoder(ColumnEncoder):
    """The instant, and the local clock's place in each of the `cycles`."""

    time: NumberEncoder
    cycles: dict[str, NumberEncoder]

    @property
    def n_inputs(self) -> int:
        return 1 + len(self.cycles)

    def inputs(self, values: Times) -> list[np.ndarray]:
        seconds = values.seconds
        clock = seconds if values.clock is values.instant else values.clock_seconds
        return [seconds, *phases(clock, self.cycles)]

    def recipes(self) -> list[Recipe]:
        return _joined_recipes([self.time, *self.cycles.values()])

    def examples(self, zone: str) -> Times:
        instants = self.time.typical.astype(np.int64).astype("datetime64[s]")
        if zone in (NO_ZONE, MANY_ZONES, ZONE_IGNORED):
            return Times(instants, instants)
        return read_times(np.datetime_as_string(instants, timezone="UTC"), "time", zone)


@schema("tabular.HashedLabels", salt="str", digests="uint64[:]")
@dataclass
class HashedLabels:
    """Labels that can be recognised, in any spelling, but not read: their sorted salted hashes."""

    salt: str
    digests: NDArray[np.uint64]

    @classmethod
    def of(cls, names: list[str]) -> "HashedLabels":
        """The salt comes from all the labels together, so equal fits still give equal files."""
        keys = "\0".join(sorted(set(map(label_key, names))))
        salt = hashlib.sha256(keys.encode(errors="surrogatepass")).hexdigest()[:32]
        return cls(salt, np.unique(_digests(names, salt)))

    def __len__(self) -> int:
        return len(self.digests)

    def find(self, names: list[str]) -> Indices:
        """Each name's place, or -1."""
        if not len(self):
            return np.full(len(names), -1)
        digests = _digests(names, self.salt)
        places = np.searchsorted(self.digests, digests) % len(self)
        return np.where(self.digests[places] == digests, places, -1)


@base_schema(levels="list[str]", rare="tabular.HashedLabels")
@dataclass
class LevelEncoder(ColumnEncoder):
    """An encoder of a category, which knows its common `levels` by name and `rare` ones by hash."""

    levels: list[str]
    rare: HashedLabels

    @property
    def n_levels(self) -> int:
        return len(self.levels) + len(self.rare)

    @property
    def blank(self) -> float:
        return self.n_levels

    def inputs(self, values: Labels) -> list[np.ndarray]:
        return [self.places(values)]

    def places(self, values: Labels) -> Indices:
        """Each row's place among the common levels, the rare ones, missing and new, in turn."""
        return level_places(values, self._by_level, self.rare)

    @cached_property
    def _by_level(self) -> dict[str, int]:
        return {level: place for place, level in enumerate(self.levels)}


@schema("tabular.OneHotEncoder", marked="int[:]", mark="float")
@dataclass
class IndicatorEncoder(LevelEncoder):
    """One feature, 0 or `mark`, for each of the `marked` places."""

    marked: Indices
    mark: float

    def recipes(self) -> list[Recipe]:
        return [Recipe(place, self.mark, marks=True) for place in self.marked]

    def examples(self, zone: str) -> Labels:
        return _each_once(self.levels)


@schema("tabular.TargetEncoder", scores="float[:]")
@dataclass
class TargetEncoder(LevelEncoder):
    """The shrunken mean outcome at each place. The commonest levels come first."""

    scores: Floats

    @property
    def n_inputs(self) -> int:
        return 2

    def inputs(self, values: Labels) -> list[np.ndarray]:
        places = self.places(values)
        return [places, self.scores[places]]

    def recipes(self) -> list[Recipe]:
        return [Recipe(source=1)]

    def examples(self, zone: str) -> Labels:
        return _each_once(self.levels[:_SHOWN_LEVELS])


@schema("tabular.TextEncoder", words="list[str]", coef="float[:]")
@dataclass
class TextEncoder(ColumnEncoder):
    """The sum of the coefficients of the `words` that a text holds."""

    words: list[str]
    coef: Floats

    def inputs(self, values: Labels) -> list[np.ndarray]:
        used, places = np.unique(values.codes, return_inverse=True)  # only these rows' texts
        sums = [self._sum(values.names[code]) if code >= 0 else np.nan for code in used.tolist()]
        return [np.array(sums, dtype=float)[places]]

    def _sum(self, text: str) -> float:
        return sum(self._coef_by_word.get(word, 0.0) for word in words_in(text))

    @cached_property
    def _coef_by_word(self) -> dict[str, float]:
        return dict(zip(self.words, self.coef.tolist(), strict=True))

    def examples(self, zone: str) -> Labels:
        telling = np.argsort(-np.abs(self.coef), kind="stable")[:_SHOWN_LEVELS]
        return _each_once([self.words[k] for k in telling])


@schema("tabular.TableEncoder", encoders="list[tabular.Encoder]", starts="int[:]")
@dataclass
class TableEncoder:
    """One encoder for each column. Column j gives the features `starts[j]:starts[j + 1]`."""

    encoders: list[ColumnEncoder]
    starts: Indices

    def encode(self, columns: list[Values]) -> Features:
        """(rows, features)."""
        return self.features(self.inputs(columns))

    def inputs(self, columns: list[Values]) -> Floats:
        """(inputs, rows): those of every column, end to end."""
        pairs = zip(self.encoders, columns, strict=True)
        return np.array([each for own, values in pairs for each in own.inputs(values)], dtype=float)

    def features(self, inputs: Floats) -> Features:
        """(rows, features), from the `inputs`."""
        return _features(inputs, self._recipes)

    @cached_property
    def first_inputs(self) -> Indices:
        """Where each column's inputs start."""
        return np.cumsum([0, *(encoder.n_inputs for encoder in self.encoders[:-1])])

    @cached_property
    def _recipes(self) -> Floats:
        """A table with no features gets one of zeros, so that every expert can run."""
        recipes = _recipe_table(self.encoders)
        return recipes if len(recipes) else np.array([Recipe(size=0.0, marks=True)])

    def columns_of(self, features: Indices) -> Indices:
        """The columns that these features come from."""
        real = features[features < self.starts[-1]]
        return np.unique(np.searchsorted(self.starts, real, side="right") - 1)


def _joined_recipes(encoders: Sequence[ColumnEncoder]) -> list[Recipe]:
    """Their recipes, for all their inputs end to end."""
    recipes, first = [], 0
    for encoder in encoders:
        recipes += [each._replace(source=first + each.source) for each in encoder.recipes()]
        first += encoder.n_inputs
    return recipes


def _recipe_table(encoders: Sequence[ColumnEncoder]) -> Floats:
    return np.array(_joined_recipes(encoders), dtype=float).reshape(-1, len(Recipe._fields))


def _features(inputs: Floats, recipes: Floats) -> Features:
    features = np.empty((inputs.shape[1], len(recipes)), dtype=np.float32)
    _follow_recipes(inputs, recipes, features)
    return features


@kernel
def _follow_recipes(inputs: Floats, recipes: Floats, features: Features) -> None:
    for start in range(0, len(features), _ROWS_IN_CACHE):
        for k in range(len(recipes)):
            value, size, farthest = recipes[k, 0], recipes[k, 1], recipes[k, 2]
            marks, source = recipes[k, 3] > 0, int(recipes[k, 4])
            for row in range(start, min(start + _ROWS_IN_CACHE, len(features))):
                x = inputs[source, row]
                if marks:
                    features[row, k] = size if x == value or (x != x and value != value) else 0.0
                else:
                    scaled = min(max((x - value) / size, -farthest), farthest)
                    features[row, k] = scaled if x == x else 0.0


def level_places(values: Labels, levels: list[str] | dict[str, int], rare: HashedLabels) -> Indices:
    """As `Labels.among`, with the `rare` levels after the others."""
    places = values.among(levels)
    if not len(rare) or not np.count_nonzero(places >= len(levels)):
        return places
    rows = np.flatnonzero(places > len(levels))
    places[places >= len(levels)] += len(rare)
    used, inverse = np.unique(values.codes[rows], return_inverse=True)
    found = rare.find([values.names[code] for code in used])[inverse]
    places[rows[found >= 0]] = len(levels) + found[found >= 0]
    return places


def _digests(names: Iterable[str], salt: str) -> NDArray[np.uint64]:
    texts = ((salt + label_key(name)).encode(errors="surrogatepass") for name in names)
    return np.frombuffer(b"".join(hashlib.sha256(text).digest()[:8] for text in texts), "<u8")


def phases(seconds: Floats, cycles: Iterable[str]) -> list[Floats]:
    """Where each time lies in each of these cycles: the day, week, month or year."""
    days, found = np.floor(seconds / DAY), []
    for cycle in cycles:
        if cycle == "month":
            months = days.astype(_DAYS).astype(_MONTHS)
            found.append(days - months.astype(_DAYS).view(np.int64))
        elif cycle == "week":
            found.append((days + 3) % 7)  # Monday is 0, so the weekend lies together
        else:
            found.append(seconds % DAY if cycle == "day" else (days + 1) * DAY % _YEAR)
    return found


def words_in(text: str) -> list[str]:
    """The different words of a text, in one letter case."""
    return list(dict.fromkeys(_WORD.findall(text.casefold())))


def _each_once(names: list[str]) -> Labels:
    return Labels(names, np.arange(len(names)))
