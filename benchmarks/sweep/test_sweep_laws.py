"""Closed forms, predictions and summaries. Each call starts from counts, so no cache serves it."""

import numpy as np
import pandas as pd
import pytest
from models import model
from numpy.testing import assert_allclose, assert_equal
from scipy.special import digamma, gammaln
from shapes import SIZES, draws_of, each_model, each_shape, each_size, model_of, rows_of

import hdfast as hd


def close(ours, theirs):
    assert_allclose(ours, theirs, 1e-7, 1e-10)


def alphas_of(m, ess=1.0):
    return [counts + ess / counts.size for counts in m.counts]


def means_of(m):
    return [alpha / (alpha @ np.ones(alpha.shape[-1]))[..., None] for alpha in alphas_of(m)]


def fresh_posterior(m, ess=1.0):
    prior = m.prior(ess)
    counts = prior.count(m.columns)
    return lambda: prior.update(counts)


@each_size
@each_model
def test_hyper_dirichlet(duel, shape, size):
    """From a graph and rows to 100 draws."""
    m = model_of(shape, size)
    cliques, last = [[*m.parents[v], v] for v in m.tables], list(m.tables)[-1]
    data, n = hd.Dataset(m.columns, m.states), 100

    def ours():
        law = hd.HyperDirichlet(hd.ChordalGraph.from_cliques(cliques), m.states)
        return law.update(data, workers=1).sample(n, rng=0, workers=1)

    def peer():
        return hd.reference.sample_tables([c + 1 / c.size for c in m.count()], n, 0)

    def check(draws, tables):
        assert len(draws.cpt(last)) == len(tables[-1])
        assert_allclose(draws.query(["v0"]).summary().mean, tables[0].mean(0), 0, 0.03)

    duel(("HyperDirichlet to draws", shape, size), ours, check, peer, "reference")


@each_size
@each_model
def test_mean(duel, shape, size):
    m = model_of(shape, size)
    law = fresh_posterior(m)
    duel(
        ("mean", shape, size),
        lambda: law().mean(),
        lambda network, tables: close(network.cpt("v1"), tables[1]),
        lambda: means_of(m),
    )


@each_size
@each_model
def test_kl(duel, shape, size):
    m = model_of(shape, size)
    law, other = fresh_posterior(m), fresh_posterior(m, 3.0)

    def peer():
        total = 0
        for a, b in zip(alphas_of(m), alphas_of(m, 3.0), strict=True):
            rows = a.sum(-1, keepdims=True)
            total += (gammaln(rows) - gammaln(b.sum(-1, keepdims=True))).sum()
            total += (gammaln(b) - gammaln(a) + (a - b) * (digamma(a) - digamma(rows))).sum()
        return total

    duel(("kl", shape, size), lambda: law().kl(other()), close, peer, "SciPy")


@each_size
@each_model
def test_cell_mean_log(duel, shape, size):
    m = model_of(shape, size)
    law, data, columns = fresh_posterior(m), hd.Dataset(m.columns, m.states), [*m.columns.values()]

    def peer():
        total = 0
        for a, family in zip(alphas_of(m), m.families, strict=True):
            cell = tuple(columns[i] for i in family)
            total = total + digamma(a[cell]) - digamma(a.sum(-1)[cell[:-1]])
        return total

    duel(("cell_mean_log", shape, size), lambda: law().cell_mean_log(data), close, peer, "SciPy")


@each_size
@each_shape
def test_log_moment(duel, shape, size):
    m = model(f"fresh {shape}", rows_of(shape, size) // 100 + 10)
    cells = dict.fromkeys(zip(*(c.tolist() for c in m.columns.values()), strict=True), 0.5)
    prior, alphas = m.prior(), [np.full(t.shape, 1 / t.size) for t in m.tables.values()]

    def peer():
        counts = m.count(list(np.array(list(cells)).T), np.array(list(cells.values())))
        return hd.reference.log_moment(alphas, counts)

    duel(("log_moment", shape, size), lambda: prior.log_moment(cells, workers=1), close, peer)


@each_size
@each_shape
def test_log_predictive(duel, shape, size):
    m = model(f"fresh {shape}", rows_of(shape, size))
    law, data, columns = fresh_posterior(m), hd.Dataset(m.columns, m.states), [*m.columns.values()]
    duel(
        ("log_predictive", shape, size),
        lambda: law().log_predictive(data, workers=1),
        close,
        lambda: hd.reference.log_prob([t[None] for t in means_of(m)], m.families, columns)[0],
        "reference",
    )


@each_size
@each_shape
def test_class_probabilities(duel, shape, size):
    m = model(f"fresh {shape}", rows_of(shape, size) // 8 + 9)
    network, data = m.network(), hd.Dataset(m.columns, m.states)

    def peer():
        product = 1
        for v, table in m.tables.items():
            if "v1" in (family := [*m.parents[v], v]):
                moved = np.moveaxis(table, family.index("v1"), -1)
                product = product * moved[tuple(m.columns[u] for u in family if u != "v1")]
        return product / (product @ np.ones(m.states["v1"]))[:, None]

    duel(
        ("class_probabilities", shape, size),
        lambda: network.class_probabilities("v1", data, workers=1),
        close,
        peer,
    )


def same_shares(ours, theirs):
    """Of two independent tables of counts."""
    assert_allclose(ours / ours.sum(), theirs / theirs.sum(), 0, 0.1 + 3 / ours.sum() ** 0.5)


@each_size
@each_shape
def test_predictive(duel, shape, size):
    m, n = model(f"fresh {shape}", 2_000), rows_of(shape, size) // 4 + 8
    law = fresh_posterior(m)

    def peer():
        tables = [t[0] for t in hd.reference.sample_tables(alphas_of(m), 1, 0)]
        return hd.reference.simulate(tables, m.families, n, 0)

    duel(
        ("predictive", shape, size),
        lambda: law().predictive(n, rng=0, workers=1),
        lambda data, rows: same_shares(
            data.counts("v0"), np.bincount(rows[0], None, m.states["v0"])
        ),
        peer,
        "reference",
    )


@each_size
@pytest.mark.parametrize("shape", ["binary", "100 states", "skewed"])
def test_predictive_counts(duel, shape, size):
    m = model(f"fresh {shape}", 2_000)
    law, n = fresh_posterior(m), SIZES[size] * 100_000 // m.tables["v1"].size or 1

    def peer():
        rng, alphas = np.random.default_rng(0), [c + 1 / c.size for c in m.counts[:2]]
        first, second = hd.reference.sample_tables(alphas, n, rng)
        joint = np.nan_to_num(first[..., None] * second, copy=False)  # Tiny shapes give 0/0.
        return rng.multinomial(1_000, joint.reshape(n, -1))

    duel(
        ("predictive_counts", shape, size),
        lambda: law().predictive_counts(1_000, ["v0", "v1"], replicates=n, rng=0, workers=1),
        lambda ours, theirs: same_shares(ours.sum(0).ravel(), theirs.sum(0)),
        peer,
    )


@each_size
@pytest.mark.parametrize("shape", ["binary", "100 states"])
def test_summary(duel, shape, size):
    m = model(f"fresh {shape}", 2_000)
    n = SIZES[size] * 200_000 // m.states["v0"] or 10
    result = m.prior().update(m.columns).query(["v0"], size=n, rng=0)
    x = np.asarray(result)
    duel(
        ("summary", shape, size),
        result.summary,
        lambda found, theirs: close([found.mean, found.sd, found.lower, found.upper], theirs),
        lambda: [x.mean(0), x.std(0, ddof=1), *np.quantile(x, [0.025, 0.975], 0)],
    )


@each_size
def test_joint(duel, size):
    m = model("fresh 3 variables", 2_000)
    draws = m.prior().update(m.columns).sample(draws_of("3 variables", size), rng=0)
    a, b, c = (draws.cpt(v).copy() for v in m.tables)
    duel(
        ("joint", "3 variables", size),
        lambda: draws.joint(workers=1),
        close,
        lambda: (a[..., None] * b)[..., None] * c[:, None],
    )


@each_size
@each_shape
def test_dataset(duel, shape, size):
    """Into a Dataset, and out as a table of counts and a frame."""
    m = model(f"fresh {shape}", rows_of(shape, size))

    def ours():
        data = hd.Dataset(m.columns, m.states)
        return data.counts(["v0", "v1"], workers=1), data.to_pandas()

    def peer():
        frame = {v: pd.Categorical.from_codes(c, range(m.states[v])) for v, c in m.columns.items()}
        counts = hd.reference.count([*m.columns.values()], [*m.states.values()], [(0, 1)])
        return counts[0], pd.DataFrame(frame)

    def check(*results):
        assert_equal(*((counts, frame["v2"].cat.codes.to_numpy()) for counts, frame in results))

    duel(("Dataset", shape, size), ours, check, peer, "NumPy and pandas")
