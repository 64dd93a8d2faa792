"""The built-in experts, and the table that lists them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ogive.crossfit import Expert
from ogive.tabular._experts._additive import AdditiveSplines
from ogive.tabular._experts._boosting import GradientBoosting
from ogive.tabular._experts._forest import ExtraTrees
from ogive.tabular._experts._kernel import ExactProcess, InducedProcess
from ogive.tabular._experts._leafwise import LeafwiseBoosting
from ogive.tabular._experts._linear import RidgeRegression, SparseLine
from ogive.tabular._experts._monotone import (
    MonotoneBoosting,
    MonotonePairs,
    MonotoneSplines,
)
from ogive.tabular._experts._network import NeuralNetwork
from ogive.tabular._experts._pairwise import PairwiseSplines

SMALL_TABLE = 1_500  # rows, up to which a Gaussian process is exact and no expert is dropped early
_MANY_ROWS = 10_000  # from which trees of any shape are worth their slower predictions


@dataclass(frozen=True)
class Situation:
    """What is known of a table once the first experts have been fitted."""

    n_rows: int
    n_features: int
    is_straight: bool = False

    @property
    def lines_may_win(self) -> bool:
        """With many rows for each feature, a dense line shows how well any line can do."""
        return self.is_straight or 20 * self.n_features > self.n_rows


@dataclass(frozen=True)
class Entry:
    """An expert's place in a fit. `name` is only shown, with `{target}` filled in.

    features : which it sees.
        "all": every one, as it is.
        "smooth", "trees": those screened for such experts, with their long tails drawn in.
        "straight": those of "trees", with their tails left alone.
        "many": as many as are affordable, unscreened.
    target : the "chosen" transform of the outcome, none ("plain"), or the "strongest" one tried.
    order : "first", to show the `Situation`; "later"; or "raced" on one fold before any others.
    readable : whether it is among those of `experts="additive"`.
    takes_line : whether it starts from a line, in "straight" features, where a line fits well.
    """

    name: str
    expert: type[Expert]
    features: Literal["all", "smooth", "trees", "straight", "many"] = "smooth"
    target: Literal["chosen", "plain", "strongest"] = "chosen"
    order: Literal["first", "later", "raced"] = "later"
    readable: bool = False
    when: Callable[[Situation], bool] = lambda situation: True
    most_rows: int | None = None
    takes_line: bool = False


def _small(situation: Situation) -> bool:
    return situation.n_rows <= SMALL_TABLE


def _large(situation: Situation) -> bool:
    return not _small(situation)


def _many(situation: Situation) -> bool:
    return situation.n_rows > _MANY_ROWS


# The first entry also chooses the transform of the outcome.
EXPERTS = [
    Entry("additive", AdditiveSplines, order="first", readable=True, most_rows=40_000),
    Entry("ridge", RidgeRegression, "all", "plain", order="first", readable=True),
    Entry("kernel", ExactProcess, when=_small),
    Entry("kernel", InducedProcess, when=_large),
    Entry(
        "kernel on the {target} scale",
        ExactProcess,
        target="strongest",
        when=lambda s: s.n_rows <= 640,
    ),
    Entry("pairwise", PairwiseSplines, readable=True, most_rows=40_000),
    Entry(
        "sparse linear", SparseLine, "all", "plain", readable=True, when=lambda s: s.lines_may_win
    ),
    Entry("network", NeuralNetwork, order="raced", when=_large),
    Entry(
        "boosted trees",
        GradientBoosting,
        "trees",
        order="raced",
        when=lambda s: not _many(s),
        takes_line=True,
    ),
    Entry(
        "boosted trees",
        LeafwiseBoosting,
        "trees",
        order="raced",
        when=_many,
        most_rows=300_000,
        takes_line=True,
    ),
    Entry("extra trees", ExtraTrees, "trees", order="raced"),
    Entry("extra trees on every column", ExtraTrees, "many", order="raced"),
]

# In their place, where some features must have a monotone effect.
MONOTONE_EXPERTS = [
    replace(EXPERTS[0], expert=MonotoneSplines),
    Entry(
        "additive on the plain scale",
        MonotoneSplines,
        target="plain",
        order="first",
        most_rows=40_000,
    ),
    Entry("pairwise", MonotonePairs, readable=True, most_rows=40_000),
    Entry("boosted trees", MonotoneBoosting, "trees", order="raced"),
]
