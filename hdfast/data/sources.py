"""Finding the columns of any kind of table, and sending each to its reader."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast._native.threads import run_tasks
from hdfast.data.arrays import from_integers, from_objects
from hdfast.data.column import RawColumn, from_indices
from hdfast.data.numbers import require
from hdfast.graphs.names import Variable, Variables, distinct, listing

# Shorter columns are quicker to encode than to hand to Arrow or to another thread.
LONG_COLUMN = 2_000


class Source(NamedTuple):
    names: Variables
    column: Callable[[Variable], Any]

    def fetch(self, names: Sequence[Variable]) -> dict[Variable, Any]:
        known = set(self.names)
        if lacking := [name for name in names if name not in known]:
            raise ValueError(
                f"the data has no column {listing(lacking)}; its columns are {listing(self.names)}"
            )
        return {name: self.column(name) for name in names}


def _library(value: Any) -> str:
    """Tells a library's objects, and their subclasses, without importing it."""
    packages = (kind.__module__.partition(".")[0] for kind in type(value).__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), "")


def is_matrix(table: Any) -> bool:
    """Whether the table's columns have no names of their own."""
    return isinstance(table, list | tuple) or (
        isinstance(table, np.ndarray) and not table.dtype.names
    )


def matrix_source(table: Any, names: Variables | None) -> Source:
    matrix = table if isinstance(table, np.ndarray) else np.array(table, object)
    if isinstance(matrix, np.matrix):
        matrix = np.asarray(matrix)
    if matrix.shape == (0,) and names is not None:
        matrix = matrix.reshape(0, len(names))
    if matrix.ndim != 2:
        raise ValueError(
            f"the data has shape {matrix.shape}, and must be rows of equal length; "
            "for a table of counts use Dataset.from_counts"
        )
    if matrix.dtype.kind == "f":
        whole = (matrix == np.floor(matrix)) & np.isfinite(matrix) | np.isnan(matrix)
        require(whole, matrix, lambda at: f"row {at[0]}, column {at[1]} of the array", "an integer")
    if names is None:
        names = tuple(range(matrix.shape[1]))
    if len(names) != matrix.shape[1]:
        raise ValueError(
            f"the array has {matrix.shape[1]} columns for {len(names)} variables: {listing(names)}"
        )
    return Source(names, dict(zip(names, matrix.T, strict=True)).__getitem__)


def named_source(table: Any) -> Source:
    if isinstance(table, Mapping):
        return Source(tuple(table), table.__getitem__)
    if isinstance(table, np.ndarray):
        return Source(table.dtype.names or (), table.__getitem__)
    library = _library(table)
    if library == "pandas" and table.ndim == 2:
        return Source(distinct(table.columns.tolist(), "the column names"), table.__getitem__)
    if library == "polars" and hasattr(table, "get_column"):
        return Source(tuple(table.columns), table.get_column)
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):
        import pyarrow

        table = table if isinstance(table, pyarrow.Table) else pyarrow.table(table)
        names = distinct(table.column_names, "the column names")
        return Source(names, lambda name: _arrow_column(table, name))
    hint = "; to load a file use hdfast.read" if isinstance(table, str | PathLike) else ""
    raise TypeError(
        "data must be a pandas, polars or Arrow table, a dict of columns or a 2-D array, "
        f"not {type(table).__name__}{hint}"
    )


class _Arrow(NamedTuple):
    array: Any
    declared: bool

    def __array__(self, dtype: Any = None, copy: Any = None) -> AnyArray:
        return np.asarray(self.array)


def _arrow_column(table: Any, name: str) -> _Arrow:
    # A polars Categorical lists the labels of every column that shares its code space.
    marks = table.schema.field(name).metadata or {}
    return _Arrow(table.column(name), not any(key.startswith(b"_PL_CATEGORICAL") for key in marks))


def _unwrap(name: Variable, column: Any) -> RawColumn | _Arrow | AnyArray | list[Any]:
    """A column in the cheapest form that keeps its meaning."""
    if type(column) not in (np.ndarray, list, _Arrow, RawColumn):
        column = _unwrap_foreign(name, column)
    if isinstance(column, _Arrow):
        from hdfast.data.arrow import plain_integers

        integers = plain_integers(column.array)
        return column if integers is None else integers
    if not isinstance(column, np.ndarray):
        return column  # type: ignore[no-any-return]
    if column.ndim != 1:
        raise ValueError(f"column {name!r} has shape {column.shape}, and must have one axis")
    if column.dtype.kind in "iub":
        return column
    if column.dtype.kind == "f" and len(column) >= LONG_COLUMN:
        import pyarrow

        return _Arrow(pyarrow.array(column.astype(np.float64, copy=False), from_pandas=True), False)
    return list(column) if column.dtype.kind in "mM" else column.tolist()


def _unwrap_foreign(name: Variable, column: Any) -> Any:
    library = _library(column)
    if library == "pandas":
        values = getattr(column, "array", column)
        if hasattr(values, "categories"):
            return from_indices(
                name, values.codes, tuple(values.categories.tolist()), declared=True
            )
        if hasattr(values, "__arrow_array__") and len(values) >= LONG_COLUMN:
            return _Arrow(values.__arrow_array__(), True)
        return np.asarray(values) if isinstance(column.dtype, np.dtype) else values.tolist()
    if library == "polars":
        kind = type(column.dtype).__name__
        if kind == "Object" or (kind != "Enum" and len(column) < LONG_COLUMN):
            return column.to_list()
        import pyarrow

        return _Arrow(pyarrow.chunked_array(column), kind == "Enum")
    if library == "pyarrow":
        return _Arrow(column, True)
    if isinstance(column, np.ndarray) and hasattr(column, "mask"):
        return column.tolist()
    if hasattr(column, "__array__"):
        return np.asarray(column)
    if isinstance(column, Sequence) and not isinstance(column, str | bytes):
        return list(column)
    raise TypeError(f"column {name!r} must be a list or array of labels, not {column!r}")


def read_columns(columns: Mapping[Variable, Any], workers: int | None) -> dict[Variable, RawColumn]:
    forms = {name: _unwrap(name, column) for name, column in columns.items()}
    lengths = {
        name: len(form[0] if isinstance(form, tuple) else form) for name, form in forms.items()
    }
    first, rows = next(iter(lengths.items()))
    for name, length in lengths.items():
        if length != rows:
            raise ValueError(f"column {name!r} has {length:,} rows, but {first!r} has {rows:,}")

    raw = from_integers({n: f for n, f in forms.items() if isinstance(f, np.ndarray)}, workers)
    raw |= {n: from_objects(n, f) for n, f in forms.items() if isinstance(f, list)}
    raw |= {n: f for n, f in forms.items() if isinstance(f, RawColumn)}
    if arrow := {n: f for n, f in forms.items() if isinstance(f, _Arrow)}:
        from hdfast.data.arrow import from_arrow

        threads = workers if rows >= 10 * LONG_COLUMN else 1
        encoded = run_tasks(lambda n: from_arrow(n, *arrow[n]), list(arrow), threads)
        raw |= zip(arrow, encoded, strict=True)
    return raw
