"""The predictive probability of complete rows, averaged over many graphs at once."""

import numpy as np

from hdfast._native.arrays import AnyArray, Floats
from hdfast._native.graph_search import moral_parents
from hdfast._native.progress import Progress
from hdfast._native.threads import split
from hdfast.data.counts import count
from hdfast.data.layout import Layout
from hdfast.data.observations import Observations
from hdfast.data.states import States
from hdfast.graphs.names import Variables
from hdfast.inference.bits import distinct_bytes, members_of
from hdfast.laws.parameters import Parameters

BLOCK_VALUES = 1 << 22


class GraphAverage:
    """Graphs share most of their families, so each family's conditional is looked up once."""

    def __init__(
        self, states: States, rows: Observations, ess: float, graphs: AnyArray, weights: Floats
    ) -> None:
        from scipy.sparse import csr_array

        names, n = states.variables, len(states)
        parents, families = moral_parents(graphs, n), list[tuple[Variables, int]]()
        uses = np.empty((len(graphs), n), np.int64)
        for i, variable in enumerate(names):
            first, uses[:, i], _ = distinct_bytes(parents[:, i])
            uses[:, i] += len(families)
            for mask in members_of(parents[first, i], n):
                given = tuple(names[u] for u in np.flatnonzero(mask))
                families.append(((*given, variable), len(given)))
        layout = Layout(states, families)
        self._parameters = Parameters(layout, ess, count(layout, rows, None, None))
        places, starts = np.array(layout.place)[uses.ravel()], np.arange(0, uses.size + 1, n)
        self._uses = csr_array((np.ones(uses.size), places, starts), (len(graphs), len(families)))
        self._log_weights = np.log(weights)[:, None]

    def log_predictive(self, codes: list[AnyArray], workers: int | None) -> Floats:
        results = np.empty(len(codes[0]))
        with Progress(len(results), "rows") as progress:
            for first, end in split(len(results), max(BLOCK_VALUES // max(self._uses.shape), 1)):
                block = [column[first:end] for column in codes]
                logs = self._uses @ self._parameters.log_means_by_table(block, workers)
                logs += self._log_weights
                top = logs.max(0)
                logs -= top
                results[first:end] = top + np.log(np.exp(logs, out=logs).sum(0))
                progress.reach(end)
        return results
