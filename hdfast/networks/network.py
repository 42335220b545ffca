"""Bayesian networks: one set of conditional tables, or a batch of them."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from hdfast._native.arrays import Floats
from hdfast.data.layout import Layout
from hdfast.data.limits import fits, quantity, too_large
from hdfast.data.numbers import indexed, require, require_probabilities
from hdfast.data.states import Labels, as_states
from hdfast.graphs.comparison import require_room_for
from hdfast.graphs.dag import Dag, as_dag
from hdfast.graphs.names import Variable, listing, select
from hdfast.networks.evaluate import LEAST_EXACT, Origin, evaluate
from hdfast.networks.joint import SUM_TOLERANCE, Joint, complete_dag, dag_of
from hdfast.networks.plans import margins_program, query_program
from hdfast.networks.program import Program
from hdfast.networks.result import QueryResult
from hdfast.networks.structure import Structure, cell_naming


class Network:
    """A DAG with a conditional probability table for each variable, or a batch of such tables.

    A batch has a length, and can be indexed and sliced. A network drawn with ``log=True`` holds
    logs, and gives logs from every method.

    Parameters
    ----------
    dag : Dag, or anything that `Dag` takes
    states : mapping
        Each variable's labels, or their number.
    tables : mapping
        For each variable, an array with axes ``(*parents, variable)`` whose rows sum to 1. In a
        batch the draw axis comes first, and a table without one is shared by all draws.

    Examples
    --------
    >>> states = {"rain": ["no", "yes"], "wet": ["no", "yes"]}
    >>> tables = {"rain": [0.8, 0.2], "wet": [[0.75, 0.25], [0.0, 1.0]]}
    >>> network = Network({"rain": [], "wet": ["rain"]}, states, tables)
    >>> np.asarray(network.query(["rain"], given={"wet": "yes"}))
    array([0.5, 0.5])
    """

    __slots__ = ("_log", "_origin", "_structure", "_values")
    _structure: Structure
    _values: Floats  # (cells,) or (draws, cells)
    _log: bool
    _origin: Origin | None

    def __init__(
        self, dag: Any, states: Mapping[Variable, Any], tables: Mapping[Variable, Any]
    ) -> None:
        structure = Structure(as_dag(dag), as_states(states))
        arrays = structure.read_tables(tables, batches=True)
        draws = {}
        for variable, array in zip(structure.states, arrays, strict=True):
            _check_rows(structure, variable, array)
            if array.ndim > len(structure.dag._family(variable)):
                draws[len(array)] = variable
        if len(draws) > 1:
            (m, u), (n, v), *_ = draws.items()
            raise ValueError(f"tables[{u!r}] has {m} draws, but tables[{v!r}] has {n}")
        self._structure, self._values = structure, structure.layout.flatten(arrays)
        self._log, self._origin = False, None

    @classmethod
    def _trusted(
        cls, structure: Structure, values: Floats, log: bool = False, origin: Origin | None = None
    ) -> "Network":
        network = cls.__new__(cls)
        network._structure, network._values = structure, values
        network._log, network._origin = log, origin
        return network

    @classmethod
    def from_joint(
        cls, model: Any, states: Mapping[Variable, Any], joint: Any, *, tolerance: float = 1e-9
    ) -> "Network":
        """The network with this joint table, whose axes are any draws and then `states`.

        `model` is a DAG, a chordal graph, or None for the complete DAG. The table must be Markov
        to it, as `is_markov` judges; ``tolerance=1`` takes the nearest distribution that is.
        A row that has probability 0 is made uniform.
        """
        table = Joint(as_states(states), joint)
        dag = complete_dag(table.states) if model is None else dag_of(model)
        rule = "the product of its conditional probabilities: the table is not Markov to the model"
        require(table.fits(dag, tolerance), table.values, indexed("joint"), rule)
        return cls(dag, table.states, table.conditional_tables(dag))

    @property
    def dag(self) -> Dag:
        return self._structure.dag

    @property
    def states(self) -> Mapping[Variable, Labels]:
        return self._structure.states

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self._structure.states.variables

    @property
    def size(self) -> int | None:
        """The number of draws, or None for a single network."""
        return len(self._values) if self._values.ndim == 2 else None

    @property
    def log(self) -> bool:
        return self._log

    def cpt(self, variable: Variable) -> Floats:
        """A read-only view of one table, with axes ``(draw, *parents, variable)``."""
        table = self._structure.table(self._values, variable)
        table.flags.writeable = False
        return table

    def joint(self, *, workers: int | None = None, max_bytes: float | None = None) -> Floats:
        """The probability of every cell, with axes ``(draw, *variables)``."""
        return np.asarray(self.query(list(self.variables), workers=workers, max_bytes=max_bytes))

    def query(
        self,
        variables: Any,
        given: Mapping[Variable, Any] | None = None,
        *,
        workers: int | None = None,
        max_bytes: float | None = None,
    ) -> QueryResult:
        """The exact joint probabilities of `variables` in each draw, given labels of others."""
        structure, states = self._structure, self._structure.states
        chosen = select(variables, states)
        given = {} if given is None else given
        if not isinstance(given, Mapping):
            raise TypeError(f"given must map variables to labels, not {given!r}")
        if not chosen:
            raise ValueError("a query needs at least one variable")
        evidence = {v: states.code(v, given[v]) for v in select(list(given), states)}
        if both := [v for v in chosen if v in evidence]:
            raise ValueError(f"{listing(both)} cannot be both asked for and given")
        key = chosen, frozenset(evidence.items())
        program = structure.layout.remembered(
            key, lambda: query_program(structure, chosen, evidence)
        )
        results = self._run(program, f"the query of {listing(chosen)}", workers, max_bytes)
        labelled = {v: states[v][code] for v, code in evidence.items()}
        if evidence and (impossible := np.isnan(results[..., 0])).any():
            where = "" if self.size is None else f" in draw {impossible.argmax()}"
            raise ValueError(f"the evidence {labelled!r} has probability 0{where}")
        shaped = results.reshape(results.shape[:-1] + states.shape(chosen))
        return QueryResult(shaped, {v: states[v] for v in chosen}, labelled, self._log)

    def to_dag(
        self, dag: Any, *, workers: int | None = None, max_bytes: float | None = None
    ) -> "Network":
        """The same distributions, as the conditional tables of another DAG.

        That is any DAG which assumes no independence that this one does not: another moral DAG of
        the same graph, say. A row that has probability 0 is made uniform.
        """
        return self._converted(dag_of(dag), workers, max_bytes)._with_gaps_filled()

    def _with_gaps_filled(self) -> "Network":
        layout, values = self._structure.layout, self._values
        if values.size and np.isnan(values.min()):
            widths = np.repeat([table.width for table in layout.tables], layout.sizes)
            np.copyto(values, -np.log(widths) if self._log else 1 / widths, where=np.isnan(values))
        return self

    def _converted(self, dag: Dag, workers: int | None, max_bytes: float | None) -> "Network":
        """A row that has probability 0 is NaN."""
        mine = self._structure

        def plan() -> tuple[Structure, Program]:
            require_room_for(mine.dag, dag)
            theirs = Structure(dag, mine.states)
            return theirs, margins_program(mine, theirs.layout, conditional=True)

        if dag.parents == mine.dag.parents:
            return self
        structure, program = mine.layout.remembered(tuple(dag.parents.items()), plan)
        values, origin = self._run(program, "the new tables", workers, max_bytes), self._origin
        if origin is not None:
            origin = origin._replace(conversions=(*origin.conversions, program))
        return Network._trusted(structure, values, self._log, origin)

    def _values_on(
        self, structure: Structure, name: str, workers: int | None, max_bytes: float | None
    ) -> Floats:
        """The flat vectors of these distributions on another DAG or order of labels."""
        if structure.identity == self._structure.identity:
            return self._values
        converted = self._converted(structure.dag, workers, max_bytes)
        if structure.identity == converted._structure.identity:
            return converted._values
        return converted._values.take(structure.positions_in(converted._structure, name), -1)

    def _margins(self, layout: Layout, workers: int | None, max_bytes: float | None) -> Floats:
        """The joint probabilities of each table's variables, laid out as `layout` says."""
        plan = partial(margins_program, self._structure, layout, conditional=False)
        program = self._structure.layout.remembered(layout, plan)
        return self._run(program, "the margins of the network", workers, max_bytes)

    def _as_batch(self) -> "Network":
        return Network._trusted(
            self._structure, np.atleast_2d(self._values), self._log, self._origin
        )

    def _as_logs(self) -> "Network":
        """A batch as logs, with any probabilities that underflowed drawn again."""
        if self._log:
            return self
        with np.errstate(divide="ignore"):
            logs = np.log(self._values)
        if self._origin is not None and len(logs) and self._values.min() < LEAST_EXACT:
            rows = np.flatnonzero(self._values.min(1) < LEAST_EXACT)
            logs[rows] = self._origin.logs(rows, self._values[rows])
        return Network._trusted(self._structure, logs, True)

    def _run(
        self, program: Program, what: str, workers: int | None, max_bytes: float | None
    ) -> Floats:
        batch = np.atleast_2d(self._values)
        doubles = len(batch) * program.out_cells + program.slots
        if not fits(doubles, max_bytes):
            cells, slots = quantity(program.out_cells), quantity(program.slots)
            what += f", with {cells} cells a draw and {slots} to work in,"
            raise too_large(what, doubles, max_bytes, "Ask for fewer variables or draws")
        results = evaluate(program, batch, self._log, self._origin, workers)
        return results if self._values.ndim == 2 else results[0]

    def __len__(self) -> int:
        if self.size is None:
            raise TypeError("a single network has no draw axis; sample(size) gives a batch")
        return self.size

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator["Network"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> "Network":
        """One draw for an integer; a batch for a slice, an array of integers or a mask."""
        n, origin = len(self), self._origin
        if isinstance(index, tuple | str) or (values := self._values[index]).ndim > 2:
            raise TypeError(f"a batch is indexed by draw, not by {index!r}; for a table use cpt")
        if origin is not None:
            if origin.picks is not None:
                origin = origin._replace(picks=np.atleast_1d(origin.picks[index]))
            elif values.ndim == 1 or isinstance(index, slice):
                picked = range(n)[index] if values.ndim == 2 else [range(n)[index]]
                origin = origin._replace(picks=np.array(picked, np.int64))
            else:
                origin = origin._replace(picks=np.arange(n)[index])
        return Network._trusted(self._structure, values, self._log, origin)

    def __reduce__(self) -> tuple[Any, ...]:
        return Network._trusted, (self._structure, self._values, self._log, self._origin)

    def __repr__(self) -> str:
        draws = "" if self.size is None else f", {self.size:,} draws"
        scale = ", as logs" if self._log else ""
        return f"<Network of {listing(self.variables)}{draws}{scale}>"


def _check_rows(structure: Structure, variable: Variable, table: Floats) -> None:
    require_probabilities(table, structure.cell_naming(variable))
    row = cell_naming(variable, structure.dag.parents[variable], structure.states)
    sums = table.sum(-1, np.float64)
    require(abs(sums - 1) <= SUM_TOLERANCE, sums, lambda at: f"the sum of {row(at)}", "1")
