"""Finding the columns of any kind of table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from os import PathLike
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast.data.foreign import aligned, index_labels, is_series, library_of
from hdfast.data.numbers import require
from hdfast.graphs.names import Variable, Variables, distinct, listing


@dataclass(slots=True)
class Source:
    names: Variables
    column: Callable[[Variable], Any]
    index: Any = None  # Of the rows, if pandas labels them.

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


def source_of(table: Any, matrix_names: Variables | None) -> Source:
    """`matrix_names` are for a table whose columns have no names of their own."""
    if isinstance(table, np.ndarray):
        if table.dtype.names:
            return Source(table.dtype.names, table.__getitem__)
        return _matrix_source(table, matrix_names)
    if isinstance(table, (list, tuple)):
        return _matrix_source(table, matrix_names)
    return _named_source(table)


def _matrix_source(table: Any, names: Variables | None) -> Source:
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


def _named_source(table: Any) -> Source:
    library = library_of(table)
    if type(table) is dict or (not library and isinstance(table, Mapping)):
        if (first := next(filter(is_series, table.values()), None)) is None:
            return Source(tuple(table), table.__getitem__)
        index = first.index
        return Source(tuple(table), lambda v: aligned(table[v], index, f"column {v!r}"), index)
    if library == "pandas" and hasattr(table, "columns"):
        names = distinct(index_labels(table.columns), "the column names")
        return Source(names, _pandas_columns(table, names), table.index)
    if library == "polars" and hasattr(table, "get_column"):
        return Source(tuple(table.columns), table.get_column)
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):
        if library != "pyarrow" or not hasattr(table, "column"):
            import pyarrow

            table = pyarrow.table(table)
        return _arrow_source(table)
    if library == "dask":
        raise TypeError("only a conjugate law counts data in Dask; for this, compute() it first")
    hint = "; to load a file use hdfast.read" if isinstance(table, str | PathLike) else ""
    raise TypeError(
        "data must be a pandas, polars or Arrow table, a dict of columns or a 2-D array, "
        f"not {type(table).__name__}{hint}"
    )


@dataclass(slots=True)
class FrameColumn:
    """Its integers are labels, where those of a bare array may be codes."""

    array: Any

    def __len__(self) -> int:
        return len(self.array)

    def __array__(self, dtype: Any = None, copy: Any = None) -> AnyArray:
        return np.asarray(self.array)


@dataclass(slots=True)
class ArrowColumn(FrameColumn):
    declared: bool


def _arrow_source(table: Any) -> Source:
    schema = table.schema
    names = distinct(schema.names, "the column names")
    places = dict(zip(names, count()))

    def column(name: Variable) -> ArrowColumn:
        # A polars Categorical lists the labels of every column that shares its code space.
        marks = schema.field(place := places[name]).metadata
        declared = not marks or not any(b"_PL_CATEGORICAL" in key for key in marks)
        return ArrowColumn(table.column(place), declared)

    return Source(names, column)


def _pandas_columns(frame: Any, names: Variables) -> Callable[[Variable], Any]:
    """Making a Series takes longer than all else that a short column needs, so it is avoided."""
    if (array_at := getattr(frame, "_get_column_array", None)) is None:
        return frame.__getitem__  # type: ignore[no-any-return]
    places = dict(zip(names, count()))

    def column(name: Variable) -> Any:
        values = array_at(places[name])
        return FrameColumn(values) if isinstance(values, np.ndarray) else values

    return column
