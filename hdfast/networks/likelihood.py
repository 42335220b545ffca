"""The probability of each row of data, and of a target given the rest of it."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from hdfast._native.arrays import AnyArray, Floats, Integers
from hdfast._native.rows import RowTooLargeError, RowWork
from hdfast._native.threads import split
from hdfast.data.column import MissingValueError, missing_code
from hdfast.data.layout import Layout, along
from hdfast.data.limits import TooLargeError, byte_limit
from hdfast.data.lookup import sums_by_row
from hdfast.data.observations import find_holes
from hdfast.graphs.names import Variable, Variables
from hdfast.networks.buckets import hidden_order
from hdfast.networks.structure import Structure

# A shared order of elimination is kept for rows that it solves within this much memory.
SHARED_ORDER_BYTES = 1 << 24
SOLVED_VALUES = 1 << 20


def log_probabilities(
    structure: Structure,
    codes: list[AnyArray],
    of_complete_rows: Callable[[list[AnyArray]], Floats],
    logs: Callable[[], Floats],
    workers: int | None,
    max_bytes: float | None,
    target: Variables = (),
) -> Floats:
    """With axes (draw, row), and then the states of any target.

    The tables' `logs` are needed only to sum missing values out.
    """
    try:
        return of_complete_rows(codes)
    except MissingValueError:
        states = structure.states
    tables = np.ascontiguousarray(logs())
    # Any state will do in a hole, as the results of those rows are replaced.
    plugged = [
        c if c.max() < k else np.minimum(c, k - 1) for c, k in zip(codes, states.cards, strict=True)
    ]
    incomplete = np.flatnonzero(find_holes(states, codes)[0])
    results = of_complete_rows(plugged)
    step = max(SOLVED_VALUES // max(results[:, 0].size, 1), 1)
    waiting = [incomplete[first:end] for first, end in reversed(split(len(incomplete), step))]
    while waiting:
        rows = waiting.pop()
        limit = min(byte_limit(max_bytes), SHARED_ORDER_BYTES if len(rows) > 1 else math.inf)
        try:
            chosen = [column[rows] for column in codes]
            results[:, rows] = _solved(structure, chosen, tables, target, limit, workers)
        except RowTooLargeError:
            if len(rows) == 1:
                raise too_many_holes(rows[0], max_bytes) from None
            waiting += reversed(np.array_split(rows, 2))
    return results


def _solved(
    structure: Structure,
    codes: list[AnyArray],
    logs: Floats,
    target: Variables,
    limit: float,
    workers: int | None,
) -> Floats:
    turns, position = turns_for(structure, find_holes(structure.states, codes)[1], target), -1
    for variable in target:
        position = structure.states.position[variable]
        codes[position][:] = missing_code(structure.states.cards[position])
    work = RowWork(structure.columns(codes), structure.row_graph, logs, len(codes[0]))
    return work.solve(turns, limit, workers, position)


def too_many_holes(row: int, max_bytes: float | None) -> TooLargeError:
    return TooLargeError(
        f"row {row} (counting from 0) has missing values so densely joined that summing over them "
        f"would take more than max_bytes, which is {byte_limit(max_bytes):,.0f}. Use a sparser "
        "graph, or raise max_bytes"
    )


def turns_for(structure: Structure, hidden: Variables, last: Variables = ()) -> Integers:
    """Each variable's place in an order of elimination for rows with holes among `hidden`."""

    def plan() -> Integers:
        states = structure.states
        buckets, _ = hidden_order(structure, states, list(dict.fromkeys(hidden + last)), last)
        order = dict.fromkeys([*(bucket[0] for bucket in buckets), *states])
        turns = np.argsort([states.position[v] for v in order])
        turns[[states.position[v] for v in last]] = len(states)
        return turns

    return structure.layout.remembered(("turns", hidden, last), plan)


def class_logs(
    structure: Structure,
    logs: Floats,
    target: Variable,
    codes: list[AnyArray],
    workers: int | None,
    max_bytes: float | None,
) -> Floats:
    """With axes (draw, row, state), up to a constant for each row. The target's codes are 0."""
    of_complete = partial(_complete_class_logs, structure, logs, target, workers=workers)
    return log_probabilities(
        structure, codes, of_complete, lambda: logs, workers, max_bytes, (target,)
    )


def _complete_class_logs(
    structure: Structure, logs: Floats, target: Variable, codes: list[AnyArray], workers: int | None
) -> Floats:
    """Each state of the target is a network of its own, of just the tables that mention it."""
    width, layout = len(structure.states[target]), structure.layout
    blanket, cells, others = layout.remembered(
        ("blanket", target), lambda: _blanket(layout, target)
    )
    values = logs[:, cells].reshape(len(logs) * width, blanket.cells)
    sums = sums_by_row(blanket, values, codes, len(blanket.tables), workers)
    sums = sums.reshape(len(logs), width, len(codes[0]))
    if logs.size and logs.min() == -np.inf:
        impossible = np.where((logs == -np.inf) & others, -np.inf, 0)
        sums += sums_by_row(layout, impossible, codes, len(layout.tables), workers)[:, None]
    return sums.swapaxes(1, 2)


def normalised(logs: Floats, log: bool) -> Floats:
    """Class probabilities, or their logs, in the place of `logs`. An impossible row is an error."""
    tops = logs.max(-1, keepdims=True)
    if tops.min(initial=0) == -np.inf:
        *draw, row, _ = np.argwhere(tops == -np.inf)[0]
        where = "".join(f" in draw {i}" for i in draw)
        raise ValueError(
            f"row {row} (counting from 0) has probability 0{where}, whatever its class"
        )
    logs -= tops
    if not log:
        np.exp(logs, out=logs)
        logs /= logs.sum(-1, keepdims=True)
        return logs
    # The largest stays out of the sum, so that a log next to 0 keeps its digits.
    ties = (logs == 0).sum(-1, keepdims=True) - 1
    logs -= np.log1p(np.exp(logs).sum(-1, keepdims=True, where=logs < 0) + ties)
    return logs


def _blanket(layout: Layout, target: Variable) -> tuple[Layout, Integers, AnyArray]:
    """The tables with the target; their cells for each of its states; and all other cells."""
    every = np.arange(layout.cells, dtype=np.float64)
    scopes, tables = [], []
    for index, table in enumerate(layout.tables):
        if target in table.variables:
            rest = tuple(v for v in table.variables if v != target)
            scopes.append((rest, 0))
            tables.append(along(layout.view(every, index), table.variables, (target, *rest)))
    blanket = Layout(layout.states, scopes)
    cells, others = blanket.flatten(tables).astype(np.int64), np.ones(layout.cells, bool)
    others[cells] = False
    return blanket, cells, others
