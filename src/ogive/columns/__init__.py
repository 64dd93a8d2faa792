"""The rows and columns of any table, read in one way for every estimator, file and hub."""

from ogive.columns._calendar import Calendar as Calendar
from ogive.columns._calendar import Stamps as Stamps
from ogive.columns._calendar_search import learn_calendar as learn_calendar
from ogive.columns._cells import CATEGORY_DTYPE, PANDAS_EXTENSIONS
from ogive.columns._labels import Labels, factorize, label_key, label_text, read_labels, tidy_text
from ogive.columns._names import find_names, name_key, numbered_names, suggestion
from ogive.columns._numbers import MISSING_TEXTS, read_numbers
from ogive.columns._schema import KINDS, TableSchema, Values, column_kind, missing_rows
from ogive.columns._tables import (
    collected,
    column_names,
    count_columns,
    count_rows,
    is_table,
    native_columns,
    saved_index,
    select_columns,
    take_rows,
)
from ogive.columns._tables import listed_if_short as listed_if_short
from ogive.columns._times import MANY_ZONES, NO_ZONE, ZONE_IGNORED, Times, read_times

__all__ = [
    "CATEGORY_DTYPE",
    "KINDS",
    "MANY_ZONES",
    "MISSING_TEXTS",
    "NO_ZONE",
    "PANDAS_EXTENSIONS",
    "ZONE_IGNORED",
    "Labels",
    "TableSchema",
    "Times",
    "Values",
    "collected",
    "column_kind",
    "column_names",
    "count_columns",
    "count_rows",
    "factorize",
    "find_names",
    "is_table",
    "label_key",
    "label_text",
    "missing_rows",
    "name_key",
    "native_columns",
    "numbered_names",
    "read_labels",
    "read_numbers",
    "read_times",
    "saved_index",
    "select_columns",
    "suggestion",
    "take_rows",
    "tidy_text",
]
