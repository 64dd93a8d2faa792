"""Checks of plain arrays and numbers, whose errors name the argument and the count."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._typing import Floats


def is_missing_value(value: Any) -> bool:
    """Whether this is None, NaN, NaT, `pandas.NA` or a masked entry."""
    try:
        return value is None or value is np.ma.masked or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True
    except ValueError:  # nor has an array
        return False


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Convert to float64 without a needless copy. Every kind of missing value becomes NaN."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        array = _with_gaps(values)
        if array.dtype.kind in "mM":
            raise TypeError(f"got {array.dtype}.")
        if array.dtype.kind != "c":
            floats = array.astype(np.float64, copy=False)
            return floats.filled(np.nan) if isinstance(floats, np.ma.MaskedArray) else floats
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    raise ValueError(f"Complex data not supported: {name} must hold real numbers.")


def _with_gaps(values: Any) -> np.ndarray:
    """An array that keeps what NumPy's own conversion loses: masks, and the nulls of categories."""
    if hasattr(getattr(values, "type", None), "index_type"):  # an Arrow dictionary
        values = values.cast(values.type.value_type)
    array = values if isinstance(values, np.ma.MaskedArray) else np.asarray(values)
    if array.ndim > 1 and isinstance(values, list | tuple) and any(map(np.ma.isMA, values)):
        array = np.ma.array(values)
    if array.dtype != object:
        return array
    cells = [None if is_missing_value(cell) else cell for cell in array.ravel().tolist()]
    return np.fromiter(cells, object, len(cells)).reshape(array.shape)


def require(holds: Any, values: Any, name: str, rule: str) -> None:
    """Raise unless `holds` is true everywhere, saying how many of `values` break `rule`."""
    if np.all(holds):
        return
    broken = np.broadcast_to(values, np.shape(holds))[~np.asarray(holds)]
    if np.size(holds) == 1:
        raise ValueError(f"{name} must be {rule}, got {broken[0]}.")
    raise ValueError(
        f"{name} must be {rule}, but {broken.size} of its {np.size(holds)} values "
        f"{'is' if broken.size == 1 else 'are'} not (the first is {broken[0]})."
    )


def finite_floats(values: ArrayLike, name: str) -> Floats:
    """Convert to float64, and refuse NaN and infinity."""
    array = as_floats(values, name)
    require(np.isfinite(array), array, name, "finite (no NaN or infinity)")
    return array


def nonnegative_number(value: Any, name: str) -> float:
    """Return a finite number that is zero or more."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} must be a finite number >= 0, got {value!r}.")
    return float(value)


def positive_number(value: Any, name: str) -> float:
    """Return a finite number above zero."""
    if nonnegative_number(value, name) == 0:
        raise ValueError(f"{name} must be positive, got 0.")
    return float(value)


def count(value: Any, name: str, least: int = 1, most: float = float("inf")) -> int:
    """A whole number in a range. A float such as 1e5 is taken too."""
    whole = isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer()
    if not whole or not least <= value <= most:
        span = f">= {least}" if most == float("inf") else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be a whole number {span}, got {value!r}.")
    return int(value)


def chance(value: Any, name: str) -> float:
    """A number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must be between 0 and 1, exclusive, got {value!r}.")
    return float(value)


def one_of(value: Any, choices: tuple[str, ...], name: str) -> str:
    """Return `value` if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value


def check_sample_weight(
    sample_weight: ArrayLike | None, n_rows: int, *, may_be_zero: bool = False
) -> Floats:
    """One weight for each row, counted as repeats. None gives ones."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = finite_floats(sample_weight, "sample_weight")
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight must have shape ({n_rows},), got {weights.shape}.")
    require(weights >= 0, weights, "sample_weight", "non-negative")
    if not (may_be_zero or weights.any()):
        raise ValueError("Every sample_weight is zero: at least one weight must be positive.")
    return weights
