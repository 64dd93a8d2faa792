"""ScHeDs by its two solvers, at T = 200, S = 3 and sigma = 0.5, as p grows."""

from functools import partial
from time import perf_counter

import numpy as np

from ogive._estimator import format_table
from ogive.datasets import make_sparse_regression
from ogive.experiments._regression_table import fit_scheds
from ogive.experiments._result import Result, Row, Step, averaged, band, distinct, panels, where

_SOLVERS = {"interior-point": "-", "first-order": "--"}
_MEASURES = {
    "squared_error": "|beta - beta*|^2, as solved",
    "refitted_squared_error": "|beta - beta*|^2, after the refit",
    "milliseconds": "milliseconds to solve",
}


def steps(quick: bool) -> list[Step]:
    """The independent pieces of work, each of which returns rows of the table."""
    widths, trials = ((50, 500), 3) if quick else ((50, 100, 200, 500, 1000, 2000, 5000), 50)
    return [Step(f"p={p:,}", partial(_trials, p, trials)) for p in widths]


def _trials(p: int, trials: int) -> list[Row]:
    rows = []
    for trial in range(trials):
        data = make_sparse_regression(200, p, 3, sigma=0.5, random_state=[p, trial])
        # These come first, so that no timing includes the compiler's.
        refitted = {solver: fit_scheds(data, solver=solver)[0] for solver in _SOLVERS}
        coefs, seconds = {}, {}
        for solver in _SOLVERS:
            start = perf_counter()
            coefs[solver] = fit_scheds(data, solver=solver, refit=False)[0]
            seconds[solver] = perf_counter() - start
        rows += [
            {
                "p": p,
                "solver": solver,
                "squared_error": np.sum((coefs[solver] - data.coef) ** 2),
                "refitted_squared_error": np.sum((refitted[solver] - data.coef) ** 2),
                "milliseconds": 1000 * seconds[solver],
                "difference": np.ptp(list(coefs.values()), axis=0).max(),
            }
            for solver in _SOLVERS
        ]
    return rows


def report(trials: list[Row]) -> Result:
    """The table, plot and conclusions, from the rows that the steps returned."""
    rows = averaged(trials, [*_MEASURES, "difference"])
    widths = distinct(rows, "p")
    figure, axes = panels("ScHeDs by two solvers: means and standard deviations", 1, 3, 4.2)
    for ax, (name, label) in zip(axes, _MEASURES.items(), strict=True):
        for solver, dashes in _SOLVERS.items():
            band(ax, where(rows, solver=solver), "p", name, linestyle=dashes, label=solver)
        ax.set(xscale="log", xlabel="columns, p", ylabel=label, ylim=(0, None))
        ax.set_xticks(widths, map(str, widths))
        ax.minorticks_off()
    axes[-1].legend(frameon=False)
    names = ["p", "solver", *_MEASURES]
    table = format_table(names, [[row[name] for name in names] for row in rows])
    worst = max(trial["difference"] for trial in trials)
    return Result(
        rows, figure, f"{table}\nThe solvers' coefficients differ by at most {worst:.1e}."
    )
