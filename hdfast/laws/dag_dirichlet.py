"""Independent Dirichlet rows on any DAG."""

from collections.abc import Mapping
from typing import Any

from hdfast._native.arrays import Floats
from hdfast.data.states import as_states
from hdfast.graphs.dag import Dag, as_dag
from hdfast.graphs.names import Variable
from hdfast.laws.graphical import GraphicalLaw
from hdfast.laws.priors import check_table
from hdfast.laws.rows import DirichletRows
from hdfast.networks.network import Network
from hdfast.networks.structure import Structure


class DagDirichlet(GraphicalLaw):
    """The p-Dirichlet law: every row of every conditional table is an independent Dirichlet.

    Parameters
    ----------
    dag : Dag, or anything that `Dag` takes
        Moral or not.
    states : mapping
        Each variable's labels, or their number. Its order is that of `variables`.
    ess : float, default 1
        The total prior weight of each table, spread evenly (BDeu) or as `base` says (BDe).
    base : Network, optional
        On any DAG.
    tables : mapping, optional
        Instead of both: each variable's parameters, with axes ``(*parents, variable)``.

    Examples
    --------
    >>> prior = DagDirichlet({"a": [], "b": ["a"]}, {"a": 2, "b": 2}, ess=4)
    >>> prior.update({"a": [0, 0, 1], "b": [1, 1, 0]}).table("b")
    array([[1., 3.],
           [2., 1.]])
    """

    _TABLE_NAME = "family"

    def __init__(
        self,
        dag: Any,
        states: Mapping[Variable, Any],
        *,
        ess: float | None = None,
        base: Network | None = None,
        tables: Mapping[Variable, Any] | None = None,
        max_bytes: float | None = None,
    ) -> None:
        self._states = as_states(states)
        self._families = Structure(as_dag(dag), self._states)
        self._set_prior(self._families.layout, ess, base, tables, self._read_tables, max_bytes)

    def _read_tables(self, tables: Any) -> list[Floats]:
        arrays = self._families.read_tables(tables, batches=False)
        for variable, array in zip(self._states, arrays, strict=True):
            check_table(array, self._families.cell_naming(variable), variable)
        return arrays

    @property
    def _structure(self) -> Structure:
        return self._families

    def _dag_rows(self) -> DirichletRows:
        return self._parameters.rows()

    @property
    def dag(self) -> Dag:
        return self._families.dag

    def table(self, variable: Variable, *, max_bytes: float | None = None) -> Floats:
        """A variable's parameters, with axes ``(*parents, variable)``."""
        index = self._families.index_of(variable)
        return self._margin(index, self.dag._family(variable), max_bytes)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self.dag!r}>"
