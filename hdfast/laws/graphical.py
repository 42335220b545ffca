"""What all laws on a graph share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from hdfast._native.arrays import Floats
from hdfast._native.threads import whole_number
from hdfast.data.column import code_type
from hdfast.data.counts import Rows
from hdfast.data.dataset import rows_for
from hdfast.data.layout import Layout
from hdfast.data.limits import fits, quantity, too_large
from hdfast.data.numbers import as_floats, require_exponents
from hdfast.data.states import Labels, States, match_labels
from hdfast.graphs.names import Variable, Variables, listing
from hdfast.laws.parameters import Parameters, check_ess
from hdfast.laws.priors import base_prior
from hdfast.laws.rows import SAMPLER_DOUBLES, DirichletRows
from hdfast.networks.evaluate import Origin
from hdfast.networks.network import Network
from hdfast.networks.structure import Structure


class GraphicalLaw(ABC):
    """A law under which the rows of some DAG's conditional tables are independent Dirichlets."""

    _TABLE_NAME: str
    _states: States
    _parameters: Parameters
    _drawn_rows: DirichletRows | None = None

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

    @property
    def states(self) -> Mapping[Variable, Labels]:
        return self._states

    @property
    def variables(self) -> Variables:
        return self._states.variables

    def _with(self, parameters: Parameters) -> Self:
        law = object.__new__(type(self))
        law.__dict__ = self.__dict__ | {"_parameters": parameters, "_drawn_rows": None}
        return law

    def update(self, data: Any, *, workers: int | None = None) -> Self:
        """The posterior given `data`, which is anything that `Dataset` takes.

        Columns and labels are matched by name. Other columns are ignored.
        """
        return self._with(self._parameters.update(rows_for(data, self._states, workers), workers))

    def log_marginal_likelihood(
        self, data: Any, *, multinomial: bool = False, workers: int | None = None
    ) -> float:
        """The log probability of the rows in their order or, with `multinomial`, in any order."""
        return self._parameters.log_moment(
            rows_for(data, self._states, workers), multinomial, workers
        )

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
        return self._parameters.log_moment(Rows(self._codes_of(cells), weights), False, workers)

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
            Earlier draws of the same size and model, to overwrite and return; or a float64 array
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
        buffer = self._buffer_of(out, size) if isinstance(out, Network) else out
        values, key = rows.sampler.sample(size, rng, start, log, buffer, workers)
        origin = Origin(rows.sampler, key, start)
        if isinstance(out, Network):
            out._log, out._origin = bool(log), origin
            return out
        return Network._trusted(structure, values, bool(log), origin)

    @property
    def n_cells(self) -> int:
        """The number of probabilities in one draw."""
        return self._structure.layout.cells

    def _buffer_of(self, out: Network, size: int | None) -> Floats:
        mine, theirs = self._structure, out._structure
        if theirs is not mine and (theirs.layout.tables, theirs.states) != (
            mine.layout.tables,
            mine.states,
        ):
            raise ValueError("out holds draws of another DAG or other states")
        if out.size != size:
            raise ValueError(f"out has size {out.size}, but size is {size}")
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
            way_out = "Draw fewer at a time, with start="
        raise too_large(what, doubles, max_bytes, way_out)

    def _margin(self, index: int, kept: Variables, max_bytes: float | None) -> Floats:
        if not fits(cells := math.prod(self._states.shape(kept)), max_bytes):
            what = f"the table of ({listing(kept)}), with {quantity(cells)} cells,"
            raise too_large(what, cells, max_bytes, "Ask for fewer variables")
        return self._parameters.margin(index, kept)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_drawn_rows": None}
