"""How any basis is called, and what it must return."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ogive._typing import Indices, Rows
from ogive.columns import count_rows, take_rows
from ogive.distributions import Distribution, concatenate, from_scipy

Basis: TypeAlias = Callable[..., Any]

_FIRST_ROWS = 16
VALUES_PER_CALL = 1 << 21


def evaluate(basis: Basis, X: Rows, components: Indices | None = None) -> Distribution:
    """The basis on these rows, as an (n, d) batch, or its chosen `components` alone."""
    if components is None or not takes_components(basis):
        return _from_whole_rows(basis, X, components)
    batch = as_batch(basis(X, components=components), count_rows(X))
    if batch.shape[1] != components.size:
        raise ValueError(
            f"The basis was asked for {components.size} components, but gave {batch.shape[1]}."
        )
    return batch


def _from_whole_rows(basis: Basis, X: Rows, components: Indices | None) -> Distribution:
    n_rows = count_rows(X)
    if components is None:
        return as_batch(basis(X), n_rows)
    # The width is unknown until the first call, and may be far above the number wanted.
    parts: list[Distribution] = []
    start, step = 0, _FIRST_ROWS
    while start < n_rows or not parts:
        batch = evaluate(basis, take_rows(X, slice(start, start + step)))
        if components.max(initial=0) >= batch.shape[1]:
            raise ValueError(
                f"The basis gave {batch.shape[1]} components here, and more for other rows."
            )
        parts.append(batch[:, components])
        start, step = start + step, max(VALUES_PER_CALL // batch.shape[1], _FIRST_ROWS)
    return concatenate(parts)


def takes_components(basis: Basis) -> bool:
    """Whether the basis can be asked for some of its components."""
    if hasattr(basis, "takes_components"):
        return basis.takes_components
    try:
        return "components" in inspect.signature(basis).parameters
    except ValueError:  # a compiled function has no signature
        return False


def as_batch(given: Any, n_rows: int) -> Distribution:
    """Check what a basis returned. A list holds batches of shape (), (n,) or (n, k)."""
    if isinstance(given, list | tuple) and given:
        items = [_as_ours(item) for item in given]
        if all(isinstance(item, Distribution) for item in items):
            columns = (item if item.ndim > 1 else item[..., None] for item in items)
            given = concatenate(
                [as_batch(item if item.ndim > 1 else item[None], n_rows) for item in columns],
                axis=1,
            )
    given = _as_ours(given)
    if not isinstance(given, Distribution):
        raise TypeError(
            "The basis must return an (n, d) batch of distributions, such as "
            f"ogive.distributions.Normal(loc, scale), but it returned {type(given).__name__}."
        )
    if given.ndim != 2 or given.shape[0] not in (1, n_rows) or not given.shape[1]:
        raise ValueError(
            f"The basis must return a batch of shape ({n_rows}, d) for {n_rows} rows, or (1, d) "
            f"if it ignores them, but it returned shape {given.shape}."
        )
    return given.broadcast_to((n_rows, given.shape[1]))


def _as_ours(given: Any) -> Any:
    return from_scipy(given) if type(given).__module__.startswith("scipy.stats") else given


def is_same_basis(first: Any, second: Any) -> bool:
    """Whether these are one basis, or copies of it that hold the same options."""
    if first is second or type(first) is not type(second) or not hasattr(first, "get_params"):
        return first is second
    options = zip(first.get_params(False).values(), second.get_params(False).values(), strict=True)
    return all(one is other or np.array_equal(one, other) for one, other in options)


def component_names(basis: Basis, width: int) -> Sequence[str] | None:
    """The basis's `names_` or `names`, if it has any."""
    names = getattr(basis, "names_", getattr(basis, "names", None))
    if names is None:
        return None
    if isinstance(names, str) or len(names) != width:
        count = 1 if isinstance(names, str) else len(names)
        raise ValueError(f"The basis has {width} components, but {count} names.")
    return [str(name) for name in names]
