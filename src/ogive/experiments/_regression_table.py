"""Table 1 of Dalalyan, Hebiri, Meziani and Salmon (2013): constant noise of unknown size."""

from functools import partial
from typing import Any

import numpy as np

from ogive._estimator import format_table
from ogive._typing import Floats
from ogive.datasets import RegressionData, make_sparse_regression
from ogive.experiments._result import Result, Row, Step, averaged, column, panels, where
from ogive.heteroscedastic import HeteroscedasticDantzig, SqrtLasso

METHODS = ("ScHeDs", "square-root lasso")
MEASURES = {
    "coef_error": "|beta - beta*|",
    "size_error": "|support size - S|",
    "sigma_error": "10 |sigma - sigma*|",
}
# (T, p, S, sigma): for each method, the published mean of each measure.
PUBLISHED = {
    (100, 100, 2, 1.0): ((0.13, 0.02, 0.53), (0.16, 0.19, 0.56)),
    (100, 100, 5, 1.0): ((0.28, 0.08, 0.76), (0.25, 0.19, 0.66)),
    (200, 100, 5, 0.5): ((0.08, 0.00, 0.20), (0.09, 0.20, 0.22)),
    (200, 100, 5, 1.0): ((0.15, 0.01, 0.40), (0.17, 0.20, 0.42)),
    (200, 500, 8, 0.5): ((0.10, 0.00, 0.23), (0.11, 0.17, 0.24)),
    (200, 500, 8, 1.0): ((0.21, 0.02, 0.50), (0.22, 0.19, 0.46)),
    (200, 1000, 5, 1.0): ((0.15, 0.01, 0.40), (0.17, 0.17, 0.42)),
}
_SETTING = ("T", "p", "S", "sigma")
_TRIALS, _TRIALS_A_STEP, _QUICK_TRIALS = 500, 50, 10
_ROUNDING = 0.005


def steps(quick: bool) -> list[Step]:
    """The independent pieces of work, each of which returns rows of the table."""
    size = _QUICK_TRIALS if quick else _TRIALS_A_STEP
    return [
        Step(_label(setting), partial(_trials, setting, range(start, start + size)))
        for setting in PUBLISHED
        for start in range(0, _QUICK_TRIALS if quick else _TRIALS, size)
    ]


def fit_scheds(data: RegressionData, **options: Any) -> tuple[Floats, float]:
    """Beta and sigma by ScHeDs as the paper sets it: constant noise and no intercept."""
    model = HeteroscedasticDantzig(
        "practice", volatility="constant", mean="ratio", fit_intercept=False, **options
    ).fit(data.X, data.y)
    sigma = 1 / float(model.inverse_scale_coef_[0])
    return model.phi_ * sigma, sigma


def _trials(setting: tuple[int, int, int, float], trials: range) -> list[Row]:
    n, p, sparsity, sigma = setting
    rows = []
    for trial in trials:
        seed = [n, p, sparsity, int(10 * sigma), trial]
        data = make_sparse_regression(n, p, sparsity, sigma=sigma, random_state=seed)
        root = SqrtLasso(fit_intercept=False).fit(data.X, data.y)
        fits = fit_scheds(data), (root.coef_, root.sigma_)
        for method, (coef, noise) in zip(METHODS, fits, strict=True):
            rows.append(
                dict(zip(_SETTING, setting, strict=True))
                | {
                    "method": method,
                    "coef_error": np.linalg.norm(coef - data.coef),
                    "size_error": abs(np.count_nonzero(coef) - sparsity),
                    "sigma_error": 10 * abs(noise - sigma),
                }
            )
    return rows


def report(trials: list[Row]) -> Result:
    """The table, plot and conclusions, from the rows that the steps returned."""
    rows = averaged(trials, list(MEASURES))
    for row in rows:
        published = PUBLISHED[_setting(row)][METHODS.index(row["method"])]
        for name, value in zip(MEASURES, published, strict=True):
            row[f"{name}_published"], row[f"{name}_z"] = value, _standard_errors(row, name, value)

    figure, axes = panels("Our means, with two standard errors, and the published ones", 1, 3, 4.4)
    for ax, (name, label) in zip(axes, MEASURES.items(), strict=True):
        for place, method in enumerate(METHODS):
            own, color = where(rows, method=method), f"C{place}"
            heights = np.arange(len(own)) + 0.3 * place - 0.15
            errors = 2 * column(own, f"{name}_sd") / np.sqrt(column(own, "trials"))
            ax.errorbar(column(own, name), heights, xerr=errors, fmt="o", c=color, label=method)
            theirs = column(own, f"{name}_published")
            ax.plot(theirs, heights, "kx", zorder=3, label="published" if place else None)
        labels = [_label(setting) if ax is axes[0] else "" for setting in PUBLISHED]
        ax.set(xlabel=label, yticks=range(len(labels)), yticklabels=labels)
        ax.invert_yaxis()
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)

    cells = [
        [_label(_setting(row)), row["method"]]
        + [f"{row[name]:.3f} ({row[f'{name}_published']:.2f})" for name in MEASURES]
        for row in rows
    ]
    distances = np.abs([column(rows, f"{name}_z") for name in MEASURES])
    summary = (
        f"{format_table(['setting', 'method', *MEASURES.values()], cells)}\n"
        f"Published means are in brackets. {np.sum(distances <= 2)} of {distances.size} of ours "
        f"are within two standard errors of them; the farthest is {distances.max():.1f} away."
    )
    return Result(rows, figure, summary)


def _standard_errors(row: Row, name: str, published: float) -> float:
    """How far our mean is from every value that rounds to the published one."""
    difference = row[name] - published
    excess = np.sign(difference) * max(abs(difference) - _ROUNDING, 0.0)
    variance = row[f"{name}_sd"] ** 2
    if name == "size_error":  # a count that we never saw still varied for them
        variance = max(variance, published * (1 - published))
    return float(excess and excess / np.sqrt(variance * (1 / row["trials"] + 1 / _TRIALS)))


def _setting(row: Row) -> Any:
    return tuple(row[name] for name in _SETTING)


def _label(setting: tuple[float, ...]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in zip(_SETTING, setting, strict=True))
