"""Graphs and missing values. Where there is no peer, the time must still scale."""

import pickle
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from models import banded
from numpy.testing import assert_allclose, assert_equal
from shapes import FRESH, SEED, SIZES, each_size

import hdfast as hd

FEW_SHAPES = pytest.mark.parametrize("shape", ["binary", "100 states", "skewed"])


def small_model(shape, n, rows):
    _, k, parents, evenness = FRESH[shape]
    return banded(n, k, parents, rows, evenness=evenness, seed=SEED)


def enumerated_edges(m):
    """Edge probabilities, by scoring each set once and trying every graph."""
    n, columns, cards = len(m.tables), [*m.columns.values()], [*m.states.values()]
    sets = [s for size in range(1, n + 1) for s in combinations(range(n), size)]
    scores = {
        frozenset(s): hd.reference.log_moment([np.full(c.size, 1 / c.size)], [c.ravel()])
        for s, c in zip(sets, hd.reference.count(columns, cards, sets), strict=True)
    } | {frozenset(): 0}
    pairs, graphs, logs = list(combinations(range(n), 2)), [], []
    for bits in product([0, 1], repeat=len(pairs)):
        near, total = {v: set() for v in range(n)}, 0
        for (u, v), bit in zip(pairs, bits, strict=True):
            if bit:
                near[u].add(v), near[v].add(u)
        while simple := [v for v in near if all(near[v] - {u} <= near[u] for u in near[v])]:
            others = frozenset(near.pop(v := simple[0]))
            total += scores[others | {v}] - scores[others]
            for u in others:
                near[u].remove(v)
        if not near:
            graphs.append(bits), logs.append(total)
    weights = np.exp(np.subtract(logs, max(logs)))
    return weights @ graphs / weights.sum()


@each_size
@FEW_SHAPES
def test_enumeration(duel, shape, size):
    n = 3 if size == "tiny" or shape == "100 states" else 5
    m = small_model(shape, n, 50_000 * SIZES[size] or 10)
    data = hd.Dataset(m.columns, m.states)
    duel(
        ("graph_posterior, exact", shape, size),
        lambda: hd.graph_posterior(data, workers=1).edge_probabilities(),
        lambda ours, theirs: assert_allclose(ours[np.triu_indices(n, 1)], theirs, 0, 1e-6),
        lambda: enumerated_edges(m),
        "reference",
    )


@each_size
@FEW_SHAPES
def test_chains(duel, shape, size):
    """On a fixed budget. test_learning.py has the rate beside trilearn's."""
    m = small_model(shape, 12, 5_000 * SIZES[size] or 10)
    data = hd.Dataset(m.columns, m.states)
    empty = hd.HyperDirichlet(nx.empty_graph(m.tables), m.states).log_marginal_likelihood(data)

    def check(found):
        assert hd.HyperDirichlet(found.best, m.states).log_marginal_likelihood(data) >= empty - 1e-6

    duel(
        ("graph_posterior, chains", shape, size),
        lambda: hd.graph_posterior(data, rng=0, max_steps=2_000_000, workers=1),
        check,
    )


def augmented_mean(m, holes, sweeps):
    """Tanner and Wong's sampler, a variable at a time. Gives the first table's mean."""
    rng, incomplete, total = np.random.default_rng(0), holes.any(0), 0
    rows = np.array([*m.columns.values()])
    alphas = [c + 1 / c.size for c in m.count(list(rows[:, ~incomplete]))]
    rows, places = rows[:, incomplete], list(map(np.flatnonzero, holes[:, incomplete]))
    for _ in range(sweeps):
        posterior = [a + c for a, c in zip(alphas, m.count(list(rows)), strict=True)]
        tables = hd.reference.sample_tables(posterior, 1, rng)
        for v, at in enumerate(places):
            weights = np.ones((len(at), 1))
            for table, family in zip(tables, m.families, strict=True):
                if v in family:
                    moved = np.moveaxis(table[0], family.index(v), -1)
                    weights = weights * moved[tuple(rows[u, at] for u in family if u != v)]
            bounds = weights.cumsum(1)
            rows[v, at] = (bounds[:, :-1] < (rng.random(len(at)) * bounds[:, -1])[:, None]).sum(1)
        total = total + posterior[0] / posterior[0].sum()
    return total / sweeps


def with_holes(shape, size):
    m = small_model(
        shape, 3 if size == "tiny" or shape == "100 states" else 8, 300 * SIZES[size] or 10
    )
    holes = np.random.default_rng(SEED).random((len(m.tables), m.n_rows)) < 0.05
    holes[0, 0] = True
    return m, holes, hd.Dataset(pd.DataFrame(m.columns).mask(holes.T), m.states)


@each_size
@FEW_SHAPES
def test_missing_values(duel, shape, size):
    """The peer makes as many sweeps."""
    m, holes, data = with_holes(shape, size)
    prior = m.prior()

    def ours():
        return hd.missing_data_posterior(prior, data, rng=0, draws=500, max_sweeps=1, workers=1)

    sweeps = ours().diagnostics.steps
    duel(
        ("missing_data_posterior", shape, size),
        ours,
        lambda law, mean: assert_allclose(
            law.query("v0", size=999).summary().mean, mean, 0, 0.1 + 1 / m.n_rows
        ),
        lambda: augmented_mean(m, holes, sweeps),
    )


@pytest.mark.parametrize("job", ["query", "log_predictive"])
@pytest.mark.parametrize("over", ["graphs", "completions"])
@each_size
def test_mixture(duel, size, over, job):
    """The first use, which builds the components."""
    m, _, data = with_holes("binary", "usual")
    if over == "graphs":
        few = hd.Dataset(
            {v: m.columns[v][:40] for v in list(m.tables)[:6]}, dict.fromkeys(list(m.tables)[:6], 2)
        )
        law = hd.graph_posterior(few)
    else:
        law = hd.missing_data_posterior(m.prior(), data, rng=0, draws=1_000)
    n = 1_000 * SIZES[size] or 1
    rows = m.network().simulate(n, rng=0)

    def ours():
        unused = pickle.loads(pickle.dumps(law))
        if job == "query":
            return np.asarray(unused.query("v0", {"v5": 0}, size=n, rng=0, workers=1))
        return np.exp(unused.log_predictive(rows, workers=1))

    def check(shares):
        assert len(shares) == n
        assert 0 < shares.min() <= shares.max() < 1

    duel((f"{job} over {over}", "binary", size), ours, check)


@each_size
def test_triangulate(duel, size):
    graph = nx.connected_watts_strogatz_graph(
        15 * SIZES[size] or 4, 2 + 2 * bool(SIZES[size]), 0.1, seed=SEED
    )

    def check(*graphs):
        for found in graphs[0].to_networkx(), graphs[1]:
            assert nx.is_chordal(found)
            assert all(found.has_edge(*edge) for edge in graph.edges)

    duel(
        ("triangulate", "small world", size),
        lambda: hd.ChordalGraph.triangulate(graph),
        check,
        lambda: nx.complete_to_chordal_graph(graph)[0],
        "networkx",
    )


@pytest.mark.parametrize("job", ["characterizing", "count_moral_dags", "PDirichlet", "to_dag"])
@each_size
def test_families(duel, size, job):
    n = 200 * SIZES[size] or 3
    graph, states = nx.random_labeled_tree(n, seed=SEED), dict.fromkeys(range(n), 2)
    if job == "characterizing":  # That of a tree has a DAG for each leaf.
        graph = nx.path_graph(n)
    law = hd.HyperDirichlet(graph, states).update(np.ones((5, n), int))
    ours, expected = {
        "characterizing": (lambda: hd.DagFamily.characterizing(graph).is_separating, True),
        "count_moral_dags": (lambda: hd.ChordalGraph(graph).count_moral_dags(), n),
        "PDirichlet": (
            lambda: hd.PDirichlet(hd.DagFamily.with_arrows(graph, []), states).is_hyper_dirichlet,
            True,
        ),
        "to_dag": (lambda: law.to_dag(law.graph.moral_dag([n - 1])).table(n - 1), [0.5, 5.5]),
    }[job]
    duel((job, "tree or chain", size), ours, lambda found: assert_equal(found, expected))


@each_size
def test_check_independence(duel, size):
    law = hd.HyperDirichlet("a:b + b:c", dict.fromkeys("abc", FRESH["3 variables"][1]), ess=30)
    draws, dag = law.sample(3_000 * SIZES[size] or 100, rng=SEED), law.graph.moral_dag(["c"])
    duel(
        ("check_independence", "3 variables", size),
        lambda: hd.check_independence(draws, dag, level=1e-6).independent,
        lambda found: assert_equal(found, True),
    )
