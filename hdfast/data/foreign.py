"""Recognising other libraries' objects, and reading pandas' labels, without importing them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdfast._native.arrays import Floats
from hdfast.data.numbers import as_floats
from hdfast.data.states import Labels, match_labels
from hdfast.graphs.names import Variable, listing

_LIBRARY_OF_TYPE: dict[type, str] = {}


def library_of(value: Any) -> str:
    """Tells a library's objects, and their subclasses, without importing it."""
    if (kind := type(value)) not in _LIBRARY_OF_TYPE:
        packages = {base.__module__.partition(".")[0] for base in kind.__mro__}
        _LIBRARY_OF_TYPE[kind] = min(
            packages & {"pandas", "polars", "pyarrow", "xarray", "dask"}, default=""
        )
    return _LIBRARY_OF_TYPE[kind]


def is_series(value: Any) -> bool:
    return library_of(value) == "pandas" and hasattr(value, "index") and value.ndim == 1


def index_labels(index: Any) -> tuple[Any, ...]:
    """A pandas Index. Arrow lists its text several times faster than pandas does."""
    if type(dtype := index.dtype).__name__ == "StringDtype" and dtype.storage == "pyarrow":
        return tuple(index.array.__arrow_array__().to_pylist())
    return tuple(index.tolist())


def aligned(column: Any, index: Any, name: str) -> Any:
    """A pandas Series in the order of `index`, the data's. Anything else is as it was."""
    if index is None or not is_series(column) or column.index.equals(index):
        return column
    if len(column) != len(index) or not (column.index.is_unique and index.isin(column.index).all()):
        raise ValueError(
            f"{name} has another pandas index than the data; to match by position, use .to_numpy()"
        )
    return column.reindex(index)


def by_labels(table: Any, states: Mapping[Variable, Labels], name: str) -> Any:
    """A pandas or xarray table, as an array over `states`. Anything else is as it was."""
    if library_of(table) == "xarray":
        table = table.to_series()
    if library_of(table) != "pandas" or not hasattr(table, "axes"):
        return table
    values = as_floats(table, name)
    # Each level of the index, then of the columns, with a label for every cell.
    levels = []
    for index, positions in zip(table.axes, np.indices(values.shape), strict=True):
        for i, level in enumerate(index.names):
            levels.append((level, index.get_level_values(i).to_numpy(object)[positions.ravel()]))
    if len(levels) != len(states):
        raise ValueError(f"{name} has {len(levels)} levels of labels, for ({listing(states)})")
    if dict(levels).keys() == states.keys():
        levels = [(v, dict(levels)[v]) for v in states]
    return _scattered(values.ravel(), [labels for _, labels in levels], states, name)


def _scattered(
    values: Floats, labels: list[Any], states: Mapping[Variable, Labels], name: str
) -> Floats:
    codes = []
    for found, (variable, declared) in zip(labels, states.items(), strict=True):
        # pandas numbers an axis that has no labels.
        numbered = list(dict.fromkeys(found)) == list(range(len(declared)))
        matches = match_labels(found, declared, positional=numbered)
        if None in matches:
            raise ValueError(
                f"{name} has the label {found[matches.index(None)]!r} where {variable!r} has "
                f"{listing(declared)}; to match by position, use .to_numpy()"
            )
        codes.append(np.array(matches, np.int64))
    table = np.zeros(list(map(len, states.values())))
    np.add.at(table, tuple(codes), values)
    return table
