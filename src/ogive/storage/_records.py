"""A file's contents as plain data, in which a record stands for each object of a declared kind."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(eq=False)
class Record:
    """An object as its kind and its fields.

    A file lists the optional fields that are `absent`, so that the loss of one can be noticed.
    """

    kind: str
    fields: dict[str, Any]
    absent: list[str] | None = None


@dataclass(eq=False)
class ClassRecord(Record):
    """The class of a kind itself, which a user may pass as an option."""


class Rewriter(ABC):
    """Replaces the records in a value, each once, so that what was shared stays shared."""

    def __init__(self) -> None:
        # Holding the original keeps its id from being reused.
        self._done: dict[int, tuple[Any, Any]] = {}

    @abstractmethod
    def replace(self, record: Record) -> Any:
        """What stands in a record's place."""

    def rewrite(self, value: Any) -> Any:
        """The value with its records replaced."""
        cls = type(value)
        if cls in (list, tuple, set, frozenset):
            return cls(map(self.rewrite, value))
        if cls is dict:
            return dict(
                zip(map(self.rewrite, value), map(self.rewrite, value.values()), strict=True)
            )
        if id(value) in self._done:
            return self._done[id(value)][1]
        if isinstance(value, Record):
            return self.remember(value, self.replace(value))
        if cls is np.ndarray and value.dtype.hasobject:
            return self.remember(value, self._rewrite_items(value))
        return value

    def remember(self, original: Any, replacement: Any) -> Any:
        """Note a replacement. Done before its fields are rewritten, it lets them refer back."""
        self._done[id(original)] = original, replacement
        return replacement

    def _rewrite_items(self, array: np.ndarray) -> np.ndarray:
        core = unbroadcast(array)
        items = object_array(self.rewrite(core.ravel().tolist()), core.shape)
        return expanded(items, array.shape, array.flags.writeable)


def unbroadcast(array: np.ndarray) -> np.ndarray:
    """The array with length 1 on each axis that only repeats one slice."""
    kept = (slice(1) if stride == 0 else slice(None) for stride in array.strides)
    return array[(*kept, ...)] if array.size else array


def expanded(core: np.ndarray, shape: tuple[int, ...], writeable: bool) -> np.ndarray:
    """The inverse of `unbroadcast`."""
    if core.shape != shape:
        return np.broadcast_to(core, shape)
    core.flags.writeable = writeable
    return core


def object_array(items: list[Any], shape: tuple[int, ...]) -> np.ndarray:
    """An array of these very items, even if they are lists."""
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
