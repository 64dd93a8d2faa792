"""From a file's JSON and arrays to records, and from records to objects."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.storage._foreign import is_frozen, rebuild
from ogive.storage._records import ClassRecord, Record, Rewriter, expanded, object_array
from ogive.storage._schemas import check_names, schema_named


class Decoder:
    """Reads each of a file's objects once, when it is first referred to. It builds no model."""

    def __init__(self, objects: list[Any], read_array: Callable[[int], np.ndarray]) -> None:
        self._objects = objects
        self._read_array = read_array
        self._read: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        """The value for a piece of JSON."""
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [self.decode(item) for item in node]
            case {"float": str(text)}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"set": list(items)}:
                return set(self.decode(items))
            case {"frozenset": list(items)}:
                return frozenset(self.decode(items))
            case {"dict": list(pairs)}:
                return dict(self.decode(pairs))
            case {"scalar": [str(dtype), item]}:
                return np.array(self.decode(item), dtype=dtype)[()]
            case {"class": str(kind)}:
                return ClassRecord(kind, {})
            case {"object": int(index)}:
                if index not in self._read:
                    self._read[index] = self._object(index)
                return self._read[index]
        raise ValueError(f"unknown value {node!r:.60}")

    def blank_record(self, entry: Any) -> tuple[Record, dict[str, Any]] | None:
        """An empty record and the JSON of its fields, if this entry of `objects` is a record."""
        match entry:
            case {"kind": str(kind), "fields": dict(fields)}:
                return Record(kind, {}, entry.get("absent", [])), fields
        return None

    def _object(self, index: int) -> Any:
        if found := self.blank_record(entry := self._objects[index]):
            # Known before its fields are, so that they can refer back to it.
            record = self._read[index] = found[0]
            for name, node in found[1].items():
                record.fields[name] = self.decode(node)
            return record
        match entry:
            case {"foreign": str(kind), "state": state}:
                return rebuild(kind, self.decode(state))
            case {"array": int(number)}:
                core = self._read_array(number)
            case {"items": list(items), "items_shape": shape}:
                core = object_array(self.decode(items), shape)
            case _:
                raise ValueError(f"unknown object {entry!r:.60}")
        return expanded(core, tuple(entry["shape"]), entry["writeable"])


class Builder(Rewriter):
    """Checks each record against its schema and makes its object, calling no constructor."""

    def rewrite(self, value: Any) -> Any:
        if is_frozen(value):
            value.estimator = self.rewrite(value.estimator)
        return super().rewrite(value)

    def replace(self, record: Record) -> Any:
        schema = schema_named(record.kind)
        if isinstance(record, ClassRecord):
            return schema.cls
        is_tuple = issubclass(schema.cls, tuple)
        instance = None if is_tuple else self.remember(record, object.__new__(schema.cls))
        values = self.rewrite(record.fields)
        schema.check(values)
        if record.absent is not None:
            check_names(record.kind, set(schema.absent(values)) - set(record.absent), [])
        if is_tuple:
            return schema.cls(**schema.by_attribute(values))
        schema.fill(instance, values)
        return instance
