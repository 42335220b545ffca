import math

import networkx as nx
import numpy as np
import pytest
from models import (
    enumerated_joint,
    grid,
    margin_with,
    observed_in,
    random_dag,
    random_network,
    rows_with_holes,
)

import hdfast as hd


@pytest.mark.parametrize("holes", [0, 0.3, 0.9])
def test_log_prob_equals_enumeration(simd, holes):
    rng = np.random.default_rng(0)
    for _ in range(25):
        draws = random_network(rng, zeros=0.15, size=2, most=6)
        rows = rows_with_holes(rng, draws.states, 30, holes)
        expected = [
            [margin_with(joint, draws.variables, [], observed_in(rows, i)) for i in range(30)]
            for joint in map(enumerated_joint, draws)
        ]
        np.testing.assert_allclose(np.exp(draws.log_prob(rows)), expected, 1e-12)
        np.testing.assert_array_equal(draws[1].log_prob(rows), draws.log_prob(rows)[1])


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("zeros", [0, 0.1])
def test_class_probabilities_equal_enumeration(simd, holes, zeros):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(40):
        network = random_network(rng, zeros, most=6)
        target, joint = rng.choice(network.variables).item(), enumerated_joint(network)
        rows = rows_with_holes(rng, network.states, 6, holes)
        del rows[target]
        expected = np.array(
            [
                margin_with(joint, network.variables, [target], observed_in(rows, i))
                for i in range(6)
            ]
        )
        if (totals := expected.sum(1)).all():
            shares = network.class_probabilities(target, rows)
            np.testing.assert_allclose(shares, expected / totals[:, None], 1e-12)
        else:
            refused += 1
            with pytest.raises(ValueError, match=f"row {totals.argmin()} .* has probability 0"):
                network.class_probabilities(target, rows)
    assert bool(refused) == bool(zeros)


@pytest.mark.parametrize(("size", "n"), [(1, 0), (0, 5), (1, 70_000), (4_000, 1), (4_000, 40)])
def test_log_prob_equals_the_reference(simd, size, n):
    parents = grid(3, 5)
    law = hd.DagDirichlet(parents, dict.fromkeys(parents, 3), ess=50)
    draws, rows = law.sample(size, rng=0), np.random.default_rng(0).integers(3, size=(n, 15))
    families = [[list(parents).index(u) for u in (*parents[v], v)] for v in parents]
    logs = draws.log_prob(rows)
    assert logs.shape == (size, n)
    if size:
        expected = hd.reference.log_prob([draws.cpt(v) for v in parents], families, rows.T)
        np.testing.assert_allclose(logs, expected, 1e-13)


def test_draws_that_underflow_still_give_finite_logs():
    law = hd.HyperDirichlet("a:b + b:c", dict.fromkeys("abc", 3), ess=1e-4)
    rows = {"a": [0, 1, None], "b": [2, None, 1], "c": [0, 0, 2]}
    plain, logs = law.sample(50, rng=0), law.sample(50, rng=0, log=True)
    assert plain.cpt("c").min() == 0
    assert np.isfinite(plain.log_prob(rows)).all()
    np.testing.assert_allclose(plain.log_prob(rows), logs.log_prob(rows), 1e-12, 1e-12)


def test_log_predictive_is_the_marginal_likelihood_of_one_row():
    rng = np.random.default_rng(0)
    for _ in range(15):
        parents, states = random_dag(rng, most=5)
        prior = hd.HyperDirichlet(hd.ChordalGraph.triangulate(parents), states, ess=2)
        law = prior.update(rows_with_holes(rng, prior.states, 20, 0))
        cells = np.argwhere(np.ones(list(states.values())))
        joint = np.exp([law.log_marginal_likelihood(cell[None]) for cell in cells])
        joint, rows = (
            joint.reshape(list(states.values())),
            rows_with_holes(rng, law.states, 12, 0.3),
        )
        seen = [observed_in(rows, i) for i in range(12)]
        expected = [margin_with(joint, law.variables, [], given) for given in seen]
        np.testing.assert_allclose(np.exp(law.log_predictive(rows)), expected, 1e-12)
        for given, shares in zip(seen, law.class_probabilities("v0", rows), strict=True):
            given.pop("v0", None)
            expected = margin_with(joint, law.variables, ["v0"], given)
            np.testing.assert_allclose(shares, expected / expected.sum(), 1e-12)


def test_a_clique_too_large_to_store_still_predicts():
    law = hd.HyperDirichlet(nx.complete_graph(40), dict.fromkeys(range(40), 2))
    rows = np.array([[0] * 40, [1] * 40])
    law = law.update(rows[:1])
    expected = [math.log((1 + 2**-40) / 2), -41 * math.log(2)]
    np.testing.assert_allclose(law.log_predictive(rows), expected, 1e-14)
    np.testing.assert_allclose(law.class_probabilities(7, rows), [[1, 2**-40], [0.5, 0.5]], 1e-11)


def test_holes_too_entangled_are_refused_by_row():
    network = hd.DagDirichlet(grid(12, 12), dict.fromkeys(grid(12, 12), 4)).mean()
    rows = np.zeros((2, 144), int)
    rows[1, :-1] = -1
    with pytest.raises(hd.TooLargeError, match="row 1 "):
        network.log_prob(rows, max_bytes=1e6)


def test_rows_that_can_each_be_solved_can_be_solved_together():
    network = hd.DagDirichlet(grid(30, 30), dict.fromkeys(grid(30, 30), 2)).mean()
    rows = np.where(np.random.default_rng(0).random((6, 900)) < 0.55, -1, 0)
    expected = -(rows == 0).sum(1) * math.log(2)
    np.testing.assert_allclose(network.log_prob(rows, max_bytes=1e8), expected, 1e-12)


@pytest.mark.parametrize("c", [1, None])
def test_class_probabilities_of_logs_keep_their_digits(c):
    law = hd.HyperDirichlet("a:b + a:c", dict.fromkeys("abc", 2), ess=1e-2)
    draws = law.sample(40, rng=0, log=True)
    expected = draws.query("a", {"b": 0} | ({"c": c} if c else {}))
    logs = draws.class_probabilities("a", {"b": [0], "c": [c]})[:, 0]
    assert logs.min() < -1_000
    np.testing.assert_allclose(logs, expected, 1e-9, 1e-300)


def test_a_view_follows_memory_that_is_drawn_into_again_and_a_copy_does_not():
    law, rows = hd.DagDirichlet({"b": ["a"]}, {"a": 2, "b": 2}, ess=1e-5), [[0, 0], [1, 1]]
    draws = law.sample(50, rng=0)
    view, copied, before = draws[:30], draws[[3, 7]], draws.log_prob(rows)
    law.sample(50, rng=4, out=draws)
    np.testing.assert_array_equal(view.log_prob(rows), law.sample(30, rng=4).log_prob(rows))
    np.testing.assert_array_equal(copied.log_prob(rows), before[[3, 7]])


@pytest.mark.parametrize("rare", [0.3, 1e-30, 0])
def test_few_rows_under_many_tables_whose_product_may_underflow(simd, rare):
    n, rows = 130, np.array([[0] * 130, [1] * 130, [0] * 129 + [1]])
    network = hd.Network(
        dict.fromkeys(range(n), ()),
        dict.fromkeys(range(n), 2),
        dict.fromkeys(range(n), (1 - rare, rare)),
    )
    common, log_rare = math.log(1 - rare), math.log(rare) if rare else -math.inf
    expected = [n * common, n * log_rare, (n - 1) * common + log_rare]
    np.testing.assert_allclose(network.log_prob(rows), expected, 1e-13)
    if rare:
        np.testing.assert_allclose(network.class_probabilities(5, rows), [[1 - rare, rare]] * 3)


@pytest.mark.parametrize(("size", "n"), [(70, 3), (3, 30_000)])
def test_class_probabilities_of_a_batch_are_ratios_of_row_probabilities(simd, size, n):
    states = {"a": 300, "b": 5, "c": 300, "d": 2}
    law = hd.DagDirichlet(
        {"c": ["b", "a"], "b": ["d"], "a": []} if n > 3 else {"c": ["b"], "b": ["a", "d"]},
        states,
        ess=1e6,
    )
    draws, rows = (
        law.sample(size, rng=0),
        np.random.default_rng(0).integers([300, 5, 300, 2], size=(n, 4)),
    )
    joint = np.stack(
        [np.exp(draws.log_prob(rows * [1, 0, 1, 1] + [0, b, 0, 0])) for b in range(5)], -1
    )
    expected = joint / joint.sum(-1, keepdims=True)
    np.testing.assert_allclose(draws.class_probabilities("b", rows), expected, 1e-12)


def test_a_very_rare_class_is_not_lost():
    tables = {"c": [1, 1e-230], "x": [[1e-99, 1]] * 2}
    network = hd.Network({"x": ["c"]}, {"c": 2, "x": 2}, tables)
    np.testing.assert_allclose(network.class_probabilities("c", {"x": [0]}), [[1, 1e-230]], 1e-12)


def test_a_hole_that_only_a_table_too_large_for_so_few_rows_has():
    law = hd.HyperDirichlet("a:b + b:c", {"a": 100, "b": 100, "c": 300})
    rows = {"a": [1, 2], "b": [3, 4], "c": [5, None]}
    np.testing.assert_allclose(law.log_predictive(rows), -np.log([3e6, 1e4]), 1e-13)
    with pytest.raises(hd.MissingValueError, match=r"'c' has a missing value in row 1"):
        law.cell_mean(rows)
