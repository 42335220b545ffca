import math
import tracemalloc
import warnings

import networkx as nx
import numpy as np
import pytest
from models import enumerated_joint, grid, margin_with, random_dag, random_network, random_question
from places import public
from scipy import special

import hdfast as hd


@pytest.mark.parametrize("zeros", [0, 0.4])
def test_queries_equal_enumeration(simd, zeros):
    rng, impossible = np.random.default_rng(0), 0
    for _ in range(40):
        network = random_network(rng, zeros)
        joint = enumerated_joint(network)
        for _ in range(6):
            asked, given = random_question(rng, network.states)
            expected = margin_with(joint, network.variables, asked, given)
            if expected.sum():
                result = network.query(asked, given)
                np.testing.assert_allclose(result, expected / expected.sum(), 1e-12, 1e-300)
            else:
                impossible += 1
                with pytest.raises(ValueError, match=r"the evidence \{.*\} has probability 0"):
                    network.query(asked, given)
    assert bool(impossible) == bool(zeros)


@pytest.mark.parametrize("size", [0, 1, 3, 15, 16, 17, 33, 100])
def test_batches_equal_the_reference(simd, size):
    rng = np.random.default_rng(size)
    for _ in range(10):
        parents, states = random_dag(rng)
        draws = hd.DagDirichlet(parents, states, ess=20).sample(size, rng=rng)
        asked, given = random_question(rng, draws.states)
        number = {v: i for i, v in enumerate(states)}.__getitem__
        expected = hd.reference.query(
            [draws.cpt(v) for v in states],
            [list(map(number, (*parents[v], v))) for v in states],
            list(map(number, asked)),
            {number(v): code for v, code in given.items()},
        )
        np.testing.assert_allclose(draws.query(asked, given), expected, 1e-11, 1e-200)


@pytest.mark.parametrize("name", ["asia", "child", "insurance", "alarm", "pigs", "munin1"])
def test_queries_equal_pgmpy(name):
    path, rng = public(f"networks/{name}.bif"), np.random.default_rng(0)
    network = hd.read_bif(path)
    with warnings.catch_warnings(action="ignore"):
        theirs = pytest.importorskip("pgmpy.readwrite").BIFReader(str(path)).get_model()
        inference = pytest.importorskip("pgmpy.inference").VariableElimination(theirs)
    for row in network.simulate(4, rng=0).to_pandas().to_dict("records"):
        first, second, *observed = rng.permutation(network.variables)[:5].tolist()
        given = {v: row[v] for v in observed}
        with warnings.catch_warnings(action="ignore"):
            expected = inference.query([first, second], given, show_progress=False)
        result = network.query(expected.variables, given)
        np.testing.assert_allclose(result, expected.values, 0, 1e-9)


@pytest.mark.parametrize("ess", [1e-6, 1, 1e4])
@pytest.mark.parametrize("log", [False, True])
def test_a_laws_query_is_that_of_its_draws(simd, ess, log):
    rng = np.random.default_rng(1)
    for seed in range(15):
        parents, states = random_dag(rng, most=9)
        law = hd.DagDirichlet(parents, states, ess=ess)
        if seed % 2:
            law = hd.HyperDirichlet(hd.ChordalGraph.triangulate(parents), states, ess=ess)
        law = law.update({v: rng.integers(k, size=seed) for v, k in states.items()})
        asked, given = random_question(rng, law.states)
        options = {"rng": seed, "start": 1000 * seed, "log": log}
        result = law.query(asked, given, size=70, **options)
        expected = law.sample(70, **options).query(asked, given)
        assert (result.states, result.given) == (expected.states, expected.given)
        # At tiny shapes the logs are in the millions, and carry their rounding.
        tolerance = 1e-11 if ess >= 1 else 1e-5
        np.testing.assert_allclose(result, expected, tolerance, tolerance * log + 1e-200)


@pytest.mark.parametrize("others", [1, 2])
def test_part_of_a_flat_prior_is_drawn_as_in_the_whole(others):
    tables = {"a": [1, 1], "b": [[1, 1], [1, others]], "c": [[1, 1], [1, 1]]}
    law = hd.DagDirichlet({"b": ["a"], "c": ["b"]}, dict.fromkeys("abc", 2), tables=tables)
    expected = law.sample(50, rng=0).cpt("a")
    np.testing.assert_allclose(law.query("a", size=50, rng=0), expected, 1e-14)


def test_a_query_needs_no_table_but_its_own():
    large = {"a": [], "b": ["a"], "wide": list(range(20))}
    law = hd.DagDirichlet(large, dict.fromkeys(["a", "b", "wide", *range(20)], 2))
    expected = law.sample(3, rng=0).query("a", {"b": 1})
    np.testing.assert_allclose(law.query("a", {"b": 1}, size=3, rng=0), expected, 1e-12)

    enormous = hd.HyperDirichlet(nx.complete_graph(80), dict.fromkeys(range(80), 2), ess=4)
    posterior = enormous.update(np.zeros((6, 80), int))
    summary = posterior.query([1], {0: 0}, size=20_000, rng=0).summary()
    assert abs(summary.mean[0] - 7 / 8) < 5 * summary.mc_error[0]
    summary = posterior.query([79], size=20_000, rng=0).summary()
    assert abs(summary.mean[0] - 8 / 10) < 5 * summary.mc_error[0]
    with pytest.raises(hd.TooLargeError):
        posterior.to_dag(enormous.graph.moral_dag()).query([79])


def test_the_same_bytes_for_any_threads_or_chunks():
    law = hd.DagDirichlet(grid(4, 5), dict.fromkeys(grid(4, 5), 3), ess=0.01)
    asked, given = [(1, 1)], {(3, 4): 0, (0, 3): 2}
    whole = np.asarray(law.query(asked, given, size=6_000, rng=0, workers=1))
    np.testing.assert_array_equal(law.query(asked, given, size=6_000, rng=0, workers=3), whole)
    for start, size in (0, 1), (17, 2), (4_321, 700):
        part = law.query(asked, given, size=size, start=start, rng=0)
        np.testing.assert_array_equal(part, whole[start : start + size])
    np.testing.assert_array_equal(law.query(asked, given, size=None, rng=0), whole[0])


def test_rare_evidence_is_finite_in_every_draw(simd):
    tables = {"a": [1, 1], "b": [[1, 1e-6], [1, 1e-6]]}
    law = hd.DagDirichlet({"b": ["a"]}, {"a": 2, "b": 2}, tables=tables)
    result = np.asarray(law.query("a", {"b": 1}, size=4_000, rng=0))
    logs = law.sample(4_000, rng=0, log=True)
    expected = special.softmax(logs.cpt("a") + logs.cpt("b")[..., 1], 1)
    np.testing.assert_allclose(result, expected, 1e-7, 1e-200)


def test_thousands_of_observed_variables(simd):
    features = range(3_000)
    law = hd.DagDirichlet({v: ["y"] for v in features}, dict.fromkeys(["y", *features], 2), ess=4e4)
    given = {v: v % 2 for v in features}
    draws = law.sample(20, rng=0)
    logs = np.log(draws.cpt("y")) + sum(np.log(draws.cpt(v)[..., v % 2]) for v in features)
    assert logs.max() < -2_000
    for result in draws.query("y", given), law.query("y", given, size=20, rng=0):
        np.testing.assert_allclose(result, special.softmax(logs, 1), 1e-9)


def test_a_long_grid_is_swept_and_a_wide_one_refused():
    narrow = hd.DagDirichlet(grid(40, 10), dict.fromkeys(grid(40, 10), 2)).mean()
    np.testing.assert_allclose(narrow.query([(39, 9)], max_bytes=1e6), [0.5, 0.5])
    with pytest.raises(hd.TooLargeError, match=r"2 cells a draw and [\d,]+ to work in"):
        narrow.query([(39, 9)], max_bytes=1e3)
    wide = hd.DagDirichlet(grid(50, 50), dict.fromkeys(grid(50, 50), 4))
    with pytest.raises(hd.TooLargeError, match=r"at least .* cells"):
        wide.query([(49, 49)])


def test_memory_is_the_result_and_little_more():
    law = hd.DagDirichlet(grid(3, 4), dict.fromkeys(grid(3, 4), 3))
    tracemalloc.start()
    result = law.query([(2, 3)], size=200_000, rng=0, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.asarray(result).nbytes + 2e6


@pytest.mark.parametrize(
    ("asked", "given", "message"),
    [
        (["z"], None, "'z' is not a variable; the variables are 'a', 'b'"),
        (["a"], {"z": 0}, "'z' is not a variable; the variables are 'a', 'b'"),
        (["a"], {"b": "maybe"}, "'maybe' is not a state of 'b'; its states are 'no', 'yes'"),
        (["a"], {"a": 0}, "both asked for and given"),
        ([], None, "at least one variable"),
    ],
)
def test_a_bad_question_lists_the_choices(asked, given, message):
    law = hd.HyperDirichlet("a:b", {"a": 2, "b": ["no", "yes"]})
    for source in law, law.mean():
        with pytest.raises(ValueError, match=message):
            source.query(asked, given)


def test_a_users_functional_gets_the_same_summary():
    law = hd.HyperDirichlet(
        "a:b", {"a": 2, "b": ["no", "yes"]}, tables={("a", "b"): [[9, 2], [3, 7]]}
    )
    p = law.query(["a", "b"], size=50_000, rng=0)
    odds = p.sel(a=0, b="no") * p.sel(a=1, b="yes") / (p.sel({"a": 0})[:, 1] * p.sel(b="no")[:, 1])
    summary = hd.summary(np.log(odds), level=0.9)
    assert abs(summary.mean - special.digamma([9, 7, 2, 3]) @ [1, 1, -1, -1]) < 5 * summary.mc_error
    assert summary.sd == pytest.approx(math.sqrt(special.polygamma(1, [9, 7, 2, 3]).sum()), 0.02)
    assert [summary.lower, summary.upper] == pytest.approx(np.quantile(np.log(odds), [0.05, 0.95]))
    named = hd.summary({"odds": odds, "share": p.sel(a=0, b="no")}).to_pandas()
    assert named.loc["odds", "mean"] == pytest.approx(odds.mean())
    with pytest.raises(ValueError, match=r"draws\[1\] is nan, and must be finite"):
        hd.summary([1, math.nan, 2])
