"""The counts of a dataset in every table of a layout."""

from typing import NamedTuple

import numpy as np

from hdfast._native.arrays import AnyArray, Floats
from hdfast._native.counting import Counter
from hdfast._native.kernels import BadCodeError
from hdfast.data.column import explain_bad_code
from hdfast.data.layout import Layout
from hdfast.data.sparse import SparseTable, row_keys


class Rows(NamedTuple):
    """Codes for every variable of some states, in their order."""

    codes: list[AnyArray]
    weights: Floats | None


class Counts(NamedTuple):
    """The layout's first tables as one dense vector, and the rest as their occupied cells."""

    layout: Layout
    dense: Floats
    sparse: tuple[SparseTable, ...]

    @property
    def n_dense(self) -> int:
        return len(self.layout.tables) - len(self.sparse)

    def prefix(self, n_tables: int) -> Floats:
        """The first tables, densely. Do not change the result."""
        offsets = self.layout.offsets
        if n_tables <= self.n_dense:
            return self.dense[: offsets[n_tables]]
        values = np.zeros(offsets[n_tables])
        values[: len(self.dense)] = self.dense
        for index in range(self.n_dense, n_tables):
            table = self.occupied(index)
            values[offsets[index] + table.keys] = table.values
        return values

    def occupied(self, index: int) -> SparseTable:
        if index >= self.n_dense:
            return self.sparse[index - self.n_dense]
        offsets = self.layout.offsets
        return SparseTable.from_dense(self.dense[offsets[index] : offsets[index + 1]])

    def plus(self, other: "Counts") -> "Counts":
        n_dense = max(self.n_dense, other.n_dense)
        rest = range(n_dense, len(self.layout.tables))
        sparse = tuple(self.occupied(index).plus(other.occupied(index)) for index in rest)
        return Counts(self.layout, self.prefix(n_dense) + other.prefix(n_dense), sparse)


def count(layout: Layout, rows: Rows, n_dense: int | None, workers: int | None) -> Counts:
    """With `n_dense=None`, tables are dense where the rows could fill a fair part of them."""
    states, codes = layout.states, rows.codes
    if n_dense is None:
        n_dense = layout.dense_prefix(len(codes[0]))
    try:
        counter = Counter(codes, states.cards, *layout.counting_plan)
        dense = counter.count(n_dense, rows.weights, workers)
        sparse = []
        for table in layout.tables[n_dense:]:
            columns = [codes[states.position[variable]] for variable in table.variables]
            sparse.append(
                SparseTable.from_rows(row_keys(columns, table.shape, workers), rows.weights)
            )
    except BadCodeError:
        for (name, labels), column in zip(states.items(), codes, strict=True):
            if error := explain_bad_code(name, column, labels):
                raise error from None
        raise
    return Counts(layout, dense, tuple(sparse))
