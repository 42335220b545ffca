"""Counting data that comes a batch at a time."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np

from hdfast._native.progress import Progress
from hdfast.data.column import RowError, code_type
from hdfast.data.counts import Counts, count
from hdfast.data.dataset import Dataset, observations_for
from hdfast.data.foreign import library_of
from hdfast.data.layout import Layout
from hdfast.data.observations import Observations, stacked
from hdfast.data.partitions import lazy_counts
from hdfast.data.states import States, as_states
from hdfast.graphs.names import Variable

PLAIN_TABLES = frozenset([Dataset, Observations, dict, np.ndarray])


class Tally:
    """A running sum of counts. Like sizes are merged, so that occupied cells are rarely sorted."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._parts: list[Counts] = []

    def add(self, counts: Counts) -> None:
        while self._parts and self._parts[-1].stored_cells <= 2 * counts.stored_cells:
            counts = self._parts.pop() + counts
        self._parts.append(counts)

    def total(self) -> Counts:
        return sum(reversed(self._parts[:-1]), self._parts[-1])


def count_batches(
    layout: Layout,
    data: Any,
    n_dense: int | None,
    workers: int | None,
    whole_rows: Tally | None = None,
) -> Counts:
    """Of a table or `Counts`, or of an iterable of them. `whole_rows` gets the counts too."""

    if type(data) in PLAIN_TABLES and whole_rows is None:
        return count(layout, observations_for(data, layout.states, workers), n_dense, workers)

    def counted(batch: Any) -> tuple[Counts, int]:
        if isinstance(batch, Counts):
            batch.require_layout(layout)
            if whole_rows is not None:
                raise ValueError("multinomial=True needs the rows, not their counts in each table")
            return batch if n_dense is None else Counts(layout, batch.prefix(n_dense), ()), 0
        rows = observations_for(batch, layout.states, workers)
        if whole_rows is not None:
            whole_rows.add(count(whole_rows.layout, rows, None, workers))
        return count(layout, rows, n_dense, workers), len(rows.codes[0])

    if library_of(data) == "dask" and type(data).__name__ == "Delayed":
        data = data.compute()
    if library_of(data) == "dask":
        layouts = [layout] if whole_rows is None else [layout, whole_rows.layout]
        data, *of_rows = lazy_counts(layouts, data).compute()
        if whole_rows is not None:
            whole_rows.add(of_rows[0])
        whole_rows = None
    batches = batches_of(data, layout.states, workers)
    if batches is None:
        return counted(data)[0]
    tally, done = Tally(layout), 0
    tally.add(counted(_no_rows(layout.states))[0])
    with Progress(None, "rows") as progress:
        for batch in batches:
            try:
                counts, rows = counted(batch)
            except RowError as error:
                raise error.moved(done) from None
            tally.add(counts)
            progress.reach(done := done + rows)
    return tally.total()


def gathered(data: Any, states: States, workers: int | None) -> Observations:
    """The rows of a table, or of all the batches of an iterable, in new arrays."""
    parts, done = [_no_rows(states)], 0
    batches = batches_of(data, states, workers)
    for batch in [data] if batches is None else batches:
        try:
            rows = observations_for(batch, states, workers)
        except RowError as error:
            raise error.moved(done) from None
        # A stream may fill the same memory again for its next batch.
        parts.append(rows if batches is None or rows is batch else stacked([rows]))
        done += len(rows.codes[0])
    return stacked(parts)


def whole_table(data: Any, states: Mapping[Variable, Any] | None, workers: int | None) -> Dataset:
    """For when the variables and their states come from the data itself."""
    declared = as_states(states or {})
    if _is_scan(data := _scanned(data, declared, workers)):
        found = States({**data.states, **declared})
        return Dataset._trusted(found, gathered(data, found, workers))
    if (batches := batches_of(data, declared, workers)) is None:
        return Dataset(data, declared, workers=workers)
    tables = (Dataset(batch, declared, workers=workers) for batch in batches)
    parts = [Dataset._trusted(t._states, gathered(t, t._states, workers)) for t in tables]
    if not parts:
        raise ValueError("there is no batch of data")
    found = States(
        {
            v: tuple(dict.fromkeys(label for part in parts for label in part.states.get(v, ())))
            for v in parts[0].variables
        }
    )
    return Dataset._trusted(found, gathered(parts, found, workers))


def _no_rows(states: States) -> Observations:
    return Observations([np.zeros(0, code_type(card)) for card in states.cards], None)


def batches_of(data: Any, states: States, workers: int | None) -> Iterable[Any] | None:
    """None if `data` is one table."""
    if type(data) in PLAIN_TABLES or isinstance(data, Counts) or _is_table(data):
        return None
    if _is_scan(data := _scanned(data, None, workers)):
        return data._batches_for(states)  # type: ignore[no-any-return]
    if isinstance(data, list | tuple):
        return data if data and _is_table(data[0]) else None
    if isinstance(data, Iterator) or hasattr(data, "read_next_batch"):
        return data  # type: ignore[no-any-return]
    is_one = hasattr(data, "__arrow_c_stream__") or library_of(data) or hasattr(data, "dtype")
    return None if is_one or isinstance(data, bytes) or not isinstance(data, Iterable) else data


def _is_table(value: Any) -> bool:
    return isinstance(value, Dataset | Counts | Mapping) or len(getattr(value, "shape", ())) == 2


def _scanned(data: Any, states: States | None, workers: int | None) -> Any:
    """A path stands for its file."""
    if not isinstance(data, str | PathLike):
        return data
    from hdfast.io.files import Scan

    return Scan(data, states, workers=workers)


def _is_scan(data: Any) -> bool:
    return hasattr(type(data), "_batches_for")
