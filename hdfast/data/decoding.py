"""Sending each column of a table to its reader."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray
from hdfast._native.threads import run_tasks
from hdfast.data.arrays import from_integers, from_objects
from hdfast.data.column import RawColumn, from_indices
from hdfast.data.foreign import index_labels, library_of
from hdfast.data.sources import ArrowColumn, Source
from hdfast.graphs.names import Variable, Variables

# Shorter columns are quicker to encode than to hand to Arrow or to another thread.
LONG_COLUMN, THREADED_ROWS = 300, 20_000
OWN_FORMS = frozenset([np.ndarray, list, ArrowColumn, RawColumn])


@cache
def _arrow() -> Any:
    """The Arrow reader, imported when first needed."""
    from hdfast.data import arrow

    return arrow


def _unwrap(name: Variable, column: Any) -> RawColumn | ArrowColumn | AnyArray | list[Any]:
    """A column in the cheapest form that keeps its meaning."""
    if type(column) not in OWN_FORMS:
        column = _unwrap_foreign(name, column)
    if type(column) is ArrowColumn:
        integers = _arrow().plain_integers(column.array)
        return column if integers is None else integers
    if not isinstance(column, np.ndarray):
        return column  # type: ignore[no-any-return]
    if column.ndim != 1:
        raise ValueError(f"column {name!r} has shape {column.shape}, and must have one axis")
    if (dtype := column.dtype).kind in "iub":
        return column if dtype.isnative else column.astype(dtype.newbyteorder())
    if column.dtype.kind == "f" and len(column) >= LONG_COLUMN:
        import pyarrow

        return ArrowColumn(
            pyarrow.array(column.astype(np.float64, copy=False), from_pandas=True), False
        )
    return list(column) if column.dtype.kind in "mM" else column.tolist()


def _unwrap_foreign(name: Variable, column: Any) -> Any:
    library = library_of(column)
    if library == "pandas":
        values = getattr(column, "array", column)
        if hasattr(values, "categories"):
            return from_indices(name, values.codes, index_labels(values.categories), declared=True)
        if hasattr(values, "__arrow_array__") and len(values) >= LONG_COLUMN:
            return ArrowColumn(values.__arrow_array__(), True)
        return np.asarray(values) if isinstance(column.dtype, np.dtype) else values.tolist()
    if library == "polars":
        kind = type(column.dtype).__name__
        if kind == "Object" or (kind != "Enum" and len(column) < LONG_COLUMN):
            return column.to_list()
        return ArrowColumn(column.to_arrow(), kind == "Enum")
    if library == "pyarrow":
        return ArrowColumn(column, True)
    if isinstance(column, np.ndarray) and hasattr(column, "mask"):
        return column.tolist()
    if hasattr(column, "__array__"):
        return np.asarray(column)
    if isinstance(column, Sequence) and not isinstance(column, str | bytes):
        return list(column)
    raise TypeError(f"column {name!r} must be a list or array of labels, not {column!r}")


def read_columns(source: Source, names: Variables, workers: int | None) -> list[RawColumn]:
    given = source.fetch(names)
    columns: list[Any] = list(map(_unwrap, names, given))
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
        elif type(column) is ArrowColumn:
            arrows.append(i)

    def encode(i: int) -> None:
        columns[i] = _arrow().from_arrow(names[i], columns[i].array, columns[i].declared)

    if rows >= THREADED_ROWS:
        run_tasks(encode, arrows, workers)
    else:
        for i in arrows:
            encode(i)
    if integers:
        raw = from_integers([names[i] for i in integers], [columns[i] for i in integers], workers)
        for i, column in zip(integers, raw, strict=True):
            columns[i], column.positional = column, isinstance(given[i], np.ndarray)
    return columns
