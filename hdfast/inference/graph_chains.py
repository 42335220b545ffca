"""One chain over graphs: tempered for complete data, and with imputation for incomplete."""

import math
from typing import NamedTuple

import numpy as np

from hdfast._native.arrays import AnyArray, Floats, Integers
from hdfast._native.graph_search import Chain, moral_parents
from hdfast._native.kernels import Watch
from hdfast.data.counts import Observations, stacked
from hdfast.data.states import States
from hdfast.graphs.dag import Dag
from hdfast.inference.graph_prior import GraphPrior, bit_sets, distinct_bytes, members_of
from hdfast.inference.graph_sample import CACHE_BYTES, scores_of
from hdfast.inference.imputation import Imputer, IncompleteData
from hdfast.laws.dag_dirichlet import DagDirichlet
from hdfast.laws.parameters import Parameters
from hdfast.networks.structure import Structure

# The hottest level gives the data the weight of this many rows.
HOTTEST_ROWS = 60
MOST_LEVELS = 24
COOLING_STAGES = 96
LANDMARKS = 1_024
# Imputing empties the cache, so a small one is quicker.
IMPUTING_CACHE_BYTES = 1 << 19
# In steps: what Python does in one round of imputing, for each variable; and imputing one hole.
ROUND_WORK, NEW_GRAPH_WORK, HOLE_WORK = 300, 800, 20
REMEMBERED_CELLS = 1 << 20


class Records(NamedTuple):
    """Of the level at power 1. All but the first have an entry for each graph that was kept."""

    edge_shares: Floats
    graphs: AnyArray
    log_likelihoods: Floats
    edges: Integers
    fills: AnyArray


def _hottest_power(rows: Observations) -> float:
    total = len(rows.codes[0]) if rows.weights is None else rows.weights.sum()
    return min(HOTTEST_ROWS / total, 1.0) if total else 1.0


class TemperedChain:
    def __init__(
        self, prior: GraphPrior, rows: Observations, ess: float, start: AnyArray, seed: int
    ) -> None:
        n, hottest = len(prior.states), _hottest_power(rows)
        # The log likelihood varies as the root of the number of edges in doubt, which is about n.
        levels = 1 + min(math.ceil(-math.log(hottest) * math.sqrt(n) / 3), MOST_LEVELS - 1)
        self.powers, self.steps_each = np.geomspace(1, hottest, levels), 3 * n
        self.scores = scores_of(prior.states, rows, ess, CACHE_BYTES)
        self.edge_log_odds, self.known = prior.edge_log_odds, list[AnyArray]()
        self.kernel = Chain(
            prior, self.scores, bit_sets(start), start.sum() // 2, self.powers, seed
        )

    @property
    def work(self) -> int:
        return self.kernel.work

    def cool(self, stage: int, steps: int, work: int, watch: Watch) -> None:
        """One stage of annealing. Each level keeps the graph as it was near its own power."""
        heat = 1 - stage / (COOLING_STAGES - 1)
        self.kernel.walk(self.powers[-1] ** heat, steps, work, watch)
        self.kernel.copy_level(0, round(heat * (len(self.powers) - 1)))

    def learn_from(self, batches: list[Records]) -> None:
        """The best graphs of this chain's own past become its landmarks."""
        self.known = known = [
            np.concatenate([*self.known[i : i + 1], *(getattr(batch, name) for batch in batches)])
            for i, name in enumerate(("graphs", "log_likelihoods", "edges"))
        ]
        first = distinct_bytes(known[0])[0]
        logs = known[1][first] + self.edge_log_odds * known[2][first]
        best = np.sort(np.argsort(-logs, kind="stable")[:LANDMARKS])
        known[:] = [values[first[best]] for values in known]
        self.kernel.set_landmarks(known[0], known[1], np.exp(logs[best] - logs.max()).cumsum())

    def run(self, kept: int, thin: int, watch: Watch) -> Records:
        counts, graphs, logs, edges = self.kernel.sweep(kept, self.steps_each, thin, watch)
        return Records(counts / (kept * thin), graphs, logs, edges, np.zeros((kept, 0), np.uint8))


class ImputingChain:
    """Alternates between the graph given the completed data, and the holes given the graph."""

    # Edges are counted this many times for each completion.
    LOOKS = 16

    def __init__(
        self,
        prior: GraphPrior,
        data: IncompleteData,
        complete: Observations,
        ess: float,
        start: AnyArray,
        seed: int,
        max_bytes: float | None,
    ) -> None:
        self.data, self.complete, self.ess, self.max_bytes = data, complete, ess, max_bytes
        generator, n = np.random.default_rng(seed), len(prior.states)
        rows = stacked([complete, Observations(data.filled(data.random_fill(generator)), None)])
        self.filled = [column[len(complete.codes[0]) :] for column in rows.codes]
        self.hottest, self.steps_each = _hottest_power(rows), max(n * n // 2, 8)
        self.scores = scores_of(prior.states, rows, ess, IMPUTING_CACHE_BYTES)
        self.kernel = Chain(prior, self.scores, bit_sets(start), start.sum() // 2, np.ones(1), seed)
        self.key, self.sweeps, self.other_work = int(generator.integers(2**63)), 0, 0
        self.imputers: dict[bytes, Imputer] = {}
        self.remembered_cells = 0

    @property
    def work(self) -> int:
        return self.kernel.work + self.other_work

    def cool(self, stage: int, steps: int, work: int, watch: Watch) -> None:
        self.kernel.walk(self.hottest ** (1 - stage / (COOLING_STAGES - 1)), steps, work, watch)
        self._impute(self.kernel.sweep(1, 0, 1, watch)[1][0], watch)

    def learn_from(self, batches: list[Records]) -> None:
        """Scores change with each completion, so there is nothing to keep."""

    def run(self, kept: int, thin: int, watch: Watch) -> Records:
        totals, records = np.zeros(()), []
        for done in range(1, kept * thin + 1):
            watch.check()
            counts, graphs, _, edges = self.kernel.sweep(1, self.steps_each, self.LOOKS, watch)
            totals = totals + counts
            self._impute(graphs[0], watch)
            if done % thin == 0:
                records.append((graphs[0], 0.0, edges[0], self.data.fill_of(self.filled)))
        shares = np.asarray(totals / (kept * thin * self.LOOKS))
        return Records(shares, *map(np.array, zip(*records, strict=True)))

    def _impute(self, graph: AnyArray, watch: Watch) -> None:
        if (imputer := self.imputers.get(graph.tobytes())) is None:
            imputer = self._new_imputer(graph)
        else:
            imputer.recount()
        imputer.sweep(self.sweeps, self.sweeps + 1, watch, self.max_bytes)
        self.scores.forget()
        self.sweeps += 1
        self.other_work += ROUND_WORK * len(self.filled) + HOLE_WORK * self.data.n_holes
        self.other_work += len(imputer.counts) // 2

    def _new_imputer(self, graph: AnyArray) -> Imputer:
        structure = moral_structure(self.data.states, graph)
        law = DagDirichlet._trusted(structure, Parameters(structure.layout, self.ess))
        law._require_room(8 * law.n_cells, self.max_bytes, "imputing under a graph")
        alpha = law.update(self.complete, workers=1)._rows().alpha
        # In a moral DAG, eliminating children first adds no edge.
        turns = -np.argsort(structure.row_graph.order)
        imputer = Imputer(self.data, self.filled, structure, alpha, turns, self.key)
        self.other_work += len(self.filled) * (NEW_GRAPH_WORK + len(self.complete.codes[0]) // 32)
        self.remembered_cells += law.n_cells + 64 * len(self.filled)
        if self.remembered_cells > REMEMBERED_CELLS:
            self.imputers, self.remembered_cells = {}, 0
        self.imputers[graph.tobytes()] = imputer
        return imputer


def moral_structure(states: States, packed: AnyArray) -> Structure:
    names = states.variables
    masks = members_of(moral_parents(packed[None], len(names))[0], len(names))
    parents: dict[object, list[object]] = {v: [] for v in names}
    for child, parent in np.argwhere(masks).tolist():
        parents[names[child]].append(names[parent])
    return Structure._trusted(Dag(parents), states)
