"""Tables in files."""

from ogive.frames._database import TableFileError
from ogive.frames._read import open_table, read_table
from ogive.frames._read import read_many as read_many
from ogive.frames._sources import is_table_name as is_table_name
from ogive.frames._table import TableFile
from ogive.frames._write import check_output, write_beside, write_table

__all__ = [
    "TableFile",
    "TableFileError",
    "check_output",
    "open_table",
    "read_table",
    "write_beside",
    "write_table",
]
