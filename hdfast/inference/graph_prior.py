"""The prior over chordal graphs, and the bit forms of a graph that kernels use.

A packed graph has a bit for each pair of variables, in the order of ``numpy.tril_indices``.
"""

import math
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from hdfast._native.arguments import whole_number
from hdfast._native.arrays import AnyArray
from hdfast.data.states import States
from hdfast.graphs.chordal import ChordalGraph
from hdfast.graphs.cycles import NotChordalError
from hdfast.graphs.names import Variables, listing, select
from hdfast.graphs.undirected import Undirected, from_complete_sets, read_undirected
from hdfast.inference.bits import bit_sets, members_of


class GraphPrior:
    """Edges are independent, within the chordal graphs that meet the constraints."""

    states: States
    edge_probability: float
    edge_log_odds: float
    largest_clique: int
    required: AnyArray  # These two are adjacency matrices.
    forbidden: AnyArray

    def __init__(
        self,
        states: States,
        edge_probability: float,
        required: Any,
        forbidden: Any,
        max_clique_size: int | None,
    ) -> None:
        if not isinstance(edge_probability, Real) or not 0 < edge_probability < 1:
            raise ValueError(
                f"edge_probability is {edge_probability!r}, and must lie between 0 and 1"
            )
        self.states, self.edge_probability = states, float(edge_probability)
        self.edge_log_odds = math.log(self.edge_probability) - math.log1p(-self.edge_probability)
        self.largest_clique = len(states)
        if max_clique_size is not None:
            self.largest_clique = min(
                whole_number(max_clique_size, "max_clique_size", 1), len(states)
            )
        self.required, self.forbidden = (
            self.matrix_of([] if edges is None else edges, name)
            for edges, name in ((required, "required"), (forbidden, "forbidden"))
        )
        if both := self.edges_of(self.required & self.forbidden):
            raise ValueError(f"the edge {listing(both)} is both required and forbidden")
        self.required_sets, self.forbidden_sets = bit_sets(self.required), bit_sets(self.forbidden)

    @cached_property
    def pairs(self) -> tuple[AnyArray, AnyArray]:
        return np.tril_indices(len(self.states), -1)

    def matrix_of(self, graph: Any, name: str = "the graph") -> AnyArray:
        """Of anything that `ChordalGraph` takes, chordal or not, on some of the variables."""
        matrix = np.zeros((len(self.states),) * 2, bool)
        if isinstance(graph, list | tuple | set) and not graph:
            return matrix
        try:
            read = graph._graph if isinstance(graph, ChordalGraph) else read_undirected(graph)
            variables = select(list(read.variables), self.states)
        except (ValueError, TypeError) as error:
            raise type(error)(f"in {name}: {error}") from None
        places = np.array([self.states.position[v] for v in variables])
        for place, near in zip(places, read.neighbour_positions(), strict=True):
            matrix[place, places[list(near)]] = True
        return matrix

    def edges_of(self, matrix: AnyArray) -> list[Variables]:
        names = self.states.variables
        return [(names[u], names[v]) for u, v in np.argwhere(np.triu(matrix)).tolist()]

    def _undirected(self, matrix: AnyArray) -> Undirected:
        return from_complete_sets(self.edges_of(matrix), self.states.variables)

    def graph_of(self, matrix: AnyArray) -> ChordalGraph:
        return ChordalGraph(self._undirected(matrix))

    def square(self, of_pairs: AnyArray) -> AnyArray:
        matrix = np.zeros((len(self.states),) * 2, of_pairs.dtype)
        matrix[self.pairs] = matrix.T[self.pairs] = of_pairs
        return matrix

    def pack(self, matrix: AnyArray) -> AnyArray:
        return np.packbits(matrix[self.pairs], bitorder="little")

    def pack_sets(self, neighbours: AnyArray) -> AnyArray:
        return self.pack(members_of(neighbours, len(neighbours)))

    def unpack(self, packed: AnyArray) -> ChordalGraph:
        return self.graph_of(
            self.square(np.unpackbits(packed, count=len(self.pairs[0]), bitorder="little"))
        )

    def first_graph(self) -> AnyArray:
        """A graph from which moves reach every other that is allowed."""
        try:
            graph = self.graph_of(self.required)
        except NotChordalError as error:
            if self.forbidden.any() or self.largest_clique < len(self.states):
                raise ValueError(
                    "with forbidden edges or max_clique_size, chains can reach every graph only if "
                    f"the required edges are chordal, but they have the cycle "
                    f"{listing(error.cycle)}. Require a chord too"
                ) from None
            graph = ChordalGraph.triangulate(self._undirected(self.required), self.states)
        if len(largest := max(graph.cliques, key=len)) > self.largest_clique:
            raise ValueError(
                f"the required edges join {listing(largest)}, more than max_clique_size"
            )
        return self.matrix_of(graph)
