"""Solve a convex problem over very many components, by passes that rule most of them out.

A search with rough integrals finds the few components that matter. The problem is solved exactly
among those. Bounds, and exact integrals where they are too loose, then show that no other component
could improve on that solution; any that could is let in, and the last two steps repeat.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ogive._typing import Floats, Indices
from ogive.cdf._selection._validation import Split
from ogive.cdf._sums._statistics import Statistics
from ogive.cdf._sums._wide import FINEST_CELLS, Residual, WideBasis
from ogive.solvers import Quadratic, Solution, largest, solve_simplex

# The knots in a row: for the first pass over all d, later ones, the pool, and the proof's steps.
_FIRST_CELLS, _PASS_CELLS, _SEARCH_CELLS, _PROOF_CELLS = 3, 5, 10, (10, 32, 128)
_FIRST_CANDIDATES, _CANDIDATES, _SPARE = 64, 96, 8
_SMALLEST_POOL, _RESERVE_SHARE, _FEWEST_ROWS = 600, 1 / 8, 250
_OPPOSED_SHARE = 1 / 25
_SETTLED, _MOST_PASSES = 0.6, 8
_MOST_SEARCH_CELLS, _MARGIN_ROWS, _MARGIN = 20, 100, 1.5


class Condition(NamedTuple):
    """What optimality asks of each component: `low <= integral of (F - H) residual <= high`."""

    residual: Residual
    low: float
    high: float

    @classmethod
    def within(
        cls, limit: float, quadratic: Quadratic, form: str, coef: Floats, pull: float
    ) -> Self:
        """`|U coef - pull * b| <= limit`, for a quadratic of the "cdf" or "survival" form."""
        excess = float(coef.sum() - pull)
        shift = float(quadratic.linear @ coef) - pull * quadratic.constant
        steps = (0.0, excess) if form == "cdf" else (-excess, 0.0)
        return cls(_residual(coef, steps), -limit - shift, limit - shift)

    def at(self, members: Indices) -> Self:
        """The same, with the residual's members renumbered: place k becomes `members[k]`."""
        residual = self.residual._replace(members=members[self.residual.members])
        return self._replace(residual=residual)

    def among(self, indices: Indices) -> Residual:
        """The residual, with its members as places in the sorted `indices`."""
        return self.residual._replace(members=np.searchsorted(indices, self.residual.members))

    def violations(self, products: Floats) -> Floats:
        return np.maximum(self.low - products, products - self.high)


# From some components' sums and a guess: the solution among them, and what it asks of all others.
Problem = Callable[[Statistics, Floats | None], tuple[Solution, list[Condition]]]


def on_simplex(sums: Statistics, start: Floats | None) -> tuple[Solution, list[Condition]]:
    """Least squares on the simplex, as a `Problem`."""
    solution = solve_simplex(sums.quadratic(), start=start)
    return solution, [Condition(_residual(solution.coef), solution.objective, np.inf)]


class Screening:
    """A problem's solution over all d components, which `search` finds and `certify` proves.

    `coef` is (d,). `solution` and `sums` are those of the `members` alone. The members are drawn
    from a pool of some hundreds, and the pool from a reserve of about an eighth of all d.
    """

    def __init__(self, basis: WideBasis, problem: Problem, after: "Screening | None" = None):
        """Start among an even spread of the components, or from an earlier search."""
        self._whole = basis
        self._basis = basis = basis.pooled()
        self._problem = problem
        self._pool, self._in_pool = self._reserve = np.empty(0, np.intp), basis
        self.coef = np.zeros(basis.width)
        if after is None:
            self._set_pool(np.arange(0, basis.width, max(basis.width // _FIRST_CANDIDATES, 1)))
            members, self._near = self._pool, Residual(self._pool, np.ones(self._pool.size))
        else:
            self._pool, self._in_pool, self._near = after._pool, after._in_pool, after._near
            members, self.coef = after.members, after.coef
        self._is_warm = after is not None
        # The cells in use for all d, the reserve and the pool. They double where they are too few.
        self._cells = {"all": _PASS_CELLS, "reserve": _PASS_CELLS, "pool": _SEARCH_CELLS}
        self._cells |= after._cells if after else {}
        self._solve(members, self._cells["pool"])
        self._ranked = self._shortlist = self._used

    def search(self) -> Self:
        """Rank all d components and improve among the best, until that changes little.

        A first ranking, far from the solution, needs only some of the rows.
        """
        everything, rows = np.arange(self._basis.width), len(self._basis.outcomes)
        if self._is_warm:
            self._improve(self._pool_estimates())
        elif self.coef.any():
            few = self._basis.thinned(max(rows // 4, _FEWEST_ROWS))
            self._set_reserve(self._estimates(few, everything, _FIRST_CELLS)[0])
            self._draw_from_reserve()
        for _ in range(_MOST_PASSES):
            before = self.coef
            estimates = self._ranking("all", self._basis, everything, self._reserve_size)
            self._last_pass = estimates[0]
            if not before.any():
                self._draw(everything, estimates)
            else:
                self._draw(*self._set_reserve(estimates))
                self._draw_from_reserve()
            if np.abs(self.coef - before).sum() <= _SETTLED * np.abs(before).sum():
                break
        return self

    def refine(self) -> Self:
        """Solve exactly among the components that the search found, with no proof."""
        self._solve(self._shortlist, None)
        return self

    def certify(self, name: str) -> Self:
        """Make the solution exact, and optimal among all d. `name` is for a solver's failure."""
        members = self._finalists()
        kept, suspects, is_complete = self._used, None, False
        while True:
            before = [condition.residual.members for condition in self._conditions]
            self._solve(members, None).certified(name)
            after = [condition.residual.members for condition in self._conditions]
            if suspects is None or not all(map(np.array_equal, before, after)):
                suspects = self._suspects()
                is_complete = all(each.size <= self._quota for each in suspects)
            elif is_complete:
                return self
            else:  # the bounds were too loose to rank the suspects
                for n_cells in [None] if self._in_pool.is_quick else [FINEST_CELLS, None]:
                    pairs = zip(self._conditions, suspects, strict=True)
                    suspects = [self._sift(condition, each, n_cells) for condition, each in pairs]
                is_complete = True
            admitted = np.concatenate([each[: self._quota] for each in suspects])
            if not admitted.size:
                return self
            kept = np.union1d(kept, self._used)
            # Near misses come too: they are the likeliest cause of another round.
            members = np.unique(np.concatenate([kept, admitted, self._shortlist]))
            if not np.isin(members, self._pool).all():
                self._set_pool(np.union1d(self._pool, members))

    def rivals(self, splits: list[Split], count: int, opposed: int = 0) -> list[Indices]:
        """For each fold: the support, and the `count` others that its training rows favour most.

        The `opposed` that they favour least come too, since those would take negative coefficients.
        """
        if opposed:
            # Far more than a fold takes, or its test rows would have helped to choose them.
            size = max(self._pool_size, int(_OPPOSED_SHARE * self._basis.width))
            self._set_pool(np.union1d(self._pool, largest(-self._last_pass, size)))
        chosen: list[Indices] = []
        estimates: dict[int, list[Floats]] = {}
        residuals = [condition.among(self._pool) for condition in self._conditions]
        for split in splits:
            basis, key = self._pool_for(split), id(split.sums)
            if key not in estimates:
                estimates[key] = [basis.bounds(each, _SEARCH_CELLS)[0] for each in residuals]
            pairs = zip(self._conditions, basis.shares(split.train) @ estimates[key], strict=True)
            favour = [condition.violations(products) for condition, products in pairs]
            others = largest(-favour[0], opposed)
            for each in favour:
                each[np.isin(self._pool, self._used)] = -np.inf
            others = np.append(others, self._worst(favour, count))
            chosen.append(np.union1d(self._used, self._pool[others]))
        return chosen

    def narrow(self, splits: list[Split], kept: Indices) -> tuple[Statistics, list[Split]]:
        """Rough sums of the `kept` components, which are from the pool, and their folds."""
        whole = Split(self._whole, np.empty(0), np.empty(0))
        bases = {id(split.sums): self._pool_for(split) for split in [whole, *splits]}
        near = self._near._replace(members=np.searchsorted(kept, self._near.members))
        places = np.searchsorted(self._pool, kept)
        sums = {key: basis.select(places).rough(near) for key, basis in bases.items()}
        folds = [split._replace(sums=sums[id(split.sums)]) for split in splits]
        return sums[id(self._whole)], folds

    def nearest(self, count: int) -> Indices:
        """The support, and the `count` others that came closest to joining it in the search."""
        return np.union1d(self._used, self._ranked[: self._used.size + count])

    def exact(self, indices: Indices) -> Statistics:
        """Exact sums of some components, for all rows as one group."""
        if np.isin(indices, self.members).all():
            return self.sums.select(np.searchsorted(self.members, indices))
        return self._select(indices).exact()

    def _select(self, indices: Indices) -> WideBasis:
        """Some components, from the pool or the reserve if that saves evaluating the basis."""
        for held, basis in [(self._pool, self._in_pool), self._reserve]:
            if np.isin(indices, held).all():
                return basis.select(np.searchsorted(held, indices))
        return self._basis.select(indices)

    @property
    def _used(self) -> Indices:
        """The components that any condition rests on."""
        return np.unique(np.concatenate([each.residual.members for each in self._conditions]))

    @property
    def _quota(self) -> int:
        return max(_CANDIDATES, self._used.size)

    @property
    def _pool_size(self) -> int:
        return max(_SMALLEST_POOL, 4 * self.members.size)

    @property
    def _reserve_size(self) -> int:
        return max(int(_RESERVE_SHARE * self._basis.width), 2 * self._pool_size)

    def _set_pool(self, indices: Indices) -> None:
        self._pool, self._in_pool = indices, self._select(indices)

    def _set_reserve(self, estimates: list[Floats]) -> tuple[Indices, list[Floats]]:
        """Set aside the worst violators among all d, and return them with their estimates."""
        indices = np.union1d(self.members, self._worst(estimates, self._reserve_size))
        self._reserve = indices, self._basis.select(indices)
        return indices, [each[indices] for each in estimates]

    def _draw_from_reserve(self) -> None:
        indices, basis = self._reserve
        self._draw(indices, self._ranking("reserve", basis, indices, self._pool_size))

    def _draw(self, indices: Indices, estimates: list[Floats]) -> None:
        """Make a pool of the worst violators among `indices`, and improve within it."""
        self._set_pool(np.union1d(self.members, indices[self._worst(estimates, self._pool_size)]))
        places = np.searchsorted(indices, self._pool)
        self._improve([each[places] for each in estimates])

    def _pool_for(self, split: Split) -> WideBasis:
        """The pool, with its rows grouped as this fold needs them."""
        assert isinstance(split.sums, WideBasis)
        return WideBasis.of(
            self._in_pool.components, split.sums.outcomes, split.sums.measure, split.sums.n_jobs
        )

    def _solve(self, members: Indices, n_cells: int | None) -> Solution:
        """Solve among these, with rough integrals on so many cells, or else exact ones."""
        self.members = members = np.union1d(members, self._near.members) if n_cells else members
        few = self._select(members)
        near = self._near._replace(members=np.searchsorted(members, self._near.members))
        self.sums = few.rough(near, n_cells) if n_cells else few.exact()
        start = self.coef[members] if self.coef[members].any() else None
        self.solution, conditions = self._problem(self.sums, start)
        self._conditions = [condition.at(members) for condition in conditions]
        self.coef = np.zeros(self._basis.width)
        self.coef[members] = self.solution.coef
        self._near = self._conditions[0].residual
        return self.solution

    def _estimates(
        self, basis: WideBasis, indices: Indices, n_cells: int
    ) -> tuple[list[Floats], list[float]]:
        """For each condition, how far the components at `indices` break it, and the noise in that.

        The members are among them, and their own sums show how far off the estimates are.
        """
        estimates, noise, places = [], [], np.searchsorted(indices, self.members)
        for each in self._conditions:
            products = basis.bounds(each.among(indices), n_cells)[0, 0] / basis.weight
            misses = products[places] - each.among(self.members).products(self.sums)
            estimates.append(each.violations(products - misses.mean()))
            noise.append(float(misses.std()))
        return estimates, noise

    def _ranking(self, tier: str, basis: WideBasis, indices: Indices, kept: int) -> list[Floats]:
        """Estimates that are close enough to choose the worst `kept` by.

        If noise could hide a component that ought to lead, the `tier` has twice the cells from now.
        """
        while True:
            estimates, noise = self._estimates(basis, indices, self._cells[tier])
            is_close = all(map(partial(_is_ranked, kept), estimates, noise))
            if is_close or self._cells[tier] >= _MOST_SEARCH_CELLS:
                return estimates
            self._cells[tier] *= 2

    def _pool_estimates(self) -> list[Floats]:
        return self._ranking("pool", self._in_pool, self._pool, self._used.size + self._quota // 2)

    def _worst(self, estimates: list[Floats], count: int) -> Indices:
        """The places of the `count` worst violations of each condition, the worst first."""
        return np.stack([largest(each, count) for each in estimates], axis=1).ravel()

    def _improve(self, estimates: list[Floats]) -> None:
        """Solve among the pool's worst violators until it has no new ones."""
        seen = self.members
        while True:
            self._ranked = self._pool[self._worst(estimates, self._pool.size)]
            count = len(estimates) * (self._used.size * 9 // 8 + _SPARE)
            self._shortlist = np.union1d(self._used, self._ranked[:count])
            if np.isin(self._shortlist, seen).all():
                return
            violators = sum(int((each > 0).sum()) for each in estimates)
            count += min(self._quota, max(violators, self._quota // 4))
            self._solve(np.union1d(self._used, self._ranked[:count]), self._cells["pool"])
            seen = np.union1d(seen, self.members)
            estimates = self._pool_estimates()

    def _finalists(self) -> Indices:
        """Solve more closely among the nearest rivals, and list those that need exact integrals.

        Those are the shortlist, and the rivals that even the closest bounds would not clear, at the
        cost of another round. A bound is a sum over the rows, so a few of them show its size.
        """
        rivals = self.nearest(self._quota)
        if self._select(rivals).is_quick:
            return self._shortlist
        self._solve(rivals, _MOST_SEARCH_CELLS)
        few, members = self._select(self.members).thinned(_MARGIN_ROWS), self.members
        found, misses = [self._used], []
        for each in self._conditions:
            residual = each.among(members)
            errors = few.bounds(residual, _PROOF_CELLS[-1])[1, 0] / few.weight
            misses.append(each.violations(residual.products(self.sums)))
            found.append(members[misses[-1] + _MARGIN * errors > 0])
        self._shortlist = np.union1d(
            self._used, members[self._worst(misses, self._used.size + _SPARE)]
        )
        return np.union1d(self._shortlist, np.concatenate(found))

    def _suspects(self) -> list[Indices]:
        """For each condition, the outsiders that may break it, the likeliest first."""
        outsiders = np.setdiff1d(np.arange(self._basis.width), self.members)
        found = []
        for condition in self._conditions:
            suspects = outsiders
            for n_cells in _PROOF_CELLS:
                # A closed form costs about as much for each member as a bound does for each knot.
                is_exact = n_cells > condition.residual.members.size and self._in_pool.is_quick
                suspects = self._sift(condition, suspects, None if is_exact else n_cells)
                if is_exact:
                    break
            found.append(suspects)
        return found

    def _sift(self, condition: Condition, suspects: Indices, n_cells: int | None) -> Indices:
        """The suspects that bounds on so many cells cannot clear, or else exact integrals."""
        if not suspects.size:
            return suspects
        indices = np.union1d(suspects, condition.residual.members)
        if 2 * indices.size > self._basis.width and n_cells is not None:
            basis, indices = self._basis, np.arange(self._basis.width)
        else:
            basis = self._select(indices)
            self._reserve = indices, basis  # the next step takes some of these
        residual = condition.among(indices)
        if n_cells is None:
            products, errors = basis.products(residual)[0], np.zeros(indices.size)
        else:
            products, errors = basis.bounds(residual, n_cells)[:, 0]
        places = np.searchsorted(indices, suspects)
        products, errors = products[places] / basis.weight, errors[places] / basis.weight
        violations = condition.violations(products)
        is_clear = products - errors >= condition.low
        if condition.high < np.inf:
            is_clear &= products + 2 * errors <= condition.high
        return suspects[~is_clear][largest(violations[~is_clear], suspects.size)]


def widen(split: Split, members: Indices, condition: Condition) -> tuple[Indices, Split]:
    """A fold's members, with those of all d that its training rows want next; and their rough sums.

    `condition` is that of the fold's solution among the `members`.
    """
    assert isinstance(split.sums, WideBasis)
    condition, training = condition.at(members), split.sums.pooled(split.train)
    products = training.bounds(condition.residual, _SEARCH_CELLS)[0, 0] / training.weight
    violations = condition.violations(products)
    violations[members] = -np.inf
    count = _CANDIDATES + condition.residual.members.size
    members = np.union1d(members, largest(violations, count))
    return members, split._replace(sums=split.sums.select(members).rough(condition.among(members)))


def _is_ranked(kept: int, violations: Floats, noise: float) -> bool:
    """Whether noise hides no leading violator among those past the worst `kept`."""
    if kept >= violations.size:
        return True
    leading, last = -np.partition(-violations, [kept // 16, kept])[[kept // 16, kept]]
    return bool(last + 2 * noise <= max(leading, 0.0))


def _residual(coef: Floats, steps: tuple[float, float] = (0.0, 0.0)) -> Residual:
    """If every coefficient is 0 one member stays, so that there is something to place cells by."""
    members = np.flatnonzero(coef) if coef.any() else np.zeros(1, np.intp)
    return Residual(members, coef[members], steps)
