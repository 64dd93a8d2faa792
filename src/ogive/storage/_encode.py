"""Turn an object into JSON and a list of arrays. `_decode` is the inverse."""

import math
from typing import Any

import numpy as np

from ogive.storage._foreign import UnsavedSplitter, take_apart
from ogive.storage._records import unbroadcast
from ogive.storage._schemas import USER, Schema, SchemaError, schema_of


class NotStorableError(TypeError):
    """A model holds code, such as a user's function or estimator, that a file of data cannot."""


class Encoder:
    """Collects the arrays and instances that a value holds, each once however often it is shared.

    JSON's own types stand for themselves, except for objects: each of those has one key, a tag
    that says how to read its value.
    """

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self.objects: list[Any] = []
        # Holding the value keeps its id from being reused.
        self._seen: dict[int, tuple[Any, int]] = {}

    def encode(self, value: Any, where: str) -> Any:
        """The JSON for `value`. `where` is its path from the model, for errors."""
        cls = type(value)
        if value is None or cls in (bool, int, str):
            return value
        if cls is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if cls in (list, tuple, set, frozenset):
            items = [self.encode(item, f"{where}[{i}]") for i, item in enumerate(value)]
            return items if cls is list else {cls.__name__: items}
        if cls is dict:
            pairs = [
                [self.encode(key, f"a key of {where}"), self.encode(item, f"{where}[{key!r}]")]
                for key, item in value.items()
            ]
            return {"dict": pairs}
        if isinstance(value, np.generic) and value.dtype.kind in "biufUmM":
            item = value.astype(np.int64).item() if value.dtype.kind in "mM" else value.item()
            if not isinstance(item, np.generic):
                return {"scalar": [value.dtype.str, self.encode(item, where)]}
            raise _refusal(value, where)
        if isinstance(value, type) and (schema := schema_of(value)):
            return {"class": schema.kind}
        return {"object": self._index(value, where)}

    def _index(self, value: Any, where: str) -> int:
        if id(value) in self._seen:
            return self._seen[id(value)][1]
        index = len(self.objects)
        self._seen[id(value)] = (value, index)
        self.objects.append(None)
        self.objects[index] = self._record(value, where)
        return index

    def _record(self, value: Any, where: str) -> dict[str, Any]:
        cls = type(value)
        if cls in (np.ndarray, np.memmap) or _is_frame_column(value):
            return self._array(np.asarray(value), where)
        if schema := schema_of(cls):
            record = {"kind": schema.kind, "fields": (fields := self._fields(schema, value, where))}
            return record | {"absent": absent} if (absent := schema.absent(fields)) else record
        if parts := take_apart(value):
            return {"foreign": parts[0], "state": self.encode(parts[1], where)}
        raise _refusal(value, where)

    def _array(self, array: np.ndarray, where: str) -> dict[str, Any]:
        record: dict[str, Any] = {"shape": array.shape, "writeable": array.flags.writeable}
        core = unbroadcast(array)
        if core.dtype.hasobject:
            items = self.encode(core.ravel().tolist(), where)
            return {"items": items, "items_shape": core.shape, **record}
        self.arrays.append(core)
        return {"array": len(self.arrays) - 1, **record}

    def _fields(self, schema: Schema, instance: Any, where: str) -> dict[str, Any]:
        try:
            values = schema.read(instance)
        except SchemaError as error:
            raise NotStorableError(
                f"Cannot save {where}: {error}. To keep values of your own with a model, save a "
                "dict that holds both with ogive.storage.save."
            ) from None
        for name, value in values.items():
            plain = name.removeprefix(USER)
            encode = self._splitter if plain == "cv" else self.encode
            values[name] = encode(value, f"{where}.{plain}")
        return values

    def _splitter(self, cv: Any, where: str) -> Any:
        try:
            Encoder().encode(cv, where)
        except NotStorableError:
            cv = UnsavedSplitter(_describe(cv))
        return self.encode(cv, where)


def _is_frame_column(value: Any) -> bool:
    """A pandas or polars Series or Index, as users pass for names and groups."""
    library = type(value).__module__.partition(".")[0]
    return library in ("pandas", "polars") and len(getattr(value, "shape", ())) == 1


def _describe(value: Any) -> str:
    if isinstance(value, type):
        return f"the class {value.__name__}"
    if callable(value) and hasattr(value, "__name__"):
        return f"the function {value.__name__}"
    return f"an instance of {type(value).__name__}"


def _refusal(value: Any, where: str) -> NotStorableError:
    return NotStorableError(
        f"Cannot save {where}, {_describe(value)}: a model file holds only data and ogive's own "
        "classes. Save this model with pickle, or with cloudpickle if it holds a lambda or a "
        "local function."
    )
