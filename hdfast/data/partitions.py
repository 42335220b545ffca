"""Counting a Dask DataFrame, partition by partition."""

from typing import Any

from hdfast.data.column import RowError
from hdfast.data.counts import Counts, count
from hdfast.data.dataset import Dataset, observations_for
from hdfast.data.layout import Layout
from hdfast.data.sources import Source

FAN_IN = 8


def lazy_counts(layouts: list[Layout], frame: Any, weights: Any = None) -> Any:
    """A Dask value that gives the counts in each layout. Sums go up a tree in a fixed order."""
    import dask

    if not hasattr(frame, "columns"):
        raise TypeError(f"data in Dask must be a DataFrame, not {type(frame).__name__}")
    names = (*layouts[0].states, *([] if weights is None else [weights]))
    Source(tuple(frame.columns), frame.__getitem__).require(names)
    needed = frame if len(names) == len(frame.columns) else frame[list(names)]
    shared = dask.delayed(layouts, traverse=False)
    parts = [
        dask.delayed(_count_partition)(shared, part, number, weights)
        for number, part in enumerate(needed.to_delayed())
    ]
    while len(parts) > 1:
        parts = [dask.delayed(_add)(*parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0]


def _count_partition(layouts: list[Layout], part: Any, number: int, weights: Any) -> list[Counts]:
    # Dask already runs a task on every core.
    states = layouts[0].states
    try:
        data = part if weights is None else Dataset(part, states, weights=weights, workers=1)
        rows = observations_for(data, states, 1)
        return [count(layout, rows, None, 1) for layout in layouts]
    except RowError as error:
        words, row, rest = error.args
        raise type(error)(f"in partition {number}, {words}", row, rest) from None


def _add(*parts: list[Counts]) -> list[Counts]:
    return [sum(counts[1:], counts[0]) for counts in zip(*parts, strict=True)]
