"""What the networks on one DAG and one set of states have in common."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from hdfast._native.arrays import Floats
from hdfast.data.layout import Layout
from hdfast.data.numbers import Naming, as_numbers
from hdfast.data.states import States
from hdfast.graphs.dag import Dag
from hdfast.graphs.names import Variable, Variables, listing, select

REMEMBERED_PLANS = 128


class Structure:
    """A DAG, its states, and where each variable's table lies in a flat vector."""

    def __init__(self, dag: Dag, states: States) -> None:
        states.require_variables(dag.variables, "the DAG")
        self.dag, self.states = dag, states
        parents = dag.parents
        self.layout = Layout(states, [((*parents[v], v), len(parents[v])) for v in states])
        self.index = dict(zip(states, self.layout.place, strict=True))
        self._plans: dict[Hashable, Any] = {}

    def table(self, values: Floats, variable: Variable) -> Floats:
        return self.layout.view(values, self.index_of(variable))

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
            array = as_numbers(tables[variable], f"tables[{variable!r}]")
            table = self.layout.tables[self.index[variable]]
            if table.shape not in (array.shape, array.shape[batches:]):
                raise wrong_shape(variable, array.shape, table.variables, table.shape)
            arrays.append(array)
        return arrays

    def cell_naming(self, variable: Variable) -> Naming:
        return cell_naming(variable, self.dag._family(variable), self.states)

    def plan(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """`make()`, remembered."""
        if (plan := self._plans.get(key)) is None:
            if len(self._plans) >= REMEMBERED_PLANS:
                self._plans = {}
            plan = self._plans[key] = make()
        return plan

    def __reduce__(self) -> tuple[Any, ...]:
        return Structure, (self.dag, self.states)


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
