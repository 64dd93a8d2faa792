"""The ways in which people write numbers, truth values and dates, each as a piece of SQL."""

from dataclasses import dataclass

from ogive.columns import MISSING_TEXTS

# In a column of text these stay as written: NA is also Namibia.
_MISSING = ", ".join(f"'{text}'" for text in sorted(MISSING_TEXTS))
# The offset from UTC that may end a time.
OFFSET = r"(:[\d.]+) ?(Z|UTC|[-+]\d\d(?::?\d\d){0,2})$"
_CURRENCY = "[$€£¥]"
_YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?"
_CLOCK = r"([ T,]+\d{1,2}:\d\d.*)?"
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def tidy(column: str) -> str:
    """Text without outer spaces. Empty text is NULL."""
    return f"nullif(trim(replace({column}, chr(160), ' '), E' \\t\\r\\n'), '')"


def is_missing(column: str) -> str:
    """Whether a cell is empty, or marks a missing number, truth value or date."""
    return f"list_contains([{_MISSING}], coalesce(lower(trim({column})), ''))"


@dataclass(frozen=True)
class Spelling:
    """`value` is SQL that reads the tidy text `{cell}`, once that matches `pattern`.

    `cast` is DuckDB's own reading, which is far faster. It gives the same value, or NULL.
    """

    kind: str
    pattern: str
    value: str
    cast: str = "NULL"

    def read(self, cell: str) -> str:
        """SQL for the value of a cell that is known to be in this spelling, or missing."""
        return self.value.replace("{cell}", cell)

    def quickly(self, cell: str) -> str:
        """SQL for the value of a cell, or NULL if it is not in the plainest form."""
        return self.cast.replace("{cell}", cell)

    def reads(self, cell: str) -> str:
        """SQL for whether a cell is in this spelling."""
        return (
            f"CASE WHEN regexp_full_match({cell}, '{self.pattern}', 'i') "
            f"THEN {self.read(cell)} IS NOT NULL ELSE false END"
        )


def _number(decimal: str, thousands: str, plainest: str) -> Spelling:
    group = rf"[{thousands} ''\x{{202f}}\x{{2019}}]"
    # Groups of two are the Indian lakh and crore.
    whole = rf"([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d*)"
    digits = rf"({whole}([{decimal}]\d*)?(e[-+]?\d+)?|inf|infinity)"
    sign = r"[-+\x{2212}]?"
    bare = f"regexp_replace({{cell}}, '{group}|{_CURRENCY}|[%()]|-$', '', 'g')"
    plain = f"translate({bare}, '{decimal}' || chr(8722), '.-')"
    before, after = f"({_CURRENCY} ?)?", f"( ?({_CURRENCY}|%))?"
    signed = f"{sign}({_CURRENCY} ?{sign})?{digits}{after}"
    # Accounts write a negative amount as (12.50) or 12.50-.
    negative = rf"{before}\({before}{digits}{after}\){after}|{before}{digits}-"
    return Spelling(
        "number",
        f"{signed}|{negative}",
        f"try_cast({plain} AS DOUBLE) / if(contains({{cell}}, '%'), 100, 1) "
        "* if(contains({cell}, '(') OR suffix({cell}, '-'), -1, 1)",
        f"try_cast({plainest} AS DOUBLE)",
    )


def _truth(true: str, false: str) -> Spelling:
    value = (
        f"CASE WHEN regexp_full_match({{cell}}, '{true}', 'i') THEN 1.0::DOUBLE "
        f"WHEN regexp_full_match({{cell}}, '{false}', 'i') THEN 0.0::DOUBLE END"
    )
    return Spelling("boolean", f"{true}|{false}", value)


def _date(pattern: str, *formats: str) -> Spelling:
    choices = [day + clock for clock in _CLOCK_FORMATS for day in formats]
    spaced = r"regexp_replace({cell}, '^(\w+)[-/., ]+(\w+)[-/., ]+(\d+)', '\1 \2 \3')"
    # A workbook's own dates come year first, and may stand among those that people typed.
    value = f"""CASE WHEN regexp_matches({{cell}}, '^{_YEAR_FIRST}')
        THEN try_cast({{cell}} AS TIMESTAMP) ELSE try_strptime({spaced}, {choices}) END"""
    return Spelling("date", f"{pattern}{_CLOCK}|{_YEAR_FIRST}( [\\d:.]+)?", value)


_SLASHED = r"\d\d?[-/]\d\d?[-/]\d{4}|\d\d?/\d\d?/\d\d"
_DOTTED = r"\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"

SPELLINGS: dict[str, Spelling] = {
    "point": _number(decimal=".", thousands=",", plainest="{cell}"),
    "comma": _number(
        decimal=",", thousands=".", plainest="replace(replace({cell}, '.', '?'), ',', '.')"
    ),
    "true": _truth("true", "false"),
    "yes": _truth(r"true|t|yes|y|1|1\.0", r"false|f|no|n|0|0\.0"),
    # A duration as pandas writes it, in seconds, which is how estimators take durations.
    "days": Spelling(
        "number",
        r"-?\d+ days?( \+?\d\d:\d\d:[\d.]+)?",
        "epoch(try_cast(replace({cell}, '+', '') AS INTERVAL))",
    ),
    "year-first": Spelling(
        "date",
        _YEAR_FIRST + _CLOCK,
        rf"try_cast(regexp_replace({{cell}}, '{OFFSET}', '\1') AS TIMESTAMP)",
        "try_cast({cell} AS TIMESTAMP)",
    ),
    "day-first": _date(f"({_SLASHED}|{_DOTTED})", "%d %m %y", "%d %m %Y"),
    "month-first": _date(f"({_SLASHED})", "%m %d %y", "%m %d %Y"),
    "month-name": _date(
        r"(\d\d?[- ][a-z]{3,9}[- ](\d\d|\d{4})|[a-z]{3,9}\.? \d\d?,? \d{4})",
        *("%d %b %y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    ),
}
