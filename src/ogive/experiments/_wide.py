"""CDFMixture's defaults among more and more irrelevant components."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ogive._estimator import format_table
from ogive._typing import Floats, Indices
from ogive.cdf import CDFMixture
from ogive.datasets import make_normal_mixture
from ogive.experiments._result import Result, Row, Step, averaged, band, panels

_MEASURES = ["error", "known_support_error", "true_share", "components"]
# The trials at each d: fewer where each takes long.
_FULL = {10: 10, 100: 10, 1000: 10, 10_000: 5, 100_000: 3, 1_000_000: 2}
_QUICK = {10: 2, 100: 2, 1000: 2}


def steps(quick: bool) -> list[Step]:
    """The independent pieces of work, each of which returns rows of the table."""
    n, trials = (1000, _QUICK) if quick else (4000, _FULL)
    return [
        Step(f"d={d:,}", partial(_trial, n, d, trial), is_small=False)
        for d, count in trials.items()
        for trial in range(count)
    ]


def _trial(n: int, d: int, trial: int) -> list[Row]:
    data = make_normal_mixture(n, d, random_state=[d, trial])
    known = CDFMixture(partial(_only, data.basis, data.support), max_components=None)
    known.fit(data.X, data.y)
    weights = CDFMixture(data.basis).fit(data.X, data.y).weights_
    return [
        {
            "n": n,
            "d": d,
            "error": np.linalg.norm(weights - data.weights),
            "known_support_error": np.linalg.norm(known.weights_ - data.weights[data.support]),
            "true_share": weights[data.support].sum(),
            "components": np.count_nonzero(weights),
        }
    ]


def _only(basis: Callable[..., Any], support: Indices, X: Floats) -> Any:
    return basis(X, components=support)


def report(trials: list[Row]) -> Result:
    """The table, plot and conclusions, from the rows that the steps returned."""
    rows = averaged(trials, _MEASURES)
    figure, (errors,) = panels(f"Five true normals among d, from {rows[0]['n']:,} rows", 1, 1, 6.5)
    band(errors, rows, "d", "error", marker="o", label="CDFMixture")
    band(errors, rows, "d", "known_support_error", linestyle="--", label="told the true five")
    errors.set(xscale="log", xlabel="components, d", ylabel="error in the weights", ylim=(0, None))
    errors.legend(frameon=False)
    names = ["d", "trials", *_MEASURES]
    return Result(rows, figure, format_table(names, [[row[k] for k in names] for row in rows]))
