import random

import networkx as nx
import pytest

import hdfast as hd


def random_k_tree(n, k):
    rng, cliques = random.Random(0), [tuple(range(k + 1))]
    for v in range(k + 1, n):
        cliques.append((*rng.sample(rng.choice(cliques), k), v))
    return hd.ChordalGraph.from_cliques(cliques).to_networkx(), cliques


@pytest.mark.parametrize("who", ["hdfast", "networkx"])
@pytest.mark.parametrize(("n", "k"), [(5_000, 3), (300, 20), (3, 1)])
def test_cliques(race, who, n, k):
    graph, cliques = random_k_tree(n, k)

    def check(found):
        assert set(map(frozenset, found)) == set(map(frozenset, cliques))

    # networkx is timed for the cliques alone; hdfast finds the separators with them.
    race(
        f"cliques: {k}-tree of {n:,} vertices",
        who,
        (lambda: hd.ChordalGraph(graph).cliques)
        if who == "hdfast"
        else (lambda: list(nx.chordal_graph_cliques(graph))),
        check,
    )
