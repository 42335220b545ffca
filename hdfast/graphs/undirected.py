"""An undirected graph, from any of the ways users write one."""

import sys
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any, NamedTuple

from hdfast._native.chordal import Lists, neighbours_from_adjacency, neighbours_from_cliques
from hdfast.graphs.formula import parse_formula
from hdfast.graphs.names import Variable, Variables, in_order


class Undirected(NamedTuple):
    """Depends on the order of the variables, but not on the order of the edges."""

    variables: Variables
    position: dict[Variable, int]
    neighbours: Lists

    def neighbour_positions(self) -> list[tuple[int, ...]]:
        return self.neighbours.all_named(tuple(range(len(self.variables))))


def is_networkx(graph: Any) -> bool:
    return "networkx" in sys.modules and isinstance(graph, sys.modules["networkx"].Graph)


def read_undirected(graph: Any) -> Undirected:
    if isinstance(graph, str):
        return from_complete_sets(parse_formula(graph))
    if is_networkx(graph) and not graph.is_directed():
        return _from_adjacency(dict(graph.adjacency()))
    if is_networkx(graph) or hasattr(graph, "parents"):
        raise TypeError("the graph is directed; ChordalGraph.triangulate gives a chordal cover")
    if hasattr(graph, "tolist"):
        graph = graph.tolist()
    edge_view = type(graph).__module__.startswith("networkx")
    if not isinstance(graph, Iterable) or (isinstance(graph, Mapping) and not edge_view):
        raise TypeError(
            "a graph must be a formula, a list of edges or a networkx graph, "
            f"not {type(graph).__name__}"
        )
    edges = [in_order(edge, "an edge") for edge in in_order(graph, "the edges")]
    for edge in edges:
        if len(edge) != 2:
            raise ValueError(f"the edge {edge!r} is not a pair; for cliques use from_cliques")
    return from_complete_sets(edges)


def from_complete_sets(sets: list[Variables], first: Variables = ()) -> Undirected:
    """The graph that joins the members of each set. Variables in `first` lead the order."""
    variables = tuple(dict.fromkeys(chain(first, *sets)))
    for members in sets:
        if len(set(members)) < len(members):
            raise _self_loop(next(v for v in members if members.count(v) > 1))
    position = _positions(variables)
    return Undirected(variables, position, neighbours_from_cliques(position, sets))


def _from_adjacency(adjacency: dict[Variable, Any]) -> Undirected:
    for variable, near in adjacency.items():
        if variable in near:
            raise _self_loop(variable)
    position = _positions(adjacency)
    neighbours = neighbours_from_adjacency(position, list(adjacency.values()))
    return Undirected(tuple(adjacency), position, neighbours)


def _positions(variables: Iterable[Variable]) -> dict[Variable, int]:
    if position := {v: i for i, v in enumerate(variables)}:
        return position
    raise ValueError("the graph has no variables")


def _self_loop(variable: Variable) -> ValueError:
    return ValueError(f"vertex {variable!r} has a self-loop: a variable cannot be joined to itself")
