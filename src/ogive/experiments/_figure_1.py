"""Figure 1 of "Sparse Contextual CDF Regression", with more estimators."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ogive._estimator import format_table
from ogive.experiments._bernoulli_draws import Setting, fixed_trials
from ogive.experiments._bernoulli_fits import FIXED_RIDGES, errors
from ogive.experiments._result import Result, Row, Step, averaged, band, exponent, panels, where

_COMPARED = ("ridge", "lasso", "lasso in CDF form", "elastic net", "Dantzig selector", "CDFMixture")
_AXES = {"n": "rows, n", "s": "true components, s", "d": "components, d"}


def sweeps(quick: bool) -> dict[str, list[Setting]]:
    """The points along each of n, s and d."""
    sizes = np.geomspace(1e4, 1e5 if quick else 1e6, 5 if quick else 100).round().astype(int)
    return {
        "n": [Setting(n, 10, 5) for n in sizes.tolist()],
        "s": [Setting(100_000, 100, s) for s in ((1, 10, 30) if quick else range(1, 31))],
        "d": [Setting(100_000, d, 10) for d in ((10, 30, 100) if quick else range(10, 101))],
    }


def trial_count(quick: bool) -> int:
    return 3 if quick else 30


def estimators(sweep: str) -> tuple[str, ...]:
    return (*_COMPARED, *FIXED_RIDGES) if sweep == "n" else _COMPARED


def steps(quick: bool) -> list[Step]:
    """The independent pieces of work, each of which returns rows of the table."""
    return [
        Step(
            f"{sweep}={getattr(point, sweep):,}", partial(_point, sweep, point, trial_count(quick))
        )
        for sweep, points in sweeps(quick).items()
        for point in points
    ]


def _point(sweep: str, point: Setting, trials: int) -> list[Row]:
    return errors(fixed_trials(point, trials), estimators(sweep), sweep=sweep)


def report(trials: list[Row], design: str = "fixed") -> Result:
    """The table, plot and conclusions, from the rows that the steps returned."""
    rows = averaged(trials, ["error"])
    cells = [
        [name, *(round(exponent(where(rows, sweep=x, estimator=name), x), 2) for x in _AXES)]
        for name in _COMPARED
    ]
    table = format_table(["estimator", *_AXES], cells)
    summary = f"The mean error grows as these powers of n, s and d:\n{table}"
    return Result(rows, _plot(rows, design), summary)


def _plot(rows: list[Row], design: str) -> Figure:
    title = f"The Bernoulli {design} design: means and standard deviations"
    figure, axes = panels(f"{title} of {rows[0]['trials']} trials", 2, 2, 5.6)
    styles: dict[str, Row] = {name: {"color": f"C{k}"} for k, name in enumerate(estimators("n"))}
    # Other estimators often coincide with the lasso, and would hide it.
    styles["lasso"] = {"color": "black", "linestyle": "--", "zorder": 3}
    layout = [
        ("(a) d = 10, s = 5", "n", _COMPARED),
        ("(b) the same, with ridge at fixed penalties", "n", ("lasso", *FIXED_RIDGES)),
        ("(c) n = 100,000, d = 100", "s", _COMPARED),
        ("(d) n = 100,000, s = 10", "d", _COMPARED),
    ]
    for ax, (heading, sweep, names) in zip(axes, layout, strict=True):
        for name in names:
            own = where(rows, sweep=sweep, estimator=name)
            band(ax, own, sweep, "error", label=name, **styles[name])
        ax.set(title=heading, xlabel=_AXES[sweep], ylabel="error in the weights")
        if sweep == "n":
            ax.set(xscale="log", yscale="log")
            ax.legend(frameon=False, fontsize="small", loc="lower left")
        else:
            ax.set_ylim(bottom=0)
    return figure
