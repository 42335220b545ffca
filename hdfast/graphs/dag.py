"""Directed acyclic graphs."""

from collections.abc import Mapping
from functools import cached_property
from itertools import chain, islice
from typing import Any

from hdfast.graphs.names import FrozenDict, Variable, Variables, distinct
from hdfast.graphs.undirected import is_networkx


class Dag:
    """A directed acyclic graph.

    Parameters
    ----------
    graph : mapping or networkx.DiGraph
        Each variable's parents. Their order is kept: it is the order of a table's axes. A parent
        without an entry of its own is a root.

    Examples
    --------
    >>> dag = Dag({"a": [], "b": [], "c": ["b", "a"]})
    >>> dag.parents["c"], dag.is_moral
    (('b', 'a'), False)
    """

    def __init__(self, graph: Any) -> None:
        if isinstance(graph, Dag):
            graph = graph.parents
        elif is_networkx(graph) and graph.is_directed():
            graph = graph.pred
        elif not isinstance(graph, Mapping):
            raise TypeError(
                f"a DAG must be {{variable: parents}} or a DiGraph, not {type(graph).__name__}"
            )
        parents = {v: distinct(given, f"the parents of {v!r}") for v, given in graph.items()}
        parents |= {u: () for u in chain(*parents.values()) if u not in parents}
        self._parents: FrozenDict[Variables] = FrozenDict(parents)
        self._order = _topological_order(parents)

    @classmethod
    def _trusted(cls, parents: Mapping[Variable, Variables], order: Variables) -> "Dag":
        dag = cls.__new__(cls)
        dag._parents, dag._order = FrozenDict(parents), order
        return dag

    @property
    def parents(self) -> Mapping[Variable, Variables]:
        return self._parents

    @property
    def variables(self) -> Variables:
        return tuple(self._parents)

    @property
    def topological_order(self) -> Variables:
        """The variables, each after its parents."""
        return self._order

    @property
    def is_moral(self) -> bool:
        """Whether every two parents of a variable are joined by an arrow."""
        return self._all_parents_joined

    @cached_property
    def _all_parents_joined(self) -> bool:
        sets = self._parent_sets
        return all(
            len(sets[v] - sets[u]) == 1 for v in sets if sets[v] for u in [self._last(sets[v])]
        )

    @cached_property
    def _parent_sets(self) -> dict[Variable, frozenset[Variable]]:
        return {v: frozenset(parents) for v, parents in self._parents.items()}

    @cached_property
    def _rank(self) -> dict[Variable, int]:
        return {v: i for i, v in enumerate(self._order)}

    def _last(self, variables: Any) -> Variable:
        """The latest in topological order. If the set is complete, the rest are its parents."""
        return max(variables, key=self._rank.__getitem__)

    def _family(self, variable: Variable) -> Variables:
        return (*self._parents[variable], variable)

    def to_networkx(self) -> Any:
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self._parents)
        graph.add_edges_from((u, v) for v, parents in self._parents.items() for u in parents)
        return graph

    def __eq__(self, other: object) -> bool:
        """The same arrows, in any order."""
        return self._parent_sets == other._parent_sets if isinstance(other, Dag) else NotImplemented

    def __hash__(self) -> int:
        return hash(frozenset(self._parent_sets.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Dag._trusted, (self._parents, self._order)

    def __repr__(self) -> str:
        shown = repr(dict(islice(self._parents.items(), 12)))
        more = len(self._parents) - 12
        return f"Dag({shown})" if more <= 0 else f"Dag({shown[:-1]}, and {more:,} more}})"


def as_dag(dag: Any) -> Dag:
    return dag if isinstance(dag, Dag) else Dag(dag)


def _topological_order(parents: Mapping[Variable, Variables]) -> Variables:
    """Depth first, so that an order that is already topological is kept."""
    done: dict[Variable, None] = {}
    for start in parents:
        path = {} if start in done else {start: iter(parents[start])}
        while path:
            v = next(reversed(path))
            for u in path[v]:
                if u in path:
                    walked = list(path)
                    cycle = [u, *reversed(walked[walked.index(u) :])]
                    kind = "a self-loop" if len(cycle) == 2 else "a cycle"
                    raise ValueError(f"the graph has {kind}: {' -> '.join(map(repr, cycle))}")
                if u not in done:
                    path[u] = iter(parents[u])
                    break
            else:
                done[path.popitem()[0]] = None
    return tuple(done)
