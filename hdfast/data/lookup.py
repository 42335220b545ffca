"""Adding up, for each row of data or each cell of the joint, its entries in a layout's tables."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hdfast._native.arrays import AnyArray, Floats, Integers
from hdfast._native.counting import Counter
from hdfast._native.log_gamma import logarithms
from hdfast._native.programs import LEAST_EXACT
from hdfast.data.counts import explaining_bad_codes
from hdfast.data.layout import Layout, along
from hdfast.graphs.names import Variable, Variables

# With many rows, it pays to add small tables together first, and look up fewer.
MERGED_CELLS = 1 << 11
TRIED_GROUPS = 4
MERGED_FROM_ROWS = 32 * MERGED_CELLS
# Finding the rows' cells in one table costs about as much as this many logs.
FEW_FROM_VALUES = 1_000


def sums_by_row(
    layout: Layout, values: Floats, codes: list[AnyArray], n_tables: int, workers: int | None
) -> Floats:
    """`values` has a flat vector of the first tables in each row, and gets a row of sums for it."""
    if len(codes[0]) >= MERGED_FROM_ROWS and n_tables == len(layout.tables):
        merging = layout.remembered("merging", lambda: _merging(layout))
        # Merging copies every cell, and saves a look-up for each row in each table that goes.
        if (n_tables - len(merging.groups)) * len(codes[0]) > 4 * merging.layout.cells:
            tables = [sum_of_tables(layout, values, *group) for group in merging.groups]
            layout, values, n_tables = merging.layout, merging.layout.flatten(tables), len(tables)
    with explaining_bad_codes(layout.states, codes):
        counter = Counter(codes, layout.states.cards, *layout.counting_plan)
        return counter.sum_cells(n_tables, np.ascontiguousarray(values), workers)


def cells_by_row(layout: Layout, codes: list[AnyArray], n_tables: int) -> Integers:
    """Where each row falls in the flat vector, with axes (table, row), for the first tables."""
    with explaining_bad_codes(layout.states, codes):
        counter = Counter(codes, layout.states.cards, *layout.counting_plan)
        cells = [counter.locate(i, 1) + layout.offsets[i] for i in range(n_tables)]
    return np.array(cells, np.int64).reshape(n_tables, len(codes[0]))


def few_log_products(layout: Layout, values: Floats, codes: list[AnyArray]) -> Floats | None:
    """As `sums_by_row` on the logs of `values`, taking only the logs that the rows need.

    None if that is no quicker, or if one of those values may have underflowed.
    """
    n_tables, rows = len(layout.tables), len(codes[0])
    if not 0 < 4 * rows * n_tables < layout.cells or values.size < FEW_FROM_VALUES * n_tables:
        return None
    logs, least = logarithms(values.take(cells_by_row(layout, codes, n_tables).T, 1))
    return logs.sum(2) if least >= LEAST_EXACT else None


def sum_of_tables(layout: Layout, values: Floats, axes: Variables, indices: list[int]) -> Floats:
    """One table over `axes`, after any leading axes of `values`."""
    total = np.zeros(())
    for index in indices:
        total = total + along(layout.view(values, index), layout.tables[index].variables, axes)
    return total


class _Merging(NamedTuple):
    layout: Layout
    groups: list[tuple[Variables, list[int]]]


def _merging(layout: Layout) -> _Merging:
    """Greedy: from the largest down, a table joins the group that it enlarges least."""
    scopes: list[dict[Variable, None]] = []
    members: list[list[int]] = []
    groups_with: defaultdict[Variable, list[int]] = defaultdict(list)
    for index in reversed(range(len(layout.tables))):
        variables = layout.tables[index].variables
        recent = {g for v in variables for g in groups_with[v][-TRIED_GROUPS:]}
        options = []
        for g in recent.union(range(len(scopes))[-TRIED_GROUPS:]):
            growth = math.prod(layout.states.shape(v for v in variables if v not in scopes[g]))
            fits = growth * math.prod(layout.states.shape(scopes[g])) <= MERGED_CELLS
            if fits and len(scopes[g]) + len(variables) < 32:
                options.append((growth, g))
        group = min(options)[1] if options else len(scopes)
        if not options:
            scopes.append({})
            members.append([])
        members[group].append(index)
        for variable in variables:
            scopes[group][variable] = None
            groups_with[variable].append(group)
    groups = list(zip(map(tuple, scopes), members, strict=True))
    return _Merging(Layout(layout.states, [(scope, 0) for scope, _ in groups]), groups)
