"""Join batches, of one family or of several."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ogive._typing import Floats, Indices
from ogive.distributions._base._distribution import Distribution
from ogive.distributions._base._tails import NEVER, Polyline
from ogive.distributions._batch import (
    Batch,
    Key,
    Shape,
    joint_shape,
    on_shared_axis,
    uses_axis,
    with_ndim,
)
from ogive.distributions._checks import require_distribution
from ogive.distributions._mixtures._mixture import Mixture


def concatenate(batches: Iterable[Distribution], axis: int = 0) -> Distribution:
    """Join batches along an axis that they have, as `np.concatenate` does.

    Batches of one family give that family, and otherwise the result is `Joined`.

    >>> from ogive.distributions import Laplace, Normal
    >>> concatenate([Normal([0.0, 1.0]), Laplace([2.0])]).mean()
    array([0., 1., 2.])
    """
    batches = _checked(batches)
    if not batches[0].ndim:
        raise ValueError("Single distributions have no axis to concatenate along: use stack().")
    axis = normalize_axis_index(axis, batches[0].ndim)
    if len({(b.ndim, b.shape[:axis], b.shape[axis + 1 :]) for b in batches}) > 1:
        shapes = ", ".join(dict.fromkeys(str(batch.shape) for batch in batches))
        raise ValueError(f"Shapes must agree on every axis but axis {axis}, got {shapes}.")
    families: dict[Any, list[tuple[Indices, Distribution]]] = {}
    start = 0
    for batch in [batch for batch in batches if batch.shape[axis]] or batches[:1]:
        for places, part in batch._parts_along(axis):
            families.setdefault(part._family(), []).append((start + places, part))
        start += batch.shape[axis]
    owners, members = np.empty(start, dtype=np.intp), []
    for number, group in enumerate(families.values()):
        owners[np.concatenate([places for places, _ in group])] = number
        members.append(_merge([part for _, part in group], axis))
    return members[0] if len(members) == 1 else Joined(members, owners, axis)


def stack(batches: Iterable[Distribution], axis: int = 0) -> Distribution:
    """Broadcast batches against each other, and join them along a new axis.

    >>> from ogive.distributions import Normal, Samples
    >>> stack([Normal([1.0, 2.0, 3.0]), Samples([0.0])], axis=-1).shape
    (3, 2)
    """
    batches = _checked(batches)
    shape = joint_shape(*(batch.shape for batch in batches))
    axis = normalize_axis_index(axis, len(shape) + 1)
    key = (slice(None),) * axis + (None,)
    return concatenate([batch.broadcast_to(shape)[key] for batch in batches], axis)


def _checked(batches: Iterable[Distribution]) -> list[Distribution]:
    batches = list(batches)
    if not batches:
        raise ValueError("There must be at least one batch of distributions to join.")
    for batch in batches:
        require_distribution(batch, "Each batch")
    return batches


def _resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _merge(batches: Sequence[Any], axis: int) -> Any:
    """Join batches of one family. What they all share stays shared."""
    first = batches[0]
    if len(batches) == 1:
        return first
    if isinstance(first, Joined):
        if first.axis == axis:
            return concatenate(batches, axis)
        groups = zip(*(batch.members for batch in batches), strict=True)
        return Joined([_merge(group, axis) for group in groups], first.owners, first.axis)
    lengths = [batch.shape[axis] for batch in batches]
    merged = first._with(_resized(first.shape, axis, sum(lengths)), lambda value, _: value)
    for name in first._fields:
        values = [vars(batch)[name] for batch in batches]
        if isinstance(values[0], Batch):
            vars(merged)[name] = _merge(values, axis)
        elif not all(v.shape[axis] == 1 and np.array_equal(v, values[0]) for v in values):
            common = joint_shape(*(_resized(value.shape, axis, 1) for value in values))
            spread = [
                np.broadcast_to(value, _resized(common, axis, length))
                for value, length in zip(values, lengths, strict=True)
            ]
            vars(merged)[name] = np.concatenate(spread, axis)
    return merged


def _in_each_member(name: str) -> Callable[..., Floats]:
    def method(self: "Joined", x: Floats, *options: Any) -> Floats:
        x = with_ndim(x, max(x.ndim, self.ndim))
        axis = self.axis - self.ndim
        values = []
        for places, member in self.parts():
            own = x if x.shape[axis] == 1 else x.take(places, axis)
            values.append(getattr(member, name)(own, *options))
        if all(value is NEVER for value in values):
            return NEVER
        return self._assemble(values, joint_shape(self.shape, x.shape), axis)

    return method


class Joined(Distribution):
    """A batch whose family changes along one `axis`. `concatenate` and `stack` make it."""

    members: list[Distribution]
    owners: Indices
    axis: int

    def __init__(self, members: list[Distribution], owners: Indices, axis: int) -> None:
        shape = _resized(members[0].shape, axis, len(owners))
        vars(self).update(members=members, owners=owners, axis=axis, shape=shape)

    def parts(self) -> list[tuple[Indices, Distribution]]:
        """Indices along the joined axis, each with the batch of one family that lies there."""
        return [((self.owners == k).nonzero()[0], part) for k, part in enumerate(self.members)]

    def _parts_along(self, axis: int) -> list[tuple[Indices, Distribution]]:
        return self.parts() if axis == self.axis else super()._parts_along(axis)

    def _cost_along(self, axis: int) -> tuple[int, int]:
        if axis != self.axis:
            return super()._cost_along(axis)
        members, knots = zip(*(member._cost_along(axis) for member in self.members), strict=True)
        return sum(members), sum(knots)

    def _broadcast(self, shape: Shape) -> Any:
        axis = self.axis + len(shape) - self.ndim
        members = [m.broadcast_to(_resized(shape, axis, m.shape[self.axis])) for m in self.members]
        return Joined(members, self.owners, axis)

    def _take(self, key: Key, shape: Shape) -> Any:
        at = [place for place, item in enumerate(key) if uses_axis(item)][self.axis]
        item = key[at]
        is_sliced = all(isinstance(other, slice) for other in key if uses_axis(other))
        if is_sliced and item == slice(None):  # Every member keeps its cells along the joined axis.
            axis = sum(other is not ... for other in key[:at])
            parts = [m._take(key, _resized(shape, axis, m.shape[self.axis])) for m in self.members]
            return Joined(parts, self.owners, axis)

        def with_item(new: Any, key: Key = key) -> Key:
            return (*key[:at], new, *key[at + 1 :])

        owners = self.owners[item]
        present = np.unique(owners).tolist() or [0]
        ranks = np.empty_like(self.owners)
        for places, _ in self.parts():
            ranks[places] = np.arange(len(places))
        ranks = ranks[item]
        if isinstance(item, int):
            return self.members[present[0]]._take(with_item(int(ranks)), shape)
        if isinstance(item, np.ndarray):
            if len(present) == 1:
                return self.members[present[0]]._take(with_item(ranks), shape)
            others = [other for other in with_item(None) if isinstance(other, np.ndarray)]
            own_axis = int(np.argmax(item.shape)) - item.ndim
            paired = any(o.ndim >= -own_axis and o.shape[own_axis] != 1 for o in others)
            if paired or item.size != item.shape[own_axis]:
                # Families end up scattered, so each cell gives all its weight to its own.
                keys = {k: with_item(np.where(owners == k, ranks, 0)) for k in present}
                choices = stack([self.members[k]._take(keys[k], shape) for k in present], axis=-1)
                numbers = self.owners.reshape(_resized((1,) * self.ndim, self.axis, -1))
                chosen = np.broadcast_to(numbers, self.shape)[key]
                return Mixture(choices, chosen[..., None] == present)
        # A probe that is long on the joined axis alone shows where the key sends that axis.
        pair = item if isinstance(item, slice) else np.reshape([0, 1], np.minimum(item.shape, 2))
        probe_key = tuple(on_shared_axis(other) if uses_axis(other) else other for other in key)
        probe = np.empty(_resized((1,) * self.ndim, self.axis, 2))
        axis = probe[with_item(slice(None) if pair is item else pair, probe_key)].shape.index(2)
        members = []
        for number in present:
            own = ranks[owners == number]
            if isinstance(item, slice):
                member = self.members[number]
                whole = _resized(shape, axis, member.shape[self.axis])
                member = member._take(with_item(slice(None)), whole)
                if not np.array_equal(own, np.arange(whole[axis])):
                    member = member[(slice(None),) * axis + (own,)]
            else:
                own_key = with_item(own.reshape([-1 if n > 1 else 1 for n in item.shape]))
                member = self.members[number]._take(own_key, _resized(shape, axis, len(own)))
            members.append(member)
        if len(members) == 1:
            return members[0]
        return Joined(members, np.searchsorted(present, owners.ravel()), axis)

    def _family(self) -> tuple[Any, ...]:
        families = (member._family() for member in self.members)
        return (Joined, self.axis, self.owners.tobytes(), *families)

    def _assemble(self, values: list[Floats], shape: Shape, axis: int) -> Floats:
        result = np.empty(shape)
        for (places, _), value in zip(self.parts(), values, strict=True):
            result[(slice(None),) * (axis % len(shape)) + (places,)] = value
        return result

    def _assemble_knots(self, arrays: list[Floats], **padding: Any) -> Floats:
        width = max(array.shape[-1] for array in arrays)
        padded = [
            np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, width - array.shape[-1])], **padding)
            for array in arrays
        ]
        return self._assemble(padded, (*self.shape, width), self.axis)

    _tail = _in_each_member("_tail")
    _log_tail = _in_each_member("_log_tail")
    _log_mass = _in_each_member("_log_mass")
    _log_density = _in_each_member("_log_density")
    _quantile = _in_each_member("_quantile")
    _tail_moment = _in_each_member("_tail_moment")
    _crps = _in_each_member("_crps")

    def _mean(self) -> Floats:
        return self._assemble([member._mean() for member in self.members], self.shape, self.axis)

    def _variance(self) -> Floats:
        return self._assemble([m._variance() for m in self.members], self.shape, self.axis)

    def _sample(self, generator: np.random.Generator, shape: Shape) -> Floats:
        axis = self.axis + len(shape) - self.ndim
        shapes = [_resized(shape, axis, member.shape[self.axis]) for member in self.members]
        draws = [m._sample(generator, own) for m, own in zip(self.members, shapes, strict=True)]
        return self._assemble(draws, shape, axis)

    def _breakpoints(self) -> Floats:
        points = [member._breakpoints() for member in self.members]
        return self._assemble_knots(points, constant_values=np.nan)

    def _knots(self) -> Polyline:
        xs, ps = zip(*(member._knots() for member in self.members), strict=True)
        return self._assemble_knots([*xs], mode="edge"), self._assemble_knots([*ps], mode="edge")

    @property
    def _is_polyline(self) -> bool:
        return all(member._is_polyline for member in self.members)

    @property
    def has_integer_atoms(self) -> bool:
        return any(member.has_integer_atoms for member in self.members)

    @property
    def is_step(self) -> bool:
        return all(member.is_step for member in self.members)

    def _cost(self) -> tuple[int, int]:
        members, knots = zip(*(member._cost() for member in self.members), strict=True)
        return max(members), max(knots)

    def __repr__(self) -> str:
        return f"Joined({self.members!r}, axis={self.axis}, batch_shape={self.shape})"
