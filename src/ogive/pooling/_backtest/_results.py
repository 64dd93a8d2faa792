"""What a backtest found: each method's scores, with intervals from a block bootstrap."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ogive._estimator import Summary, format_table
from ogive._messages import counted
from ogive._typing import Floats, Indices, Mask
from ogive.columns import NO_ZONE
from ogive.metrics import weighted_interval_score
from ogive.pooling._data._forecasts import Forecasts
from ogive.pooling._hub._quantile_table import long_table
from ogive.pooling._learning._constants import CORRECTED
from ogive.pooling._learning._record import relative_skill

POOL = "trained pool"
EQUAL_POOL = "equal pool"
EQUAL_MEDIAN = "equal median"
TOP_TEN = "top-ten pool"

_RESAMPLES = 2000
_FEWEST_BLOCKS = 3

Interval = tuple[float, float]


@dataclass(frozen=True)
class Score:
    """One method's means over the scored rows. Intervals are 95%, and NaN with too few rounds.

    `relative` is `wis` over the reference's or, with no reference, over the equal pool's.
    """

    wis: float
    relative: float
    relative_interval: Interval
    coverage_50: float
    coverage_50_interval: Interval
    coverage_95: float
    coverage_95_interval: Interval


@dataclass(frozen=True)
class MemberScore:
    """One member's mean `wis` on the `n_tasks` scored tasks that it forecast.

    `relative_skill` compares it with every other member on the tasks that the two share, so that
    easy tasks give no edge. It is scaled to 1 for the backtest's baseline.
    """

    wis: float
    relative_skill: float
    n_tasks: int


class BlockBootstrap:
    """A circular block bootstrap of rounds. All the rows of a round stay together."""

    def __init__(self, rounds: Indices, overlap: int, random_state: int | None) -> None:
        self._round = np.unique(rounds, return_inverse=True)[1]
        n_rounds = int(self._round.max()) + 1
        # Rounds that forecast the same dates share their errors, so a block spans them.
        self.block = max(overlap, round(n_rounds ** (1 / 3)))
        self._counts = None
        if n_rounds >= _FEWEST_BLOCKS * self.block and n_rounds > 5:
            random = np.random.default_rng(random_state)
            starts = random.integers(n_rounds, size=(_RESAMPLES, -(-n_rounds // self.block), 1))
            drawn = ((starts + np.arange(self.block)) % n_rounds).reshape(_RESAMPLES, -1)
            counts = [np.bincount(each[:n_rounds], minlength=n_rounds) for each in drawn]
            self._counts = np.array(counts, float)

    def ratio(self, above: Floats, below: Floats) -> tuple[float, Interval]:
        """The sum of `above` over the sum of `below`, with its interval."""
        sums = np.array([np.bincount(self._round, each) for each in (above, below)]).T
        whole = float(divide(*sums.sum(axis=0)))
        if self._counts is None:
            return whole, (np.nan, np.nan)
        low, high = np.quantile(divide(*(self._counts @ sums).T), [0.025, 0.975], method="nearest")
        return whole, (float(low), float(high))


def divide(above: Floats, below: Floats) -> Floats:
    """A ratio of scores, in which two perfect forecasts tie."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(above == below, 1.0, np.divide(above, below))


def verdict(wis: dict[str, Floats], bootstrap: BlockBootstrap, n_trained: int) -> str:
    """Whether learning the weights beat the better of the two ensembles that learn nothing."""
    if not n_trained:
        return "Nothing was learnt: no outcome had been published in time for any scored round."
    rivals = [name for name in (EQUAL_POOL, EQUAL_MEDIAN) if name in wis]
    rival = min(rivals, key=lambda name: wis[name].sum())
    ratio, (low, high) = bootstrap.ratio(wis[POOL], wis[rival])
    fact = f"the trained pool's WIS is {ratio:.3f} of the {rival}'s"
    fact += _bracketed(low, high)
    if ratio >= 1 - 1e-9:
        return f"Training did not help: {fact}."
    if high < 1:
        return f"Training helped: {fact}."
    return f"Training did not clearly help: {fact}, which could be chance."


def _bracketed(low: float, high: float) -> str:
    return " (too few rounds for an interval)" if np.isnan(low) else f" ({low:.3f} to {high:.3f})"


def scored_levels(grid: Floats, levels: Floats) -> Mask:
    """Which of `grid` the WIS scores. Some hubs also ask for a minimum and a maximum."""
    return np.isin(grid, levels) & (grid > 0) & (grid < 1)


def member_scores(
    models: list[str], wis: Floats, present: Mask, baseline: Floats
) -> dict[str, MemberScore]:
    """The members' scores, best first, from their WIS on the scored tasks and the baseline's."""
    skill = relative_skill(np.c_[wis, baseline], np.c_[present, np.ones(len(wis))])
    skill, counts = np.nan_to_num(skill[:-1] / skill[-1], nan=1.0), present.sum(axis=0)
    return {
        models[j]: MemberScore(float(wis[:, j].sum() / counts[j]), float(skill[j]), int(counts[j]))
        for j in np.argsort(skill, kind="stable")
        if counts[j]
    }


def best_member(members: dict[str, MemberScore]) -> str:
    """The most skilled of the given members that forecast at least half as much as any other."""
    counts = {name: each.n_tasks for name, each in members.items() if name != CORRECTED}
    return next(name for name, count in counts.items() if 2 * count >= max(counts.values()))


@dataclass(frozen=True, repr=False)
class Backtest:
    """The result of `backtest`. Print it for the scores and the verdict.

    `scores` maps each method to its `Score` on the tasks marked in `scored`. `weights` is (rounds,
    members), for `rounds` and `forecasts.models`, with NaN where a member took no part.
    `quantiles` maps each method to its (n, k) quantiles at `grid`, for the tasks of `forecasts`,
    whose outcomes are `y`; `wis` maps it to its score on each scored task. `members` maps each
    member to its `MemberScore`, best first, and `against_best` compares the pool with the best.
    """

    forecasts: Forecasts
    y: Floats
    scored: Mask
    grid: Floats
    levels: Floats
    quantiles: dict[str, Floats]
    wis: dict[str, Floats]
    scores: dict[str, Score]
    baseline: str
    rounds: np.ndarray
    weights: Floats
    block: int
    verdict: str
    notes: list[str]
    members: dict[str, MemberScore] = field(default_factory=dict)
    against_best: str = ""

    @classmethod
    def from_quantiles(
        cls,
        forecasts: Forecasts,
        y: Floats,
        grid: Floats,
        quantiles: dict[str, Floats],
        *,
        reference: str | None,
        levels: Floats,
        member_wis: Floats,
        weights: Floats,
        n_known: Indices,
        overlap: int,
        random_state: int | None,
        notes: list[str],
    ) -> "Backtest":
        """Score every method on the tasks that have an outcome and the reference's forecast."""
        baseline = reference or EQUAL_POOL
        covered = ~np.isnan(quantiles[baseline][:, 0])
        scored = covered & ~np.isnan(y)
        if not scored.any():
            also = f" and a forecast by {reference!r}" if reference else ""
            raise ValueError(f"Nothing can be scored: no task has an observation{also}.")
        for rows, why in (
            (np.isnan(y), "observation"),
            (~covered & ~np.isnan(y), "reference forecast"),
        ):
            if rows.any():
                notes.append(
                    f"Pooled but did not score {counted(rows.sum(), 'task')} with no {why}."
                )
        _, first, rounds = np.unique(
            forecasts.round_times(), return_index=True, return_inverse=True
        )
        bootstrap = BlockBootstrap(rounds[scored], overlap, random_state)
        outcome, ones = y[scored], np.ones(scored.sum())
        asked = scored_levels(grid, levels)
        wis = {
            name: weighted_interval_score(outcome, each[scored][:, asked], grid[asked])
            for name, each in quantiles.items()
        }

        def coverage(name: str, ends: list[float]) -> tuple[float, Interval]:
            low, high = quantiles[name][scored][:, np.searchsorted(grid, ends)].T
            return bootstrap.ratio(1.0 * ((low <= outcome) & (outcome <= high)), ones)

        scores = {
            name: Score(
                float(wis[name].mean()),
                *bootstrap.ratio(wis[name], wis[baseline]),
                *coverage(name, [0.25, 0.75]),
                *coverage(name, [0.025, 0.975]),
            )
            for name in quantiles
        }
        member_wis, present = member_wis[scored], forecasts.present[scored]
        members = member_scores(forecasts.models, member_wis, present, wis[baseline])
        column = forecasts.models.index(best := best_member(members))
        ratio, ends = bootstrap.ratio(wis[POOL] * present[:, column], member_wis[:, column])
        against_best = (
            f"The best member in hindsight is {best}. On its tasks, the trained pool's WIS is "
            f"{ratio:.3f} of its own{_bracketed(*ends)}."
        )
        return cls(
            *(forecasts, y, scored, grid, levels, quantiles, wis, scores, baseline),
            rounds=forecasts.round_labels[first].array(),
            weights=weights,
            block=bootstrap.block,
            verdict=verdict(wis, bootstrap, n_known[rounds[scored]].max()),
            notes=notes,
            members=members,
            against_best=against_best,
        )

    def pooled(self, model_id: str = "ogive-pool") -> dict[str, np.ndarray]:
        """The trained pool's forecasts of every round, as a long table."""
        values = self.quantiles[POOL][:, np.isin(self.grid, self.levels)]
        columns = long_table(self.forecasts, self.levels, values)
        return {"model_id": np.full(values.size, model_id, dtype=object)} | columns

    def relative_by(
        self, column: str, most: int | None = None
    ) -> tuple[list[str], dict[str, Floats]]:
        """A task column's values, and each method's relative WIS at each of them.

        Beyond `most` values, neighbours are scored together and named after the first.
        """
        if column not in self.forecasts.tasks:
            raise ValueError(
                f"There is no task column {column!r}: see {list(self.forecasts.tasks)}."
            )
        labels = self.forecasts.tasks[column][self.scored].in_zone(NO_ZONE)
        names = labels.used()
        step = -(-len(names) // (most or len(names)))
        codes = np.unique(labels.codes, return_inverse=True)[1] // step
        sums = {name: np.bincount(codes, each).astype(float) for name, each in self.wis.items()}
        return names[::step], {name: divide(sums[name], sums[self.baseline]) for name in sums}

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The scores as text: a header, and one row for each method."""
        rows = [
            [
                name,
                _as_score(score.wis),
                _with_interval(
                    score.relative, score.relative_interval, ".3f", name != self.baseline
                ),
                _with_interval(
                    100 * score.coverage_50, np.multiply(100, score.coverage_50_interval)
                ),
                _with_interval(
                    100 * score.coverage_95, np.multiply(100, score.coverage_95_interval)
                ),
            ]
            for name, score in self.scores.items()
        ]
        return ["method", "WIS", "relative WIS", "50% coverage", "95% coverage"], rows

    def member_table(self) -> tuple[list[str], list[list[str]]]:
        """The members' scores as text, best first: a header, and one row for each."""
        weights = dict(zip(self.forecasts.models, np.nan_to_num(self.weights).mean(0), strict=True))
        rows = [
            [
                name,
                f"{each.n_tasks:,}",
                _as_score(each.wis),
                f"{each.relative_skill:.3f}",
                f"{weights[name]:.3f}",
            ]
            for name, each in self.members.items()
        ]
        return ["member", "tasks", "WIS", "relative skill", "mean weight"], rows

    def scope(self) -> str:
        """What was scored, in a sentence or two."""
        n_rounds = len(np.unique(self.forecasts.round_times()[self.scored]))
        text = (
            f"{counted(self.scored.sum(), 'task')} scored in {counted(n_rounds, 'round')}, with "
            f"{counted(len(self.forecasts.models), 'member')}. WIS is relative to "
            f"{'the ' * (self.baseline == EQUAL_POOL)}{self.baseline}."
        )
        if np.isnan(self.scores[POOL].relative_interval[0]):
            return text
        blocks = f"blocks of {counted(self.block, 'round')}"
        return f"{text}\nIn brackets: 95% intervals from resampling {blocks}."

    def summary(self) -> Summary:
        """The methods' and the members' scores, and the verdict."""
        tables = (format_table(*each) for each in (self.table(), self.member_table()))
        return Summary("\n\n".join([self.scope(), *tables, f"{self.against_best}\n{self.verdict}"]))

    def __repr__(self) -> str:
        return str(self.summary())


def _as_score(wis: float) -> str:
    return f"{wis:,.2f}" if 10 <= wis < 1e9 else f"{wis:#.4g}"


def _with_interval(value: float, interval: Any, style: str = ".1f", shown: bool = True) -> str:
    if np.isnan(interval[0]) or not shown:
        return f"{value:{style}}"
    return f"{value:{style}} [{interval[0]:{style}}, {interval[1]:{style}}]"
