"""An open file, whose columns are read whole, in batches, or as codes."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np

from ogive._checks import one_of
from ogive.columns import find_names, name_key
from ogive.frames._database import TableFileError
from ogive.frames._kinds import KINDS, Conventions, Conversion, choose_conversions
from ogive.frames._sources import Source
from ogive.frames._spellings import SPELLINGS, tidy

Columns = dict[str, np.ndarray]
Kinds = Mapping[str, str | None]

_BATCH_CELLS = 2**23
_BATCH_ROWS = 100_000
_MANY_COLUMNS = 100
_COLUMN = re.compile(r"\bc(\d+)\b")
_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt):?", re.IGNORECASE)


class TableFile:
    """An open file, from `open_table`. Beyond a limit its cells wait on disk, not in memory.

    `names` lists the columns, `label` names the file, and `notes` says what was left out or chosen.
    An index that pandas saved is not among `names`, but can be asked for by its name.
    """

    def __init__(self, source: Source, conventions: Conventions, skip_totals: bool = False) -> None:
        self.source, self.database = source, source.database
        self.label, self.notes, self.is_typed = source.label, source.notes, source.is_typed
        self.names = [name for name in source.names if name and name not in source.index_names]
        self.totals_note: str | None = None
        self._conventions, self._skip_totals = conventions, skip_totals and not source.is_typed

    @cached_property
    def n_rows(self) -> int:
        """The number of rows. Until this or a column is asked for, only the header is read."""
        self.source.load()
        [(count,)] = self.database.fetch("SELECT count(*) FROM cells")
        if count == 0:
            raise TableFileError(f"There are no rows below the header of {self.label}.")
        if self._skip_totals and (name := self._column_totalled(count - 1)) is not None:
            self.totals_note = f"Left out the last row of {self.label}, the total of {name!r}."
            self.notes.append(self.totals_note)
            count -= 1
        return int(count)

    def __contains__(self, name: str) -> bool:
        return name_key(name) in map(name_key, self.source.names)

    def positions(self, names: Iterable[str]) -> list[int]:
        """The indices of columns, whose names may be spelt in another way, as in any table."""
        present = self.source.names
        try:
            found = find_names(list(names), present, self.label)
        except ValueError as error:
            listed = ", ".join(repr(name[:40]) for name in self.names[:12])
            end = ", ..." if len(self.names) > 12 else "."
            raise TableFileError(f"{error} Its columns are {listed}{end}") from None
        counts = Counter(present)
        for name in (present[index] for index in found if counts[present[index]] > 1):
            raise TableFileError(
                f"{counts[name]} columns of {self.label} are named {name!r}. Rename them."
            )
        return found

    def find(self, name: str) -> str:
        """The file's own spelling of a column's name."""
        return self.source.names[self.positions([name])[0]]

    def read(self, kinds: Kinds, *, decimal: str | None = None) -> Columns:
        """All rows of the columns that `kinds` names. See `read_table`."""
        conventions = replace(self._conventions, decimal=decimal or self._conventions.decimal)
        wanted = self._load(kinds)
        codes = {index: self._encode(index) for index in self._repetitive(wanted)}
        chosen = self._choose(kinds, wanted, conventions, coded=codes)
        places = dict(zip(kinds, wanted, strict=True))
        uncoded = {name: each for name, each in chosen.items() if places[name] not in codes}
        columns = self._fetch(self.rows(), uncoded)
        for name, index in places.items():
            if index in codes:
                columns[name] = self._distinct(index, chosen[name]).take(codes[index])
        return {name: columns[name] for name in kinds}

    def batches(self, kinds: Kinds) -> Iterator[Columns]:
        """The same in consecutive pieces. Every cell is checked before the first is given."""
        chosen = self._choose(kinds, self._load(kinds), self._conventions, coded=())
        size = min(_BATCH_ROWS, _BATCH_CELLS // len(kinds))
        for start in range(0, self.n_rows, size):
            yield self._fetch(self.rows(start, start + size), chosen)

    def read_coded(self, kinds: Kinds) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each column as `(codes, values)`, where `values[codes]` is what `read` gives.

        Each distinct cell is read once, in order of first appearance.
        """
        if not kinds:
            return {}
        wanted = self._load(kinds)
        codes = {index: self._encode(index) for index in wanted}
        chosen = self._choose(kinds, wanted, self._conventions, coded=codes)
        return {
            name: (codes[index], self._distinct(index, chosen[name]))
            for name, index in zip(kinds, wanted, strict=True)
        }

    def file_of_rows(self) -> np.ndarray:
        """For each row, the place of its file among those that `read_many` stacked."""
        query = f"SELECT file FROM {self.rows()}"
        return np.asarray(self.database.connection.execute(query).fetchnumpy()["file"])

    def rows(self, start: int = 0, stop: int | None = None) -> str:
        """SQL for these rows of the source's table."""
        end = min(stop or self.n_rows, self.n_rows)
        if (start, end, self.totals_note) == (0, self.n_rows, None):
            return "cells"  # Each subquery of a wide table is slow to plan.
        return f"(FROM cells WHERE rowid >= {start} AND rowid < {end})"

    def note_unnamed_columns(self) -> None:
        """Note each column that holds something but has no name, other than row labels."""
        for index, name in enumerate(self.source.names[1:], start=1):
            query = f"SELECT count(c{index}) FROM {self.rows()}"
            if not name and self.database.fetch(query) != [(0,)]:
                self.notes.append(f"Left out column {index + 1} of {self.label}: it has no name.")

    def _column_totalled(self, last: int) -> str | None:
        """A column whose sum the last row holds, if that row is labelled as a total."""
        texts = [f"c{i}" for i, each in enumerate(self.source.types()) if each.id == "varchar"]
        [(row,)] = self.database.fetch(
            f"SELECT [{', '.join(texts)}] FROM cells WHERE rowid = {last}"
        )
        labels = (cell.strip() for cell in row if cell)
        names = enumerate(self.source.names if any(map(_TOTAL.fullmatch, labels)) else ())
        return next((name for i, name in names if name and self._ends_in_its_sum(i, last)), None)

    def _ends_in_its_sum(self, index: int, last: int) -> bool:
        for spelling in ("point", "comma"):
            value = SPELLINGS[spelling].read(tidy(f"c{index}::VARCHAR"))
            [(total, n_terms, cell)] = self.database.fetch(
                f"""SELECT sum(value) FILTER (NOT is_last), count_if(value != 0 AND NOT is_last),
                    max(value) FILTER (is_last)
                FROM (SELECT {value} AS value, rowid = {last} AS is_last FROM cells)"""
            )
            # The cells may be rounded, and one equal cell above is mere chance.
            if cell and total and n_terms > 1 and abs(total - cell) <= 1e-3 * abs(total):
                return True
        return False

    def _load(self, kinds: Kinds) -> dict[int, str | None]:
        """Make these columns ready to read, and give their kinds by position."""
        wanted = {
            index: kind and one_of(kind, KINDS, f"The kind of {name!r}")
            for index, (name, kind) in zip(self.positions(kinds), kinds.items(), strict=True)
        }
        self.source.load([i for i, kind in wanted.items() if kind not in (None, "number")])
        return wanted

    def _choose(
        self,
        names: Iterable[str],
        wanted: Mapping[int, str | None],
        conventions: Conventions,
        coded: Container[int],
    ) -> dict[str, Conversion]:
        whole = f"{self.rows()}, (SELECT 1 AS n)"
        rows = {index: f"distinct{index}" if index in coded else whole for index in wanted}
        conversions = choose_conversions(self.source, rows, wanted, conventions)
        return dict(zip(names, conversions, strict=True))

    def _repetitive(self, indices: Iterable[int]) -> list[int]:
        """The long columns of text whose cells repeat, and are quicker to read once each."""
        if self.n_rows < _BATCH_ROWS:
            return []
        types = self.source.types()
        texts = [
            i for i in indices if types[i].id == "varchar" and self.source.written(i) == f"c{i}"
        ]
        if not texts:
            return []
        counts = ", ".join(f"2 * approx_count_distinct(c{index}) < count(*)" for index in texts)
        [repeats] = self.database.fetch(f"SELECT {counts} FROM {self.rows(0, _BATCH_ROWS // 4)}")
        return list(compress(texts, repeats))

    def _fetch(self, rows: str, chosen: Mapping[str, Conversion]) -> Columns:
        # `sql` hands rows over three times as fast as `execute`, but plans each column twice.
        connection, is_long = self.database.connection, self.n_rows > len(chosen)
        run = connection.sql if is_long else connection.execute
        fetched: Columns = {}
        for value, columns in () if is_long else self._read_alike(chosen):
            listed = f"SELECT [{', '.join(columns.values())}] AS row FROM {rows}"
            query = f"SELECT {value} AS v FROM (SELECT unnest(row) AS c0 FROM ({listed}))"
            cells = run(query).fetchnumpy()["v"].reshape(-1, len(columns))
            fetched.update(zip(columns, cells.T.copy(), strict=True))
        if rest := [name for name in chosen if name not in fetched]:
            values = ", ".join(f"{chosen[name].sql} AS v{i}" for i, name in enumerate(rest))
            arrays = run(f"SELECT {values} FROM {rows}").fetchnumpy().values()
            fetched.update(zip(rest, arrays, strict=True))
        return {name: conversion.to_array(fetched[name]) for name, conversion in chosen.items()}

    def _read_alike(self, chosen: Mapping[str, Conversion]) -> list[tuple[str, dict[str, str]]]:
        """SQL that many columns share, written for c0, with those columns by their names.

        In a wide table, planning it for each takes longer than running it on all their cells.
        """
        types, groups = self.source.types(), defaultdict[tuple[str, str], dict[str, str]](dict)
        for name, conversion in chosen.items():
            if len(used := set(_COLUMN.findall(conversion.sql))) == 1:
                index = int(used.pop())
                groups[_COLUMN.sub("c0", conversion.sql), str(types[index])][name] = f"c{index}"
        return [(value, few) for (value, _), few in groups.items() if len(few) >= _MANY_COLUMNS]

    def _distinct(self, index: int, conversion: Conversion) -> np.ndarray:
        """The value for each of a column's codes, once `_encode` has made them."""
        return self._fetch(f"distinct{index}", {"values": conversion})["values"]

    def _encode(self, index: int) -> np.ndarray:
        """A column's codes. Row i of the table `distinct{index}` holds the cell of code i."""
        few, column = f"distinct{index}", f"c{index}"
        columns = ", ".join({column, self.source.written(index)})
        [(size,)] = self.database.fetch(
            f"""CREATE OR REPLACE TABLE {few} AS SELECT {columns}, count(*) AS n FROM cells
                WHERE rowid < {self.n_rows} GROUP BY ALL ORDER BY min(rowid)"""
        )
        codes = np.zeros(self.n_rows, np.min_scalar_type(size))
        if size > 1:
            found = self.database.connection.sql(
                f"""SELECT cells.rowid::UINTEGER AS row, {few}.rowid::UINTEGER AS code FROM cells
                    JOIN {few} ON cells.{column} IS NOT DISTINCT FROM {few}.{column}
                    WHERE cells.rowid < {self.n_rows}"""
            ).fetchnumpy()
            codes[found["row"]] = found["code"]
        return codes
