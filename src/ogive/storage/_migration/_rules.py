"""The terms in which each area says how its classes of format 1 become kinds of format 2."""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from ogive.storage._records import Record


class Old(Record):
    """An instance from a format 1 file. `old["name"]` reads an attribute; nothing changes one."""

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def to(
        self,
        kind: str,
        renamed: Mapping[str, str] | None = None,
        added: Mapping[str, Any] | None = None,
        dropped: Collection[str] = (),
    ) -> Record:
        """A record of `kind` with these attributes as fields. `added` also replaces values."""
        names = renamed or {}
        kept = {names.get(name, name): v for name, v in self.fields.items() if name not in dropped}
        return Record(kind, kept | dict(added or {}))


# A rule sees format 1 all the way down. What it returns may still hold `Old` instances, which are
# then converted by their own rules.
Rule = Callable[[Old], Any]


@dataclass(frozen=True)
class Becomes:
    """The rule that calls `Old.to` with these arguments."""

    kind: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    added: Mapping[str, Any] = field(default_factory=dict)
    dropped: Collection[str] = ()

    def __call__(self, old: Old) -> Record:
        # Copied, so that no two models share a list or an array.
        return old.to(self.kind, self.renamed, deepcopy(self.added), self.dropped)
