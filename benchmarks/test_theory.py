import math

import networkx as nx
import numpy as np
import pytest
from models import model
from scipy import stats

import hdfast as hd


def three_tree(n):
    rng, cliques = np.random.default_rng(0), [[0, 1, 2, 3]]
    for v in range(4, n):
        cliques.append([*rng.permutation(cliques[rng.integers(len(cliques))])[:3].tolist(), v])
    return hd.ChordalGraph.from_cliques(cliques)


GRAPHS = {
    "chain": lambda: hd.ChordalGraph(nx.path_graph(1000)),
    "star": lambda: hd.ChordalGraph(nx.star_graph(999)),
    "3-tree": lambda: three_tree(1000),
}


@pytest.mark.parametrize("shape", GRAPHS)
@pytest.mark.parametrize("job", ["10 DAGs", "with_arrows", "count"])
def test_families(race, shape, job):
    graph = GRAPHS[shape]()
    dags = [dict(graph.moral_dag([v]).parents) for v in range(0, 1000, 100)]
    run = {
        "10 DAGs": lambda: hd.DagFamily(dags).explain(),
        "with_arrows": lambda: hd.DagFamily.with_arrows(graph, [(0, 1)]).explain(),
        "count": lambda: hd.ChordalGraph(graph).count_moral_dags(),
    }[job]
    race(f"families: {job}, {shape} of 1,000", "hdfast", run, bool)


@pytest.mark.parametrize("who", ["hdfast", "reference", "SciPy"])
@pytest.mark.parametrize(("k", "size"), [(3, 1), (3, 1_000_000), (100, 30_000)])
def test_dirichlet_density(race, who, k, size):
    law = hd.Dirichlet(np.linspace(1, 200, k))
    x = law.sample(size, rng=0)
    run = {
        "hdfast": lambda: law.logpdf(x, workers=1),
        "reference": lambda: hd.reference.log_density([law.alpha], [x]),
        "SciPy": lambda: stats.dirichlet.logpdf(x.T, law.alpha),
    }[who]
    expected = stats.dirichlet.logpdf(x[0], law.alpha)
    work = f"logpdf: {k} shapes x {size:,}"
    race(work, who, run, lambda logs: np.testing.assert_allclose(np.ravel(logs)[0], expected, 1e-9))


@pytest.mark.parametrize("who", ["hdfast", "reference"])
@pytest.mark.parametrize(("shape", "size"), [("alarm", 1), ("alarm", 10_000)])
def test_network_density(race, who, shape, size):
    m = model(shape, 2_000)
    law = m.prior(ess=2 * max(table.size for table in m.tables.values())).update(m.columns)
    draws = law.sample(size, rng=0)
    alphas, tables = [law.table(v) for v in m.tables], [draws.cpt(v).copy() for v in m.tables]
    run = {
        "hdfast": lambda: law.logpdf(draws, workers=1),
        "reference": lambda: hd.reference.log_density(alphas, tables),
    }[who]
    expected = hd.reference.log_density(alphas, tables)
    race(
        f"logpdf: {shape} x {size:,}",
        who,
        run,
        lambda x: np.testing.assert_allclose(x, expected, 1e-9),
    )


@pytest.mark.parametrize("who", ["hdfast", "NumPy"])
@pytest.mark.parametrize(("n", "k", "size"), [(3, 2, 1), (3, 2, 200_000), (50, 4, 10_000)])
def test_reversing_a_chain(race, who, n, k, size):
    law = hd.HyperDirichlet(nx.path_graph(n), dict.fromkeys(range(n), k), ess=50)
    draws, backward = law.sample(size, rng=0), law.graph.moral_dag([n - 1])
    tables = [draws.cpt(v).copy() for v in range(n)]

    def numpy():
        margin, turned = tables[0], []
        for table in tables[1:]:
            pair = margin[:, :, None] * table
            margin = np.einsum("dij->dj", pair)
            turned.append((pair / margin[:, None]).transpose(0, 2, 1))
        return turned[0]

    run = numpy if who == "NumPy" else lambda: draws.to_dag(backward, workers=1).cpt(0)
    expected = numpy()
    work = f"to_dag: chain of {n}, {k} states, x {size:,}"
    race(work, who, run, lambda table: np.testing.assert_allclose(table, expected, 1e-12))


def test_check_independence(race):
    law = hd.HyperDirichlet("a:b:c + b:c:d + d:e", dict.fromkeys("abcde", 2), ess=8)
    draws, family = law.sample(20_000, rng=0), hd.DagFamily.characterizing(law.graph)
    work = "check_independence: 5 variables x 20,000"
    race(work, "hdfast", lambda: hd.check_independence(draws, family).p_value, math.isfinite)
