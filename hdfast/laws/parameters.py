"""The Dirichlet parameters of a graphical law: a prior, plus the counts seen since."""

import math
from numbers import Real
from typing import Any

import numpy as np

from hdfast._native.arrays import Floats
from hdfast.data.counts import Counts, Rows, count
from hdfast.data.layout import Layout, margin
from hdfast.data.sparse import SparseTable, row_keys
from hdfast.graphs.names import Variables
from hdfast.laws.rows import DirichletRows, log_moment, moment, multinomial_coefficient
from hdfast.laws.sparse_moment import sparse_moment

ESS_RANGE = 1e-300, 1e300


def check_ess(ess: Any) -> float:
    if isinstance(ess, bool) or not isinstance(ess, Real):
        raise TypeError(f"ess must be a number, not {ess!r}")
    if ess < ESS_RANGE[0] or not ess <= ESS_RANGE[1]:
        low, high = ESS_RANGE
        raise ValueError(f"ess is {ess}, and must be positive and finite: from {low} to {high}")
    return float(ess)


class Parameters:
    """The prior is a flat vector, or a total weight spread evenly, which takes no memory.

    Counts stay apart from it, so that updating batch by batch gives the bytes of one update.
    """

    def __init__(self, layout: Layout, prior: float | Floats, counts: Counts | None = None) -> None:
        self.layout, self.prior, self.counts = layout, prior, counts
        self._rows: tuple[int, DirichletRows] | None = None

    def rows(self, n_tables: int | None = None) -> DirichletRows:
        """The first tables, or all of them, densely."""
        layout, cached = self.layout, self._rows
        n_tables = len(layout.tables) if n_tables is None else n_tables
        if cached is not None and cached[0] == n_tables:
            return cached[1]
        if isinstance(self.prior, float):
            sizes = np.array(layout.sizes[:n_tables], np.int64)
            alpha = (self.prior / sizes).repeat(sizes)
        else:
            alpha = self.prior
        if self.counts is not None:
            alpha = alpha + self.counts.prefix(n_tables)
        rows = DirichletRows(alpha, layout.runs[:n_tables])
        self._rows = n_tables, rows
        return rows

    def _count(self, rows: Rows, workers: int | None) -> Counts:
        n_dense = None if isinstance(self.prior, float) else len(self.layout.tables)
        return count(self.layout, rows, n_dense, workers)

    def update(self, rows: Rows, workers: int | None) -> "Parameters":
        added = self._count(rows, workers)
        return Parameters(
            self.layout, self.prior, added if self.counts is None else self.counts.plus(added)
        )

    def log_moment(self, rows: Rows, multinomial: bool, workers: int | None) -> float:
        """The rows' weights are the exponents."""
        exponents = self._count(rows, workers)
        n_dense = exponents.n_dense
        parts = [moment(self.rows(n_dense), exponents.dense, workers)] if n_dense else []
        constant = 0.0
        for index, table in enumerate(exponents.sparse, n_dense):
            seen = None if self.counts is None else self.counts.occupied(index)
            part, correction = sparse_moment(
                self.layout.tables[index], float(self.prior), seen, table, workers
            )
            parts.append(part)
            constant += correction
        if multinomial:
            keys = row_keys(rows.codes, self.layout.states.cards, workers)
            parts.append(
                multinomial_coefficient(SparseTable.from_rows(keys, rows.weights).values, workers)
            )
        return log_moment(parts, constant)

    def margin(self, index: int, kept: Variables) -> Floats:
        """The parameters of one table, summed over all but the `kept` variables."""
        layout, counts, table = self.layout, self.counts, self.layout.tables[index]
        if isinstance(self.prior, float):
            shape = layout.states.shape(kept)
            total = np.full(shape, self.prior / math.prod(shape))
        else:
            total = margin(layout.view(self.prior, index), table.variables, kept)
        if counts is None:
            return total
        if index < counts.n_dense:
            total += margin(layout.view(counts.dense, index), table.variables, kept)
        else:
            axes = [table.variables.index(variable) for variable in kept]
            total += counts.occupied(index).margin(table.shape, axes)
        return total

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self.layout, self.prior, self.counts)
