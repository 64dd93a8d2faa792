"""Read a format 1 document, check it against what 0.1.0 could write, and apply the rules."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ogive.storage._decode import Decoder
from ogive.storage._migration import _cdf, _heteroscedastic, _pooling, _predictors, _tables
from ogive.storage._migration._format_1 import CLASSES, NEW_KINDS
from ogive.storage._migration._rules import Old
from ogive.storage._records import ClassRecord, Record, Rewriter
from ogive.storage._schemas import USER, check_names

RULES = _tables.RULES | _predictors.RULES | _cdf.RULES | _heteroscedastic.RULES | _pooling.RULES
_KINDS = {name: getattr(RULES.get(name), "kind", NEW_KINDS.get(name, name)) for name in CLASSES}
_OLD_NAMES = {kind: name for name, kind in _KINDS.items()}


def read_format_1(
    content: dict[str, Any],
    read_array: Callable[[int], np.ndarray],
    ancestors: Callable[[str], list[str]],
) -> Any:
    """What a format 1 document holds, as the records of format 2.

    `ancestors` gives the kinds from which the kind of a user's class inherits, the nearest first.
    """
    old = _OldDecoder(content["objects"], read_array).decode(content["root"])
    return _Converter(ancestors).rewrite(old)


class _OldDecoder(Decoder):
    def blank_record(self, entry: Any) -> tuple[Record, dict[str, Any]] | None:
        match entry:
            case {"instance": str(name), "attributes": dict(attributes)}:
                return Old(name, {}), _checked(name, attributes) if name in CLASSES else attributes
        return None


class _Converter(Rewriter):
    def __init__(self, ancestors: Callable[[str], list[str]]) -> None:
        super().__init__()
        self._ancestors = ancestors

    def replace(self, record: Record) -> Any:
        if isinstance(record, ClassRecord):
            return ClassRecord(_KINDS.get(record.kind, USER + record.kind), {})
        if isinstance(record, Old):
            new = _convert(record) if record.kind in CLASSES else self._convert_users(record)
            return self.rewrite(self.remember(record, new))
        self.remember(record, record)
        record.fields = self.rewrite(record.fields)
        return record

    def _convert_users(self, old: Old) -> Record:
        """A user's class keeps its attributes, but those that it inherits from ours move on."""
        kind, own, inherited = USER + old.kind, dict(old.fields), {}
        base = next((_OLD_NAMES[k] for k in self._ancestors(kind) if k in _OLD_NAMES), None)
        if base is not None and set(CLASSES[base].always.split()) <= own.keys():
            ours = {name: own.pop(name) for name in sorted(CLASSES[base].names() & own.keys())}
            inherited = _convert(Old(base, ours)).fields
        return Record(kind, inherited | {USER + name: value for name, value in own.items()})


def _convert(old: Old) -> Any:
    return RULES[old.kind](old) if old.kind in RULES else old.to(_KINDS[old.kind])


def _checked(name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes, less what a failed fit left behind, if 0.1.0 could have written them."""
    layout = CLASSES[name]
    always, fitted, known = layout.always.split(), layout.fitted.split(), layout.names()
    signs = [layout.sign] if layout.sign else fitted
    is_fitted = any(sign in attributes for sign in signs)
    needed = always + fitted if is_fitted else always
    if is_fitted and not attributes.keys() & layout.either.split():
        needed += layout.either.split()
    check_names(name, set(needed) - attributes.keys(), attributes.keys() - known)
    return attributes if is_fitted else {each: attributes[each] for each in always}
