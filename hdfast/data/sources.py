"""Finding the columns of any kind of table, and sending each to its reader."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast._native.threads import run_tasks
from hdfast.data.arrays import from_integers, from_objects
from hdfast.data.column import RawColumn, from_indices
from hdfast.data.numbers import require
from hdfast.graphs.names import Variable, Variables, distinct, listing

# Shorter columns are quicker to encode than to hand to Arrow or to another thread.
LONG_COLUMN = 2_000


@dataclass(slots=True)
class Source:
    names: Variables
    column: Callable[[Variable], Any]

    def require(self, names: Variables) -> None:
        known = set(self.names)
        if lacking := [name for name in names if name not in known]:
            raise ValueError(
                f"the data has no column {listing(lacking)}; its columns are {listing(self.names)}"
            )

    def fetch(self, names: Variables) -> list[Any]:
        if names != self.names:
            self.require(names)
        return list(map(self.column, names))


_LIBRARY_OF_TYPE: dict[type, str] = {}


def _library(value: Any) -> str:
    """Tells a library's objects, and their subclasses, without importing it."""
    if (kind := type(value)) not in _LIBRARY_OF_TYPE:
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
        _LIBRARY_OF_TYPE[kind] = min(packages & {"pandas", "polars", "pyarrow"}, default="")
    return _LIBRARY_OF_TYPE[kind]


def is_matrix(table: Any) -> bool:
    """Whether the table's columns have no names of their own."""
    return isinstance(table, (list, tuple)) or (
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
    if type(table) is dict or isinstance(table, Mapping):
        return Source(tuple(table), table.__getitem__)
    if isinstance(table, np.ndarray):
        return Source(table.dtype.names or (), table.__getitem__)
    library = _library(table)
    if library == "pandas" and table.ndim == 2:
        return Source(distinct(_index_labels(table.columns), "the column names"), table.__getitem__)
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


def _index_labels(index: Any) -> tuple[Any, ...]:
    """A pandas Index. Arrow lists its text several times faster than pandas does."""
    if type(index.dtype).__name__ == "StringDtype" and index.dtype.storage == "pyarrow":
        return tuple(index.array.__arrow_array__().to_pylist())
    return tuple(index.tolist())


@dataclass(slots=True)
class _Arrow:
    array: Any
    declared: bool

    def __len__(self) -> int:
        return len(self.array)

    def __array__(self, dtype: Any = None, copy: Any = None) -> AnyArray:
        return np.asarray(self.array)


def _arrow_column(table: Any, name: str) -> _Arrow:
    # A polars Categorical lists the labels of every column that shares its code space.
    marks = table.field(name).metadata
    return _Arrow(
        table.column(name), not marks or not any(b"_PL_CATEGORICAL" in key for key in marks)
    )


@cache
def _arrow() -> Any:
    """The Arrow reader, imported when first needed."""
    from hdfast.data import arrow

    return arrow


def _unwrap(name: Variable, column: Any) -> RawColumn | _Arrow | AnyArray | list[Any]:
    """A column in the cheapest form that keeps its meaning."""
    if type(column) not in (np.ndarray, list, _Arrow, RawColumn):
        column = _unwrap_foreign(name, column)
    if type(column) is _Arrow and (integers := _arrow().plain_integers(column.array)) is not None:
        return integers  # type: ignore[no-any-return]
    if not isinstance(column, np.ndarray):
        return column  # type: ignore[no-any-return]
    if column.ndim != 1:
        raise ValueError(f"column {name!r} has shape {column.shape}, and must have one axis")
    if (dtype := column.dtype).kind in "iub":
        return column if dtype.isnative else column.astype(dtype.newbyteorder())
    if column.dtype.kind == "f" and len(column) >= LONG_COLUMN:
        import pyarrow

        return _Arrow(pyarrow.array(column.astype(np.float64, copy=False), from_pandas=True), False)
    return list(column) if column.dtype.kind in "mM" else column.tolist()


def _unwrap_foreign(name: Variable, column: Any) -> Any:
    library = _library(column)
    if library == "pandas":
        values = getattr(column, "array", column)
        if hasattr(values, "categories"):
            return from_indices(name, values.codes, _index_labels(values.categories), declared=True)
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


def read_columns(source: Source, names: Variables, workers: int | None) -> list[RawColumn]:
    columns: list[Any] = list(map(_unwrap, names, source.fetch(names)))
    rows = len(columns[0])
    integers, arrows = [], []
    for i, column in enumerate(columns):
        if len(column) != rows:
            raise ValueError(
                f"column {names[i]!r} has {len(column):,} rows, but {names[0]!r} has {rows:,}"
            )
        if isinstance(column, np.ndarray):
            integers.append(i)
        elif type(column) is list:
            columns[i] = from_objects(names[i], column)
        elif type(column) is _Arrow:
            arrows.append(i)
    if len(integers) == len(names):
        return from_integers(names, columns, workers)

    def encode(i: int) -> None:
        columns[i] = _arrow().from_arrow(names[i], columns[i].array, columns[i].declared)

    if arrows:
        run_tasks(encode, arrows, workers if rows >= 10 * LONG_COLUMN else 1)
    if integers:
        raw = from_integers([names[i] for i in integers], [columns[i] for i in integers], workers)
        for i, column in zip(integers, raw, strict=True):
            columns[i] = column
    return columns
