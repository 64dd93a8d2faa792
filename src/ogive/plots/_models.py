"""What a fitted model is made of."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ogive._checks import one_of
from ogive._estimator import CVCurve, Path
from ogive.plots._style import (
    ACCENT,
    INK,
    MAIN,
    MUTED,
    legend_above,
    literal,
    prepared,
    shorten_dates,
    with_others,
)

_MOST_BARS = 15
_MOST_LABELS = 20
_MOST_NAMED_PATHS = 8


def weights(model: Any, *, ax: Axes | None = None) -> Axes:
    """A bar for each component that has weight, the heaviest first. Beyond 15 they share one.

    `model` is a fitted mixture or pool, or a mapping from names to weights.

    >>> from matplotlib.figure import Figure
    >>> ax = weights({"trees": 0.3, "splines": 0.7, "kernel": 0.0}, ax=Figure().subplots())
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['splines', 'trees']
    """
    given = model if isinstance(model, Mapping) else _fitted(model, "weights_")
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = list(zip(_fitted(model, "component_names_"), given, strict=True))
    bars = sorted((pair for pair in pairs if pair[1]), key=lambda pair: -pair[1])
    bars = with_others(bars, _MOST_BARS)
    ax = prepared(ax, "weight")
    drawn = ax.barh(range(len(bars)), [weight for _, weight in bars], 0.7, color=MAIN)
    ax.bar_label(drawn, fmt="{:.1%}", padding=3, fontsize="small")
    ax.set_yticks(range(len(bars)), [literal(name) for name, _ in bars])
    ax.xaxis.set_major_formatter(lambda weight, _: f"{100 * weight:g}%")
    ax.margins(x=0.15)
    ax.set_ylim(len(bars) - 0.4, -0.6)
    return ax


def weights_height(model: Any) -> float:
    """How many inches of height `weights(model)` needs."""
    return 0.8 + 0.27 * min(int(np.count_nonzero(model.weights_)), _MOST_BARS)


def effects(
    model: Any,
    column: Any,
    *,
    on: str = "centre",
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The partial dependence of the prediction's "centre" or its "spread" on one column.

    `model` is a fitted `DistributionRegressor`, or what its `effects()` returned. Labels are
    ordered by their centre, and of more than 20 the lowest and highest ten are shown.
    `limits` fixes the range of the centre or spread, so that several columns can be compared.
    """
    table = model if isinstance(model, Mapping) else _fitted(model, "effects")()
    if column not in table:
        known = ", ".join(map(repr, list(table)[:_MOST_BARS]))
        raise ValueError(f"There is no effect of {column!r}. There are effects of {known}.")
    values = np.asarray(table[column].values)
    heights = getattr(table[column], one_of(on, ("centre", "spread"), "on"))
    color = MAIN if on == "centre" else ACCENT
    if _has_labels(table[column]):
        order, name = np.argsort(table[column].centre, kind="stable"), literal(column)
        if len(order) > _MOST_LABELS:
            order = np.r_[order[: _MOST_LABELS // 2], order[-_MOST_LABELS // 2 :]]
            name += ", lowest and highest"
        ax = prepared(ax, on, name)
        ax.plot(heights[order], range(len(order)), "o", color=color)
        ax.set_yticks(range(len(order)), [literal(value, 24) for value in values[order]])
        ax.set_ylim(-0.5, len(order) - 0.5)
        ax.grid(axis="y", color="#e6e6e6")
        ax.locator_params(axis="x", nbins=3)
        if limits is not None:
            ax.set_xlim(limits)
        return ax
    ax = prepared(ax, literal(column), on)
    ax.plot(values, heights, "o-", color=color, markersize=3)
    if values.dtype.kind == "M":
        shorten_dates(ax)
    else:
        ax.locator_params(axis="x", nbins=5)
    if limits is not None:
        ax.set_ylim(limits)
    return ax


def effects_height(effect: Any) -> float:
    """How many inches of height `effects` needs for this entry of a model's `effects()`."""
    n_labels = min(len(effect.values), _MOST_LABELS) if _has_labels(effect) else 0
    return max(2.4, 0.6 + 0.17 * n_labels)


def _has_labels(effect: Any) -> bool:
    """Whether an effect's values have no order, and so are listed down the side."""
    return np.asarray(effect.values).dtype.kind in "OUb"


def regularization_path(path: Path, *, ax: Axes | None = None) -> Axes:
    """Each coefficient as the penalty falls, from `estimator.path(X, y)`.

    The eight that end largest are coloured and named.
    """
    if not isinstance(path, Path):
        raise TypeError(f"Pass the result of estimator.path(X, y), got {type(path).__name__}.")
    penalties, coefs = path.penalties, path.coefs
    used = np.flatnonzero(coefs.any(axis=0))
    used = used[np.argsort(-np.abs(coefs[penalties.argmin(), used]), kind="stable")]
    ax = prepared(ax, "penalty", "coefficient")
    ax.plot(penalties, coefs[:, used[_MOST_NAMED_PATHS:]], color=MUTED, linewidth=0.6, alpha=0.6)
    named = used[:_MOST_NAMED_PATHS]
    lines = ax.plot(penalties, coefs[:, named])
    if lines:
        # Matplotlib leaves a label out of the legend if it starts with an underscore.
        labels = [f" {literal(path.names[k], 28)}" for k in named]
        ax.legend(
            lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
        )
    ax.axhline(0, color=INK, linewidth=0.6)
    ax.set_xscale("log" if penalties.min() > 0 else "linear")
    ax.xaxis.set_inverted(True)
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The cross-validated loss, with its standard error, against the option that it chose."""
    curve = model if isinstance(model, CVCurve) else _fitted(model, "cv_curve_")
    values, loss = curve.values, curve.loss
    ax = prepared(ax, curve.option, "held-out loss")
    ax.plot(values, loss, "o-", color=MAIN, markersize=3, label="mean")
    band = loss - curve.error, loss + curve.error
    ax.fill_between(values, *band, color=MAIN, alpha=0.2, linewidth=0, label="standard error")
    ax.axvline(curve.chosen, color=ACCENT, linestyle="--", label=f"chosen: {curve.chosen:.3g}")
    if values.min() > 0 and values.max() > 50 * values.min():
        ax.set_xscale("log")
    elif np.all(values == values.round()):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if band[0].min() > 0 and loss.max() > 10 * loss.min():
        ax.set_yscale("log")  # or the worst values would flatten the stretch that matters
    legend_above(ax)
    return ax


def _fitted(model: Any, attribute: str) -> Any:
    found = getattr(model, attribute, None)
    if found is None:
        raise ValueError(
            f"This plot needs {attribute}, which this {type(model).__name__} does not have. "
            "Is it fitted, and of the right kind?"
        )
    return found
