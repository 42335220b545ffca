import networkx as nx
import numpy as np
import pytest
from exact import random_chordal, random_network

import hdfast as hd

BINARY = dict.fromkeys("123", 2)


@pytest.mark.parametrize("seed", range(15))
def test_to_dag_keeps_the_joint(simd, seed):
    rng = np.random.default_rng(seed)
    graph = hd.ChordalGraph(random_chordal(rng, 6))
    law = hd.HyperDirichlet(graph, {v: int(rng.integers(1, 4)) for v in range(6)}, ess=30)
    draws, dags = law.sample(37, rng=seed), list(graph.moral_dags())
    dag = dags[rng.integers(len(dags))]
    seen, expected = draws.to_dag(dag), hd.Network.from_joint(dag, law.states, draws.joint())
    logs = law.sample(37, rng=seed, log=True).to_dag(dag)
    assert seen.dag.parents == dag.parents
    for v in range(6):
        assert np.allclose(seen.cpt(v), expected.cpt(v), 1e-12, 0)
        assert np.allclose(np.exp(logs.cpt(v)), expected.cpt(v), 1e-11, 0)


@pytest.mark.parametrize("seed", range(10))
def test_any_network_fits_a_chordal_cover(seed):
    parents, cards, tables = random_network(np.random.default_rng(seed), 6)
    network = hd.Network(parents, cards, tables)
    assert np.allclose(
        network.to_dag(hd.ChordalGraph.triangulate(parents)).joint(), network.joint()
    )
    assert hd.is_markov(parents, cards, network.joint())


def test_only_dags_with_room_are_accepted():
    law = hd.DagDirichlet({"b": ["a"], "d": ["b", "c"]}, dict.fromkeys("abcd", 2), ess=9)
    network = law.sample(rng=0)
    assert np.allclose(network.to_dag({"a": ["b"], "d": ["c", "b"]}).joint(), network.joint())
    with pytest.raises(ValueError, match="independent of earlier variables"):
        network.to_dag({"b": ["a"], "d": ["b"], "c": ["d"]})


def test_rare_and_impossible_rows():
    law = hd.HyperDirichlet("a:b", {"a": 2, "b": 3}, ess=1e-4)
    turned, logs = law.sample(200, rng=0).to_dag({"a": ["b"]}), law.sample(200, rng=0, log=True)
    assert np.allclose(turned.cpt("a"), np.exp(logs.to_dag({"a": ["b"]}).cpt("a")))
    assert np.allclose(turned[5:].query("b", {"a": 1}), np.exp(logs[5:].query("b", {"a": 1})))
    certain = hd.Network({"b": ["a"]}, {"a": 2, "b": 2}, {"a": [0.3, 0.7], "b": [[1, 0], [1, 0]]})
    assert np.allclose(certain.to_dag({"a": ["b"]}).cpt("a"), [[0.3, 0.7], [0.5, 0.5]])


def test_the_three_variable_models():
    chain = hd.HyperDirichlet("1:2 + 2:3", BINARY, ess=8).sample(5, rng=0).joint()
    collider = hd.DagDirichlet({"2": ["1", "3"]}, BINARY, ess=8).sample(5, rng=0).joint()
    both = np.concatenate([chain, collider])
    for model in "1:2 + 2:3", {"1": ["2"], "3": ["2"]}, {"1": ["2"], "2": ["3"]}:
        assert hd.is_markov(model, BINARY, both).tolist() == [True] * 5 + [False] * 5
    assert hd.is_markov({"2": ["1", "3"]}, BINARY, both).tolist() == [False] * 5 + [True] * 5
    with pytest.raises(ValueError, match="not Markov"):
        hd.Network.from_joint("1:2 + 2:3", BINARY, collider[0])
    nearest = hd.Network.from_joint("1:2 + 2:3", BINARY, collider[0], tolerance=1)
    assert np.allclose(nearest.query(["1", "2"]), collider[0].sum(2))
    assert np.allclose(hd.Network.from_joint(None, BINARY, both).joint(), both)


def test_a_graph_that_is_not_chordal():
    joint = np.einsum("ab,bc,cd,da->abcd", *np.random.default_rng(0).random((4, 2, 2)))
    joint, states = joint / joint.sum(), dict.fromkeys(range(4), 2)
    assert hd.is_markov(nx.cycle_graph(4), states, joint)
    assert not hd.is_markov(nx.cycle_graph([0, 2, 1, 3]), states, joint)
    with pytest.raises(ValueError, match="must be positive"):
        hd.is_markov(nx.cycle_graph(4), states, np.eye(4).reshape(joint.shape) / 4)


@pytest.mark.parametrize(
    ("joint", "message"),
    [
        ([0.5, 0.5], "must have shape"),
        ([[1, 1], [1, 1]], "sum of joint is 4"),
        ([[2, -1], [0, 0]], "-1"),
    ],
)
def test_bad_joint_tables(joint, message):
    with pytest.raises(ValueError, match=message):
        hd.is_markov("a:b", {"a": 2, "b": 2}, joint)
