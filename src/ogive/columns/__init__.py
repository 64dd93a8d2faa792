"""The rows and columns of any table, read in one way for every estimator, file and hub."""

from ogive.columns._tables import (
    column_names,
    count_rows,
    folded_label,
    is_table,
    plain_column,
    select_columns,
    suggestion,
    table_columns,
    take_rows,
)

__all__ = [
    "column_names",
    "count_rows",
    "folded_label",
    "is_table",
    "plain_column",
    "select_columns",
    "suggestion",
    "table_columns",
    "take_rows",
]
