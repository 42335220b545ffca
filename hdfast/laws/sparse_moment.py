"""The moment of a table that is never stored: an even prior plus a few occupied cells."""

import math
from fractions import Fraction

import numpy as np

from hdfast.data.layout import Table
from hdfast.data.sparse import SparseTable, run_starts
from hdfast.laws.rows import DirichletRows, Moment, moment

# A prior weight far below every count enters log (a)_n = log a + log Gamma(n) only through its
# log. So one too small for a double is raised to these, and its log is corrected.
LEAST_ROW_WEIGHT = Fraction(2) ** -700
LEAST_CELL_WEIGHT = Fraction(2) ** -1020


def sparse_moment(
    table: Table, ess: float, seen: SparseTable | None, exponents: SparseTable, workers: int | None
) -> tuple[Moment, float]:
    """The moment under `ess` plus the counts `seen`, and a constant to add to it.

    Each row with an occupied cell becomes a short row: those cells, then one for the rest.
    """
    keys, n = exponents
    before = np.zeros(len(keys))
    if seen is not None:
        keys = seen.plus(exponents).keys
        before, n = seen.values_at(keys), exponents.values_at(keys)
    starts = run_starts(keys // table.width)
    occupied = np.diff(starts, append=len(keys))

    row_weight = true_row_weight = Fraction(ess) * table.width / table.cells
    cell_weight = row_weight / table.width
    constant = 0.0
    if cell_weight < LEAST_CELL_WEIGHT and len(keys):
        row_weight = max(row_weight, LEAST_ROW_WEIGHT)
        cell_weight = max(row_weight / table.width, LEAST_CELL_WEIGHT)
        new_cells = int(((before == 0) & (n != 0)).sum())
        new_rows = int(
            ((np.add.reduceat(before, starts) == 0) & (np.add.reduceat(n, starts) != 0)).sum()
        )
        constant = new_cells * log_of(row_weight / table.width / cell_weight)
        constant += (new_cells - new_rows) * log_of(true_row_weight / row_weight)

    if table.width < 2**53:
        rest = float(row_weight) * ((table.width - occupied) / table.width)
    else:
        rest = float(row_weight) * (1 - occupied * (1 / table.width))
    # A full row has no rest. Its place holds a 0, which the kernels skip as it has no exponent.
    cells = np.arange(len(keys)) + np.arange(len(starts)).repeat(occupied)
    alpha, spread = np.empty(len(keys) + len(starts)), np.zeros(len(keys) + len(starts))
    alpha[cells], spread[cells] = float(cell_weight) + before, n
    alpha[starts + occupied + np.arange(len(starts))] = rest
    alike = run_starts(occupied)
    runs = np.stack([np.diff(alike, append=len(occupied)), occupied[alike] + 1], axis=1)
    return moment(DirichletRows(alpha, runs), spread, workers), constant


def log_of(x: Fraction) -> float:
    return math.log(x) if 1e-300 < x < 1e300 else math.log(x.numerator) - math.log(x.denominator)
