"""Convert format 1 to format 2, as plain data. Nothing here imports a model's class.

`_format_1` lists what format 1 could hold. Each area's module has `RULES` for the classes that
changed; any other class keeps its attributes as fields.
"""

from ogive.storage._migration._convert import read_format_1

__all__ = ["read_format_1"]
