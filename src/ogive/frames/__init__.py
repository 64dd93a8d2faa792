"""Tables in files."""

from ogive.frames._database import Database as Database
from ogive.frames._database import TableFileError
from ogive.frames._database import only_file as only_file
from ogive.frames._database import scratch_database as scratch_database
from ogive.frames._kinds import Conventions as Conventions
from ogive.frames._read import TableFile, open_table, read_table
from ogive.frames._sources import PARQUET_SUFFIXES as PARQUET_SUFFIXES
from ogive.frames._sources import Cells as Cells
from ogive.frames._sources import load_cells as load_cells
from ogive.frames._write import check_output, write_beside, write_table
from ogive.frames._write import register_columns as register_columns
from ogive.frames._write import write_relation as write_relation

__all__ = [
    "TableFile",
    "TableFileError",
    "check_output",
    "open_table",
    "read_table",
    "write_beside",
    "write_table",
]
