"""The probability of each row of data, and of a target given the rest of it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray, Floats, Integers
from hdfast._native.rows import RowTooLargeError, RowWork
from hdfast.data.column import MissingValueError
from hdfast.data.counts import find_holes
from hdfast.data.layout import Layout, along
from hdfast.data.limits import TooLargeError, byte_limit
from hdfast.data.lookup import sums_by_row
from hdfast.data.states import States
from hdfast.graphs.names import Variable, Variables
from hdfast.networks.buckets import hidden_order
from hdfast.networks.structure import Structure


class Holes:
    """The rows that have missing values, set apart."""

    def __init__(self, states: States, codes: list[AnyArray]) -> None:
        mask, self.variables = find_holes(states, codes)
        self.rows, self.complete_rows = np.flatnonzero(mask), np.flatnonzero(~mask)
        self.codes = [column[self.rows] for column in codes]
        self.complete_codes = [column[self.complete_rows] for column in codes]

    def merged(self, complete: Floats, incomplete: Floats) -> Floats:
        """Each has axes (draw, row, ...)."""
        rows = len(self.rows) + len(self.complete_rows)
        values = np.empty((len(incomplete), rows, *incomplete.shape[2:]))
        values[:, self.complete_rows], values[:, self.rows] = complete, incomplete
        return values

    def solve(
        self,
        structure: Structure,
        logs: Floats,
        workers: int | None,
        max_bytes: float | None,
        target: Variables = (),
    ) -> tuple[Floats, Any]:
        """Each row's log probability under each network, and its shares of any target."""
        codes, position = list(self.codes), -1
        for variable in target:
            position = structure.states.position[variable]
            codes[position] = np.full_like(codes[position], np.iinfo(codes[position].dtype).max)
        logs = np.ascontiguousarray(logs)
        work = RowWork(structure.columns(codes), structure.row_graph, logs, len(self.rows))
        turns = turns_for(structure, self.variables, target)
        try:
            return work.solve(turns, byte_limit(max_bytes), workers, position)
        except RowTooLargeError as error:
            raise too_many_holes(self.rows[error.args[0]]) from None


def too_many_holes(row: int) -> TooLargeError:
    return TooLargeError(
        f"row {row} (counting from 0) has missing values so densely joined that summing over them "
        "would take more than max_bytes. Use a sparser graph, or raise max_bytes"
    )


def turns_for(structure: Structure, hidden: Variables, last: Variables = ()) -> Integers:
    """When each variable is eliminated. An order for all the `hidden` serves for any of them."""

    def plan() -> Integers:
        states = structure.states
        buckets, _ = hidden_order(structure, states, list(dict.fromkeys(hidden + last)), last)
        order = dict.fromkeys([*(bucket[0] for bucket in buckets), *states])
        turns = np.argsort([states.position[v] for v in order])
        turns[[states.position[v] for v in last]] = len(states)
        return turns

    return structure.layout.remembered(("turns", hidden, last), plan)


def log_probabilities(
    structure: Structure,
    codes: list[AnyArray],
    of_complete_rows: Callable[[list[AnyArray]], Floats],
    logs: Callable[[], Floats],
    workers: int | None,
    max_bytes: float | None,
) -> Floats:
    """With axes (draw, row). The tables' `logs` are needed only to sum missing values out."""
    with suppress(MissingValueError):
        return of_complete_rows(codes)
    holes = Holes(structure.states, codes)
    incomplete = holes.solve(structure, logs(), workers, max_bytes)[0]
    return holes.merged(of_complete_rows(holes.complete_codes), incomplete)


def class_shares(
    structure: Structure,
    logs: Floats,
    target: Variable,
    codes: list[AnyArray],
    workers: int | None,
    max_bytes: float | None,
) -> Floats:
    """With axes (draw, row, state), and NaN for an impossible row. The target's codes are 0."""
    with suppress(MissingValueError):
        return _complete_shares(structure, logs, target, codes, workers)
    holes = Holes(structure.states, codes)
    totals, shares = holes.solve(structure, logs, workers, max_bytes, (target,))
    shares[totals == -np.inf] = np.nan
    complete = _complete_shares(structure, logs, target, holes.complete_codes, workers)
    return holes.merged(complete, shares)


def _complete_shares(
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
    return normalised(sums)


def normalised(logs: Floats) -> Floats:
    """Shares with axes (draw, row, state), in the place of logs with axes (draw, state, row)."""
    with np.errstate(invalid="ignore"):
        logs -= logs.max(1, keepdims=True)
    np.exp(logs, out=logs)
    logs /= logs.sum(1, keepdims=True)
    return logs.swapaxes(1, 2)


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


def checked_shares(shares: Floats, single: bool) -> Floats:
    if shares.size and np.isnan(shares[..., 0].min()):
        draw, row = np.argwhere(np.isnan(shares[..., 0]))[0]
        where = "" if single else f" in draw {draw}"
        raise ValueError(
            f"row {row} (counting from 0) has probability 0{where}, whatever its class"
        )
    return shares[0] if single else shares
