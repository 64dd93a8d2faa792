"""How a batch keeps its parameters, slices them and is cut into blocks.

A parameter is stored with length 1 on every axis along which it is shared, so slices, pickles
and saved models never grow it to the batch's full size.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from ogive._typing import Floats, Mask

Shape = tuple[int, ...]
Key = tuple[Any, ...]
Value = TypeVar("Value")
Family = TypeVar("Family", bound="Batch")

# NumPy takes as long over this as over the arithmetic of a small batch.
joint_shape = lru_cache(maxsize=256)(np.broadcast_shapes)


class Parameter(Generic[Value]):
    """Declares a parameter of a family, so that it is sliced and broadcast with the batch.

    It holds an array or an inner batch. `axes` counts the last axes that belong to one
    distribution, such as the axis of a mixture's weights.
    """

    def __init__(self, axes: int = 0) -> None:
        self.axes = axes

    def __set_name__(self, owner: type["Batch"], name: str) -> None:
        self.name = name
        owner._fields = {**owner._fields, name: self.axes}

    def __get__(self, batch: Any, owner: type | None = None) -> Value:
        value = self if batch is None else batch.__dict__[self.name]
        if isinstance(value, np.ndarray):
            value = np.broadcast_to(value, batch.shape + value.shape[batch.ndim :])
        return value  # type: ignore[return-value]

    def __set__(self, batch: Any, value: Value) -> None:
        raise AttributeError(f"Distributions are immutable: cannot set {self.name}.")


class Batch:
    """An immutable array of things, each described by its cell of every `Parameter`."""

    _fields: ClassVar[dict[str, int]] = {}
    shape: Shape = ()

    def _store(self, **values: Any) -> None:
        """Broadcast the parameters against each other, and keep them without a copy."""
        fields, state, shape = self._fields, self.__dict__, None
        for name, value in values.items():
            if fields[name] or type(value) is not np.ndarray or 0 in value.strides:
                break
            if shape is None:
                shape = value.shape
            elif value.shape != shape:
                break
        else:  # Whole arrays of one shape have nothing to be fitted to.
            state.update(values, shape=shape or ())
            return
        shapes = []
        for name, value in values.items():
            shapes.append(value.shape[: -fields[name]] if fields[name] else value.shape)
        try:
            shape = state["shape"] = joint_shape(*shapes)
        except ValueError:
            given = ", ".join(f"{name} {value.shape}" for name, value in values.items())
            raise ValueError(
                f"The shapes given to {type(self).__name__} do not broadcast together: {given}."
            ) from None
        for name, value in values.items():
            state[name] = _fit(value, shape, fields[name])

    def _own(self, name: str) -> Floats:
        """A parameter as stored: it broadcasts to the batch's shape."""
        return self.__dict__[name]

    def _with(self, shape: Shape, change: Callable[[Any, int], Any]) -> Self:
        """A batch of the same family, unchecked, whose parameters are `change(value, axes)`."""
        other = object.__new__(type(self))
        state = vars(other)
        state.update(vars(self), shape=shape)
        for name, axes in self._fields.items():
            state[name] = change(state[name], axes)
        return other

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Distributions are immutable: cannot set {name}.")

    @property
    def ndim(self) -> int:
        """The number of the batch's axes."""
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A single distribution has no length.")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        shape = np.empty(self.shape, dtype=[])[(*_with_ellipsis(key),)].shape
        return self._take(_spell_out(key, self.ndim), shape)

    def _take(self, key: Key, shape: Shape) -> Self:
        def take(value: Any, axes: int) -> Any:
            if isinstance(value, Batch):
                return value._take(key + (slice(None),) * axes, shape + value.shape[self.ndim :])
            own, lengths = [], iter(value.shape)
            for item in key:
                own.append(on_shared_axis(item) if uses_axis(item) and next(lengths) == 1 else item)
            return np.asarray(value[(*own, *(slice(None),) * axes)])

        return self._with(shape, take)

    def broadcast_to(self, shape: int | Shape) -> Self:
        """Repeat the batch to `shape` without copying it."""
        shape = as_shape(shape)
        if shape == self.shape:
            return self
        lengths = zip(reversed(self.shape), reversed(shape), strict=False)
        if len(shape) < self.ndim or any(old not in (1, new) for old, new in lengths):
            raise ValueError(f"Cannot broadcast distributions of shape {self.shape} to {shape}.")
        return self._broadcast(shape)

    def _broadcast(self, shape: Shape) -> Self:
        return self._with(shape, lambda value, axes: _fit(value, shape, axes))

    def _where(self, mask: Mask) -> Self:
        """The cells that `mask` marks, along one axis. The batch is broadcast to its shape."""
        return self.broadcast_to(mask.shape)[None][mask[None]]

    def _flat(self) -> Self:
        """The same cells along one axis."""
        if self.ndim <= 1:
            return self if self.ndim else self[None]
        if math.prod(self.shape[1:]) == 1:
            return self[(slice(None),) + (0,) * (self.ndim - 1)]
        return self[tuple(np.indices(self.shape).reshape(self.ndim, -1))]

    def _family(self) -> tuple[Any, ...]:
        """Equal for batches whose parameters can be joined into one batch."""
        values = [vars(self)[name] for name in self._fields]
        inner = [value._family() for value in values if isinstance(value, Batch)]
        return (type(self), *(value.shape[self.ndim :] for value in values), *inner)

    def __repr__(self) -> str:
        shown = [f"{name}={brief(vars(self)[name])}" for name in self._fields]
        if self.shape:
            shown.append(f"batch_shape={self.shape}")
        return f"{type(self).__name__}({', '.join(shown)})"


def unchecked(family: type[Family], shape: Shape, **values: Any) -> Family:
    """A batch from valid attributes. Each parameter has all the axes of `shape`, or 1 for some."""
    batch = object.__new__(family)
    batch.__dict__.update(values, shape=shape)
    return batch


def brief(value: Any) -> str:
    """A parameter in a few characters."""
    if isinstance(value, Batch):
        return repr(value)
    if value.size <= 6:
        formats: Any = {"float_kind": "{:.6g}".format}
        text = np.array2string(value.squeeze(), separator=", ", formatter=formats)
        return " ".join(text.split())
    return f"<{'x'.join(map(str, value.shape))} from {value.min():.4g} to {value.max():.4g}>"


def as_shape(lengths: Any) -> Shape:
    """One length, or several, as a tuple."""
    return tuple(map(operator.index, lengths if np.iterable(lengths) else (lengths,)))


def _fit(value: Any, shape: Shape, axes: int) -> Any:
    if isinstance(value, Batch):
        shape += value.shape[len(value.shape) - axes :]
        return value if value.shape == shape else value._broadcast(shape)
    if type(value) is np.ndarray and value.ndim == len(shape) + axes and 0 not in value.strides:
        return value
    return with_ndim(compact(value, axes), len(shape) + axes)


def compact(array: Any, axes: int = 0) -> Floats:
    """A view with length 1 wherever `array` was broadcast, its last `axes` aside."""
    array = np.asarray(array)
    if 0 not in array.strides:
        return array
    strides = array.strides[: array.ndim - axes]
    return array[(*(slice(None) if stride else slice(1) for stride in strides), ...)]


def with_ndim(array: Floats, ndim: int) -> Floats:
    """A view with leading axes of length 1."""
    return array if array.ndim >= ndim else array[(None,) * (ndim - array.ndim)]


def spread(array: Any, shape: Shape) -> Any:
    """`array` broadcast to `shape`, which copies it unless it has that shape already."""
    array = np.asarray(array)
    if array.shape == shape:
        return array
    full = np.empty(shape, array.dtype)
    full[...] = array
    return full


def uses_axis(item: Any) -> bool:
    """Whether this entry of a spelt-out key indexes an axis."""
    return item is not None and item is not Ellipsis


def on_shared_axis(item: Any) -> Any:
    """What to index by instead, on an axis that is stored with length 1."""
    if isinstance(item, slice):
        return slice(None)
    return 0 if isinstance(item, int) else np.zeros((1,) * item.ndim, dtype=np.intp)


def _with_ellipsis(key: Any) -> Key:
    items = key if isinstance(key, tuple) else (key,)
    return items if any(item is Ellipsis for item in items) else (*items, ...)


def _spell_out(key: Any, ndim: int) -> Key:
    """The key with one int, slice or integer array for each axis.

    Its ellipsis stays, standing for no axes, because it still separates array indices.
    """
    items: list[Any] = []
    for item in _with_ellipsis(key):
        if not uses_axis(item) or isinstance(item, slice):
            items.append(item)
        elif (array := np.asarray(item)).dtype == bool:
            if not array.ndim:
                raise IndexError("Distributions cannot be indexed by a single True or False.")
            items.extend(array.nonzero())
        else:
            items.append(array.astype(np.intp, copy=False) if array.ndim else int(array))
    at = next(place for place, item in enumerate(items) if item is Ellipsis)
    items[at:at] = [slice(None)] * (ndim - sum(map(uses_axis, items)))
    return tuple(items)


def blocks(shape: Shape, excess: float, axes: list[int]) -> Iterator[Key]:
    """Cut `shape` along `axes`, the first before the rest, into at least `excess` blocks."""
    if excess <= 1 or not axes:
        yield (slice(None),) * len(shape)
        return
    axis, length = axes[0], shape[axes[0]]
    step = max(1, int(length / excess))
    for start in range(0, length, step):
        for key in blocks(shape, excess * step / length, axes[1:]):
            yield (*key[:axis], slice(start, start + step), *key[axis + 1 :])


def cut(value: Any, key: Key) -> Any:
    """The block of an array or batch that broadcasts to the shape that `key` cuts."""
    own = zip(value.shape, key[len(key) - value.ndim :], strict=True)
    return value[(*(item if length > 1 else slice(None) for length, item in own), ...)]
