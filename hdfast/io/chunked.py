"""A table to be written, whose rows come a chunk at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from hdfast._native.arrays import AnyArray
from hdfast.data.states import Labels


class Column(NamedTuple):
    name: Any
    labels: Labels | None = None  # If it holds their codes.


class ChunkedTable(NamedTuple):
    columns: Iterable[Column]
    parts: Iterable[Sequence[AnyArray]]  # At least one, each with an array for every column.
    shape: tuple[int, ...] | None = None  # Of the whole as one array, if known beforehand.
