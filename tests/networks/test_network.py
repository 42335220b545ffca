import math

import numpy as np
import pytest
from exact import joint_by_enumeration, random_network
from scipy.special import logsumexp

import hdfast as hd

STATES = {"rain": ["no", "yes"], "wet": ["no", "yes"]}
DAG = {"wet": ["rain"]}


@pytest.mark.parametrize("seed", range(25))
def test_queries_equal_enumeration(simd, seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 3, 33]))
    parents, cards, tables = random_network(rng, 6, size=(size,))
    network = hd.Network(parents, cards, tables)
    joint = np.array(
        [
            joint_by_enumeration(parents, cards, {v: t[i] for v, t in tables.items()})
            for i in range(size)
        ]
    )
    np.testing.assert_allclose(network.joint(), joint, rtol=1e-13)
    for n_asked, n_given in [(1, 0), (3, 0), (1, 2), (2, 1), (1, 5)]:
        order = rng.permutation(6).tolist()
        asked = order[:n_asked]
        given = {v: int(rng.integers(cards[v])) for v in order[n_asked : n_asked + n_given]}
        masks = [x for v, code in given.items() for x in (np.arange(cards[v]) == code, [v])]
        expected = np.einsum(joint, [9, *range(6)], *masks, [9, *asked])
        expected = expected / expected.sum(tuple(range(1, n_asked + 1)), keepdims=True)
        np.testing.assert_allclose(network.query(asked, given), expected, rtol=1e-13)
        assert np.array_equal(network[-1].query(asked, given), network.query(asked, given)[-1])


def test_logs_give_logs(simd):
    law = hd.HyperDirichlet("a:b + b:c", {"a": 2, "b": 3, "c": 2}, ess=9)
    plain, logs = law.sample(40, rng=0), law.sample(40, rng=0, log=True)
    np.testing.assert_allclose(np.exp(logs.joint()), plain.joint(), rtol=1e-12)
    np.testing.assert_allclose(
        np.exp(logs.query("a", {"c": 1})), plain.query("a", {"c": 1}), rtol=1e-12
    )


@pytest.mark.parametrize(
    "pick", [slice(None), slice(None, 5, -7), [9, 3, 3], np.arange(2_000) % 3 == 0, 17]
)
def test_rare_evidence_is_exact_in_every_draw(simd, pick):
    law = hd.HyperDirichlet(
        "a:b", {"a": 3, "b": 2}, tables={("a", "b"): [[1, 2e-7], [1, 3e-7], [1, 5e-7]]}
    )
    logs = law.sample(2_000, rng=0, start=5, log=True)
    joint = logs.cpt("a") + logs.cpt("b")[..., 1]
    expected = np.exp(joint - logsumexp(joint, 1, keepdims=True))[pick]
    found = np.asarray(law.sample(2_000, rng=0, start=5)[pick].query(["a"], given={"b": 1}))
    np.testing.assert_allclose(found, expected, atol=1e-8)
    np.testing.assert_allclose(found.sum(-1), 1, rtol=1e-14)


def test_a_slice_of_reused_memory_answers_for_what_it_now_holds():
    law = hd.HyperDirichlet("a:b", {"a": 2, "b": 2}, tables={("a", "b"): [[1, 0.01], [1, 0.01]]})
    draws = law.sample(3_000, rng=0)
    stale = draws[:]
    law.sample(3_000, rng=1, out=draws)
    np.testing.assert_allclose(stale.query("a", {"b": 1}), draws.query("a", {"b": 1}), atol=1e-9)


def test_thousands_of_observations_do_not_underflow():
    tables = {"cause": [0.5, 0.5]} | {i: [[0.1, 0.9], [0.1001, 0.8999]] for i in range(3_000)}
    network = hd.Network({i: ["cause"] for i in range(3_000)}, dict.fromkeys(tables, 2), tables)
    found = network.query("cause", dict.fromkeys(range(3_000), 0))
    assert found[0] == pytest.approx(1 / (1 + 1.001**3_000), rel=1e-8)


def test_many_draws_are_the_same_on_threads():
    draws = hd.HyperDirichlet("a:b + b:c", dict.fromkeys("abc", 5)).sample(50_001, rng=0)
    assert np.array_equal(*(draws.query("c", {"a": 0}, workers=workers) for workers in (1, 2)))


def test_impossible_evidence_is_named():
    network = hd.Network(DAG, STATES, {"rain": [1, 0], "wet": [[1, 0], [0.5, 0.5]]})
    with pytest.raises(ValueError, match=r"evidence \{'wet': 'yes'\} has probability 0$"):
        network.query("rain", {"wet": "yes"})
    assert np.array_equal(network.joint(), [[1, 0], [0, 0]])


def test_batches_index_like_arrays():
    rain = np.array([[0.1, 0.9], [0.2, 0.8], [0.3, 0.7]])
    batch = hd.Network(DAG, STATES, {"rain": rain, "wet": np.eye(2)})
    assert (len(batch), batch[0].size, batch.cpt("wet").shape) == (3, None, (3, 2, 2))
    assert np.array_equal([one.cpt("rain") for one in batch], rain)
    assert np.array_equal(batch[::-2].query("wet"), rain[::-2])
    assert repr(batch) == "<Network of 'rain', 'wet', 3 draws>"
    with pytest.raises(TypeError, match="single network"):
        len(batch[0])
    with pytest.raises(TypeError, match="use cpt"):
        batch["rain"]
    with pytest.raises(ValueError, match="read-only"):
        batch.cpt("rain")[0] = 0


def test_a_summary_agrees_with_numpy():
    result = hd.HyperDirichlet("rain:wet", STATES, ess=5).sample(999, rng=0).query(["wet", "rain"])
    summary, draws = result.summary(0.8), np.asarray(result)
    np.testing.assert_allclose([summary.lower, summary.upper], np.quantile(draws, [0.1, 0.9], 0))
    np.testing.assert_allclose([summary.mean, summary.sd], [draws.mean(0), draws.std(0, ddof=1)])
    np.testing.assert_allclose(summary.mc_error, summary.sd / math.sqrt(999))
    assert summary.to_pandas().loc[("no", "yes"), "mean"] == summary.mean[0, 1]
    assert repr(summary).split()[:7] == ["wet", "rain", "mean", "sd", "10%", "90%", "mc_error"]
    with pytest.raises(ValueError, match="level is 95"):
        result.summary(95)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"rain": [0.5, 0.6]}, r"the sum of tables\['rain'\] is 1.1"),
        ({"wet": [[1, 0], [0.5, 0.4]]}, r"the sum of tables\['wet'\] at rain='yes' is 0.9"),
        ({"rain": [[1, 0], [1.5, -0.5]]}, "at rain='yes', draw 1 is -0.5"),
        ({"rain": [math.nan, 1]}, "is nan"),
        ({"rain": [1, 0, 0]}, r"must have shape \(2,\)"),
        ({"rain": np.eye(2), "wet": [np.eye(2)] * 3}, "has 2 draws, but .* has 3"),
    ],
)
def test_bad_tables(tables, message):
    with pytest.raises(ValueError, match=message):
        hd.Network(DAG, STATES, {"rain": [1, 0], "wet": np.eye(2)} | tables)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda n: n.cpt("snow"), "'snow' is not a variable; the variables are 'rain', 'wet'"),
        (lambda n: n.query(["snow"]), "'snow' is not a variable"),
        (lambda n: n.query([]), "at least one variable"),
        (lambda n: n.query("rain", {"wet": "damp"}), "its states are 'no', 'yes'"),
        (lambda n: n.query("rain", {"rain": "no"}), "both asked for and given"),
        (lambda n: n.query("rain").summary(), "no draws to summarise"),
    ],
)
def test_bad_questions(call, message):
    with pytest.raises(ValueError, match=message):
        call(hd.HyperDirichlet("rain:wet", STATES).mean())


def test_a_joint_too_large_is_refused():
    network = hd.DagDirichlet({i: [] for i in range(200)}, dict.fromkeys(range(200), 2)).mean()
    with pytest.raises(hd.TooLargeError, match=r"1\.6e60 cells"):
        network.joint()
