"""What a schema says of one field."""

from typing import Literal, NamedTuple


class Field(NamedTuple):
    """A stored field of this `type`, kept in `attribute` if that differs from its stored name."""

    type: str
    attribute: str | None = None
    presence: Literal["always", "fitted", "optional", "unsaved"] = "always"


# Declares an attribute that is left out on purpose, or takes back an inherited field.
UNSAVED = Field("any", presence="unsaved")


def fitted(type: str, attribute: str | None = None) -> Field:
    """A field that `fit` sets. An estimator has all such fields or none."""
    return Field(type, attribute, "fitted")


def optional(type: str, attribute: str | None = None) -> Field:
    """A field whose attribute exists only sometimes, such as `feature_names_in_`."""
    return Field(type, attribute, "optional")


def options(*names: str) -> dict[str, str]:
    """Fields that hold whatever the user passed, to unpack into a schema with `**`."""
    return dict.fromkeys(names, "any")
