"""Bayesian networks: one set of conditional tables, or a batch of them."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from hdfast._native.arrays import AnyArray, Floats, Integers
from hdfast._native.draws import random_key
from hdfast._native.log_gamma import logarithms
from hdfast._native.programs import LEAST_EXACT
from hdfast._native.progress import Progress
from hdfast._native.threads import split
from hdfast.data.dataset import observations_but_for, observations_for
from hdfast.data.layout import Layout
from hdfast.data.limits import fits, too_large
from hdfast.data.lookup import few_log_products, sums_by_row
from hdfast.data.numbers import require, require_probabilities
from hdfast.data.states import Labels, States, as_states
from hdfast.graphs.comparison import require_no_new_independence
from hdfast.graphs.dag import Dag, as_dag
from hdfast.graphs.names import Variable, listing
from hdfast.networks.evaluate import Origin, evaluate
from hdfast.networks.joint import SUM_TOLERANCE, Joint, complete_dag, dag_of
from hdfast.networks.likelihood import checked_shares, class_shares, log_probabilities
from hdfast.networks.plans import conditioning_program, margins_program, query_program
from hdfast.networks.program import Program
from hdfast.networks.question import Evidence, Question, require_room_to_run
from hdfast.networks.result import QueryResult
from hdfast.networks.simulation import Address, Sheet, check_total, simulate_into, table_of_counts
from hdfast.networks.structure import Structure, cell_naming

# Draws are worked on this many cells at a time, where each needs a copy.
BLOCK_CELLS = 1 << 20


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
        return cls._from_joint(model, as_states(states), joint, tolerance)._with_gaps_filled()

    @classmethod
    def _from_joint(
        cls, model: Any, states: States, joint: Any, tolerance: float = 1e-9
    ) -> "Network":
        """A row that has probability 0 is NaN."""
        table = Joint(states, joint)
        dag = complete_dag(states) if model is None else dag_of(model)
        table.require_markov(dag, tolerance)
        structure = Structure(dag, states)
        return cls._trusted(structure, structure.layout.flatten(table.conditional_tables(dag)))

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
        question = Question.read(self._structure.states, variables, given)
        return question.answer(self._probabilities(question, workers, max_bytes), self._log)

    def _probabilities(
        self, question: Question, workers: int | None, max_bytes: float | None
    ) -> Floats:
        structure, evidence = self._structure, question.evidence
        key = question.variables, evidence.variables, self._origin is not None
        program = structure.layout.remembered(key, lambda: query_program(structure, *key))
        return self._run(program.given(evidence.codes), question, workers, max_bytes)

    def log_prob(
        self, data: Any, *, workers: int | None = None, max_bytes: float | None = None
    ) -> Floats:
        """The log probability of each row, with axes ``(draw, row)``.

        Missing values are summed out. Weights are not applied.
        """
        structure, layout = self._structure, self._structure.layout
        codes = observations_for(data, structure.states, workers).codes

        def of_block(block: Network) -> Floats:
            def logs() -> Floats:
                return block._as_logs()._values

            def of_complete(rows: list[AnyArray]) -> Floats:
                if (
                    not block._log
                    and (few := few_log_products(layout, block._values, rows)) is not None
                ):
                    return few
                return sums_by_row(layout, logs(), rows, len(layout.tables), workers)

            return log_probabilities(structure, codes, of_complete, logs, workers, max_bytes)

        sums = self._by_blocks(of_block, (len(codes[0]),), max_bytes)
        return sums[0] if self.size is None else sums

    def class_probabilities(
        self,
        target: Variable,
        data: Any,
        *,
        workers: int | None = None,
        max_bytes: float | None = None,
    ) -> Floats:
        """The probability of each state of `target` given the rest of each row.

        The axes are ``(draw, row, state)``. The target's own column is not needed, and not read.
        Missing values are summed out.
        """
        structure = self._structure
        structure.index_of(target)
        codes = observations_but_for(target, data, structure.states, workers)
        shares = self._by_blocks(
            lambda block: class_shares(
                structure, block._as_logs()._values, target, codes, workers, max_bytes
            ),
            (len(codes[0]), len(structure.states[target])),
            max_bytes,
        )
        with np.errstate(divide="ignore"):
            return checked_shares(np.log(shares) if self._log else shares, self.size is None)

    def _by_blocks(
        self,
        work: Callable[["Network"], Floats],
        shape: tuple[int, ...],
        max_bytes: float | None,
        cells: int = 0,
    ) -> Floats:
        """`work` gives an array of this shape for each draw of a block, using `cells` for it."""
        batch = self._as_batch()
        size = len(batch._values)
        if not fits(doubles := size * math.prod(shape), max_bytes):
            what = f"{math.prod(shape):,} values for each of {size:,} draws"
            raise too_large(what, doubles, max_bytes, "Use fewer rows or draws at a time")
        step = max(BLOCK_CELLS // max(self._structure.layout.cells, cells), 1)
        if size <= step:
            return work(batch)
        results = np.empty((size, *shape))
        with Progress(size, "draws") as progress:
            for first, end in split(size, step):
                results[first:end] = work(batch[first:end])
                progress.reach(end)
        return results

    def simulate(
        self,
        n: int,
        *,
        given: Mapping[Variable, Any] | None = None,
        rng: Any = None,
        start: int = 0,
        workers: int | None = None,
        max_bytes: float | None = None,
    ) -> Any:
        """A `Dataset` of `n` independent rows; from a batch, a sequence with one for each draw.

        With `given`, rows come from the exact conditional distribution, however rare that
        evidence. With one seed, row i is the same for any `n`, `start` or `workers`.
        """
        states = self._structure.states
        evidence, sheet = (
            Evidence.read(states, given),
            Sheet(states, self.size, n, start, max_bytes),
        )
        address = Address(random_key(rng), 0, sheet.start)
        self._simulate(sheet.columns, evidence, address, workers, max_bytes)
        return sheet.data()

    def _simulate(
        self,
        columns: dict[Variable, AnyArray],
        evidence: Evidence,
        address: Address,
        workers: int | None,
        max_bytes: float | None,
    ) -> None:
        network = self._given(evidence, workers, max_bytes) if evidence.variables else self
        for variable, code in zip(evidence.variables, evidence.codes, strict=True):
            columns[variable][:] = code
        values = np.atleast_2d(np.exp(network._values) if self._log else network._values)
        simulate_into(columns, network._structure, values, address, workers)

    def _given(self, evidence: Evidence, workers: int | None, max_bytes: float | None) -> "Network":
        """A network of the variables that are not observed."""
        mine = self._structure
        structure, program = mine.layout.remembered(
            ("given", evidence.variables), lambda: conditioning_program(mine, evidence.variables)
        )
        what = "the network given the evidence"
        values = self._run(program.given(evidence.codes), what, workers, max_bytes)
        evidence.require_possible(values[..., -1])
        return Network._trusted(structure, values[..., :-1], self._log)._with_gaps_filled()

    def simulate_counts(
        self,
        n: int,
        variables: Any = None,
        *,
        given: Mapping[Variable, Any] | None = None,
        rng: Any = None,
        workers: int | None = None,
        max_bytes: float | None = None,
    ) -> Integers:
        """The contingency table of `n` simulated rows, with axes ``(draw, *variables)``.

        It is drawn directly, so its cost does not depend on `n`. By default it is over all the
        variables that are not given.
        """
        total = check_total(n)
        question = Question.read(self._structure.states, variables, given, or_all=True)
        result = question.answer(self._probabilities(question, workers, max_bytes), self._log)
        return table_of_counts(total, result, random_key(rng))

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
            require_no_new_independence(mine.dag, dag)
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

    def _require_single(self, name: str) -> None:
        if self.size is not None or self._log:
            raise ValueError(
                f"{name} must be a single network of probabilities, not a batch or logs; take "
                "one draw, or law.mean()"
            )

    def _as_batch(self) -> "Network":
        if self._values.ndim == 2:
            return self
        return Network._trusted(self._structure, self._values[None], self._log, self._origin)

    def _as_logs(self) -> "Network":
        """A batch as logs, with any probabilities that underflowed drawn again."""
        if self._log:
            return self
        logs, least = logarithms(self._values)
        if self._origin is not None and least < LEAST_EXACT:
            rows = np.flatnonzero(self._values.min(1) < LEAST_EXACT)
            logs[rows] = self._origin.logs(rows, self._values[rows])
        return Network._trusted(self._structure, logs, True)

    def _run(
        self, program: Program, what: Any, workers: int | None, max_bytes: float | None
    ) -> Floats:
        batch = self._values if self._values.ndim == 2 else self._values[None]
        require_room_to_run(program, len(batch), what, max_bytes)
        results = evaluate(program, batch, self._log, self._origin, workers)
        return results if self._values.ndim == 2 else results[0]

    def write_bif(self, path: str | os.PathLike[str]) -> None:
        """Writes a single network as a BIF file, with every digit. Names and labels become text."""
        from hdfast.io.bif_writer import write_bif

        write_bif(self, path)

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
