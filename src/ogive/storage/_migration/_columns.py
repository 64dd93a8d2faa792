"""How what all of format 1's estimators share becomes format 2's."""

from ogive.storage._migration._rules import Old, Rule
from ogive.storage._records import Record

RULES: dict[str, Rule] = {}


def convert_shared(old: Old, new: Record) -> None:
    """Finish `new`, which its own area's rule made from a regressor, fitted or not."""
