"""One column of any library as NumPy: an array, zoned instants, or codes of distinct values."""

import datetime
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow

from ogive._checks import is_missing_value
from ogive._typing import Floats, Indices, Mask

FEW_ROWS = 16  # up to here, a call to NumPy for each column costs more than Python's own loops
_MANY_ROWS = 1000  # from here on, a frame library codes its text faster than Python does
_PLAIN_NUMBERS = {float, int, type(None), np.float64, np.int64}
# NumPy has no categorical type, so an array of a category's labels is marked as one.
CATEGORY_DTYPE = np.dtype(object, metadata={"category": True})
# Arrow types whose stored numbers mean nothing without pandas.
PANDAS_EXTENSIONS = ("pandas.period", "pandas.interval")


class Coded(NamedTuple):
    """Row i holds `values[codes[i]]`, which is None if missing. Every value is in some row."""

    codes: Indices
    values: Sequence[Any]
    is_category: bool = False


class Zoned(NamedTuple):
    """Instants in UTC, and the name of the time zone that they came in."""

    instants: np.ndarray
    zone: str


# An array holds numbers, booleans, times or durations. Only integers and booleans have masks.
Cells = np.ndarray | Zoned | Coded


def cells_of(column: Any, *, exact: bool = False) -> Cells:
    """A series, an array or a list. With `exact`, integers beside a gap do not become floats."""
    if isinstance(column, np.ndarray):
        return _from_array(column, exact)
    if isinstance(column, (Zoned, Coded)):
        return column
    if isinstance(column, (list, tuple)):
        return _from_objects(column, exact)
    if (pd := get_pandas()) and isinstance(column, pd.Series | pd.Index):
        return _from_pandas(column, exact)
    if pd and isinstance(column, pd.api.extensions.ExtensionArray):
        return _from_pandas(pd.Series(column, copy=False), exact)
    if (pa := get_pyarrow()) and isinstance(column, pa.Array | pa.ChunkedArray):
        return _from_arrow(pa.chunked_array([column]) if isinstance(column, pa.Array) else column)
    series = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return _from_series(series)
    return _from_array(np.asarray(column), exact)


def plain_numbers(columns: Sequence[Any]) -> Floats | None:
    """Short columns of one length as the rows of one array, if they hold nothing but numbers."""
    if not columns or len(columns[0]) > FEW_ROWS:
        return None
    if (containers := set(map(type, columns))) == {np.ndarray}:
        columns = [c.tolist() if c.dtype.kind in "iufO" else [""] for c in columns]
    elif containers != {list}:
        return None
    if not set(map(type, cells := list(chain(*columns)))) <= _PLAIN_NUMBERS:
        return None
    return np.array(cells, dtype=np.float64).reshape(len(columns), len(columns[0]))


def distinct_values(cells: Cells) -> Coded:
    """The same rows as codes of their distinct values."""
    if isinstance(cells, Coded):
        return cells
    if isinstance(cells, Zoned):
        codes, instants, _ = distinct_values(cells.instants)
        return Coded(codes, [None if v is None else _in_utc(v) for v in instants])
    if np.ma.isMA(cells):
        known = ~np.ma.getmaskarray(cells)
        return _with_gaps(np.ma.getdata(cells)[known], known)
    # Long tables repeat a value many times in a row, so only the start of each run is sorted.
    starts = np.flatnonzero(np.append(True, cells[1:] != cells[:-1])[: len(cells)])
    values, ranks = np.unique(cells[starts], return_inverse=True)
    codes = np.repeat(ranks, np.diff(starts, append=len(cells)))
    return Coded(codes, [None if value != value else value for value in values])


def zone_name(tzinfo: Any) -> str | None:
    """A fixed offset such as "+01:00", or the name that `zoneinfo` or `pytz` has for a zone."""
    if (fixed := tzinfo.utcoffset(None)) is not None:
        return datetime.timezone(fixed).tzname(None).removeprefix("UTC") or "UTC"
    return getattr(tzinfo, "key", None) or getattr(tzinfo, "zone", None)


def _with_gaps(present: Cells, known: Mask) -> Coded:
    """Codes for all rows, from the cells of the `known` ones."""
    found = distinct_values(present)
    codes = np.full(len(known), len(found.values))
    codes[known] = found.codes
    return Coded(codes, found.values if known.all() else [*found.values, None])


def _in_utc(instant: np.datetime64) -> datetime.datetime:
    return instant.astype("datetime64[us]").item().replace(tzinfo=datetime.UTC)


def _from_array(array: np.ndarray, exact: bool) -> Cells:
    if array.ndim != 1:
        raise ValueError(f"A column must be one-dimensional, got shape {array.shape}.")
    kind = array.dtype.kind
    if array.dtype.metadata == CATEGORY_DTYPE.metadata:
        return distinct_values(_from_objects(array.tolist(), True))._replace(is_category=True)
    if kind not in "biufcmM":
        return _from_objects(array.tolist(), exact)
    if not isinstance(array, np.ma.MaskedArray):
        return array
    if not np.ma.is_masked(array):
        return array.data
    if kind in "biu":
        return array
    return array.filled(array.dtype.type("NaT" if kind in "mM" else "nan"))


def _from_objects(objects: Sequence[Any], exact: bool) -> Cells:
    if not exact and len(objects) and not isinstance(objects[0], str):
        types = set(map(type, objects))
        if types <= _PLAIN_NUMBERS and types != {type(None)}:
            return np.array(objects, dtype=np.float64)
    if len(objects) < 2:
        return _each_apart(objects)
    try:
        places = {value: place for place, value in enumerate(dict.fromkeys(objects))}
    except TypeError:  # such as lists in the cells
        return _each_apart(objects)
    # To Python, the two times half past one on the night that the clocks go back are equal.
    if any(isinstance(value, datetime.datetime) and value.tzinfo for value in places):
        return _each_apart(objects)
    codes = np.fromiter(map(places.__getitem__, objects), np.intp, len(objects))
    return Coded(codes, _with_none(places))


def _each_apart(objects: Sequence[Any]) -> Coded:
    return Coded(np.arange(len(objects)), _with_none(objects))


def _with_none(values: Any) -> list[Any]:
    return [v if type(v) is str else _plain(v) for v in values]


def _plain(value: Any) -> Any:
    if is_missing_value(value):
        return None
    return str(value) if (pd := get_pandas()) and isinstance(value, pd.Period) else value


def _from_pandas(column: Any, exact: bool) -> Cells:
    dtype, pd = column.dtype, get_pandas()
    if isinstance(dtype, np.dtype | pd.SparseDtype):
        return _from_array(column.to_numpy(), exact)
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(column.array.__arrow_array__())
    if isinstance(dtype, pd.DatetimeTZDtype):
        if zone := zone_name(dtype.tz):
            return Zoned(column.to_numpy("datetime64[us]"), zone)
        return _each_apart(column.array.to_pydatetime())
    if dtype.kind in "biuf":
        filled = column.to_numpy(dtype.numpy_dtype, na_value=0)
        return _from_array(np.ma.array(filled, mask=np.asarray(column.isna())), exact)
    codes, distinct = column.factorize(use_na_sentinel=False)
    return Coded(codes, _with_none(distinct.tolist()), isinstance(dtype, pd.CategoricalDtype))


def _from_arrow(column: Any) -> Cells:
    if hasattr(column.type, "index_type"):
        chunks = [chunk.dictionary_decode() for chunk in column.chunks]
        decoded = _from_arrow(get_pyarrow().chunked_array(chunks, column.type.value_type))
        return distinct_values(decoded)._replace(is_category=True)
    if getattr(column.type, "extension_name", None) in PANDAS_EXTENSIONS:
        # Nulls are set aside, since pandas has no missing interval of whole numbers.
        known = np.asarray(column.is_valid())
        return _with_gaps(cells_of(column.filter(known).to_pandas().array), known)
    return _from_series(nw.from_native(column, series_only=True))


def _from_series(series: nw.Series[Any]) -> Cells:
    dtype, native = series.dtype, series.to_native()
    extension = getattr(getattr(native, "dtype", None), "ext_name", None)  # as polars has it
    if extension and extension() in PANDAS_EXTENSIONS:
        return cells_of(native.to_arrow())
    if dtype in (nw.Int128, nw.UInt128):
        return _from_objects(series.to_list(), exact=True)
    if dtype.is_integer() or dtype == nw.Boolean:
        if not series.null_count():
            return series.to_numpy()
        filled = series.fill_null(0 if dtype.is_integer() else False)
        return np.ma.array(filled.to_numpy(), mask=series.is_null().to_numpy())
    if zone := getattr(dtype, "time_zone", None):
        return Zoned(np.asarray(native).astype("datetime64[us]"), zone)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return series.to_numpy()
    is_category = dtype in (nw.Categorical, nw.Enum)
    if not (is_category or dtype == nw.String) or len(series) < _MANY_ROWS:
        coded = distinct_values(_from_objects(series.to_list(), exact=True))
        return coded._replace(is_category=is_category)
    texts = series.cast(nw.String).fill_null("")
    distinct = texts.unique(maintain_order=True).to_list()
    codes = texts.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int64)
    return Coded(codes.to_numpy(), [text or None for text in distinct], is_category)
