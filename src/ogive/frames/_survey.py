"""Count, over all of a column's cells, the evidence of how it is spelled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

from ogive.frames._database import Database
from ogive.frames._spellings import OFFSET, SPELLINGS, is_missing, tidy

# With more distinct values than this, "12 kg" is a measurement and not the name of a class.
_MOST_CLASSES = 10
# Plain numbers that agree in length, sign, leading zero and mark fit the same spellings. One stands
# for them all, so a million ids cost little more than ten. Only 0 and 1 are truth values too.
_SHAPE = r"""CASE WHEN regexp_full_match(written, ' ?-?\d+[.,]?\d*')
    AND (strlen(written) > 4 OR ltrim(written) NOT IN ('0', '1', '0.0', '1.0')) THEN
    hash(strlen(written), instr(written, '.'), instr(written, ','), instr(written, '-'),
        prefix(written, ' '), prefix(ltrim(written, ' -'), '0')) END"""


@dataclass(frozen=True)
class Survey:
    """Counts over the cells of a column that are not missing."""

    n_values: int = 0
    n_read: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SPELLINGS, 0))
    n_cast: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SPELLINGS, 0))
    two_numbers: str | None = None  # A cell whose value depends on the decimal mark.
    two_dates: str | None = None  # A cell whose value depends on the order of day and month.
    with_unit: str | None = None  # A cell, if all are numbers followed by the same unit.
    currencies: list[str] | None = None
    zero_padded: bool | None = None
    has_offsets: bool = False

    def fits(self, spelling: str) -> bool:
        """Whether the spelling reads every cell."""
        return self.n_read[spelling] == self.n_values

    def is_plain(self, spelling: str) -> bool:
        """Whether DuckDB's own cast reads every cell."""
        return self.n_cast[spelling] == self.n_values


def survey_columns(database: Database, rows: Mapping[int, str]) -> dict[int, Survey]:
    """Try every spelling on every distinct cell of some columns.

    `rows` has SQL for each one's table, whose column `n` says how many cells a row stands for.
    """
    if not rows:
        return {}
    _count_cells(database, rows)
    tests = ", ".join(f'{each.reads("cell")} AS "{name}"' for name, each in SPELLINGS.items())
    n_read = ", ".join(f"'{name}': sum(n * \"{name}\"::INTEGER)" for name in SPELLINGS)
    n_cast = ", ".join(
        f"'{name}': sum(if({each.quickly('example')} IS NULL, 0, n))"
        for name, each in SPELLINGS.items()
    )
    query = rf"""
        WITH tested AS (
            SELECT *, {tests},
                regexp_extract(cell, '^[-+]?\d[\d.,]* ?([^\d\s.,]{{1,8}}[23]?)$', 1) AS unit
            FROM counted WHERE NOT {is_missing("cell")})
        SELECT position, sum(n), {{{n_read}}}, {{{n_cast}}},
            min(CASE WHEN {_differ("point", "comma")} THEN cell END),
            min(CASE WHEN {_differ("day-first", "month-first")} THEN cell END),
            CASE WHEN min(unit) = max(unit) AND min(unit) != '' AND count(*) > {_MOST_CLASSES}
                THEN min(cell) END,
            list(DISTINCT nullif(regexp_extract(cell, '[$€£¥]'), '')).list_distinct().list_sort(),
            min(length(cell)) = min(length(cell)) FILTER (regexp_full_match(cell, '0\d+'))
                AND NOT bool_or(regexp_full_match(cell, '[-+]?\d*([.,]|e-)\d+')),
            bool_or("year-first" AND regexp_matches(cell, '{OFFSET}'))
        FROM tested GROUP BY position"""
    found = {index: Survey(*evidence) for index, *evidence in database.fetch(query)}
    return dict.fromkeys(rows, Survey()) | found


def _count_cells(database: Database, rows: Mapping[int, str]) -> None:
    """Put the distinct cells of all columns in the table `counted`, so that one test serves all."""
    action = "CREATE OR REPLACE TABLE counted AS"
    for table, group in groupby(sorted(rows, key=rows.__getitem__), rows.__getitem__):
        few = list(group)
        lists = (
            f"SELECT {few} AS places, [{', '.join(f'c{i}' for i in few)}] AS row, n FROM {table}"
        )
        # Unnesting a list in the query that makes it costs the square of its length.
        long = f"SELECT unnest(places) AS position, unnest(row) AS written, n FROM ({lists})"
        database.fetch(
            f"""{action} SELECT position, any_value(written) AS example, {tidy("example")} AS cell,
                sum(n)::BIGINT AS n
            FROM (SELECT *, {_SHAPE} AS shape FROM ({long}))
            GROUP BY position, shape, if(shape IS NULL, written, NULL)"""
        )
        action = "INSERT INTO counted"


def _differ(first: str, second: str) -> str:
    one, other = SPELLINGS[first].read("cell"), SPELLINGS[second].read("cell")
    return f'CASE WHEN "{first}" AND "{second}" THEN {one} != {other} END'
