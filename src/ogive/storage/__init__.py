"""Save and load models as data. Loading a file never runs code that the file names."""

from ogive.storage._archive import FORMAT, ModelFileError, load, save
from ogive.storage._archive import load_as_base as load_as_base
from ogive.storage._encode import NotStorableError
from ogive.storage._fields import UNSAVED as UNSAVED
from ogive.storage._fields import Field as Field
from ogive.storage._fields import fitted as fitted
from ogive.storage._fields import optional as optional
from ogive.storage._fields import options as options
from ogive.storage._schemas import base_schema as base_schema
from ogive.storage._schemas import schema as schema
from ogive.storage._schemas import storable

__all__ = ["FORMAT", "ModelFileError", "NotStorableError", "load", "save", "storable"]
