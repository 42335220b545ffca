"""What all laws on a graph share."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hdfast._native.arguments import whole_number
from hdfast._native.arrays import AnyArray, Floats
from hdfast._native.progress import Progress
from hdfast._native.threads import split
from hdfast.data.column import code_type
from hdfast.data.counts import Counts, Observations
from hdfast.data.dataset import observations_for
from hdfast.data.layout import Layout
from hdfast.data.limits import fits, quantity, too_large
from hdfast.data.lookup import sum_of_tables
from hdfast.data.numbers import as_floats, require_exponents
from hdfast.data.states import match_labels
from hdfast.graphs.chordal import skeleton
from hdfast.graphs.comparison import require_same_skeleton
from hdfast.graphs.dag import Dag
from hdfast.graphs.family import DagFamily
from hdfast.graphs.names import Variable, Variables, listing
from hdfast.laws.blocks import in_blocks
from hdfast.laws.density import Density
from hdfast.laws.drawn_query import fill_query
from hdfast.laws.law import DrawOptions, Law
from hdfast.laws.parameters import Parameters, check_ess
from hdfast.laws.priors import base_prior
from hdfast.laws.rows import SAMPLER_DOUBLES, DirichletRows
from hdfast.laws.shares import Shares, variance
from hdfast.networks.batch import BLOCK_CELLS
from hdfast.networks.evaluate import Origin, Run
from hdfast.networks.likelihood import class_logs, log_probabilities
from hdfast.networks.network import Network
from hdfast.networks.question import Evidence, Question
from hdfast.networks.simulation import Address, RowBuffer
from hdfast.networks.structure import Structure

if TYPE_CHECKING:
    from hdfast.laws.dag_dirichlet import DagDirichlet

NO_CACHES = {"_drawn_rows": None, "_densities": None}
# What a density or a closed form works with, in doubles for each cell.
CLOSED_FORM_DOUBLES = 16


class GraphicalLaw(Law):
    """A law under which the rows of some DAG's conditional tables are independent Dirichlets."""

    _TABLE_NAME: str
    _parameters: Parameters
    _drawn_rows: DirichletRows | None = None
    _densities: dict[str, Density] | None = None

    def _set_prior(
        self,
        layout: Layout,
        ess: float | None,
        base: Network | None,
        tables: Any,
        read_tables: Callable[[Any], list[Floats]],
        max_bytes: float | None,
    ) -> None:
        prior: float | Floats
        if tables is None:
            prior = check_ess(1.0 if ess is None else ess)
        elif ess is None and base is None:
            prior = layout.flatten(read_tables(tables))
        else:
            raise ValueError("tables= gives the whole prior, so leave out ess= and base=")
        self._parameters = Parameters(layout, prior)
        if base is not None:
            self._require_room(layout.cells, max_bytes, "a prior from base=")
            self._parameters = Parameters(layout, base_prior(layout, float(prior), base, max_bytes))

    @property
    @abstractmethod
    def _structure(self) -> Structure:
        """The DAG that draws are seen through."""

    @abstractmethod
    def _dag_rows(self) -> DirichletRows:
        """The parameters, laid out as `_structure` says."""

    @abstractmethod
    def to_dag(self, dag: Any) -> "DagDirichlet":
        """The same law, with its parameters on another moral DAG."""

    @abstractmethod
    def _pinned_arrows(self) -> list[Variables]:
        """The arrows that `to_dag` cannot reverse."""

    def _with(self, parameters: Parameters) -> Self:
        law = object.__new__(type(self))
        law.__dict__ = self.__dict__ | NO_CACHES | {"_parameters": parameters}
        return law

    def update(self, data: Any, *, workers: int | None = None) -> Self:
        """The posterior given `data`.

        That is anything that `Dataset` takes; or an iterable of such batches, a file or a Dask
        DataFrame, which are read a part at a time; or `Counts`.
        Columns and labels are matched by name. Other columns are ignored.
        """
        return self._with(self._parameters.update(self._parameters.count(data, workers)))

    def count(self, data: Any, *, workers: int | None = None) -> Counts:
        """What `update` needs of `data`. The counts from separate workers add up."""
        return self._parameters.count(data, workers)

    def log_marginal_likelihood(
        self, data: Any, *, multinomial: bool = False, workers: int | None = None
    ) -> float:
        """The log probability of the rows in their order or, with `multinomial`, in any order.

        `data` is as in `update`.
        """
        return self._parameters.log_moment(data, multinomial, workers)

    def log_moment(self, exponents: Mapping[Any, float], *, workers: int | None = None) -> float:
        """log E prod p(cell)**exponent, or +inf if that moment does not exist.

        A cell is a tuple with a label for each of `variables`. Exponents are any real numbers.
        """
        if not isinstance(exponents, Mapping):
            raise TypeError(f"exponents must map cells to numbers, not {type(exponents).__name__}")
        cells = list(exponents)
        weights = as_floats(list(exponents.values()), "exponents")
        if weights.ndim != 1:
            raise TypeError("each exponent must be one number")
        require_exponents(weights, lambda at: f"the exponent of {cells[at[0]]!r}")
        return self._parameters.log_moment(
            Observations(self._codes_of(cells), weights), False, workers
        )

    def _codes_of(self, cells: list[Any]) -> list[Any]:
        states = self._states
        for cell in cells:
            if not isinstance(cell, tuple) or len(cell) != len(states):
                raise ValueError(
                    f"the cell {cell!r} must be a tuple with a label for each of {listing(states)}"
                )
        codes = []
        for i, (variable, labels) in enumerate(states.items()):
            matches = match_labels([cell[i] for cell in cells], labels)
            if None in matches:
                states.code(variable, cells[matches.index(None)][i])
            codes.append(np.array(matches, code_type(len(labels))))
        return codes

    def mean(self, *, max_bytes: float | None = None) -> Network:
        """The network of mean conditional tables. Its joint is the mean of the joint."""
        self._require_room(3 * self._structure.layout.cells, max_bytes, "the mean")
        return Network._trusted(self._structure, self._rows().mean())

    def cell_mean(self, cells: Any = None, *, max_bytes: float | None = None) -> Any:
        """The exact mean of a cell's probability.

        `cells` is a tuple with a label for each of `variables`, which gives a float; or data,
        which gives a value for each row; or None, for an array with an axis for each variable.
        """
        return np.exp(self._over_cells(Shares.log_mean, cells, max_bytes))

    def cell_variance(self, cells: Any = None, *, max_bytes: float | None = None) -> Any:
        """The exact variance of a cell's probability. `cells` is as in `cell_mean`."""
        log_mean = self._over_cells(Shares.log_mean, cells, max_bytes)
        return variance(log_mean, self._over_cells(Shares.log_spread, cells, max_bytes))[()]

    def cell_mean_log(self, cells: Any = None, *, max_bytes: float | None = None) -> Any:
        """The exact mean of the log of a cell's probability. `cells` is as in `cell_mean`."""
        return self._over_cells(Shares.mean_log, cells, max_bytes)

    def _over_cells(
        self, term: Callable[[Shares], Floats], cells: Any, max_bytes: float | None
    ) -> Any:
        parameters, layout = self._parameters, self._parameters.layout
        if isinstance(cells, tuple) and not (cells and isinstance(cells[0], list | np.ndarray)):
            return float(parameters.sums_by_row(term, self._codes_of([cells]), None)[0])
        if cells is not None:
            codes = observations_for(cells, self._states, None).codes
            return parameters.sums_by_row(term, codes, None)
        size = math.prod(self._states.cards)
        if not fits(doubles := 4 * size + CLOSED_FORM_DOUBLES * layout.cells, max_bytes):
            what = f"all {quantity(size)} cells"
            raise too_large(what, doubles, max_bytes, "Name the cells that you need")
        terms = term(parameters.rows().shares())
        return sum_of_tables(layout, terms, self.variables, list(range(len(layout.tables))))

    def kl(self, other: "GraphicalLaw", *, max_bytes: float | None = None) -> float:
        """The Kullback-Leibler divergence of `other` from this law: E log(this / other).

        The two need the same states, and some DAG for which both are Dirichlet.
        """
        if not isinstance(other, GraphicalLaw):
            raise TypeError(f"other must be a law on a graph, not {type(other).__name__}")
        mine, theirs = self._structure, other._structure
        if mine.identity == theirs.identity:
            return self._dag_density(max_bytes).divergence_from(other._dag_density(max_bytes))
        if mine.dag != theirs.dag:
            dag = _dag_for_both(self, other)
            return self.to_dag(dag).kl(other.to_dag(dag), max_bytes=max_bytes)
        density = self._dag_density(max_bytes)
        alpha = other._rows().alpha[mine.positions_in(theirs, "the other law")]
        return density.divergence_from(Density(DirichletRows(alpha, mine.layout.runs)))

    def _dag_density(self, max_bytes: float | None) -> Density:
        return self._density("rows", self._rows, max_bytes)

    def _density(
        self, name: str, rows: Callable[[], DirichletRows], max_bytes: float | None
    ) -> Density:
        densities = self._densities = self._densities or {}
        if name not in densities:
            doubles = CLOSED_FORM_DOUBLES * self._structure.layout.cells
            self._require_room(doubles, max_bytes, "the density")
            densities[name] = Density(rows())
        return densities[name]

    def _as_network(self, x: Any) -> Network:
        if isinstance(x, Network):
            return x
        return Network._from_joint(self._structure.dag, self._states, x)

    def sample(
        self,
        size: int | None = None,
        *,
        rng: Any = None,
        start: int = 0,
        log: bool = False,
        out: Network | Floats | None = None,
        workers: int | None = None,
        max_bytes: float | None = None,
    ) -> Network:
        """Exact, independent draws of every conditional table.

        Parameters
        ----------
        size : int, optional
            The number of draws. Without it, one network with no draw axis.
        rng : optional
            Anything that `numpy.random.default_rng` takes. A Generator is advanced.
        start : int
            The number of the first draw. With one seed, draw i has the same bytes for any
            `size`, `start` or `workers`.
        log : bool
            Give log probabilities, which stay finite where probabilities underflow.
        out : Network or array, optional
            Earlier draws of this size, model and `log`, to overwrite and return; or a float64 array
            of shape ``(size, n_cells)`` for the result to live in.
        workers : int, optional
            Threads; by default, the usable cores.
        max_bytes : int, optional
            The most memory to allocate; by default, half the machine's.
        """
        structure, rows = self._structure, self._drawn_rows
        if size is not None:
            size = whole_number(size, "size", 0)
        if rows is None or size is not None or max_bytes is not None:
            copies = (size or 0) * (out is None) + SAMPLER_DOUBLES
            what = "one draw" if size is None else f"{size:,} draws"
            self._require_room(copies * structure.layout.cells, max_bytes, what, size)
            rows = self._rows()
        buffer = self._buffer_of(out, size, log) if isinstance(out, Network) else out
        values, key = rows.sampler.sample(size, rng, start, log, buffer, workers)
        run = Run(rows.sampler, key, start)
        if isinstance(out, Network):
            out._now_holds(run)
            return out
        return Network._trusted(structure, values, bool(log), Origin(run))

    def blocks(
        self,
        size: int,
        *,
        block_size: int | None = None,
        rng: Any = None,
        start: int = 0,
        log: bool = False,
        workers: int | None = None,
    ) -> Iterator[Network]:
        """The draws of ``sample(size)``, a block at a time, in constant memory.

        By default a block holds about 8 MB.
        """
        return in_blocks(self.sample, self.n_cells, size, block_size, rng, start, log, workers)

    def _one_network(self, key: int) -> Network:
        return self.sample(rng=key)

    def _fill_query(
        self, question: Question, draws: DrawOptions, out: Floats, max_bytes: float | None
    ) -> None:
        fill_query(self, question, draws, out, max_bytes)

    def _fill_rows(
        self,
        buffer: RowBuffer,
        evidence: Evidence,
        draws: DrawOptions,
        key: int,
        max_bytes: float | None,
    ) -> None:
        blocks = split(
            1 if buffer.size is None else buffer.size, max(BLOCK_CELLS // self.n_cells, 1)
        )
        with Progress(len(blocks)) as progress:
            for done, (first, end) in enumerate(blocks, 1):
                at, workers = draws.start + first, draws.workers
                networks = self.sample(
                    end - first, rng=draws.key, start=at, workers=workers, max_bytes=max_bytes
                )
                columns, address = (
                    buffer.part(first, end - first).columns,
                    Address(key, at, buffer.first_row),
                )
                networks._simulate(columns, evidence, address, workers, max_bytes)
                progress.reach(done)

    def _log_predictive(
        self, codes: list[AnyArray], workers: int | None, max_bytes: float | None
    ) -> Floats:
        return log_probabilities(  # type: ignore[no-any-return]
            self._structure,
            codes,
            lambda rows: self._parameters.sums_by_row(Shares.log_mean, rows, workers)[None],
            lambda: self._log_means(max_bytes),
            workers,
            max_bytes,
        )[0]

    def _class_logs(
        self, target: Variable, codes: list[AnyArray], workers: int | None, max_bytes: float | None
    ) -> Floats:
        if self._parameters.layout.dense_prefix(len(codes[0])) < len(
            self._parameters.layout.tables
        ):
            return super()._class_logs(target, codes, workers, max_bytes)
        logs = self._log_means(max_bytes)
        return class_logs(self._structure, logs, target, codes, workers, max_bytes)[0]  # type: ignore[no-any-return]

    def _log_means(self, max_bytes: float | None) -> Floats:
        self._require_room(CLOSED_FORM_DOUBLES * self.n_cells, max_bytes, "the mean")
        return self._rows().log_means[None]

    @abstractmethod
    def _family_table(self, variable: Variable, max_bytes: float | None) -> Floats:
        """One table of `_dag_rows`, without the others."""

    @property
    def n_cells(self) -> int:
        """The number of probabilities in one draw."""
        return self._structure.layout.cells

    def _buffer_of(self, out: Network, size: int | None, log: bool) -> Floats:
        mine, theirs = self._structure, out._structure
        if theirs is not mine and theirs.identity != mine.identity:
            raise ValueError("out holds draws of another DAG or other states")
        if out.size != size:
            raise ValueError(f"out has size {out.size}, but size is {size}")
        if out.log != bool(log):
            raise ValueError(f"out was drawn with log={out.log}, and its slices would keep that")
        return out._values

    def _rows(self) -> DirichletRows:
        if self._drawn_rows is None:
            self._drawn_rows = self._dag_rows()
        return self._drawn_rows

    def _require_room(
        self, doubles: int, max_bytes: float | None, what: str, size: int | None = None
    ) -> None:
        if fits(doubles, max_bytes):
            return
        largest = self._parameters.layout.tables[-1]
        what += (
            f", in which the {self._TABLE_NAME} ({listing(largest.variables)}) has "
            f"{quantity(largest.cells)} cells,"
        )
        way_out = "Use a sparser graph (update, log_marginal_likelihood and log_moment still work)"
        if size and fits(doubles // (size + SAMPLER_DOUBLES) * (1 + SAMPLER_DOUBLES), max_bytes):
            way_out = "Draw fewer at a time, with blocks"
        raise too_large(what, doubles, max_bytes, way_out)

    def _margin(self, index: int, kept: Variables, max_bytes: float | None) -> Floats:
        if not fits(cells := math.prod(self._states.shape(kept)), max_bytes):
            what = f"the table of ({listing(kept)}), with {quantity(cells)} cells,"
            raise too_large(what, cells, max_bytes, "Ask for fewer variables")
        return self._parameters.margin(index, kept)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | NO_CACHES


def _dag_for_both(first: GraphicalLaw, second: GraphicalLaw) -> Dag:
    dag, other = first._structure.dag, second._structure.dag
    require_same_skeleton(dag, "this law", other, "the other")
    dag._require_moral("to compare two DAGs, this law's")
    other._require_moral("to compare two DAGs, the other law's")
    try:
        arrows = first._pinned_arrows() + second._pinned_arrows()
        return DagFamily.with_arrows(skeleton(dag), arrows).first
    except ValueError as error:
        raise ValueError(
            f"the divergence has no closed form, as the laws are Dirichlet for no one DAG: {error}"
        ) from None
