"""Finding the columns of any kind of table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
    return _matrix_source(table, matrix_names) if _is_matrix(table) else _named_source(table)


def _is_matrix(table: Any) -> bool:
    """Whether the table's columns have no names of their own."""
    return isinstance(table, (list, tuple)) or (
        isinstance(table, np.ndarray) and not table.dtype.names
    )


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
    if type(table) is dict or isinstance(table, Mapping):
        if (first := next(filter(is_series, table.values()), None)) is None:
            return Source(tuple(table), table.__getitem__)
        index = first.index
        return Source(tuple(table), lambda v: aligned(table[v], index, f"column {v!r}"), index)
    if isinstance(table, np.ndarray):
        return Source(table.dtype.names or (), table.__getitem__)
    library = library_of(table)
    if library == "pandas" and hasattr(table, "columns"):
        names = distinct(index_labels(table.columns), "the column names")
        return Source(names, table.__getitem__, table.index)
    if library == "polars" and hasattr(table, "get_column"):
        return Source(tuple(table.columns), table.get_column)
    if hasattr(table, "__arrow_c_stream__") and not hasattr(table, "dtype"):
        import pyarrow

        table = table if isinstance(table, pyarrow.Table) else pyarrow.table(table)
        names = distinct(table.column_names, "the column names")
        return Source(names, lambda name: _arrow_column(table, name))
    if library == "dask":
        raise TypeError("only a conjugate law counts data in Dask; for this, compute() it first")
    hint = "; to load a file use hdfast.read" if isinstance(table, str | PathLike) else ""
    raise TypeError(
        "data must be a pandas, polars or Arrow table, a dict of columns or a 2-D array, "
        f"not {type(table).__name__}{hint}"
    )


@dataclass(slots=True)
class ArrowColumn:
    array: Any
    declared: bool

    def __len__(self) -> int:
        return len(self.array)

    def __array__(self, dtype: Any = None, copy: Any = None) -> AnyArray:
        return np.asarray(self.array)


def _arrow_column(table: Any, name: str) -> ArrowColumn:
    # A polars Categorical lists the labels of every column that shares its code space.
    marks = table.field(name).metadata
    return ArrowColumn(
        table.column(name), not marks or not any(b"_PL_CATEGORICAL" in key for key in marks)
    )
