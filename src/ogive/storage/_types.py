"""Stored fields' types, such as "list[float[:]] | None". See docs/reference/model-format.md."""

import ast
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import numpy as np

# The names of the schemas that a class has or inherits.
KindsOf = Callable[[type], Collection[str]]
Test = Callable[[Any], bool]

# Python's types for each word, and NumPy's letters.
_SCALARS: dict[str, tuple[tuple[type, ...], str]] = {
    "bool": ((bool,), "b"),
    "int": ((int,), "iu"),
    "float": ((float, int), "fiu"),
    "str": ((str,), "U"),
}
_CONTAINERS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_ELEMENTS = {"bool": "b", "int": "iu", "float": "f", "datetime": "M"}


@cache
def type_test(text: str, kinds_of: KindsOf) -> Test:
    """A function that says whether a value has the type that `text` spells."""
    return _test(ast.parse(text, mode="eval").body, kinds_of)


def describe_type(value: Any) -> str:
    """The type that a value has, for a message."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}[{', '.join(':' * value.ndim)}]"
    if type(value) in _CONTAINERS.values():
        return f"{type(value).__name__}[{_among(value)}]"
    if type(value) is dict:
        return f"dict[{_among(value)}, {_among(value.values())}]"
    return f"{value!r:.40}" if value is None or type(value) is str else type(value).__name__


def _among(items: Collection[Any]) -> str:
    types = ("str" if type(item) is str else describe_type(item) for item in items)
    return " | ".join(dict.fromkeys(types))


def _test(node: ast.expr, kinds_of: KindsOf) -> Test:
    match node:
        case ast.Constant(None):
            return lambda value: value is None
        case ast.Constant(str(word)):
            return lambda value: isinstance(value, str) and value == word
        case ast.Name("any"):
            return lambda value: True
        case ast.Name("record"):
            return lambda value: bool(kinds_of(type(value)))
        case ast.Name(name) if name in _SCALARS:
            return _scalar_test(*_SCALARS[name])
        case ast.Attribute(ast.Name(package), name):
            kind = f"{package}.{name}"
            return lambda value: kind in kinds_of(type(value))
        case ast.BinOp(left, ast.BitOr(), right):
            first, second = _test(left, kinds_of), _test(right, kinds_of)
            return lambda value: first(value) or second(value)
        case ast.Subscript(ast.Name(name), inside):
            parts = inside.elts if isinstance(inside, ast.Tuple) else [inside]
            if all(isinstance(part, ast.Slice) for part in parts):
                return _array_test(name, len(parts))
            return _subscript_test(name, parts, kinds_of)
    raise ValueError(f"{ast.unparse(node)!r} is not a type that a schema can declare.")


def _subscript_test(name: str, parts: list[ast.expr], kinds_of: KindsOf) -> Test:
    match name, parts:
        case _, [ast.Constant(value=dots)] if dots is ...:
            return _array_test(name, None)
        case "dict", [key, item]:
            is_key, is_item = _test(key, kinds_of), _test(item, kinds_of)
            return lambda value: (
                type(value) is dict
                and all(map(is_key, value))
                and all(map(is_item, value.values()))
            )
        case "tuple", [item, ast.Constant(value=dots)] if dots is ...:
            return _container_test(tuple, _test(item, kinds_of))
        case "tuple", _:
            tests = [_test(part, kinds_of) for part in parts]
            return lambda value: (
                type(value) is tuple
                and len(value) == len(tests)
                and all(test(item) for test, item in zip(tests, value, strict=True))
            )
        case _, [item] if name in _CONTAINERS:
            return _container_test(_CONTAINERS[name], _test(item, kinds_of))
    raise ValueError(f"{name}[...] is not a type that a schema can declare.")


def _container_test(cls: Any, is_item: Test) -> Test:
    return lambda value: type(value) is cls and all(map(is_item, value))


def _scalar_test(classes: tuple[type, ...], letters: str) -> Test:
    def test(value: Any) -> bool:
        if isinstance(value, np.generic | np.ndarray):
            return value.ndim == 0 and value.dtype.kind in letters
        return type(value) in classes

    return test


def _array_test(element: str, ndim: int | None) -> Test:
    exact = None if element in (*_ELEMENTS, "any", "str") else np.dtype(element)

    def test(value: Any) -> bool:
        # Arithmetic on an array of no axes gives a NumPy scalar.
        if not isinstance(value, np.ndarray | np.generic) or ndim not in (None, value.ndim):
            return False
        if exact is not None:
            return value.dtype.newbyteorder("=") == exact
        if element == "str" and value.dtype.hasobject:
            return all(isinstance(item, str) for item in value.flat)
        return element == "any" or value.dtype.kind in _ELEMENTS.get(element, "U")

    return test
