"""Posteriors over graphs and missing values, by listing everything."""

import math
from collections import Counter
from itertools import combinations, product

import networkx as nx
import numpy as np


def all_chordal(names):
    pairs = list(combinations(names, 2))
    for chosen in product([False, True], repeat=len(pairs)):
        graph = nx.empty_graph(names)
        graph.add_edges_from(pair for pair, present in zip(pairs, chosen, strict=True) if present)
        if nx.is_chordal(graph):
            yield graph


def log_score(graph, states, rows, ess):
    """By peeling off simplicial vertices. `rows` are dicts."""

    def of_set(members):
        shape = ess / math.prod(states[v] for v in members)
        counts = Counter(tuple(row[v] for v in members) for row in rows)
        return sum(math.lgamma(shape + n) - math.lgamma(shape) for n in counts.values())

    left, total = graph.copy(), 0.0
    while left:
        v = next(v for v in left if all(left.has_edge(*p) for p in combinations(left[v], 2)))
        total += of_set([*left[v], v]) - of_set(list(left[v]))
        left.remove_node(v)
    return total


def completions(rows, states):
    holes = [(i, v) for i, row in enumerate(rows) for v in states if row[v] is None]
    for values in product(*(range(states[v]) for _, v in holes)):
        filled = [dict(row) for row in rows]
        for (i, v), value in zip(holes, values, strict=True):
            filled[i][v] = value
        yield filled


def evidence(graph, states, rows, ess):
    """The probability of the observed entries."""
    return sum(math.exp(log_score(graph, states, c, ess)) for c in completions(rows, states))


def columns(rows):
    return {v: [row[v] for row in rows] for v in rows[0]}


def related_rows(states, n, seed, holes=0):
    """Each variable tends to copy the one before."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(n):
        value, row = 0, {}
        for i, (v, k) in enumerate(states.items()):
            value = row[v] = int(value % k if i and rng.random() < 0.5 else rng.integers(k))
        rows.append(row)
    for place in rng.choice(n // 2 * len(states), holes, replace=False):
        rows[place // len(states)][list(states)[place % len(states)]] = None
    return rows
