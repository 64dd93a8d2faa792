"""Nine points of Figure 1 with more trials, beside the means of the authors' own results."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure

from ogive._estimator import format_table
from ogive.experiments._bernoulli_draws import Setting, fixed_trials
from ogive.experiments._bernoulli_fits import errors
from ogive.experiments._result import Result, Row, Step, averaged, column, panels, where

# Means of 30 trials, from the files in github.com/enchainingrealm/SparseContextualCDFRegression.
PUBLISHED = {
    Setting(10_000, 10, 5): {"lasso": 0.134, "ridge": 0.447},
    Setting(100_000, 10, 5): {"lasso": 0.042, "ridge": 0.399},
    Setting(1_000_000, 10, 5): {"lasso": 0.0143, "ridge": 0.305},
    Setting(100_000, 100, 1): {"lasso": 0.092, "ridge": 0.976},
    Setting(100_000, 100, 5): {"lasso": 0.158, "ridge": 0.543},
    Setting(100_000, 100, 30): {"lasso": 0.207, "ridge": 0.239},
    Setting(100_000, 10, 10): {"lasso": 0.046, "ridge": 0.226},
    Setting(100_000, 30, 10): {"lasso": 0.084, "ridge": 0.352},
    Setting(100_000, 100, 10): {"lasso": 0.170, "ridge": 0.408},
}
_PLOTTED = ("lasso", "ridge", "lasso in CDF form", "CDFMixture")
_ESTIMATORS = (
    *_PLOTTED,
    "lasso, projected",
    "lasso in CDF form, projected",
    "least squares",
    "ridge at 1e-05",
    "elastic net",
    "Dantzig selector",
    "simplex",
)


def steps(quick: bool) -> list[Step]:
    """The independent pieces of work, each of which returns rows of the table."""
    return [Step(_label(point), partial(_point, point, 3 if quick else 200)) for point in PUBLISHED]


def _point(point: Setting, trials: int) -> list[Row]:
    return errors(fixed_trials(point, trials), _ESTIMATORS)


def report(trials: list[Row]) -> Result:
    """The table, plot and conclusions, from the rows that the steps returned."""
    rows = averaged(trials, ["error"])
    for row in rows:
        point = Setting(row["n"], row["d"], row["s"])
        row["published"] = PUBLISHED[point].get(row["estimator"], np.nan)

    cells = []
    for point, published in PUBLISHED.items():
        ours = {row["estimator"]: row["error"] for row in where(rows, **point._asdict())}
        beside = [f"{ours[name]:.3f} ({value:.3f})" for name, value in published.items()]
        cells.append([_label(point), *beside, f"{ours['CDFMixture']:.3f}"])
    worst = np.nanmax(np.abs(column(rows, "error") / column(rows, "published") - 1))
    summary = (
        f"{format_table(['setting', 'lasso', 'ridge', 'CDFMixture'], cells)}\n"
        f"The authors' means are in brackets. Ours differ from them by at most {worst:.0%}."
    )
    return Result(rows, _plot(rows), summary)


def _plot(rows: list[Row]) -> Figure:
    figure, (ax,) = panels("Our means, with two standard errors, and the authors'", 1, 1, 8.5)
    figure.set_figheight(6)
    places = np.arange(len(PUBLISHED))
    for place, name in enumerate(_PLOTTED):
        own, heights = where(rows, estimator=name), places + 0.2 * place - 0.3
        reach = 2 * column(own, "error_sd") / np.sqrt(column(own, "trials"))
        ax.errorbar(column(own, "error"), heights, xerr=reach, fmt="o", markersize=5, label=name)
        label = None if place else "published"
        ax.plot(column(own, "published"), heights, "kx", zorder=3, label=label)
    ax.set(xscale="log", xlabel="error in the weights", ylim=(len(places) - 0.5, -0.5))
    ax.set_xlim(0.005, 1.2)
    ax.set_yticks(places, [_label(point) for point in PUBLISHED])
    for edge in places[1:] - 0.5:
        ax.axhline(edge, color="0.9", linewidth=1)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def _label(point: Setting) -> str:
    return f"n={point.n:,}, d={point.d}, s={point.s}"
