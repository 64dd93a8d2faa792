"""Dictionaries for the mean: each column as it is, as a spline, and in pairs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from ogive._splines import quantile_knots
from ogive._typing import Floats, Indices
from ogive.columns import numbered_names
from ogive.heteroscedastic._data import column_of
from ogive.heteroscedastic._design._encoding import UNSEEN, column_places
from ogive.storage import options, schema

_MOST_TERMS, _MOST_ENTRIES = 500_000, 10**9
# A category takes part in pairs through this many of its commonest levels.
_PAIRED_LEVELS = 8


@schema("heteroscedastic.Additive", **options("n_knots"))
@dataclass(frozen=True)
class Additive:
    """A natural cubic spline for each column, as one group, with knots at its quantiles.

    A term's coefficient is the curve's height at one knot above its height at the first. Beyond the
    end knots the curve is flat.
    """

    n_knots: int = 6


@schema("heteroscedastic.Pairwise", **options("n_knots", "pair_knots"))
@dataclass(frozen=True)
class Pairwise:
    """The `Additive` groups, and for each pair of columns the products of two coarser splines."""

    n_knots: int = 6
    pair_knots: int = 3


@schema(
    "heteroscedastic.Terms",
    count="int",
    levels="dict[int, list[str]]",
    shares="dict[int, float[:]]",
    knots="dict[int, float[:]]",
    pair_knots="dict[int, float[:]]",
    pair_means="dict[int, float[:]]",
)
@dataclass(frozen=True)
class Terms:
    """A fitted dictionary over `count` encoded columns.

    A column in `levels` gives an indicator for each level but the first, one in `knots` a spline,
    and any other itself. Each of the `pairs` multiplies the two columns' coarse terms, less their
    training means. For a label that is no level, the indicators are the levels' `shares` of the
    training rows, so its effect is their average.
    """

    count: int
    levels: dict[int, list[str]]
    shares: dict[int, Floats]
    knots: dict[int, Floats] = field(default_factory=dict)
    pair_knots: dict[int, Floats] = field(default_factory=dict)
    pair_means: dict[int, Floats] = field(default_factory=dict)

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The paired columns, in the order of their terms."""
        return list(combinations(self.pair_means, 2))

    @property
    def is_plain(self) -> bool:
        """Whether the terms are the columns themselves."""
        return not self.levels and not self.knots

    @property
    def linear(self) -> "Terms":
        """The terms with no splines or pairs: each number, and each level of a category."""
        return Terms(self.count, self.levels, self.shares)

    def owners(self) -> Indices:
        """For each term, its column, or `count` plus the place of its pair."""
        widths = np.ones(self.count, np.intp)
        for place, marks in (self.levels | self.knots).items():
            widths[place] = max(1, len(marks) - 1)
        paired = [self.pair_means[i].size * self.pair_means[j].size for i, j in self.pairs]
        widths = np.concatenate([widths, np.array(paired, np.intp)])
        return np.repeat(np.arange(widths.size), widths)

    def columns_of(self, terms: Indices) -> Indices:
        """The sorted columns that these terms are built from."""
        if self.is_plain:
            return np.unique(terms)
        owners = np.unique(self.owners()[terms])
        pairs = np.array(self.pairs, np.intp).reshape(-1, 2)
        paired = pairs[owners[owners >= self.count] - self.count]
        return np.union1d(owners[owners < self.count], paired)

    def names(self, names: list[str]) -> list[str]:
        """A name for each term, from those of the columns."""
        if self.is_plain:
            return names
        single = [self._names(j, name, self.knots) for j, name in enumerate(names)]
        coarse = {j: self._names(j, names[j], self.pair_knots) for j in self.pair_means}
        coarse = {j: labels[: self.pair_means[j].size] for j, labels in coarse.items()}
        products = [f"{a}:{b}" for i, j in self.pairs for a in coarse[i] for b in coarse[j]]
        return [label for labels in single for label in labels] + products

    def expand(self, values: Any) -> Any:
        """The terms on these rows."""
        if self.is_plain:
            return values
        values = values.tocsc() if sparse.issparse(values) else values
        terms, end = np.empty((values.shape[0], self.owners().size), order="F"), 0
        for block in self._blocks(values):
            terms[:, end : end + block.shape[1]], end = block, end + block.shape[1]
        return terms

    def coarse(self, values: Any, place: int, count: int) -> Floats:
        """The first `count` terms through which a column can take part in pairs, not centred."""
        return self._basis(values, place, self.pair_knots)[:, :count]

    def _blocks(self, values: Any) -> Any:
        for place in range(self.count):
            yield self._basis(values, place, self.knots)
        centred = {
            j: self.coarse(values, j, means.size) - means for j, means in self.pair_means.items()
        }
        for i, j in self.pairs:
            yield (centred[i][:, :, None] * centred[j][:, None]).reshape(values.shape[0], -1)

    def _basis(self, values: Any, place: int, knots: dict[int, Floats]) -> Floats:
        column = column_of(values, place)
        if place in self.levels:
            codes = np.arange(1, max(2, len(self.levels[place])))
            indicators = (column[:, None] == codes).astype(float)
            if (unseen := column == UNSEEN).any():
                indicators[unseen] = self.shares[place][codes]
            return indicators
        return _natural_spline(column, knots[place]) if place in knots else column[:, None]

    def _names(self, place: int, name: str, knots: dict[int, Floats]) -> list[str]:
        if place in self.levels:
            return [f"{name}={level}" for level in self.levels[place][1:]] or [name]
        return [f"{name}@{knot:.4g}" for knot in knots.get(place, ())[1:]] or [name]


def learn_terms(
    dictionary: Any, values: Any, weights: Floats, levels: dict[int, list[str]]
) -> Terms:
    """Place the knots of `dictionary` on these rows."""
    n_rows, count = values.shape
    if isinstance(dictionary, str):
        named = {"linear": None, "additive": Additive(), "pairwise": Pairwise()}
        dictionary = named.get(dictionary, dictionary)
    shares = {
        place: np.bincount(values[:, place].astype(np.intp), weights, max(2, len(each)))
        / weights.sum()
        for place, each in levels.items()
    }
    terms = Terms(count, levels, shares)
    if dictionary is None:
        return terms
    if not isinstance(dictionary, Additive | Pairwise):
        raise ValueError(
            "dictionary must be 'linear', 'additive', 'pairwise', Additive(...) or Pairwise(...), "
            f"got {dictionary!r}."
        )
    for name, knots in vars(dictionary).items():
        most = _PAIRED_LEVELS + 1 if name == "pair_knots" else 100
        if not isinstance(knots, Integral) or not 2 <= int(knots) <= most:
            raise ValueError(f"{name} must be a whole number from 2 to {most}, got {knots!r}.")
    coarse = dictionary.pair_knots if isinstance(dictionary, Pairwise) else 1
    size = count * (dictionary.n_knots - 1) + count * (count - 1) // 2 * (coarse - 1) ** 2
    if size > _MOST_TERMS or size * n_rows > _MOST_ENTRIES:
        raise ValueError(
            f"{dictionary} would make {size:,} terms on {n_rows:,} rows. The limits are "
            f"{_MOST_TERMS:,} terms and {_MOST_ENTRIES:,} entries: use fewer columns or knots."
        )

    values = values.tocsc() if sparse.issparse(values) else values
    for place in range(count):
        if place not in levels:
            column = column_of(values, place)
            terms.knots[place] = _spline_knots(column, weights, dictionary.n_knots)
            if coarse > 1:
                terms.pair_knots[place] = _spline_knots(column, weights, coarse)
        if coarse > 1:
            paired = terms.coarse(values, place, _PAIRED_LEVELS)
            terms.pair_means[place] = weights @ paired / weights.sum()
    return terms


def group_terms(groups: Any, terms: Terms, names: list[str] | None) -> tuple[Indices, list[Any]]:
    """Each term's group number, and each group's label, in order of first appearance.

    `groups` has a label for each column, or maps some columns to labels. A column with no label,
    and each pair of columns, is a group of its own, labelled by its name or position.
    """
    own: list[Any] = list(range(terms.count)) if names is None else list(names)
    pairs = [(own[i], own[j]) for i, j in terms.pairs]
    if groups is None:
        return terms.owners(), own + pairs
    if isinstance(groups, Mapping):
        known = names or numbered_names(terms.count)
        places = column_places(list(groups), known, "The keys of groups must be columns of X")
        given = dict(zip(places, groups.values(), strict=True))
        labels = [given.get(place, column) for place, column in enumerate(own)]
    elif isinstance(groups, str) or not hasattr(groups, "__len__") or len(groups) != terms.count:
        got = f"{len(groups)}" if isinstance(groups, list | tuple | np.ndarray) else repr(groups)
        raise ValueError(f"groups must have a label for each of {terms.count} columns, got {got}.")
    else:
        labels = groups.tolist() if hasattr(groups, "tolist") else list(groups)
    numbers: dict[Any, int] = {}
    try:
        codes = [numbers.setdefault(label, len(numbers)) for label in labels]
    except TypeError:
        raise ValueError(
            "groups must hold a label, such as a number or text, for each column."
        ) from None
    codes += range(len(numbers), len(numbers) + len(pairs))
    plain = [label.item() if isinstance(label, np.generic) else label for label in numbers]
    return np.array(codes, np.intp)[terms.owners()], plain + pairs


def _spline_knots(column: Floats, weights: Floats, count: int) -> Floats:
    """Where ties swallow knots, they are spread over the distinct values instead."""
    knots = quantile_knots(column, weights, count)
    if knots.size == count:
        return knots
    distinct = np.unique(column)
    return quantile_knots(distinct, np.ones(distinct.size), count)


def _natural_spline(column: Floats, knots: Floats) -> Floats:
    """For each knot but the first, the natural spline that is 1 there and 0 at the others."""
    from scipy.interpolate import CubicSpline

    if knots.size == 1:
        return np.zeros((column.size, 1))
    low, width = knots[0], knots[-1] - knots[0]
    spline = CubicSpline((knots - low) / width, np.eye(knots.size)[:, 1:], bc_type="natural")
    return spline(np.clip((column - low) / width, 0.0, 1.0))
