"""The kinds of object that a model file may hold: each one's name, fields and class."""

import importlib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache, cached_property
from types import MemberDescriptorType
from typing import Any, TypeVar

from ogive.storage._fields import Field
from ogive.storage._types import describe_type, type_test

Class = TypeVar("Class", bound=type)

# A kind is "prefix.Name". Importing the prefix's package declares it, and a file can cause no other
# import of ours. None marks kinds that need no package.
HOMES = {
    "bases": "ogive.bases",
    "cdf": "ogive.cdf",
    "columns": "ogive.columns",
    "conformal": "ogive.conformal",
    "crossfit": "ogive.crossfit",
    "distributions": None,
    "estimator": "ogive._estimator",
    "forecasting": "ogive.forecasting",
    "heteroscedastic": "ogive.heteroscedastic",
    "measures": None,
    "pooling": "ogive.pooling",
    "storage": None,
    "tabular": "ogive.tabular",
}
# Starts the kinds of users' classes and the fields of their own, so that none can clash with ours.
USER = "user."
_USERS_FIELD = re.compile(r"user\.(?!__)")


class SchemaError(ValueError):
    """Fields, in a file or in an object, are not the ones that were declared."""


class UnknownKindError(LookupError):
    """A file names a kind that nothing declares."""


@dataclass(frozen=True)
class Schema:
    """How the instances of `cls` are stored. A user's is open: it takes any attribute."""

    kind: str | None
    cls: type
    own_fields: dict[str, Field]
    is_base: bool = False
    is_open: bool = False

    @cached_property
    def declared(self) -> dict[str, Field]:
        """The class's own fields and its bases', by their stored names."""
        declared: dict[str, Field] = {}
        for schema in reversed(lineage(self.cls)):
            declared |= schema.own_fields
        return declared

    @cached_property
    def fields(self) -> dict[str, Field]:
        """The fields that are stored."""
        stored = {name: f for name, f in self.declared.items() if f.presence != "unsaved"}
        if self.is_open:  # a user's subclass may use what it inherits in any way
            return {name: Field("any", f.attribute, "optional") for name, f in stored.items()}
        return stored

    def read(self, instance: Any) -> dict[str, Any]:
        """The instance's fields by their stored names, checked."""
        state, values = _state(instance), {}
        for name, field in self.declared.items():
            if (attribute := field.attribute or name) in state:
                value = state.pop(attribute)
                if name in self.fields:
                    values[name] = value
        if self.is_open:
            values |= {USER + attribute: value for attribute, value in state.items()}
        elif state:
            raise SchemaError(f"{self.kind} has no place for the attribute {_listed(state)}")
        elif self._missing(values) and _says_unfitted(instance):  # a fit failed half way
            values = {n: v for n, v in values.items() if self.fields[n].presence == "always"}
        self.check(values)
        return values

    def fill(self, instance: Any, values: dict[str, Any]) -> None:
        """Set the attributes of a blank instance, even a frozen one, from checked fields."""
        for attribute, value in self.by_attribute(values).items():
            if isinstance(getattr(self.cls, attribute, None), MemberDescriptorType):
                object.__setattr__(instance, attribute, value)
            else:
                vars(instance)[attribute] = value

    def by_attribute(self, values: dict[str, Any]) -> dict[str, Any]:
        """Fields by the names of the attributes that hold them."""
        renamed = {name: field.attribute for name, field in self.fields.items()}
        return {
            renamed.get(name) or name.removeprefix(USER): value for name, value in values.items()
        }

    def check(self, values: dict[str, Any]) -> None:
        """Raise `SchemaError` if a field is missing, unknown or of the wrong type."""
        unknown = [name for name in values if name not in self.fields]
        if self.is_open:
            unknown = [name for name in unknown if not _USERS_FIELD.match(name)]
        check_names(str(self.kind), self._missing(values), unknown)
        for name, field in self.fields.items():
            if name in values and not type_test(field.type, kinds_of)(values[name]):
                raise SchemaError(
                    f"the field {name!r} of {self.kind} must be {field.type}, "
                    f"not {describe_type(values[name])}"
                )

    def absent(self, names: Collection[str]) -> list[str]:
        """The optional fields that are not among `names`."""
        return [n for n, f in self.fields.items() if f.presence == "optional" and n not in names]

    def _missing(self, names: Collection[str]) -> list[str]:
        needed = {"always", *(self.fields[n].presence for n in names if n in self.fields)}
        needed.discard("optional")
        return [
            n for n, field in self.fields.items() if field.presence in needed and n not in names
        ]


_by_class: dict[type, Schema] = {}
_by_kind: dict[str, Schema] = {}


def schema(kind: str, /, **fields: str | Field) -> Callable[[Class], Class]:
    """Declare how one of ogive's classes is stored: its kind, and each field's name and type.

    The fields of its bases' schemas are inherited. docs/reference/model-format.md lists the types.
    """
    return _declaration(kind, fields)


def base_schema(kind: str | None = None, /, **fields: str | Field) -> Callable[[Class], Class]:
    """Declare the fields that a class's subclasses share. As a type, `kind` means any of them."""
    return _declaration(kind, fields, is_base=True)


def storable(name: str) -> Callable[[Class], Class]:
    """Let instances of a class of your own be saved, as `name` and their attributes.

    Loading makes the instance without calling `__init__`, and sets its attributes. The name and
    the attributes' names become part of your files. Subclasses need a mark of their own.

    >>> @storable("example.Offset")
    ... class Offset:
    ...     def __init__(self, amount):
    ...         self.amount = amount
    """

    def register(cls: Class) -> Class:
        _register(Schema(USER + name, cls, {}, is_open=True))
        return cls

    return register


def schema_of(cls: type) -> Schema | None:
    """The schema by which this very class is stored, or None if it cannot be."""
    _declare_core()
    found = _by_class.get(cls)
    return None if found is None or found.is_base else found


def schema_named(kind: str) -> Schema:
    """The schema of a kind in a file, for which its package is imported if need be."""
    _declare_core()
    if kind not in _by_kind and (home := HOMES.get(kind.partition(".")[0])):
        importlib.import_module(home)
        if kind not in _by_kind:
            _import_whole(home)
    if kind not in _by_kind or _by_kind[kind].is_base:
        raise UnknownKindError(kind.removeprefix(USER))
    return _by_kind[kind]


def lineage(cls: type) -> list[Schema]:
    """The schemas of a class and its bases, the nearest first."""
    return [_by_class[base] for base in cls.__mro__ if base in _by_class]


def kinds_of(cls: type) -> list[str]:
    """The kinds of a class and its bases, the nearest first."""
    return [found.kind for found in lineage(cls) if found.kind]


def all_schemas() -> list[Schema]:
    """The schema of each of ogive's own kinds, bases too, in order of name."""
    _declare_core()
    for home in filter(None, HOMES.values()):
        _import_whole(home)
    return [found for kind, found in sorted(_by_kind.items()) if not kind.startswith(USER)]


def check_names(kind: str, missing: Collection[str], unknown: Collection[str]) -> None:
    """Raise a `SchemaError` that names these fields, if there are any."""
    faults = [f"lacks the field {_listed(missing)}"] if missing else []
    faults += [f"has the unknown field {_listed(unknown)}"] if unknown else []
    if faults:
        raise SchemaError(f"{kind} {' and '.join(faults)}")


def _declaration(
    kind: str | None, fields: dict[str, str | Field], is_base: bool = False
) -> Callable[[Class], Class]:
    if kind is not None and kind.rpartition(".")[0] not in HOMES:
        raise ValueError(f"A kind is 'prefix.Name', with a prefix in {list(HOMES)}, got {kind!r}.")
    own = {name: Field(each) if isinstance(each, str) else each for name, each in fields.items()}

    def register(cls: Class) -> Class:
        _register(Schema(kind, cls, own, is_base))
        return cls

    return register


def _register(new: Schema) -> None:
    if new.kind is not None:
        holder = _by_kind.get(new.kind, new).cls
        # A notebook cell or a reloaded module defines the same class again.
        if (holder.__module__, holder.__qualname__) != (new.cls.__module__, new.cls.__qualname__):
            name = new.kind.removeprefix(USER)
            raise ValueError(f"The stored name {name!r} already belongs to {holder!r}.")
        _by_kind[new.kind] = new
    _by_class[new.cls] = new


def _import_whole(home: str) -> None:
    """Import a package, and the names that it loads only on first use."""
    package = importlib.import_module(home)
    for name in package.__all__:
        getattr(package, name)


@cache
def _declare_core() -> None:
    # On first use, since the distributions bring in SciPy and Numba.
    from ogive.storage._distributions import BASES, KINDS

    for declare, table in (base_schema, BASES), (schema, KINDS):
        for kind, (cls, fields) in table.items():
            declare(kind, **fields)(cls)


def _state(instance: Any) -> dict[str, Any]:
    """The attributes of an instance, less those that ogive works out again when it needs them."""
    if isinstance(instance, tuple):
        return instance._asdict()  # type: ignore[attr-defined]
    held: Any = object.__getstate__(instance)
    attributes, slots = held if isinstance(held, tuple) else (held, None)
    state = (attributes or {}) | (slots or {})
    # scikit-learn's routing of fit arguments, which predicting does not use.
    state.pop("_metadata_request", None)
    declared = next((each.cls for each in lineage(type(instance)) if not each.is_open), None)
    return {
        name: value
        for name, value in state.items()
        if not isinstance(getattr(declared, name, None), cached_property)
    }


def _says_unfitted(instance: Any) -> bool:
    return hasattr(instance, "__sklearn_is_fitted__") and not instance.__sklearn_is_fitted__()


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, sorted(names)))
