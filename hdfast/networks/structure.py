"""What the networks on one DAG and one set of states have in common."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from hdfast._native.arrays import Floats, Integers
from hdfast.data.foreign import by_labels
from hdfast.data.layout import Layout, along
from hdfast.data.numbers import Naming, as_numbers
from hdfast.data.states import Labels, States, match_labels
from hdfast.graphs.dag import Dag
from hdfast.graphs.names import Variable, Variables, listing, select


class RowGraph(NamedTuple):
    """The arrays of an hd_model."""

    table_of: Integers
    order: Integers
    child_starts: Integers
    children: Integers


class Structure:
    """A DAG, its states, and where each variable's table lies in a flat vector."""

    def __init__(self, dag: Dag, states: States) -> None:
        states.require_variables(dag.variables, "the DAG")
        self._lay_out(dag, states)

    @classmethod
    def _trusted(cls, dag: Dag, states: States) -> "Structure":
        structure = cls.__new__(cls)
        structure._lay_out(dag, states)
        return structure

    def _lay_out(self, dag: Dag, states: States) -> None:
        self.dag, self.states = dag, states
        parents = dag.parents
        self.layout = Layout(states, [((*parents[v], v), len(parents[v])) for v in states])
        self.index = dict(zip(states, self.layout.place, strict=True))

    def table(self, values: Floats, variable: Variable) -> Floats:
        return self.layout.view(values, self.index_of(variable))

    def offset_of(self, variable: Variable) -> int:
        return self.layout.offsets[self.index[variable]]

    def index_of(self, variable: Variable) -> int:
        if not isinstance(variable, Hashable) or variable not in self.index:
            select([variable], self.index)
        return self.index[variable]

    def read_tables(self, tables: Any, batches: bool) -> list[Floats]:
        """Each variable's table, with axes (*parents, variable), after any draw axis."""
        if not isinstance(tables, Mapping):
            raise TypeError(
                f"tables must map each variable to an array, not {type(tables).__name__}"
            )
        select(list(tables), self.states)
        if lacking := [v for v in self.states if v not in tables]:
            raise ValueError(f"tables has no entry for {listing(lacking)}")
        arrays = []
        for variable in self.states:
            table, name = self.layout.tables[self.index[variable]], f"tables[{variable!r}]"
            if type(array := tables[variable]) is not np.ndarray:
                array = by_labels(array, self.states.among(table.variables), name)
            array = as_numbers(array, name)
            if table.shape not in (array.shape, array.shape[batches:]):
                raise wrong_shape(variable, array.shape, table.variables, table.shape)
            arrays.append(array)
        return arrays

    def cell_naming(self, variable: Variable) -> Naming:
        return cell_naming(variable, self.dag._family(variable), self.states)

    @property
    def identity(self) -> Hashable:
        return self.layout.identity

    @cached_property
    def row_graph(self) -> RowGraph:
        position = self.states.position
        children: list[list[int]] = [[] for _ in position]
        for variable, i in position.items():
            for parent in self.dag.parents[variable]:
                children[position[parent]].append(i)
        lists = (
            self.layout.place,
            [position[v] for v in self.dag.topological_order],
            [0, *accumulate(map(len, children))],
            [*chain.from_iterable(children)],
        )
        return RowGraph(*(np.array(numbers, np.int64) for numbers in lists))

    def positions_in(self, other: "Structure", name: str) -> Integers:
        """Where each cell lies in the flat vector of the same DAG, listed in another order."""
        orders = {v: label_order(v, other.states[v], mine, name) for v, mine in self.states.items()}
        theirs, tables = np.arange(other.layout.cells, dtype=np.float64), []
        for variable in self.states:
            family = self.dag._family(variable)
            table = along(other.table(theirs, variable), other.dag._family(variable), family)
            tables.append(table[np.ix_(*map(orders.__getitem__, family))])
        return self.layout.flatten(tables).astype(np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        return Structure, (self.dag, self.states)


def label_order(variable: Variable, theirs: Labels, mine: Labels, name: str) -> Integers:
    """Where each of `mine` is in `theirs`, which `name` has."""
    codes = match_labels(theirs, mine)
    if None in codes or not len(set(codes)) == len(codes) == len(mine):
        raise ValueError(
            f"the states of {variable!r} are {listing(mine)}, but {listing(theirs)} in {name}"
        )
    return np.argsort(np.array(codes))


def wrong_shape(
    key: Any, found: tuple[int, ...], axes: Variables, shape: tuple[int, ...]
) -> ValueError:
    return ValueError(
        f"tables[{key!r}] has shape {found}, and must have shape {shape}, for {axes!r}"
    )


def cell_naming(key: Any, axes: Variables, states: States) -> Naming:
    """Names an entry of `tables[key]` by its labels. An extra first index is the draw."""

    def name(index: tuple[int, ...]) -> str:
        extra = len(index) - len(axes)
        places = [states.describe_cell(axes, index[extra:]), *(f"draw {i}" for i in index[:extra])]
        where = ", ".join(filter(None, places))
        return f"tables[{key!r}]" + (f" at {where}" if where else "")

    return name
