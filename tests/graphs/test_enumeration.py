import math
from itertools import islice

import brute_force
import networkx as nx
import numpy as np
import pytest
from brute_force import arrows, chordal_graphs

import hdfast as hd


def as_sets(ordering):
    return tuple(map(frozenset, ordering))


def random_chordal(n, seed):
    rng = np.random.default_rng(seed)
    cliques = [[0]]
    for v in range(1, n):
        base = cliques[rng.integers(len(cliques))]
        cliques.append([u for u in base if rng.random() < 0.75] + [v])
    return hd.ChordalGraph.from_cliques([rng.permutation(c).tolist() for c in cliques[::-1]])


@pytest.mark.parametrize("n", range(1, 6))
def test_every_labelled_graph_against_brute_force(n):
    for source in brute_force.labelled_chordal_graphs(n):
        graph, expected = hd.ChordalGraph(source), brute_force.moral_dags(source)
        dags = list(graph.moral_dags())
        assert len(dags) == len(expected) == graph.count_moral_dags()
        assert set(map(arrows, dags)) == set(map(arrows, expected))
        orderings = list(map(as_sets, graph.perfect_orderings()))
        assert len(orderings) == len(set(orderings))
        assert set(orderings) == set(brute_force.perfect_orderings(source))


@pytest.mark.parametrize("n", range(1, 7))
def test_p_perfect_orderings_and_pairings(n):
    for source in chordal_graphs(n):
        orderings = brute_force.perfect_orderings(source)
        for dag in islice(hd.ChordalGraph(source).moral_dags(), 0, None, 1 if n < 6 else 7):
            sets = {v: frozenset(parents) for v, parents in dag.parents.items()}
            assert as_sets(dag.perfect_ordering()) in orderings
            assert brute_force.is_p_perfect(as_sets(dag.perfect_ordering()), sets)
            assert set(map(as_sets, dag.pairings())) == brute_force.pairings(sets, orderings)


@pytest.mark.parametrize("seed", range(30))
def test_counting_agrees_with_listing(seed):
    graph = random_chordal(11, seed)
    dags = list(graph.moral_dags())
    assert graph.count_moral_dags() == len(dags) == len(set(dags))
    assert all(hd.Dag(dag.parents).is_moral for dag in dags[::50])


@pytest.mark.parametrize(
    ("source", "count"),
    [
        (nx.path_graph(3000), 3000),
        (nx.star_graph(3000), 3001),
        (nx.complete_graph(60), math.factorial(60)),
        (nx.complement(nx.compose(nx.empty_graph(30), nx.path_graph(2))), None),
        (nx.disjoint_union(nx.path_graph(7), nx.complete_graph(4)), 7 * 24),
    ],
)
def test_large_graphs_with_known_counts(source, count):
    graph = hd.ChordalGraph(source)
    # A complete graph less one edge: He, Jia and Yu (2015).
    assert graph.count_moral_dags() == (count or 2 * math.factorial(29) - math.factorial(28))
    assert len(set(islice(graph.moral_dags(), 5))) == 5
    assert set(next(graph.perfect_orderings())) == set(graph.cliques)


def test_immoralities_are_named():
    dag = hd.Dag({"c": ["a", "b", "d"], "d": ["a"]})
    assert dag.immoralities() == (("a", "c", "b"), ("b", "c", "d"))
    assert hd.Dag({"b": ["a"]}).immoralities() == ()
    for method in dag.perfect_ordering, dag.pairings:
        with pytest.raises(ValueError, match="immorality 'a' -> 'c' <- 'b'"):
            method()


def test_model_dimensions():
    binary = dict.fromkeys("123", 2)
    assert hd.ChordalGraph("1:2 + 2:3").dimension(binary) == 5
    assert hd.Dag({"2": ["1", "3"]}).dimension(binary) == 6
    assert hd.ChordalGraph("1:2:3").dimension({"1": ["x", "y", "z"], "2": 4, "3": 1}) == 11
