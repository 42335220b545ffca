"""Oracles that share no code with the package: mpmath and enumeration."""

import math
from collections import Counter
from itertools import combinations, product

import mpmath as mp
import networkx as nx
import numpy as np

mp.mp.dps = 60


def assert_close(found, exact, tolerance=1e-12):
    """Relative error, or absolute near 0."""
    assert abs(mp.mpf(found) - exact) <= tolerance * max(1, abs(exact)), (found, float(exact))


def log_rising(a, n):
    a, n = mp.mpf(a), mp.mpf(n)
    with mp.extradps(max(0, int(mp.log10(a)))):
        return mp.loggamma(a + n) - mp.loggamma(a) if n else mp.mpf(0)


def dirichlet_log_moment(alpha, exponents):
    alpha, exponents = [mp.mpf(float(a)) for a in alpha], [mp.mpf(float(n)) for n in exponents]
    with mp.workdps(700 if max(alpha) > 1e20 else 60):
        return mp.fsum(map(log_rising, alpha, exponents)) - log_rising(sum(alpha), sum(exponents))


def even_log_moment(numerators, denominators, cards, ess, exponents):
    """The moment formula, for sets of axes and {cell: exponent}, under an evenly spread ess."""

    def bracket(axes):
        margin = Counter()
        for cell, exponent in exponents.items():
            margin[tuple(cell[axis] for axis in axes)] += mp.mpf(exponent)
        share = mp.mpf(ess) / math.prod(cards[axis] for axis in axes)
        return mp.fsum(log_rising(share, n) for n in margin.values())

    return mp.fsum(map(bracket, numerators)) - mp.fsum(map(bracket, denominators))


def joint_by_enumeration(parents, cards, tables):
    variables = list(cards)
    joint = np.empty(list(cards.values()))
    for cell in np.ndindex(joint.shape):
        at = dict(zip(variables, cell, strict=True))
        joint[cell] = math.prod(tables[v][tuple(at[u] for u in (*parents[v], v))] for v in cards)
    return joint


def all_graphs(n):
    pairs = list(combinations(range(n), 2))
    for present in product([False, True], repeat=len(pairs)):
        graph = nx.empty_graph(n)
        graph.add_edges_from(pair for pair, keep in zip(pairs, present, strict=True) if keep)
        yield graph


def random_chordal(rng, n, largest=4):
    """Each new vertex joins part of an earlier clique, perhaps none of it."""
    cliques, names = [()], rng.permutation(n).tolist()
    for v in names:
        old = cliques[rng.integers(len(cliques))]
        cliques.append((*[u for u in old if rng.random() < 0.8][: largest - 1], v))
    graph = nx.empty_graph(n)
    graph.add_edges_from(pair for clique in cliques for pair in combinations(clique, 2))
    return graph


def random_network(rng, n, density=0.4, most_states=3, size=()):
    """Parents, state counts and tables, with names and parents in no useful order."""
    order = rng.permutation(n).tolist()
    cards = {v: int(rng.integers(1, most_states + 1)) for v in range(n)}
    parents = {
        v: [u for u in rng.permutation(order[:i]).tolist() if rng.random() < density]
        for i, v in enumerate(order)
    }
    tables = {
        v: rng.dirichlet(np.ones(cards[v]), (*size, *(cards[u] for u in parents[v]))) for v in cards
    }
    return parents, cards, tables
