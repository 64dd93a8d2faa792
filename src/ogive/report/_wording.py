"""An evaluation's breakdowns as tables and sentences, for the terminal and the page alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ogive._estimator import format_table
from ogive._messages import printable
from ogive._typing import Floats
from ogive.metrics import chance_band
from ogive.report._breakdown import STATED, Z95, Breakdown
from ogive.report._page import Table

_MOST_LISTED = 15
_LONGEST_LABEL = 44


@dataclass(frozen=True)
class Findings:
    """The breakdowns of one evaluation. Outcomes never below 0 are compared `as_ratios`."""

    total: Breakdown
    by_decile: Breakdown
    by_column: dict[str, Breakdown]
    as_ratios: bool
    ranked_by: str = "predicted mean"

    @cached_property
    def threshold(self) -> float:
        """The p-value under which a group is marked: 5%, shared among all the comparisons."""
        parts = [self.total, self.by_decile, *self.by_column.values()]
        return 0.05 / (2 * sum(len(part.labels) for part in parts))

    @cached_property
    def worst_first(self) -> list[str]:
        """The columns, from the one whose groups are hardest to put down to chance."""
        return sorted(self.by_column, key=lambda name: self.by_column[name].least_p_value)

    @property
    def gap_name(self) -> str:
        return "A/E" if self.as_ratios else "A-E"

    def gaps(self, part: Breakdown) -> tuple[Floats, Floats]:
        """Actual over or minus expected, and how far chance moves that 95% of the time."""
        if not self.as_ratios:
            return part.actual - part.expected, Z95 * part.error
        unit = np.where(part.expected > 0, part.expected, np.nan)
        return part.actual / unit, Z95 * part.error / unit

    def headline(self) -> str:
        """The totals, and whether they differ by more than chance."""
        total = self.total
        [gap], [margin] = self.gaps(total)
        actual, expected = (rounded(total.weight[0] * v[0]) for v in (total.actual, total.expected))
        verdict = "outside" if total.balance_p_values[0] < 0.05 else "within"
        return (
            f"In total, actual {actual} against expected {expected}: {self.gap_name} "
            f"{self._gap(gap)} +/- {self._gap(margin)}, {verdict} the 95% range of chance."
        )

    def key(self) -> str:
        """How to read the tables."""
        return (
            "Actual and expected are means. '+/-' and 'by chance' hold 95% of what a right model "
            "would show on independent rows, so one group in 20 falls outside. A * marks a gap "
            "too large for chance even among all these groups."
        )

    def decile_table(self) -> Table:
        """The tenths of the prediction, and all rows."""
        table = self.table(self.ranked_by, self.by_decile)
        return Table(table.header, [*table.rows, *self.table("", self.total).rows])

    def table(self, name: str, part: Breakdown) -> Table:
        """A line for each group."""
        gaps, margins = self.gaps(part)
        bands = chance_band(STATED, part.effective_rows).T
        columns = [
            (shortened(name), map(shortened, part.labels)),
            ("rows", (f"{n:,}" for n in part.rows)),
            ("weight", map(rounded, part.weight)),
            ("actual", map(rounded, part.actual)),
            ("expected", map(rounded, part.expected)),
            (self.gap_name, map(self._marked, map(self._gap, gaps), part.balance_p_values)),
            ("+/-", map(self._gap, margins)),
            (
                f"in {STATED:.0%}",
                map(self._marked, (f"{c:.1%}" for c in part.coverage), part.coverage_p_values),
            ),
            ("by chance", (f"{100 * low:.0f}-{high:.0%}" for low, high in bands)),
        ]
        if np.array_equal(self.by_decile.weight, self.by_decile.rows):
            del columns[2]
        header, cells = zip(*columns, strict=True)
        return Table(header, list(zip(*cells, strict=True)))

    def column_table(self) -> Table:
        """A line for each column, which names its worst group only if chance cannot explain it."""
        rows = []
        for name in self.worst_first[:_MOST_LISTED]:
            part = self.by_column[name]
            gaps, shares = map(self._gap, self.gaps(part)[0]), (f"{c:.1%}" for c in part.coverage)
            balance = self._worst(part, list(gaps), part.balance_p_values)
            coverage = self._worst(part, list(shares), part.coverage_p_values)
            rows.append((shortened(name), str(len(part.labels)), balance, coverage))
        if (rest := len(self.by_column) - len(rows)) > 0:
            rows.append((f"({rest:,} more, no worse)", "", "", ""))
        return Table(("column", "groups", self.gap_name, f"in {STATED:.0%}"), rows, wide=True)

    def _worst(self, part: Breakdown, values: list[str], p_values: Floats) -> str:
        worst = int(p_values.argmin())
        if p_values[worst] >= self.threshold:
            return "no clear gap"
        return f"*{values[worst]} for {shortened(part.labels[worst])}"

    def _gap(self, value: float) -> str:
        if np.isnan(value):
            return "-"
        return f"{value:.3f}" if self.as_ratios else rounded(value, 3)

    def _marked(self, text: str, p_value: float) -> str:
        return "*" * bool(p_value < self.threshold) + text


def rounded(value: float, digits: int = 4) -> str:
    """A number with so many significant digits, or in full from there up."""
    if 10 ** (digits - 1) <= abs(value) + 0.05 < 1e12:
        return f"{value:,.0f}"
    return f"{value:#.{digits}g}"


def as_text(table: Table) -> str:
    """A table in aligned columns."""
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    header, *rows = ([line[0], *map(str.rjust, line[1:], widths[1:])] for line in lines)
    return format_table(header, rows)


def shortened(label: str) -> str:
    """A label that is printable, and short enough for a table."""
    text = printable(label)
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 2] + ".."
