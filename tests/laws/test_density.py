import math
import pickle

import mpmath as mp
import numpy as np
import pytest
from exact import assert_close, random_chordal
from scipy import stats

import hdfast as hd

SHAPES = [1e-9, 1e-3, 0.5, 1, 7.5, 300, 1e6, 1e9, 1e15]


def exact_logpdf(alpha, x):
    """At x scaled to sum to 1."""
    alpha, x = list(map(mp.mpf, np.ravel(alpha))), list(map(mp.mpf, np.ravel(x)))
    total = sum(x)
    terms = ((a - 1) * mp.log(p / total) - mp.loggamma(a) for a, p in zip(alpha, x, strict=True))
    return mp.loggamma(sum(alpha)) + mp.fsum(terms)


def exact_kl(a, b):
    a, b = list(map(mp.mpf, np.ravel(a))), list(map(mp.mpf, np.ravel(b)))
    terms = (
        mp.loggamma(y) - mp.loggamma(x) + (x - y) * (mp.digamma(x) - mp.digamma(sum(a)))
        for x, y in zip(a, b, strict=True)
    )
    return mp.loggamma(sum(a)) - mp.loggamma(sum(b)) + mp.fsum(terms)


def random_hyper(rng, n=5, most_states=3, **options):
    graph = hd.ChordalGraph(random_chordal(rng, n))
    states = {v: int(rng.integers(1, most_states + 1)) for v in graph.variables}
    base = hd.HyperDirichlet(graph, states, ess=200).sample(rng=rng)
    return hd.HyperDirichlet(graph, states, base=base, **options)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("k", [2, 3, 17, 520])
def test_dirichlet_density(simd, shape, k):
    rng = np.random.default_rng(k)
    alpha = shape * rng.uniform(1, 4, k)
    law = hd.Dirichlet(alpha)
    points = np.vstack([rng.dirichlet(np.maximum(alpha, 1), 2), rng.dirichlet(np.ones(k))])
    for x, found in zip(points, law.logpdf(points), strict=True):
        assert_close(found, exact_logpdf(alpha, x), 1e-12 * math.sqrt(k))
        assert law.logpdf(x) == pytest.approx(found, rel=1e-13)


def test_hard_densities(simd):
    x = [0, 0.25, 0.75]
    assert_close(hd.Dirichlet([1, 2, 2]).logpdf(x), mp.log(4.5), 1e-14)
    assert hd.Dirichlet([0.5, 2, 2]).logpdf(x) == math.inf
    assert hd.Dirichlet([2, 2, 2]).logpdf(x) == -math.inf
    assert hd.Dirichlet([2] * 40).logpdf([0, 0] + [1 / 38] * 38) == -math.inf
    assert_close(hd.Dirichlet([1e15, 1e15]).logpdf([0.5, 0.5]), 17.390170435090588, 1e-14)
    assert hd.Dirichlet([3]).logpdf([1]) == pytest.approx(0, abs=1e-15)
    with mp.workdps(400):
        for alpha, x in ([2.0**1023] * 4, [0.25] * 4), ([1e-320, 3], [1e-320, 1]):
            assert_close(hd.Dirichlet(alpha).logpdf(x), exact_logpdf(alpha, x))


def test_density_from_logs(simd):
    alpha = np.array([1e-5, 2e-5, 7e-5])
    logs = hd.Dirichlet(alpha).sample(20, rng=0, log=True)
    for row, found in zip(logs, hd.Dirichlet(alpha).logpdf(logs, log=True), strict=True):
        assert_close(found, exact_logpdf(alpha, [mp.exp(x) for x in row]))


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([0.5, 0.5], "x has shape"),
        ([0.5, 0.5, 0.5], "the sum of x is 1.5"),
        ([[0.2, 0.3, 0.5], [1.5, -0.5, 0]], r"x\[1, 1\] is -0.5"),
        ([math.nan, 0.5, 0.5], r"x\[0\] is nan"),
        ([0, 0, 1], "no limit at x"),
    ],
)
def test_bad_points(x, message):
    with pytest.raises(ValueError, match=message):
        hd.Dirichlet([0.5, 2, 2]).logpdf(x)


def test_threads_do_not_change_a_density():
    law = hd.Dirichlet([1, 2, 3])
    points = law.sample(200_001, rng=0)
    assert np.array_equal(law.logpdf(points, workers=1), law.logpdf(points, workers=3))
    assert np.allclose(law.logpdf(points), stats.dirichlet.logpdf(points.T, law.alpha), 1e-12)
    assert pickle.loads(pickle.dumps(law)).logpdf(points[0]) == law.logpdf(points[0])


@pytest.mark.parametrize("first", SHAPES)
@pytest.mark.parametrize("second", SHAPES)
def test_dirichlet_kl(simd, first, second):
    a, b = first * np.array([1, 2, 5.0]), second * np.array([3, 1, 4.0])
    for other in b, second * np.array([1, 2, 5.0]):
        assert_close(hd.Dirichlet(a).kl(hd.Dirichlet(other)), exact_kl(a, other), 1e-11)


@pytest.mark.parametrize("alpha", [*([s, 2 * s, 1] for s in SHAPES), [1e-9, 1e-20], [1e300, 1e-5]])
def test_dirichlet_variance_and_mean_log(simd, alpha):
    law = hd.Dirichlet(alpha)
    with mp.workdps(400):
        total = mp.fsum(alpha)
        for a, variance, mean_log in zip(alpha, law.variance(), law.mean_log(), strict=True):
            exact = float(a * (total - a) / total**2 / (total + 1))
            assert variance == pytest.approx(exact, rel=1e-13, abs=1e-300)
            assert_close(mean_log, mp.digamma(a) - mp.digamma(total), 1e-14)


@pytest.mark.parametrize("seed", range(12))
def test_graphical_densities(seed):
    rng = np.random.default_rng(seed)
    law = random_hyper(rng, ess=10.0 ** rng.integers(0, 6))
    graph, draws = law.graph, law.sample(3, rng=rng)
    dag = graph.moral_dag([graph.variables[-1]])
    directed, seen = law.to_dag(dag), draws.to_dag(dag)
    for i, draw in enumerate(draws):
        cliques, separators = (
            sum(exact_logpdf(law.table(list(a)), draw.query(list(a))) for a in sets if a)
            for sets in (graph.cliques, graph.separators)
        )
        for found in law.logpdf(draws)[i], law.logpdf(seen[i]), law.logpdf(draw.joint()):
            assert_close(found, cliques - separators, 1e-10)
        rows = [
            exact_logpdf(directed.table(v)[row], seen.cpt(v)[i][row])
            for v in law.variables
            for row in np.ndindex(directed.table(v).shape[:-1])
        ]
        assert_close(directed.logpdf(draws)[i], mp.fsum(rows), 1e-10)


def test_the_density_of_a_draw_that_underflowed_is_finite():
    law = hd.HyperDirichlet("a:b + b:c", {"a": 3, "b": 3, "c": 3}, ess=1e-3)
    other = law.graph.moral_dag(["c"])
    draws, logs = law.sample(50, rng=0), law.sample(50, rng=0, log=True)
    assert draws.cpt("b").min() == 0
    for seen in law, law.to_dag(other), law.to_dag(draws.dag):
        assert np.isfinite(seen.logpdf(logs)).all()
        assert np.allclose(seen.logpdf(draws), seen.logpdf(logs), 1e-11)
        assert np.allclose(seen.logpdf(draws.to_dag(other)), seen.logpdf(logs), 1e-9)


def test_points_and_laws_are_matched_by_label():
    states, flipped = {"a": ["x", "y"], "b": 3}, {"b": [2, 0, 1], "a": ["y", "x"]}
    rows = {"a": ["x", "x", "y"], "b": [0, 2, 2]}
    law = hd.HyperDirichlet("a:b", states, ess=9).update(rows)
    same = hd.HyperDirichlet("b:a", flipped, ess=9).update(rows)
    draws = same.sample(4, rng=0)
    assert np.allclose(law.logpdf(draws), same.logpdf(draws), 1e-13)
    assert law.kl(same) < 1e-14 < law.kl(same.update(rows))
    with pytest.raises(ValueError, match="the states of 'b' are 0, 1, 2, but 0, 1 in"):
        law.kl(hd.HyperDirichlet("a:b", states | {"b": 2}))
    with pytest.raises(ValueError, match="this law joins 'a' and 'b', and the other does not"):
        law.kl(hd.HyperDirichlet("a + b", states))
    with pytest.raises(ValueError, match="makes 'b' independent"):
        hd.HyperDirichlet("a + b", states).logpdf(draws)


@pytest.mark.parametrize("seed", range(8))
def test_graphical_kl(seed):
    rng = np.random.default_rng(seed)
    prior = random_hyper(rng, ess=10.0 ** rng.integers(-3, 9))
    posterior = prior.update({v: rng.integers(len(k), size=30) for v, k in prior.states.items()})
    cliques, separators = (
        sum(exact_kl(posterior.table(list(a)), prior.table(list(a))) for a in sets if a)
        for sets in (prior.graph.cliques, prior.graph.separators)
    )
    elsewhere = prior.to_dag(prior.graph.moral_dag([prior.variables[-1]]))
    for other in prior, elsewhere:
        assert_close(posterior.kl(other), cliques - separators, 1e-10)


def test_kl_finds_a_dag_that_suits_both_laws():
    graph, states = hd.ChordalGraph("a:b + b:c"), dict.fromkeys("abc", 2)
    ones, middle = np.ones((2, 2)), graph.moral_dag(["b"])
    first = hd.DagDirichlet(
        graph.moral_dag(["a"]), states, tables={"a": [2, 2], "b": ones, "c": 7 * ones}
    )
    second = hd.DagDirichlet(
        graph.moral_dag(["c"]), states, tables={"c": [2, 2], "b": ones, "a": 3 * ones}
    )
    assert_close(first.kl(second), 2 * exact_kl([1, 1], [3, 3]) + 2 * exact_kl([7, 7], [1, 1]))
    assert first.to_dag(middle).kl(first) < 1e-14
    stuck = hd.DagDirichlet(second.dag, states, tables={"c": [9, 9], "b": ones, "a": ones})
    with pytest.raises(ValueError, match="no closed form"):
        first.kl(stuck)


@pytest.mark.parametrize("seed", range(8))
def test_cell_moments_against_the_moment_formula(seed):
    rng = np.random.default_rng(seed)
    law = random_hyper(rng, n=4, ess=10.0 ** rng.integers(-6, 13))
    cards, graph = [len(k) for k in law.states.values()], law.graph
    cells = np.array(list(np.ndindex(*cards)))
    for cell in cells[:: len(cells) // 5 + 1]:
        at = dict(zip(law.variables, cell.tolist(), strict=True))
        above, below = (
            [mp.mpf(law.table(list(a))[tuple(at[v] for v in a)]) for a in sets]
            for sets in (graph.cliques, graph.separators)
        )
        mean = mp.fprod(above) / mp.fprod(below)
        square = mean * mp.fprod(a + 1 for a in above) / mp.fprod(b + 1 for b in below)
        cell = tuple(at.values())
        assert law.cell_mean(cell) == pytest.approx(float(mean), rel=1e-12)
        assert law.cell_variance(cell) == pytest.approx(float(square - mean**2), 1e-11, 1e-25)
        mean_log = mp.fsum(map(mp.digamma, above)) - mp.fsum(map(mp.digamma, below))
        assert_close(law.cell_mean_log(cell), mean_log)
    for method in law.cell_mean, law.cell_variance, law.cell_mean_log:
        assert np.allclose(method().ravel(), method(cells), rtol=1e-13, atol=0)


def test_cell_moments_need_no_table():
    states = dict.fromkeys(range(70), 2)
    law = hd.HyperDirichlet(hd.ChordalGraph.from_cliques([states]), states).update(
        np.ones((3, 70), int)
    )
    assert law.cell_mean((1,) * 70) == pytest.approx(3 / 4, rel=1e-14)
    assert law.cell_variance((1,) * 70) == pytest.approx(3 / 80, rel=1e-14)
    assert law.cell_mean((0,) * 70) == pytest.approx(2.0**-72, rel=1e-13)
    with pytest.raises(hd.TooLargeError, match="Name the cells"):
        law.cell_mean()


def test_a_few_cells_of_large_tables_against_mpmath(simd):
    rng, states = np.random.default_rng(0), {"a": 90, "b": 101}
    tables = {"a": 10 ** rng.uniform(-3, 3, 90), "b": 10 ** rng.uniform(-3, 3, (90, 101))}
    tables["a"][89], tables["b"][89, 100] = 1e17, 1e18
    law, cells = hd.DagDirichlet({"b": ["a"]}, states, tables=tables), [(89, 100), (0, 0), (89, 7)]
    for (a, b), found in zip(cells, law.cell_mean_log(np.array(cells)), strict=True):
        with mp.workdps(50):
            rows = (tables["a"], a), (tables["b"][a], b)
            expected = sum(mp.digamma(row[i]) - mp.digamma(mp.fsum(row)) for row, i in rows)
        assert found == pytest.approx(float(expected), rel=1e-12, abs=0)


HUGE = [
    [1e308, 1.5e308],
    [1e40, 1e50],
    [2, 3],
    [3e39, 3e49],
    [1e305, 1e305],
    [3e20, 7e20],
    [3e20, 7.0000001e20],
]


@pytest.mark.parametrize("first", HUGE)
@pytest.mark.parametrize("second", HUGE)
def test_kl_at_shapes_whose_mean_must_not_be_rounded(simd, first, second):
    with mp.workdps(700):
        a, b = ([*map(mp.mpf, alpha)] for alpha in (first, second))
        expected = mp.loggamma(sum(a)) - mp.loggamma(sum(b))
        for x, y in zip(a, b, strict=True):
            expected += (
                mp.loggamma(y) - mp.loggamma(x) + (x - y) * (mp.digamma(x) - mp.digamma(sum(a)))
            )
    found = hd.Dirichlet(first).kl(hd.Dirichlet(second))
    assert found == pytest.approx(float(expected), rel=1e-11, abs=1e-11)


@pytest.mark.parametrize("shape", [1e-9, 0.3, 7.99999, 50, 1e12])
def test_the_mean_log_of_a_cell_that_has_nearly_all_its_row_keeps_its_digits(simd, shape):
    for share in 1e-20, 1e-9, 1.5e-5, 1.6e-5, 1e-3:
        with mp.workdps(60):
            expected = mp.digamma(shape) - mp.digamma(mp.mpf(shape) + share * shape)
        found = hd.Dirichlet([share * shape, shape]).mean_log()[1]
        assert found == pytest.approx(float(expected), rel=1e-9, abs=0)


def test_exponents_of_equal_values_that_spell_different_labels():
    law = hd.HyperDirichlet(
        "a:b", {"a": ["1", "1.0"], "b": 2}, tables={("a", "b"): [[1, 1], [9, 9]]}
    )
    assert law.log_moment({(1, 0): 1, (1.0, 1): 1}) == pytest.approx(math.log(9 / (20 * 21)))
