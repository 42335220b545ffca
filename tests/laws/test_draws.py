"""The law of the draws, and what a seed guarantees."""

import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from goodness import THRESHOLD, column_uniforms, dirichlet_fit, independence, mean_fit, uniformity
from scipy import special, stats

import hdfast as hd
from hdfast._native import kernels

SHAPES = [
    [1e-6, 2e-6, 7e-6],
    [1e-3, 0.5, 1e-3],
    [0.01, 0.01, 0.01],
    [0.999, 1.0, 1.001],
    [1, 1, 1],
    [2.5, 17, 200],
    [1e-6, 1, 1e9],
    [1e5, 1e9],
    [0.02, 0.3, 0.7, 1, 1.3, 4, 9],
]


@pytest.mark.parametrize("alpha", SHAPES, ids=str)
def test_every_column_has_its_beta_law(simd, alpha):
    logs = hd.Dirichlet(alpha).sample(150_000, rng=1, log=True)
    assert dirichlet_fit(logs, alpha) > THRESHOLD


def test_two_huge_shapes(simd):
    logs = hd.Dirichlet([1e9, 1e9]).sample(20_000, rng=1, log=True)
    assert dirichlet_fit(logs, [1e9, 1e9]) > THRESHOLD


@pytest.mark.parametrize("shape", [0.1, 1.0, 1.5, 30.0, 1e4])
def test_far_tails_of_the_gamma_variates(shape):
    """Beside a shape of 1e30, a cell is its Gamma variate over 1e30. Twenty million of them reach
    well into the ziggurat's tail."""
    tails = np.array([1e-6, 1e-5, 3e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.3])
    edges = np.concatenate(
        [special.gammaincinv(shape, tails), special.gammainccinv(shape, tails[::-1])]
    )
    law, observed = hd.Dirichlet([shape] * 99 + [1e30]), 0
    for start in range(0, 200_000, 20_000):
        gammas = np.sort(1e30 * law.sample(20_000, rng=2, start=start)[:, :-1], None)
        observed += np.diff(gammas.searchsorted(edges), prepend=0, append=gammas.size)
    expected = np.diff([0, *tails, *(1 - tails[::-1]), 1]) * observed.sum()
    assert stats.chisquare(observed, expected).pvalue > THRESHOLD


def test_the_goodness_test_passes_a_peer_and_fails_wrong_samplers():
    def peer(alpha):
        return hd.reference.sample_log_tables([np.array(alpha)], 150_000, rng=0)[0]

    assert dirichlet_fit(peer([1e-6, 0.5, 3]), [1e-6, 0.5, 3]) > THRESHOLD
    assert dirichlet_fit(peer([1.03e-6, 0.5, 3]), [1e-6, 0.5, 3]) < THRESHOLD
    assert dirichlet_fit(np.maximum(peer([0.01] * 3), -708), [0.01] * 3) < THRESHOLD
    normal = np.random.default_rng(0).normal(100, 10, (150_000, 2))
    assert dirichlet_fit(np.log(normal / normal.sum(1, keepdims=True)), [100, 100]) < THRESHOLD


@pytest.mark.parametrize("k", [*range(1, 19), 31, 32, 33, 383, 385, 767, 768, 769, 1537, 5000])
def test_rows_of_every_width_sum_to_one_and_match_their_logs(simd, k):
    rng = np.random.default_rng(k)
    for alpha in (rng.uniform(1, 9, k), 10 ** rng.uniform(-4, 1, k)):
        draws, logs = (hd.Dirichlet(alpha).sample(50, rng=0, log=log) for log in (False, True))
        np.testing.assert_allclose(draws.sum(1), 1, rtol=1e-14)
        np.testing.assert_allclose(draws, np.exp(logs), rtol=1e-12, atol=1e-320)


def test_a_row_longer_than_a_block(simd):
    alpha = np.tile([0.05, 1.0, 6.0], 700)
    draws = hd.Dirichlet(alpha).sample(100, rng=3)
    assert uniformity(special.betainc(alpha, alpha.sum() - alpha, draws).ravel()) > THRESHOLD


@pytest.mark.parametrize("scale", [1e-5, 1e-300])
def test_when_every_gamma_variate_underflows(simd, scale):
    law = hd.Dirichlet(np.array([1, 2, 7]) * scale)
    draws = law.sample(100_000, rng=0)
    np.testing.assert_allclose(draws.sum(1), 1, rtol=1e-15)
    assert all(mean_fit(draws[:, j], p) > THRESHOLD for j, p in enumerate([0.1, 0.2, 0.7]))
    assert np.isfinite(law.sample(100_000, rng=0, log=True)).all()


def test_the_smallest_doubles_are_shapes_too(simd):
    draws = hd.Dirichlet([5e-324, 1.5e-323]).sample(100_000, rng=0)
    assert np.array_equal(draws.sum(1), np.ones(100_000))
    assert mean_fit(draws[:, 0], 0.25) > THRESHOLD


def test_tails_are_right_in_every_column(simd):
    law = hd.Dirichlet([0.01] * 3)
    draws, logs = law.sample(500_000, rng=4), law.sample(500_000, rng=4, log=True)
    for j in range(3):
        assert mean_fit((draws[:, j] < 1e-30) * 1.0, 0.334232409) > THRESHOLD
        assert mean_fit(logs[:, j], -66.6986310372) > THRESHOLD


def test_when_the_sum_overflows(simd):
    law = hd.Dirichlet([1e308] * 3)
    np.testing.assert_allclose(law.sample(100, rng=0), 1 / 3, rtol=1e-15)
    np.testing.assert_allclose(law.mean(), 1 / 3, rtol=1e-15)
    logs = hd.Dirichlet([1.7e308, 1.7e308, 0.5]).sample(50_000, rng=0, log=True)
    assert (
        uniformity(special.gammainc(0.5, np.exp(logs[:, 2] + np.log(1.7e308) + np.log(2))))
        > THRESHOLD
    )


def test_a_log_next_to_zero_keeps_its_digits(simd):
    for k in (2, 9):
        logs = hd.Dirichlet([5] + [0.002] * (k - 1)).sample(2_000, rng=0, log=True)
        rest = np.exp(logs[:, 1:]).sum(1)
        small = rest < 0.1
        np.testing.assert_allclose(logs[small, 0], np.log1p(-rest[small]), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("shape", [0.05, 1.0, 3.0])
def test_neighbouring_draws_cells_and_seeds_are_independent(shape):
    law = hd.DagDirichlet({v: [] for v in range(12)}, dict.fromkeys(range(12), 2), ess=2 * shape)

    def uniforms(seed):
        draws, alpha = law.sample(60_000, rng=seed, log=True), np.full(2, shape)
        return np.array([column_uniforms(draws.cpt(v), alpha, 0) for v in range(12)])

    u, other = uniforms(0), uniforms(1)
    for lag in (1, 2, 8, 32):
        assert independence(u[0, :-lag], u[0, lag:]) > THRESHOLD
    for v in range(1, 12):
        assert independence(u[0], u[v]) > THRESHOLD
        assert independence(u[v, :-1], u[0, 1:]) > THRESHOLD
    assert independence(u.ravel(), other.ravel()) > THRESHOLD
    assert independence(u[0], (u[0] + 2 * u[1]) % 1 * 0.95 + 0.05 * u[0]) < THRESHOLD


def mixed_law():
    """Narrow and wide rows, shapes from tiny to large, over several blocks."""
    rng = np.random.default_rng(5)
    cards = dict(enumerate([9, 1, 7, 2, 5, 3, 17, 4, 6]))
    parents = {v: list(range(max(v - 3, 0), v)) for v in cards}
    shapes = {v: 10 ** rng.uniform(-3, 2, [cards[u] for u in (*parents[v], v)]) for v in cards}
    return hd.DagDirichlet(parents, cards, tables=shapes)


def flat(draws):
    if isinstance(draws, np.ndarray):
        return draws
    return np.hstack([draws.cpt(v).reshape(len(draws), -1) for v in draws.variables])


def test_every_row_of_a_mixed_model_has_its_law(simd):
    law = mixed_law()
    assert law.n_cells > 2 * 768
    draws, uniforms = law.sample(200, rng=6, log=True), []
    for v in law.variables:
        alpha = law.table(v).reshape(-1, len(law.states[v]))
        logs = draws.cpt(v).reshape(200, *alpha.shape)
        if (k := alpha.shape[1]) > 1:
            uniforms += [column_uniforms(logs[:, i], a, i % k) for i, a in enumerate(alpha)]
    assert uniformity(np.concatenate(uniforms)) > THRESHOLD


LAWS = {
    "three cells": lambda: hd.Dirichlet([0.3, 1, 5]),
    "flat": lambda: hd.Dirichlet([1] * 7),
    "one long row": lambda: hd.Dirichlet(np.linspace(0.01, 3, 2_001)),
    "small graph": lambda: hd.HyperDirichlet("a:b + b:c", {"a": 2, "b": 7, "c": 3}, ess=9),
    "mixed": mixed_law,
}


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("name", LAWS)
def test_the_same_bytes_for_any_workers_or_chunks(simd, name, log):
    law = LAWS[name]()
    size = 700_000 // flat(law.sample(1)).size
    whole = flat(law.sample(size, rng=7, log=log, workers=1))
    for workers in (2, 5):
        assert np.array_equal(flat(law.sample(size, rng=7, log=log, workers=workers)), whole)
    for start, count in [(0, 1), (1, 1), (3, 130), (17, 2), (size - 5, 5)]:
        part = flat(law.sample(count, rng=7, log=log, start=start))
        assert np.array_equal(part, whole[start : start + count])


def test_one_draw_of_a_huge_model_is_the_same_on_threads():
    law = hd.HyperDirichlet("a:b:c", {"a": 90, "b": 90, "c": 90})
    one, two = (law.sample(rng=0, workers=workers).cpt("c") for workers in (1, 2))
    assert np.array_equal(one, two)
    assert np.array_equal(one, law.sample(2, rng=0)[0].cpt("c"))


@pytest.mark.parametrize("start", [2**32 // 3 - 5, 2**64 // 3 - 5, 2**63 - 20])
def test_draw_numbers_have_64_bits(simd, start):
    law = hd.Dirichlet([0.5, 2, 3])
    draws = law.sample(12, rng=0, start=start)
    assert np.array_equal(draws, [law.sample(rng=0, start=start + i) for i in range(12)])
    assert not np.isin(draws, law.sample(100, rng=0)).any()


def test_instruction_sets_agree_to_rounding(simd):
    found = flat(mixed_law().sample(100, rng=8, log=True))
    kernels.use_instruction_set("baseline")
    np.testing.assert_allclose(found, flat(mixed_law().sample(100, rng=8, log=True)), 1e-9, 1e-13)


HASH_SEED_SCRIPT = """
import hashlib, hdfast as hd
names = ["alpha", "beta", "gamma", "delta", "eta"]
graph = hd.ChordalGraph.triangulate({frozenset(p) for p in zip(names, names[1:] + names[:1])})
law = hd.HyperDirichlet(graph, dict.fromkeys(names, {"x", "y", "z"}))
draws = law.update({v: ["x", "z"] for v in names}).sample(5, rng=0)
dag = hd.DagDirichlet({"eta": {"alpha", "beta"}}, {"alpha": 2, "beta": 3, "eta": 2})
values = [draws.joint(), draws.query("eta", {"beta": "x"})[:], dag.sample(rng=0).cpt("eta")]
print(graph, hashlib.sha256(b"".join(x.tobytes() for x in values)).hexdigest())
"""


def test_nothing_depends_on_the_hash_seed():
    command = [sys.executable, "-c", HASH_SEED_SCRIPT]
    outputs = {
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(outputs) == 1


def test_rng_is_whatever_numpy_takes():
    law = hd.Dirichlet([1, 2])
    for rng in (
        np.int64(3),
        [3],
        np.random.SeedSequence(3),
        np.random.PCG64(3),
        np.random.default_rng(3),
    ):
        assert np.array_equal(law.sample(rng=rng), law.sample(rng=3))
    generator = np.random.default_rng(0)
    assert law.sample(rng=generator)[0] != law.sample(rng=generator)[0]
    assert law.sample()[0] != law.sample()[0]


def test_out_is_filled_and_returned():
    plain, out = hd.Dirichlet([1, 2]), np.empty((4, 2))
    assert plain.sample(4, rng=0, out=out) is out
    assert np.array_equal(out, plain.sample(4, rng=0))

    law = LAWS["small graph"]()
    draws, buffer = law.sample(4, rng=0), np.empty((4, law.n_cells))
    posterior = law.update({"a": [0], "b": [1], "c": [2]})
    assert posterior.sample(4, rng=1, out=draws) is draws
    assert np.array_equal(flat(draws), flat(posterior.sample(4, rng=1)))
    with pytest.raises(ValueError, match="out was drawn with log=False"):
        law.sample(4, log=True, out=draws)
    assert np.shares_memory(law.sample(4, out=buffer).cpt("b"), buffer)
    with pytest.raises(ValueError, match="out has size 4, but size is 5"):
        law.sample(5, out=draws)
    with pytest.raises(ValueError, match="another DAG"):
        mixed_law().sample(4, out=draws)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": -1}, "size is -1"),
        ({"size": 2.5}, "size must be an integer"),
        ({"size": 10**15}, "Draw fewer at a time"),
        ({"size": 10**30, "out": np.zeros((4, 2))}, "size|shape"),
        ({"size": 100, "max_bytes": 1000}, "max_bytes is 1000 bytes"),
        ({"start": -1}, "start is -1"),
        ({"start": 2**63}, "below 2"),
        ({"rng": -1}, "rng must be"),
        ({"rng": "seed"}, "rng must be"),
        ({"size": 4, "out": np.zeros((4, 3))}, r"must have shape \(4, 2\)"),
        ({"size": 4, "out": np.zeros((4, 2), "f4")}, "float64"),
        ({"size": 4, "out": np.zeros((4, 2), ">f8")}, "float64"),
        ({"size": 4, "out": np.zeros((2, 4)).T}, "C-contiguous"),
        ({"size": 4, "out": np.broadcast_to(np.zeros((4, 2)), (4, 2))}, "writable"),
    ],
)
def test_bad_options_are_refused_and_change_nothing(options, message):
    rng = np.random.default_rng(0)
    for law in (hd.Dirichlet([1, 2]), hd.HyperDirichlet("a", {"a": 2})):
        with pytest.raises((ValueError, TypeError), match=message):
            law.sample(**{"rng": rng} | options)
    assert rng.random() == np.random.default_rng(0).random()
    assert not np.any(options.get("out", 0))


def test_no_draws():
    assert hd.Dirichlet([1, 2]).sample(0).shape == (0, 2)
    assert LAWS["small graph"]().sample(0).joint().shape == (0, 2, 7, 3)


def test_memory_is_the_output():
    law = mixed_law()
    tracemalloc.start()
    law.sample(2_000, rng=0, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.05 * 8 * 2_000 * law.n_cells


@pytest.mark.parametrize("name", LAWS)
def test_a_pickled_law_draws_the_same(name):
    law = LAWS[name]()
    draws = law.sample(3, rng=0)
    assert np.array_equal(flat(pickle.loads(pickle.dumps(law)).sample(3, rng=0)), flat(draws))
    assert np.array_equal(flat(pickle.loads(pickle.dumps(draws))), flat(draws))


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("shape", [(9, 2), (40, 3), (30, 7), (300, 5), (3, 2_000)])
def test_a_row_is_the_same_however_many_other_shapes_are_below_one(simd, shape, log):
    rng, states = np.random.default_rng(0), dict(zip("ab", shape, strict=True))
    first, draws = rng.choice([0.02, 0.5, 3], shape[1]), []
    for share in 0, 0.3, 1:
        table = np.where(rng.random(shape) < share, 0.1, 2)
        table[0], table[-1] = first, 0.01 if shape[0] > 3 else 5
        law = hd.DagDirichlet({"b": ["a"]}, states, tables={"a": [2] * shape[0], "b": table})
        draws.append(law.sample(50, rng=0, log=log).cpt("b")[:, [0, -1]])
    np.testing.assert_array_equal(draws[0], draws[1])
    np.testing.assert_array_equal(draws[0], draws[2])


def test_a_query_draws_the_same_cells_where_their_positions_pass_32_bits(simd):
    law = hd.HyperDirichlet("a:b + b:c", {"a": 2, "b": 3, "c": 7}, ess=3)
    same = {"size": 300, "rng": 0, "start": 2**32 // law.n_cells - 150}
    np.testing.assert_allclose(law.query("b", **same), law.sample(**same).query("b"), 1e-12)
