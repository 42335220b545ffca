"""The definitions of the theory, by exhaustive search. A DAG is {vertex: frozenset of parents}."""

from functools import cache
from itertools import combinations, permutations

import networkx as nx


@cache
def chordal_graphs(n):
    """Every chordal graph on n vertices, up to isomorphism."""
    return [g for g in nx.graph_atlas_g() if len(g) == n and nx.is_chordal(g)]


def labelled_chordal_graphs(n):
    pairs = list(combinations(range(n), 2))
    for bits in range(2 ** len(pairs)):
        graph = nx.empty_graph(n)
        graph.add_edges_from(pair for i, pair in enumerate(pairs) if bits >> i & 1)
        if nx.is_chordal(graph):
            yield graph


def oriented(graph, order):
    return {v: frozenset(graph[v]).intersection(order[:i]) for i, v in enumerate(order)}


def arrows(dag):
    return frozenset((u, v) for v, parents in getattr(dag, "parents", dag).items() for u in parents)


def moral_dags(graph):
    found = {}
    for order in permutations(graph):
        dag = oriented(graph, order)
        if all(graph.has_edge(*pair) for given in dag.values() for pair in combinations(given, 2)):
            found[arrows(dag)] = dag
    return list(found.values())


def separators_of(ordering):
    return [clique & frozenset().union(*ordering[:j]) for j, clique in enumerate(ordering)]


def perfect_orderings(graph):
    return [
        ordering
        for ordering in permutations(map(frozenset, nx.find_cliques(graph)))
        if all(
            any(separator <= earlier for earlier in ordering[:j])
            for j, separator in enumerate(separators_of(ordering))
            if j
        )
    ]


def is_p_perfect(ordering, dag):
    pairs = zip(separators_of(ordering), ordering, strict=True)
    return all(any(dag[v] == separator for v in clique - separator) for separator, clique in pairs)


def pairings(dag, orderings):
    return {
        pair
        for ordering in orderings
        if is_p_perfect(ordering, dag)
        for pair in zip(separators_of(ordering), ordering, strict=True)
    }


def descendants(dag):
    graph = nx.DiGraph(list(arrows(dag)))
    graph.add_nodes_from(dag)
    return {v: frozenset({v, *nx.descendants(graph, v)}) for v in dag}


class Theory:
    """The conditions on the families of one graph."""

    def __init__(self, graph):
        self.dags, self.orderings = moral_dags(graph), perfect_orderings(graph)
        self.separators = set(separators_of(self.orderings[0]))
        self.to_pair = {(s, c) for s in self.separators if s for c in self.orderings[0] if s < c}
        self.pairings = {arrows(dag): pairings(dag, self.orderings) for dag in self.dags}
        self.descendants = {arrows(dag): descendants(dag) for dag in self.dags}

    def conditions(self, family):
        below = [self.descendants[arrows(dag)] for dag in family]
        free = {v for v in family[0] if all(below[0][v] in other.values() for other in below)}
        always_parents = set.intersection(*(set(dag.values()) for dag in family))
        return {
            "is_pairing": self.to_pair <= set().union(*(self.pairings[arrows(d)] for d in family)),
            "is_separating": all(len({dag[v] for dag in family}) > 1 for v in family[0]),
            "meets_parent_set_condition": always_parents == self.separators,
            "free_variables": free,
            "forces_hyper_dirichlet": not any(family[0][v] for v in free),
        }
