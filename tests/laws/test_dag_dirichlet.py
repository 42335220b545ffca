import math
from collections import Counter

import numpy as np
import pytest
from exact import (
    assert_close,
    even_log_moment,
    joint_by_enumeration,
    random_chordal,
    random_network,
)

import hdfast as hd


@pytest.mark.parametrize("ess", [1e-9, 1, 1e15])
@pytest.mark.parametrize("seed", range(6))
def test_bdeu_on_any_dag_matches_mpmath(seed, ess):
    rng = np.random.default_rng(seed)
    parents, cards, _ = random_network(rng, 6, density=0.6)
    cards = {v: k * (1 + 5 * (seed % 2)) for v, k in cards.items()}
    rows = rng.integers(0, list(cards.values()), (60, 6))
    families = [(*parents[v], v) for v in cards]
    exact = even_log_moment(
        families, parents.values(), cards, ess, Counter(map(tuple, rows.tolist()))
    )
    assert_close(hd.DagDirichlet(parents, cards, ess=ess).log_marginal_likelihood(rows), exact)


def test_every_moral_dag_gives_the_hyper_dirichlet_score():
    rng = np.random.default_rng(0)
    graph, cards = hd.ChordalGraph(random_chordal(rng, 7)), dict.fromkeys(range(7), 3)
    rows = rng.integers(0, 3, (200, 7))
    law = hd.HyperDirichlet(graph, cards, ess=2)
    for v in cards:
        other = hd.DagDirichlet(graph.moral_dag([v]), cards, ess=2)
        assert_close(other.log_marginal_likelihood(rows), law.log_marginal_likelihood(rows))
        np.testing.assert_allclose(
            other.update(rows).mean().joint(), law.update(rows).mean().joint()
        )


def test_the_order_of_parents_is_only_the_order_of_axes():
    states, rows = {"a": 2, "b": 3, "c": 4}, {"a": [0, 1, 1], "b": [2, 0, 2], "c": [3, 3, 1]}
    one, other = (
        hd.DagDirichlet({"c": order}, states).update(rows) for order in (["a", "b"], ["b", "a"])
    )
    assert np.array_equal(one.table("c"), other.table("c").transpose(1, 0, 2))
    assert one.sample(5).cpt("c").shape == (5, 2, 3, 4)


def test_bde_from_a_base():
    rng = np.random.default_rng(1)
    base, other = random_network(rng, 5), random_network(rng, 5)[0]
    law = hd.DagDirichlet(other, base[1], ess=3, base=hd.Network(*base))
    for v in range(5):
        expected = 3 * np.einsum(joint_by_enumeration(*base), range(5), [*other[v], v])
        np.testing.assert_allclose(law.table(v), expected, rtol=1e-13)


def test_tables_need_not_be_consistent():
    law = hd.DagDirichlet(
        {"b": ["a"]}, {"a": 2, "b": 2}, tables={"a": [1, 3], "b": [[5, 5], [2, 6]]}
    )
    assert_close(law.log_moment({(1, 1): 2}), math.log(3 * 4 / (4 * 5) * 6 * 7 / (8 * 9)))
    assert np.array_equal(law.mean().cpt("b"), [[0.5, 0.5], [0.25, 0.75]])


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"a": [1, 1]}, "no entry for 'b'"),
        ({"a": [1, 1], "b": [1, 1]}, r"must have shape \(2, 2\), for \('a', 'b'\)"),
        ({"a": [[1, 1]], "b": np.ones((2, 2))}, r"must have shape \(2,\)"),
        ({"a": [1, -1], "b": np.ones((2, 2))}, r"tables\['a'\] at a=1 is -1"),
        ({"a": [1, 1], "b": np.ones((2, 2)), "z": [1]}, "'z' is not a variable"),
    ],
)
def test_bad_tables(tables, message):
    with pytest.raises(ValueError, match=message):
        hd.DagDirichlet({"b": ["a"]}, {"a": 2, "b": 2}, tables=tables)
