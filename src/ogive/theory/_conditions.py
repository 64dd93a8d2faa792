"""The conditions that the theorems place on the Gram matrix U."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ogive._checks import count, finite_floats, nonnegative_number
from ogive._typing import Floats, Indices
from ogive.distributions import random_generator

_ENTRIES_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class RestrictedEigenvalue:
    """A bracket on kappa. `lower` holds for every support and cone, so a bound may use it."""

    lower: float
    upper: float
    n_components: int


@dataclass(frozen=True)
class BlockConstant:
    """The worst `value` over blocks of these `sizes`. Unless `is_exact`, it may be too low."""

    value: float
    sizes: tuple[int, ...]
    is_exact: bool
    n_components: int

    def __str__(self) -> str:
        return f"{self.value:.3g} ({'exact' if self.is_exact else 'an estimate, from below'})"


def restricted_eigenvalue(
    gram: ArrayLike, support: ArrayLike | None = None, cone: float = 3.0
) -> RestrictedEigenvalue:
    """Bracket the least `v'Uv / v'v` over all v with `|v off support|_1 <= cone |v on support|_1`.

    The lower end is the least eigenvalue, less its rounding. The upper end is the best of several
    vectors in the cone. With no `support`, it holds for whichever support is the true one.

    >>> bracket = restricted_eigenvalue([[1.0, 0.5], [0.5, 1.0]], support=[0], cone=0.0)
    >>> round(bracket.lower, 9), round(bracket.upper, 9)
    (0.5, 1.0)
    """
    U, cone = _symmetric(gram), nonnegative_number(cone, "cone")
    values, vectors = np.linalg.eigh(U)
    rounding = 8 * len(U) * np.finfo(float).eps * np.abs(values).max()
    if values[0] < -max(rounding, 1e-9 * values[-1]):
        raise ValueError(f"gram must be positive semi-definite, but has eigenvalue {values[0]:g}.")
    lower = max(float(values[0] - rounding), 0.0)

    share, diagonal = min(cone, 1.0), U.diagonal()
    pairs = (diagonal[:, None] - 2 * share * np.abs(U) + share**2 * diagonal) / (1 + share**2)
    np.fill_diagonal(pairs, diagonal)
    if support is None:
        return RestrictedEigenvalue(lower, max(lower, float(pairs.min(axis=1).max())), len(U))

    inside = _mask(support, len(U))
    on, off = np.abs(vectors[inside]).sum(axis=0), np.abs(vectors[~inside]).sum(axis=0)
    # Each eigenvector joins the cone once its part off the support is small enough.
    vectors[~inside] *= np.minimum(1.0, cone * on / np.maximum(off, 1e-300))
    vectors = vectors[:, on > 1e-8]
    ratios = np.einsum("ik,ik->k", vectors, U @ vectors) / np.einsum("ik,ik->k", vectors, vectors)
    within = np.linalg.eigvalsh(U[np.ix_(inside, inside)])[0]
    upper = float(min(within, pairs[inside].min(), *ratios))
    return RestrictedEigenvalue(lower, max(lower, upper), len(U))


def isometry_constant(
    gram: ArrayLike, size: int, *, max_blocks: int = 100_000, random_state: Any = 0
) -> BlockConstant:
    """The least eps for which every principal block of this size has eigenvalues within 1 +/- eps.

    It is exact if there are at most `max_blocks` blocks. Otherwise that many are drawn at random.

    >>> print(isometry_constant([[1.0, 0.25], [0.25, 1.0]], 2))
    0.25 (exact)
    """

    def worst(blocks: Floats) -> float:
        return float(np.abs(np.linalg.eigvalsh(blocks) - 1).max())

    return _search(_symmetric(gram), (count(size, "size"),), worst, max_blocks, random_state)


def orthogonality_constant(
    gram: ArrayLike, rows: int, columns: int, *, max_blocks: int = 100_000, random_state: Any = 0
) -> BlockConstant:
    """The largest spectral norm of a block whose `rows` and `columns` indices are disjoint.

    It is exact if there are at most `max_blocks` blocks. Otherwise that many are drawn at random.

    >>> print(orthogonality_constant([[1.0, 0.25], [0.25, 1.0]], 1, 1))
    0.25 (exact)
    """

    def worst(blocks: Floats) -> float:
        return float(np.linalg.svd(blocks, compute_uv=False).max(initial=0.0))

    sizes = count(rows, "rows"), count(columns, "columns")
    return _search(_symmetric(gram), sizes, worst, max_blocks, random_state)


def _search(
    U: Floats,
    sizes: tuple[int, ...],
    worst: Callable[[Floats], float],
    max_blocks: int,
    random_state: Any,
) -> BlockConstant:
    """Only the largest blocks need a look, since a block's constant bounds those of its parts."""
    d, rng = len(U), random_generator(random_state)
    total = min(sum(sizes), d)
    if len(sizes) == 1:
        splits = [total]
    else:  # where both sizes do not fit in d, each way to share it counts
        splits = list(range(max(total - sizes[1], 1), min(sizes[0], total - 1) + 1))
    blocks = math.comb(d, total) * sum(math.comb(total, split) for split in splits)
    is_exact, value = blocks <= count(max_blocks, "max_blocks"), 0.0
    step = max(1, _ENTRIES_AT_ONCE // max(total**2, d))
    for split in splits:
        chunks = (
            _every_choice(d, split, total, step)
            if is_exact
            else _random_choices(d, total, math.ceil(max_blocks / len(splits)), step, rng)
        )
        for chosen in chunks:
            columns = chosen if len(sizes) == 1 else chosen[:, split:]
            value = max(value, worst(U[chosen[:, :split, None], columns[:, None]]))
    return BlockConstant(value, sizes, is_exact, d)


def _every_choice(d: int, split: int, total: int, step: int) -> Iterator[Indices]:
    choices = (
        first + second
        for first in combinations(range(d), split)
        for second in combinations(set(range(d)).difference(first), total - split)
    )
    while chunk := list(islice(choices, step)):
        yield np.array(chunk)


def _random_choices(
    d: int, total: int, draws: int, step: int, rng: np.random.Generator
) -> Iterator[Indices]:
    for start in range(0, draws, step):
        chosen = rng.random((min(step, draws - start), d)).argpartition(total - 1)[:, :total]
        yield rng.permuted(chosen, axis=1)


def _symmetric(gram: ArrayLike) -> Floats:
    U = finite_floats(gram, "gram")
    if U.ndim != 2 or U.shape[0] != U.shape[1] or not U.size:
        raise ValueError(f"gram must be a square matrix, got shape {U.shape}.")
    if np.abs(U - U.T).max() > 1e-9 * np.abs(U).max():
        raise ValueError("gram must be symmetric.")
    return (U + U.T) / 2


def _mask(support: ArrayLike, d: int) -> Any:
    indices = np.asarray(support)
    if (
        not indices.size
        or indices.dtype.kind not in "iu"
        or indices.min() < 0
        or indices.max() >= d
    ):
        raise ValueError(f"support must hold one or more indices below {d}, got {support!r}.")
    return np.isin(np.arange(d), indices)
